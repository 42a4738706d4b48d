"""A check's past, a page at a time: each stored result judged again, and each silence on record."""

import math
from collections import deque
from collections.abc import Iterator
from copy import deepcopy
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from typing import Any

from django.db import connection
from msgspec import Struct

from alerts.grids.cells import Cell
from alerts.grids.context import Contexts, way_back
from alerts.grids.explain import measurement
from alerts.grids.judge import Memory, judge
from alerts.grids.observe import NoValue, observe
from alerts.grids.state import by_series, limits_for
from alerts.maintenance.history import occurrences
from dashboard.compat.maddash.readings import STATUS_OF, worded
from probes.centre.catalog import Catalog
from probes.madalert.rules import MAINTENANCE, UNKNOWN
from probes.storage import read
from probes.storage.tables import TABLE_OF
from probes.units import format_seconds

SPAN = timedelta(days=7)  # what MaDDash keeps
_MOST_REPLAYED = 2000  # results before a page, to fill the grid's window
_TO_PLUGIN_UNIT = {"throughput": 1e-3, "time": 1e-3}  # Gbps and seconds


class Run(Struct, rename="camel"):
    time: int
    return_code: int  # what this result says, which `status` may not follow yet
    message: str
    return_params: dict[str, str]
    return_code_count: int
    status: int


def return_code(memory: Memory) -> int:
    return STATUS_OF[memory.votes[-1] if memory.votes else memory.state]


def history(catalog: Catalog, cell: Cell, now: float, skip: int, most: int) -> tuple[list[Run], int]:
    """Newest first, and how many there are in all."""
    rows = f"""SELECT ts, false FROM {TABLE_OF[cell.series.kind].name} WHERE series_id = %(id)s AND ts > %(since)s
        UNION ALL SELECT time, true FROM alerts_transition
          WHERE series_id = %(id)s AND grid = %(grid)s AND time > %(since)s AND new = 'stale'"""
    since = datetime.fromtimestamp(now, UTC) - SPAN
    given: dict[str, Any] = {"id": cell.series.id, "grid": cell.grid.name, "since": since}
    with connection.cursor() as cursor:
        cursor.execute(f"SELECT count(*) FROM ({rows}) r", given)
        ((total,),) = cursor.fetchall()
        cursor.execute(
            f"{rows} ORDER BY 1 DESC, 2 OFFSET %(skip)s LIMIT %(most)s", given | {"skip": skip, "most": most}
        )
        page = cursor.fetchall()
    if not page:
        return [], total
    times = [time for time, silence in page if not silence]
    silent = f"No result for {format_seconds(cell.grid.stale_after_s)}."
    runs = [Run(int(time.timestamp()), UNKNOWN, silent, {}, 0, UNKNOWN) for time, silence in page if silence]
    runs += _judged(catalog, cell, times) if times else []
    runs.sort(key=lambda run: run.time)
    windows = occurrences(runs[0].time, runs[-1].time + 1)
    windows = [one for one in windows if one.covers(cell.grid.name, *cell.series.path[:2], catalog.mesh)]
    for run in runs:
        run.message = worded(catalog, run.message)
        if any(one.start <= run.time < one.end for one in windows):
            run.status = MAINTENANCE
    return runs[::-1], total


def _judged(catalog: Catalog, cell: Cell, times: list[datetime]) -> Iterator[Run]:
    grid, series, every_s = cell.grid, cell.series, catalog.mesh.tests[cell.grid.test].every_s
    depth = min(_MOST_REPLAYED, int(max(grid.window_s, grid.leak_window_s) / every_s) + grid.confirm + 1)
    start = times[-1] - timedelta(seconds=grid.stale_after_s + depth * every_s)
    back = way_back(catalog, series) if grid.metric == "delay" else None  # which tells a wrong clock from a slow path
    stored = by_series(read.between([series, back] if back else [series], start, times[0], depth + len(times)))
    limits, context = limits_for(grid, series), Contexts(catalog, stored).of(grid, series)
    memory, wanted, window = Memory(baseline=deepcopy(cell.memory.baseline)), set(times), deque[tuple[float, float]]()
    for _, time, result in stored.get(series.id, ()):
        judge(memory, grid, limits, result, time, context)
        while window and window[0][0] <= time - grid.window_s:
            window.popleft()
        forecast = context.forecast(time, result) if context.forecast else None
        if not isinstance(amount := observe(grid, result, forecast), NoValue):
            window.append((time, 100 * amount / (result.sent or 1) if grid.metric == "loss" else amount))
        if result.time in wanted:
            # For the newest, the cell knows more than a replay can.
            known = cell.memory if time == cell.memory.time and cell.memory.state != "stale" else memory
            message = measurement(replace(cell, memory=known), catalog)
            if known.state == "failed" and known.value is None:
                message = f"The test failed: {message}"
            figures = _figures(grid.metric, known.value, [value for _, value in window])
            yield Run(int(time), return_code(known), f"{message}.", figures, len(known.votes), STATUS_OF[known.state])


def _figures(metric: str, judged: float | None, values: list[float]) -> dict[str, str]:
    """The performance data of perfSONAR's plugins. The average is the value that was judged."""
    if judged is None or not values:
        return {}
    count, scale = len(values), _TO_PLUGIN_UNIT.get(metric, 1)
    deviation = math.dist(values, [math.fsum(values) / count] * count) / math.sqrt(max(1, count - 1))
    figures = {"Min": min(values), "Max": max(values), "Average": judged, "Standard_Deviation": deviation}
    return {"Count": str(count)} | {name: f"{round(figure * scale, 12):.10g}" for name, figure in figures.items()}
