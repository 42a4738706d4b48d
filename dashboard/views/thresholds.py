import time
from typing import NamedTuple

from django.http import HttpRequest, HttpResponse
from django.urls import URLPattern, path
from django.views.decorators.http import require_safe

from alerts.grids import explain
from alerts.grids.cells import find_grid
from alerts.grids.snapshot import snapshot
from dashboard.api.thresholds import mesh_text
from dashboard.views.pages import page
from probes.centre.catalog import current_catalog
from probes.mesh.draft import settings_of
from probes.mesh.metrics import METRICS
from probes.mesh.model import Grid

_EXAMPLES = {
    "Mbit/s": "800Mbps, 70% of capacity or 70% of baseline",
    "ms": "25ms, 5ms:40ms or baseline + 5ms",
    "%": "1%, @10%:20% or baseline + 1%",
}


class Field(NamedTuple):
    name: str
    label: str
    hint: str


def _fields(grid: Grid, pools_loss: bool) -> list[Field]:
    by_unit = _EXAMPLES.get(METRICS[grid.metric].unit, "10, 5:20 or @10:20")
    example = {"reachability": "99%", "predicted": "50%"}.get(grid.metric, by_unit)
    limits = [
        Field("warning", "Warning", f"Like {example}"),
        Field("critical", "Critical", "Empty or none for no limit"),
    ]
    loss = [
        Field("min_lost", "Least packets lost", "Fewer than this are OK"),
        Field("background", "Background loss", "Of a healthy path, like 2ppm"),
    ]
    return [
        *(limits if grid.metric != "status" else []),
        Field("window", "Window", "Like 15m. Empty for the default"),
        Field("confirm", "Results to confirm", "In a row, before the state changes"),
        *(loss if pools_loss else []),
    ]


@require_safe
def thresholds(request: HttpRequest, name: str) -> HttpResponse:
    catalog = current_catalog()
    grid = find_grid(catalog, name)
    shot, written = snapshot(catalog, grid, time.time()), settings_of(mesh_text(catalog), catalog.mesh, grid)
    pools_loss = grid.metric == "loss" and catalog.mesh.tests[grid.test].kind != "throughput"
    return page(
        request,
        "boards/thresholds.html",
        catalog,
        current=grid,
        base=catalog.revision[0] if catalog.revision else 0,
        method=explain.method(grid, catalog),
        legend=[(state, text) for state, text in explain.legend(grid).items() if state in ("warning", "critical")],
        fields=[(field, written.get(field.name, "")) for field in _fields(grid, pools_loss)],
        layout=shot.layout,
        has_baseline="baseline" in grid.references,
        off_baseline=[(cell, reason) for cell, reason in shot.problems if cell.memory.baseline and cell.value],
    )


routes: list[URLPattern] = [path("grids/<name>/thresholds", thresholds, name="thresholds")]
