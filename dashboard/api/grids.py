import re
import time
from collections.abc import Callable
from datetime import UTC, datetime
from functools import lru_cache

from django.http import HttpRequest, HttpResponse
from ninja import Router

from alerts.grids.cells import select
from alerts.grids.snapshot import Snapshot, layout_of, snapshot
from dashboard import present
from dashboard.api.compressed import Encoded, encode, send
from dashboard.api.simulated import labelled
from dashboard.api.wire import reply, time_range
from dashboard.boards import compact, detail, news
from dashboard.boards.choice import choose, past_moment
from probes.centre.catalog import Catalog, SeriesInfo, current_catalog
from probes.errors import MeshglassError
from probes.mesh.metrics import METRICS
from probes.mesh.model import Grid

router = Router(tags=["grids"])


def _about(grid: Grid) -> dict[str, object]:
    names = {"name": grid.name, "title": grid.title, "test": grid.test, "metric": grid.metric}
    return names | {"unit": METRICS[grid.metric].unit, "warning": grid.limits.warning, "critical": grid.limits.critical}


@router.get("grids")
def list_grids(request: HttpRequest) -> HttpResponse:
    """Every grid, with how many cells are in each state."""
    catalog, now = current_catalog(), time.time()
    grids = [_about(grid) | {"counts": snapshot(catalog, grid, now).counts} for grid in catalog.mesh.grids.values()]
    return reply(labelled({"grids": grids}, catalog))


def _between(source: str | None, dest: str | None) -> Callable[[Catalog, Grid], list[SeriesInfo]]:
    return lambda catalog, grid: select(catalog, grid, source, dest)


@router.get("grids/{name}")
def get_grid(
    request: HttpRequest, name: str, source: str | None = None, dest: str | None = None, at: str | None = None
) -> HttpResponse:
    """A grid's cells: source, dest, state, value, unit and reason. With `at`, as they were at that time."""
    catalog, moment = current_catalog(), past_moment(at, now := time.time())
    then, grid, cells = detail.explained(catalog, name, _between(source, dest), now, moment)
    when = {} if moment is None else {"at": datetime.fromtimestamp(moment, UTC)}
    return reply(labelled(_about(grid) | when | {"cells": [present.cell(*one) for one in cells]}, catalog, then))


# The routes below are the pages' own. They may change with any release.


@lru_cache(maxsize=8)
def _live(shots: tuple[Snapshot, ...]) -> Encoded:
    return encode(compact.boards(shots, None))


@router.get("wall", include_in_schema=False)
def wall(request: HttpRequest) -> HttpResponse:
    catalog, now = current_catalog(), time.time()
    at = past_moment(request.GET.get("at"), now)
    shots = compact.snapshots(catalog, choose(catalog, request.GET).grids, now, at)
    return send(request, _live(shots) if at is None else encode(compact.boards(shots, at)))


@router.get("wall/news", include_in_schema=False)
def wall_news(request: HttpRequest, at: str | None = None) -> HttpResponse:
    catalog, now = current_catalog(), time.time()
    return send(request, encode(news.news(catalog, choose(catalog, request.GET), now, past_moment(at, now))))


@router.get("wall/marks", include_in_schema=False)
def wall_marks(request: HttpRequest, start: datetime, end: datetime) -> HttpResponse:
    return send(request, encode(news.marks(choose(current_catalog(), request.GET), *time_range(start, end))))


@router.get("wall/cell", include_in_schema=False)
def wall_cell(request: HttpRequest, grid: str, source: str, dest: str, at: str | None = None) -> HttpResponse:
    moment = past_moment(at, now := time.time())
    catalog, _, ((cell, reason),) = detail.explained(current_catalog(), grid, _between(source, dest), now, moment)
    return reply(detail.brief(cell, reason) | detail.in_depth(cell, catalog, moment or now, now))


@router.get("wall/cells", include_in_schema=False)
def wall_cells(request: HttpRequest, grid: str, positions: str, at: str | None = None) -> HttpResponse:
    """By their places among the letters, since a page of names would not fit in an address."""
    if not re.fullmatch(r"[0-9]{1,9}(,[0-9]{1,9}){0,199}", positions):
        raise MeshglassError("positions must be up to 200 numbers, with commas between them")
    wanted, moment = set(map(int, positions.split(","))), past_moment(at, now := time.time())

    def pick(catalog: Catalog, grid: Grid) -> list[SeriesInfo]:
        return [
            catalog.series[key] for key, place in layout_of(catalog, grid.test).positions.items() if place in wanted
        ]

    return reply([detail.brief(*one) for one in detail.explained(current_catalog(), grid, pick, now, moment)[2]])
