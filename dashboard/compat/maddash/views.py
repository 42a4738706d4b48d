"""The routes below /maddash that read."""

import time
from typing import Any

import msgspec
from django.conf import settings
from django.http import HttpRequest, HttpResponse
from django.views.decorators.http import require_safe

from dashboard.api.simulated import labelled
from dashboard.api.wire import reply
from dashboard.compat.maddash import events
from dashboard.compat.maddash.checks import describe_check
from dashboard.compat.maddash.filters import Filters
from dashboard.compat.maddash.grids import grid_body
from dashboard.compat.maddash.layout import Board, Check, Layout, layout_of
from dashboard.compat.maddash.reports import current_report
from dashboard.compat.maddash.uris import find_place, path_as_sent
from probes.centre.catalog import current_catalog
from probes.errors import MeshglassError

_MOST_PER_PAGE, _LAST_PAGE = 1000, 10**6


def _layout() -> Layout:
    return layout_of(current_catalog())


def _reply(layout: Layout, answer: dict[str, Any]) -> HttpResponse:
    return reply(labelled(answer, layout.catalog))


def _link(board: Board) -> dict[str, str]:
    return {"name": board.name, "uri": board.uri}


@require_safe
def dashboards(request: HttpRequest) -> HttpResponse:
    layout = _layout()
    listed = [{"name": name, "grids": list(map(_link, boards))} for name, boards in layout.dashboards.items()]
    return _reply(layout, {"dashboards": listed})


@require_safe
def grids(request: HttpRequest) -> HttpResponse:
    layout = _layout()
    return _reply(layout, {"grids": list(map(_link, layout.boards.values()))})


@require_safe
def sites(request: HttpRequest, side: str) -> HttpResponse:
    layout = _layout()
    every = (board.rows if side == "rows" else board.columns for board in layout.boards.values())
    labels = {site.id: site.label for some in every for site in some.values()}
    return _reply(layout, {side: [{"id": key, "name": label} for key, label in sorted(labels.items())]})


@require_safe
def check_names(request: HttpRequest) -> HttpResponse:
    layout = _layout()
    names = {band.check.name for board in layout.boards.values() for band in board.bands}
    return _reply(layout, {"checks": [{"name": name} for name in sorted(names)]})


def _number(request: HttpRequest, name: str, default: int, least: int, most: int) -> int:
    text = request.GET.get(name) or str(default)
    if not (text.isascii() and text.isdigit() and len(text) < 10 and least <= int(text) <= most):
        raise MeshglassError(f"{name} must be a whole number from {least} to {most:,}")
    return int(text)


@require_safe
def in_grid(request: HttpRequest) -> HttpResponse:
    """A grid, or a row, cell or check of it."""
    layout, now = _layout(), time.time()
    board, row, column, band = find_place(layout, path_as_sent(request))
    if row is None:
        return HttpResponse(grid_body(board, now), "application/json")
    if column is None:
        columns = dict.fromkeys(check.column for check in board.checks([row], board.columns.values()))
        return _reply(
            layout, {"cells": [{"name": one.id, "uri": f"{board.uri}/{row.part}/{one.part}"} for one in columns]}
        )
    if band is None:
        checks = board.checks([row], [column])
        return _reply(layout, {"checks": [{"name": check.band.check.name, "uri": check.uri} for check in checks]})
    paging = _number(request, "page", 0, 0, _LAST_PAGE), _number(request, "resultsPerPage", 10, 1, _MOST_PER_PAGE)
    base_url = settings.PUBLIC_URL or request.build_absolute_uri("/").rstrip("/")
    return _reply(layout, describe_check(Check(board, row, column, band), base_url, now, *paging))


@require_safe
def report(request: HttpRequest) -> HttpResponse:
    if "json" in request.GET:
        raise MeshglassError("this server fetches no grid from a URL. Ask that grid's own server, or use ?grid=NAME")
    if not request.GET.get("grid"):
        raise MeshglassError("name the grid, as in /maddash/report?grid=NAME")
    layout = _layout()
    return _reply(layout, msgspec.to_builtins(current_report(layout.board(request.GET["grid"]), time.time())))


@require_safe
def list_events(request: HttpRequest) -> HttpResponse:
    layout, listed = _layout(), list(events.events(time.time()).values())
    fields = (field for field in msgspec.structs.fields(Filters) if field.encode_name in request.GET)
    if given := {field.name: request.GET.getlist(field.encode_name) for field in fields}:
        cells = Filters(**given).cells(layout)
        listed = [event for event in listed if event.touches(cells, layout)]
    return _reply(layout, {"events": [event.reply() for event in listed]})


@require_safe
def one_event(request: HttpRequest, number: str) -> HttpResponse:
    layout, event = _layout(), events.find(int(number), time.time())
    return _reply(layout, event.reply() | {"checks": [check.uri for check in event.checks(layout)]})
