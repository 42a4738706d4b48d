"""The list of maintenance windows, and a page for each. Both carry the form."""

from typing import Any

from django.http import HttpRequest, HttpResponse
from django.urls import URLPattern, path
from django.views.decorators.http import require_safe

from alerts.maintenance import changes
from alerts.maintenance.schedule import WEEKDAYS
from alerts.maintenance.wish import LONGEST_REASON, zones
from dashboard.api.maintenance import in_full, listed
from dashboard.views.pages import page
from probes.centre.catalog import current_catalog

_PAST_SHOWN = 20


@require_safe
def maintenance(request: HttpRequest, number: int | None = None) -> HttpResponse:
    catalog, window = current_catalog(), None
    first: dict[str, Any] = {"only": number is not None}
    if number is None:
        first["windows"] = listed(catalog, "all", _PAST_SHOWN)
        first["url"] = f"/api/v1/maintenance?status=all&limit={_PAST_SHOWN}"
    else:
        window = in_full(changes.find(number), catalog)
        first |= {"windows": [window], "url": f"/api/v1/maintenance/{number}"}
    hosts = catalog.mesh.hosts.values()
    choices = {"hosts": hosts, "sites": sorted({host.site for host in hosts if host.site}), "zones": zones().values()}
    choices |= {"weekdays": WEEKDAYS}
    return page(
        request, "maintenance/list.html", catalog, first=first, window=window, longest_reason=LONGEST_REASON, **choices
    )


routes: list[URLPattern] = [
    path("maintenance", maintenance, name="maintenance"),
    path("maintenance/<int:number>", maintenance),
]
