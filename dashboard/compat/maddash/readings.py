"""Each cell of one of our grids as MaDDash words it. Statuses follow the shared snapshot at once."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import NamedTuple

import msgspec

from alerts.grids.cells import read_grid
from alerts.grids.explain import reasons
from alerts.grids.judge import State
from alerts.grids.memory import Headline
from alerts.grids.snapshot import LETTERS, Snapshot, snapshot
from dashboard.compat.maddash.layout import title_of
from probes.centre.catalog import Catalog, SeriesInfo
from probes.madalert.rules import CRITICAL, MAINTENANCE, NOT_RUN, OK, UNKNOWN, WARNING
from probes.mesh.metrics import METRICS
from probes.mesh.model import Grid
from probes.storage.arrays import array_parameter, binary_cursor

STATUS_OF: dict[State, int] = {
    "ok": OK,
    "warning": WARNING,
    "critical": CRITICAL,
    "failed": UNKNOWN,
    "stale": UNKNOWN,
    "pending": NOT_RUN,
    "maintenance": MAINTENANCE,
}
_WORDS_LAST_S = 30  # on a large grid, for cells whose state has not changed

_decode_headlines = msgspec.msgpack.Decoder(dict[str, Headline]).decode


class Reading(NamedTuple):
    status: int
    message: str
    time: int  # of the newest result, or 0


@dataclass(eq=False)
class Readings:
    by_series: dict[int, Reading]
    letters: str  # the states that these are of, as a snapshot has them
    worded: float  # when all were last read
    seen: Snapshot


def worded(catalog: Catalog, message: str) -> str:
    return f"Simulated: {message}" if catalog.mesh.simulated else message


@lru_cache(maxsize=1)
def _kept(catalog: Catalog) -> dict[str, Readings]:
    return {}


def readings(catalog: Catalog, grid: Grid, now: float) -> Readings:
    """The same object for as long as nothing in it changes."""
    shot, kept, series = snapshot(catalog, grid, now), _kept(catalog).get(grid.name), catalog.active_by_test[grid.test]
    if kept and kept.seen is shot:
        return kept
    if kept is None or shot.values is not None or not 0 <= now - kept.worded < _WORDS_LAST_S:
        fresh = _read(Readings({}, shot.letters, now, shot), shot, series, now)
    elif kept.letters == shot.letters:
        fresh, kept.seen = kept, shot
    else:
        was, becomes, places = kept.letters, shot.letters, shot.layout.positions
        fresh = _read(kept, shot, [info for info in series if was[places[info.id]] != becomes[places[info.id]]], now)
    _kept(catalog)[grid.name] = fresh
    return fresh


def _read(kept: Readings, shot: Snapshot, series: Sequence[SeriesInfo], now: float) -> Readings:
    places, letters = shot.layout.positions, list(kept.letters)
    healthy = _healthy(shot, [info.id for info in series if shot.letters[places[info.id]] == LETTERS["ok"]], now)
    for key in healthy:
        letters[places[key]] = LETTERS["ok"]
    by_series = kept.by_series | healthy
    cells = read_grid(shot.grid, [info for info in series if info.id not in healthy], now, shot.cover)
    for cell, reason in zip(cells, reasons(cells, shot.catalog, now), strict=True):
        by_series[cell.series.id] = Reading(STATUS_OF[cell.state], worded(shot.catalog, reason), int(cell.memory.time))
        letters[places[cell.series.id]] = LETTERS[cell.state]
    return Readings(by_series, "".join(letters), kept.worded, shot)


def _healthy(shot: Snapshot, ids: list[int], now: float) -> dict[int, Reading]:
    """Those that are still OK get only their value. Whole reasons for them would take most of a grid's time."""
    if not ids or shot.grid.metric == "status":  # whose value is only a code
        return {}
    with binary_cursor() as cursor:
        cursor.execute(
            "SELECT series_id, memory FROM alerts_seriesstate WHERE series_id = ANY(%s::int[]) AND memory IS NOT NULL",
            [array_parameter(ids, "int")],
        )
        rows = cursor.fetchall()
    grid, show, found = shot.grid, cache(METRICS[shot.grid.metric].show), {}
    start = worded(shot.catalog, grid.label or title_of(grid))
    for key, blob in rows:
        one = _decode_headlines(blob).get(grid.name)
        if one and one.state == "ok" and one.value is not None and now <= one.time + grid.stale_after_s:
            found[key] = Reading(OK, f"{start}: {show(one.value)}", int(one.time))
    return found
