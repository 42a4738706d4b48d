"""The overview, dashboards, a grid's page and the wall."""

import time
from typing import Any
from urllib.parse import urlencode

import msgspec
from django.http import HttpRequest, HttpResponse, QueryDict
from django.urls import URLPattern, path
from django.views.decorators.http import require_safe

from alerts.grids.cells import find_grid
from dashboard.boards import compact
from dashboard.boards.choice import choose, find_dashboard, past_moment, wall_options
from dashboard.boards.news import news
from dashboard.views.pages import page
from probes.centre.catalog import Catalog, current_catalog

_MOST_TABS = 12


def _first(catalog: Catalog, chosen: dict[str, list[str]], at_text: str | None) -> dict[str, Any]:
    """What the page draws before its first refresh."""
    choice, now = choose(catalog, QueryDict(urlencode(chosen, doseq=True))), time.time()
    at = past_moment(at_text, now)
    wall = compact.boards(compact.snapshots(catalog, choice.grids, now, at), at)
    return {"choice": chosen, "wall": wall, "news": news(catalog, choice, now, at)}


def _boards(
    request: HttpRequest, template: str, catalog: Catalog, chosen: dict[str, list[str]], **context: Any
) -> HttpResponse:
    grids = catalog.mesh.grids
    context |= {"tabs": list(grids) if len(grids) <= _MOST_TABS else chosen.get("grid", [])}
    first = msgspec.to_builtins(_first(catalog, chosen, request.GET.get("at")))
    return page(request, template, catalog, first=first, chosen=urlencode(chosen, doseq=True), **context)


@require_safe
def overview(request: HttpRequest) -> HttpResponse:
    return _boards(request, "boards/overview.html", current_catalog(), {})


@require_safe
def dashboard(request: HttpRequest, name: str) -> HttpResponse:
    catalog = current_catalog()
    return _boards(
        request, "boards/overview.html", catalog, {"dashboard": [name]}, dashboard=find_dashboard(catalog, name)
    )


@require_safe
def grid(request: HttpRequest, name: str) -> HttpResponse:
    catalog = current_catalog()
    return _boards(request, "boards/grid.html", catalog, {"grid": [name]}, current=find_grid(catalog, name))


@require_safe
def wall(request: HttpRequest) -> HttpResponse:
    catalog, options = current_catalog(), wall_options(request.GET)
    chosen = {name: request.GET.getlist(name) for name in ("dashboard", "grid")}
    first = msgspec.to_builtins(_first(catalog, chosen, None) | {"options": options})
    return page(request, "boards/wall.html", catalog, first=first)


@require_safe
def wall_address(request: HttpRequest) -> HttpResponse:
    return page(request, "boards/wall-address.html", current_catalog())


routes: list[URLPattern] = [
    path("", overview, name="overview"),
    path("dashboards/<name>", dashboard, name="dashboard"),
    path("grids/<name>", grid, name="grid"),
    path("wall", wall, name="wall"),
    path("wall/address", wall_address, name="wall-address"),
]
