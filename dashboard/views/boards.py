"""The overview, the wall and a grid's page."""

import time
from typing import Any

from django.http import HttpRequest, HttpResponse
from django.urls import URLPattern, path
from django.views.decorators.http import require_safe

from alerts.cells import find_grid
from alerts.snapshot import snapshot
from dashboard import present
from dashboard.views.pages import page
from probes.catalog import Catalog, current_catalog
from probes.mesh.model import Grid


def _boards(request: HttpRequest, template: str, catalog: Catalog, only: list[Grid], **context: Any) -> HttpResponse:
    shown = [snapshot(catalog, grid, time.time()) for grid in only or catalog.mesh.grids.values()]
    first = {"only": [grid.name for grid in only], "wall": present.wall(catalog, shown)}
    return page(request, template, catalog, first=first, **context)


@require_safe
def overview(request: HttpRequest) -> HttpResponse:
    return _boards(request, "overview.html", current_catalog(), [])


@require_safe
def wall(request: HttpRequest) -> HttpResponse:
    catalog = current_catalog()
    return _boards(request, "wall.html", catalog, [find_grid(catalog, name) for name in request.GET.getlist("grid")])


@require_safe
def grid(request: HttpRequest, name: str) -> HttpResponse:
    catalog = current_catalog()
    shown = find_grid(catalog, name)
    return _boards(request, "grid.html", catalog, [shown], current=shown)


routes: list[URLPattern] = [
    path("", overview, name="overview"),
    path("wall", wall, name="wall"),
    path("grids/<name>", grid, name="grid"),
]
