"""Each cell of one of our grids as MaDDash words it. Statuses follow the shared snapshot at once."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

from alerts.cells import read_grid
from alerts.explain import reasons
from alerts.judge import State
from alerts.snapshot import LETTERS, Snapshot, snapshot
from probes.catalog import Catalog, SeriesInfo
from probes.madalert.rules import CRITICAL, MAINTENANCE, NOT_RUN, OK, UNKNOWN, WARNING
from probes.mesh.model import Grid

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
    cells = read_grid(shot.grid, series, now, shot.cover)
    by_series, letters = dict(kept.by_series), list(kept.letters)
    for cell, reason in zip(cells, reasons(cells, shot.catalog, now), strict=True):
        by_series[cell.series.id] = Reading(STATUS_OF[cell.state], worded(shot.catalog, reason), int(cell.memory.time))
        letters[shot.layout.positions[cell.series.id]] = LETTERS[cell.state]
    return Readings(by_series, "".join(letters), kept.worded, shot)
