"""What counts as evidence against links: loss and delay, less what hosts, clocks and reroutes account for."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from alerts.diagnosis.link_table import Batch, Flags, Floats, Rows
from alerts.diagnosis.located import What

COUNTS_PER_MS = 4  # delay is weighed like loss, as counts that add up along a path
_JITTER_MS = 0.5


@dataclass(frozen=True)
class Signal:
    """For each row, `amount` out of `exposure`. Rows with no exposure say nothing."""

    what: What
    amount: NDArray[Any]
    exposure: NDArray[Any]
    usual: float  # the least background rate to assume
    most_usual: float
    least: float  # the smallest rate worth a finding


def loss(rows: Rows) -> Signal:
    lost, sent = rows.lost[:], rows.sent[:]
    dead = _at_dead_host(rows, lost < sent)
    np.minimum(lost, sent, out=lost)
    lost[dead] = sent[dead] = 0
    return Signal("loss", lost, sent, 2e-6, 1e-3, 1.5e-5)


def _at_dead_host(rows: Rows, arrived: Flags) -> Flags:
    """Rows in or next to a bin in which nothing at all got to or from one of their hosts."""
    dead_rows = np.zeros(len(arrived), bool)
    if arrived.all():
        return dead_rows
    names: dict[str, int] = {}
    ends = np.array([[names.setdefault(track.pair[end], len(names)) for track in rows.tracks] for end in (0, 1)])
    tried, heard = np.zeros((2, len(names), rows.bins + 2), bool)
    for batch in rows.batches():
        bins, through = rows.bin[batch.rows] + 1, arrived[batch.rows]
        for end in ends[:, rows.track[batch.rows]]:
            tried[end, bins] = True
            heard[end[through], bins[through]] = True
    dead = tried & ~heard
    near = dead[:, :-2] | dead[:, 1:-1] | dead[:, 2:]
    for batch in rows.batches():
        dead_rows[batch.rows] = near[ends[:, rows.track[batch.rows]], rows.bin[batch.rows]].any(axis=0)
    return dead_rows


def delay(rows: Rows) -> Signal:
    """A queue shows as typical less least delay, which no clock or route alters. A rise of the least adds to that."""
    amount = np.empty(len(rows.track), rows.delays_ms(slice(0))[0].dtype)
    exposure, rises = np.empty(len(rows.track), np.int8), _Rises(rows)
    for batch in rows.batches():
        least_ms, typical_ms = rows.delays_ms(batch.rows)
        rise = rises.of(batch, least_ms)
        added = np.nan_to_num(typical_ms - least_ms) + np.nan_to_num(rise)
        amount[batch.rows] = np.where(added > _JITTER_MS, added * COUNTS_PER_MS, 0)
        exposure[batch.rows] = np.isfinite(least_ms) & (np.isfinite(rise) | (added > _JITTER_MS))
    return Signal("delay", amount, exposure, 0.1 * COUNTS_PER_MS, 2 * COUNTS_PER_MS, 2 * COUNTS_PER_MS)


class _Rises:
    """Of the least delay, above the lowest on that route. NaN where a clock or a reroute could be behind it."""

    def __init__(self, rows: Rows) -> None:
        self._rows = rows

    def of(self, batch: Batch, least_ms: Floats) -> Floats:
        rows, track = self._rows, batch.track
        rise: Floats = np.nan_to_num(least_ms - np.fmin.reduceat(least_ms, batch.starts)[track])
        if rise.max() <= _JITTER_MS:
            return np.zeros_like(rise) if self._any else rise
        # A reroute that no trace caught may have come after the last trace.
        tracks = rows.tracks[batch.tracks]
        confirmed = rows.time[batch.rows] <= np.array([one.confirmed for one in tracks])[track]
        sure = np.minimum(rise, np.maximum.reduceat(rise * confirmed, batch.starts)[track])

        # A clock moves the two directions oppositely, so only a rise in their sum counts.
        back = self._back[batch.tracks]
        both = self._level[batch.tracks] + np.where(back[:, None] >= 0, self._level[back], np.nan)
        both -= np.fmin.reduce(both, axis=1, keepdims=True)
        one_way = np.array([not one.round_trip for one in tracks])
        sure = np.where(one_way[track], np.minimum(sure, both[track, rows.bin[batch.rows]]), sure)
        return np.where(rise <= _JITTER_MS, 0, np.where(self._steady[batch.tracks][track], sure, np.nan))

    @cached_property
    def _any(self) -> bool:
        for batch in self._rows.batches():
            least_ms = self._rows.delays_ms(batch.rows)[0]
            if (least_ms - np.fmin.reduceat(least_ms, batch.starts)[batch.track] > _JITTER_MS).any():
                return True
        return False

    @cached_property
    def _steady(self) -> Flags:
        """Tracks whose count of routers shows no reroute."""
        rows = self._rows
        steady: Flags = rows.traced | ~rows.traced.any()
        for batch in rows.batches():
            routers = rows.routers[batch.rows].astype(np.float32)
            steady[batch.tracks] &= ~(np.fmax.reduceat(routers, batch.starts) > np.fmin.reduceat(routers, batch.starts))
        return steady

    @cached_property
    def _back(self) -> NDArray[Any]:
        """For each track the one the other way, if there is just one and it is steady."""
        only: dict[tuple[str, str], int] = {}
        for number, track in enumerate(self._rows.tracks):
            if not track.round_trip:
                only[track.pair] = number if self._steady[number] and track.pair not in only else -1
        return np.array([only.get((track.pair[1], track.pair[0]), -1) for track in self._rows.tracks])

    @cached_property
    def _level(self) -> Floats:
        """The mean least delay, by track and bin."""
        rows = self._rows
        level = np.empty((len(rows.tracks), rows.bins))
        for batch in rows.batches():
            least_ms = rows.delays_ms(batch.rows)[0]
            counts = rows.batch_cells(batch, np.isfinite(least_ms))
            level[batch.tracks] = rows.batch_cells(batch, np.nan_to_num(least_ms)) / np.where(counts, counts, np.nan)
        return level


def without_bursts(rows: Rows, amount: NDArray[Any]) -> NDArray[Any]:
    """A result far worse than those around it counts as one event, however many packets went in it."""
    tamed = amount.copy()
    for batch in rows.batches():
        some = amount[batch.rows].astype(float)
        at = np.flatnonzero(some > 1)
        around = at[:, None] + np.array([-2, -1, 1, 2])
        near = around.clip(0, len(some) - 1)
        same = (near == around) & (batch.track[near] == batch.track[at, None])
        second = np.sort(some[near] * same, axis=1)[:, -2]
        tamed[batch.rows][at] = np.where(same.sum(axis=1) < 2, some[at], np.minimum(some[at], 1 + 3 * second))
    return tamed
