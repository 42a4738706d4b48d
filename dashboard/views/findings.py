from django.http import HttpRequest, HttpResponse
from django.urls import URLPattern, path
from django.views.decorators.http import require_safe

from alerts.findings.naming import current_names
from alerts.findings.report import find
from dashboard.views.pages import page
from probes.centre.catalog import current_catalog


@require_safe
def findings(request: HttpRequest) -> HttpResponse:
    return page(request, "findings/list.html", current_catalog())


@require_safe
def finding(request: HttpRequest, number: int) -> HttpResponse:
    catalog, stored = current_catalog(), find(number)
    summary = current_names(catalog.mesh).in_text(stored.finding.summary)
    return page(request, "findings/finding.html", catalog, number=number, summary=summary, first={"id": number})


routes: list[URLPattern] = [
    path("findings", findings, name="findings"),
    path("findings/<int:number>", finding, name="finding"),
]
