from django.http import HttpRequest, HttpResponse
from django.urls import URLPattern, path
from django.views.decorators.http import require_safe

from alerts.routers.status import find_interface
from dashboard.routers.flows import find_exporter, require_flows
from dashboard.views.pages import page
from probes.centre.catalog import current_catalog


@require_safe
def interfaces(request: HttpRequest) -> HttpResponse:
    catalog = current_catalog()
    return page(
        request, "routers/interfaces.html", catalog, any_polled=any(x.snmp for x in catalog.mesh.routers.values())
    )


@require_safe
def interface(request: HttpRequest, number: int) -> HttpResponse:
    found = find_interface(number)
    return page(request, "routers/interface.html", current_catalog(), interface=found, first={"id": number})


@require_safe
def flows(request: HttpRequest) -> HttpResponse:
    require_flows(request)
    catalog = current_catalog()
    names = [router.name for router in catalog.mesh.routers.values() if router.flows]
    name = find_exporter(catalog.mesh, request.GET["router"]).name if "router" in request.GET else next(iter(names), "")
    return page(request, "routers/flows.html", catalog, exporters=names, exporter=name, first={"router": name})


routes: list[URLPattern] = [
    path("interfaces", interfaces, name="interfaces"),
    path("interfaces/<int:number>", interface, name="interface"),
    path("flows", flows, name="flows"),
]
