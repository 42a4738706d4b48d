"""The page of a run's capture."""

from django.http import HttpRequest, HttpResponse
from django.urls import URLPattern, path
from django.views.decorators.http import require_safe

from dashboard.api.runs import find_run
from dashboard.views.pages import page
from probes.centre.catalog import current_catalog


@require_safe
def capture(request: HttpRequest, number: int) -> HttpResponse:
    run = find_run(number)
    return page(request, "pair/capture.html", current_catalog(), run=run, first={"run": run.id})


routes: list[URLPattern] = [path("runs/<int:number>/capture", capture, name="capture")]
