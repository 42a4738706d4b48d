"""What the compact form leaves out: cells with their reasons, and one cell's recent results."""

from collections.abc import Callable, Sequence
from datetime import UTC, datetime, timedelta
from typing import Any

from alerts.grids import explain
from alerts.grids.cells import Cell, find_grid, read_grid
from alerts.grids.context import Contexts
from alerts.grids.observe import NoValue, observe
from alerts.grids.past import Past
from probes.centre.catalog import Catalog, SeriesInfo
from probes.mesh.limitreader import describe_band
from probes.mesh.limits import LEVELS
from probes.mesh.metrics import COUNTED
from probes.mesh.model import Grid
from probes.storage import read
from probes.storage.history import history

_RESULTS = 60
_HOURS = 24
_SUMMARISED = {"loss": "loss_percent", "delay": "median_ms", "rtt": "median_ms"}

_Point = tuple[float, float | None, int | None, int | None]  # time, value, lost, sent


def explained(
    present: Catalog, name: str, pick: Callable[[Catalog, Grid], Sequence[SeriesInfo]], now: float, at: float | None
) -> tuple[Catalog, Grid, list[tuple[Cell, str]]]:
    """The cells that `pick` chooses from the mesh of that moment, each with its reason."""
    if at is not None:
        past = Past.of(present, name, at)
        return past.catalog, past.grid, [(x, past.reason(x)) for x in past.cells(pick(past.catalog, past.grid))]
    grid = find_grid(present, name)
    cells = read_grid(grid, pick(present, grid), now)
    return present, grid, list(zip(cells, explain.reasons(cells, present, now), strict=True))


def brief(cell: Cell, reason: str) -> dict[str, Any]:
    value = None if cell.value is None else cell.metric.show(cell.value)
    ends = {"source": cell.series.source, "dest": cell.series.dest}
    return ends | {"state": cell.state, "value": value, "reason": reason}


def in_depth(cell: Cell, catalog: Catalog, end: float, now: float) -> dict[str, Any]:
    """The limits in force, and what a sparkline needs."""
    limits, metric, step_s = cell.limits, cell.metric, catalog.mesh.tests[cell.grid.test].every_s
    start, hourly = end - _RESULTS * step_s, False
    points = _results(cell, catalog, start, end)
    if not points and cell.measured_state not in ("stale", "pending") and (hours := _hours(cell, end, now)):
        (step_s, points), hourly = hours, True
        start = min(end - _HOURS * 3600, points[0][0])
    values = [value for _, value, _, _ in points if value is not None]
    bands = zip(LEVELS, limits.bands(metric.low_is_bad), strict=True)
    return {
        "limits": {level: describe_band(band, metric) for level, band in bands if band},
        "lines": {level: limit for level in LEVELS if isinstance(limit := getattr(limits, level), float | int)},
        "start": start,
        "end": end,
        "step_s": step_s,
        "points": [point[:2] for point in points],
        "range": values and [metric.show(min(values)), metric.show(max(values))],
        "lost": sum(lost or 0 for _, _, lost, _ in points),
        "sent": sum(sent or 0 for _, _, _, sent in points),
        # Single results have expired, so the hour or day round that moment stands in.
        "summary": _summary(cell, points[-1]) if hourly and end - points[-1][0] <= step_s else None,
    }


def _summary(cell: Cell, point: _Point) -> dict[str, Any]:
    _, value, lost, sent = point
    return {"value": None if value is None else cell.metric.show(value), "lost": lost, "sent": sent}


def _results(cell: Cell, catalog: Catalog, start: float, end: float) -> list[_Point]:
    if cell.grid.metric in COUNTED:
        return []
    first, last = (datetime.fromtimestamp(max(0, time), UTC) for time in (start, end))
    points: list[_Point] = []
    entries = read.between([cell.series], first, last, 4 * _RESULTS)
    forecast = Contexts(catalog, {cell.series.id: entries}).of(cell.grid, cell.series).forecast
    for _, time, result in entries:
        amount = observe(cell.grid, result, forecast(time, result) if forecast else None)
        scale = 100 / (result.sent or 1) if cell.grid.metric == "loss" else 1
        points.append((time, None if isinstance(amount, NoValue) else amount * scale, result.lost, result.sent))
    return points


def _hours(cell: Cell, end: float, now: float) -> tuple[int, list[_Point]] | None:
    if cell.series.kind not in ("latency", "rtt") or not (key := _SUMMARISED.get(cell.grid.metric)):
        return None
    if cell.grid.statistic not in (None, "median"):
        return None
    last = datetime.fromtimestamp(end + 0.001, UTC)
    kept = history(cell.series, 3600, last - timedelta(hours=_HOURS), last, datetime.fromtimestamp(now, UTC), 3600)
    points = [(one["time"].timestamp(), one[key], one["lost"], one["sent"]) for one in kept.points]
    return (kept.bucket_s, points) if points else None
