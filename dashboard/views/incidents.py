"""The list of incidents, and a page for each."""

from urllib.parse import urlencode

import msgspec
from django.http import HttpRequest, HttpResponse
from django.urls import URLPattern, path
from django.views.decorators.http import require_safe

from alerts.incidents import actions
from alerts.incidents.models import Incident
from alerts.incidents.troubles import Scope
from dashboard.api.incidents import in_full
from dashboard.views.pages import page
from probes.centre.catalog import current_catalog

_MOST_PREFILLED = 20


@require_safe
def incidents(request: HttpRequest) -> HttpResponse:
    return page(request, "incidents/list.html", current_catalog())


def _maintenance_link(incident: Incident) -> str:
    query = [("host", name) for name in incident.hosts[:_MOST_PREFILLED]]
    if incident.scope == Scope.GRID:
        query = [("grid", name) for name in incident.cause_grids]
    elif incident.scope == Scope.PATHS and len(incident.hosts) == 2:
        query = list(zip(("source", "dest"), incident.hosts, strict=True))
    return f"/maintenance?{urlencode([*query, ('reason', f'Incident {incident.id}')])}"


@require_safe
def incident(request: HttpRequest, number: int) -> HttpResponse:
    catalog, found = current_catalog(), actions.find(number)
    context = {"incident": found, "maintenance_link": _maintenance_link(found), "longest_note": actions.LONGEST_NOTE}
    return page(
        request, "incidents/incident.html", catalog, first=msgspec.to_builtins(in_full(found, catalog)), **context
    )


routes: list[URLPattern] = [
    path("incidents", incidents, name="incidents"),
    path("incidents/<int:number>", incident, name="incident"),
]
