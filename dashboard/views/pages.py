"""Each page is a frame; its script draws it from the API and keeps it fresh."""

import time
from typing import Any

from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.views.decorators.http import require_safe

from alerts.cells import find_grid
from alerts.snapshot import snapshot
from dashboard import present
from probes.catalog import Catalog, current_catalog
from probes.mesh.model import Grid


def page(request: HttpRequest, template: str, catalog: Catalog, **context: Any) -> HttpResponse:
    return render(request, template, {"mesh": catalog.mesh, "grids": list(catalog.mesh.grids.values()), **context})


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


@require_safe
def pair(request: HttpRequest, source: str, dest: str) -> HttpResponse:
    catalog = current_catalog()
    ends = present.pair_ends(catalog, source, dest)
    verdicts = present.pair_cells(catalog, source, dest, time.time())
    first = {"source": source, "dest": dest, "cells": verdicts}
    return page(request, "pair.html", catalog, source=ends[0], dest=ends[1], first=first)
