import gzip
import hashlib
import time
from functools import lru_cache

import msgspec
from django.http import HttpRequest, HttpResponse, HttpResponseNotModified
from ninja import Router

from alerts import explain
from alerts.cells import find_grid, read_grid, select
from alerts.snapshot import Snapshot, snapshot
from dashboard import present
from dashboard.api.wire import reply
from probes.catalog import current_catalog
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
    grids = catalog.mesh.grids.values()
    return reply({"grids": [_about(grid) | {"counts": snapshot(catalog, grid, now).counts} for grid in grids]})


@router.get("grids/{name}")
def get_grid(request: HttpRequest, name: str, source: str | None = None, dest: str | None = None) -> HttpResponse:
    """A grid's cells: source, dest, state, value, unit and reason."""
    catalog, now = current_catalog(), time.time()
    grid = find_grid(catalog, name)
    cells = read_grid(grid, select(catalog, grid, source, dest), now)
    return reply(_about(grid) | {"cells": list(map(present.cell, cells, explain.reasons(cells, catalog, now)))})


@lru_cache(maxsize=8)
def _encoded(snapshots: tuple[Snapshot, ...]) -> tuple[str, bytes, bytes]:
    catalog = snapshots[0].catalog if snapshots else current_catalog()
    body = msgspec.json.encode(present.wall(catalog, snapshots))
    return f'W/"{hashlib.blake2b(body, digest_size=12).hexdigest()}"', body, gzip.compress(body, 3)


@router.get("wall", include_in_schema=False)
def wall(request: HttpRequest) -> HttpResponse:
    """The pages' own compact form, a letter a cell. It may change with any release."""
    catalog, now = current_catalog(), time.time()
    names = dict.fromkeys(request.GET.getlist("grid")) or catalog.mesh.grids
    etag, plain, compressed = _encoded(tuple(snapshot(catalog, find_grid(catalog, name), now) for name in names))
    headers = {"ETag": etag, "Cache-Control": "private, no-cache", "Vary": "Accept-Encoding"}
    if request.headers.get("If-None-Match") == etag:
        return HttpResponseNotModified(headers=headers)
    if "gzip" in request.headers.get("Accept-Encoding", ""):
        return HttpResponse(compressed, "application/json", headers=headers | {"Content-Encoding": "gzip"})
    return HttpResponse(plain, "application/json", headers=headers)
