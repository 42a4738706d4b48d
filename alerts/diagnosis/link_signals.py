"""What counts as evidence against links: loss and delay, less what hosts, clocks and reroutes account for."""

from dataclasses import dataclass

import numpy as np

from alerts.diagnosis.link_table import Flags, Floats, Rows
from alerts.diagnosis.located import What

COUNTS_PER_MS = 4  # delay is weighed like loss, as counts that add up along a path
_JITTER_MS = 0.5


@dataclass(frozen=True)
class Signal:
    """For each row, `amount` out of `exposure`. Rows with no exposure say nothing."""

    what: What
    amount: Floats
    exposure: Floats
    usual: float  # the least background rate to assume
    most_usual: float
    least: float  # the smallest rate worth a finding


def loss(rows: Rows) -> Signal:
    alive = ~_at_dead_host(rows)
    return Signal("loss", np.minimum(rows.lost, rows.sent) * alive, rows.sent * alive, 2e-6, 1e-3, 1.5e-5)


def _at_dead_host(rows: Rows) -> Flags:
    """Rows in or next to a bin in which nothing at all got to or from one of their hosts."""
    arrived = rows.lost < rows.sent
    dead_rows = np.zeros(len(arrived), bool)
    if arrived.all():
        return dead_rows
    names, numbers = np.unique([track.pair for track in rows.tracks], return_inverse=True)
    ends = numbers.reshape(-1, 2)[rows.track].T
    tried, heard = np.zeros((2, len(names), rows.bins + 2), bool)
    for end in ends:
        tried[end, rows.bin + 1] = True
        heard[end[arrived], rows.bin[arrived] + 1] = True
    dead = tried & ~heard
    near = dead[:, :-2] | dead[:, 1:-1] | dead[:, 2:]
    dead_rows |= near[ends[0], rows.bin] | near[ends[1], rows.bin]
    return dead_rows


def delay(rows: Rows) -> Signal:
    """A queue shows as typical less least delay, which no clock or route alters. A rise of the least adds to that."""
    queue, rise = np.nan_to_num(rows.typical_ms - rows.least_ms), _rise_ms(rows)
    added = queue + np.nan_to_num(rise)
    amount = np.where(added > _JITTER_MS, added * COUNTS_PER_MS, 0)
    exposure = (np.isfinite(rows.least_ms) & (np.isfinite(rise) | (amount > 0))).astype(float)
    return Signal("delay", amount, exposure, 0.1 * COUNTS_PER_MS, 2 * COUNTS_PER_MS, 2 * COUNTS_PER_MS)


def _rise_ms(rows: Rows) -> Floats:
    """Of the least delay, above the lowest on that route. NaN where a clock or a reroute could be behind it."""
    rise: Floats = np.nan_to_num(rows.least_ms - np.fmin.reduceat(rows.least_ms, rows.starts)[rows.track])
    if rise.max() <= _JITTER_MS:
        return rise
    # A reroute that no trace caught may show in the count of routers, or have come after the last trace.
    steady = ~(np.fmax.reduceat(rows.routers, rows.starts) > np.fmin.reduceat(rows.routers, rows.starts))
    steady &= rows.traced | ~rows.traced.any()
    confirmed = rows.time <= np.array([track.confirmed for track in rows.tracks])[rows.track]
    sure = np.minimum(rise, np.maximum.reduceat(rise * confirmed, rows.starts)[rows.track])

    # A clock moves the two directions oppositely, so only a rise in their sum counts.
    only: dict[tuple[str, str], int] = {}
    for number, track in enumerate(rows.tracks):
        if not track.round_trip:
            only[track.pair] = number if steady[number] and track.pair not in only else -1
    back = np.array([only.get((track.pair[1], track.pair[0]), -1) for track in rows.tracks])
    counts = rows.cells(np.isfinite(rows.least_ms).astype(float))
    level = rows.cells(np.nan_to_num(rows.least_ms)) / np.where(counts > 0, counts, np.nan)
    both = level + np.where(back[:, None] >= 0, level[back], np.nan)
    both -= np.fmin.reduce(both, axis=1, keepdims=True)
    one_way = np.array([not track.round_trip for track in rows.tracks])
    sure = np.where(one_way[rows.track], np.minimum(sure, both[rows.track, rows.bin]), sure)
    return np.where(rise <= _JITTER_MS, 0, np.where(steady[rows.track], sure, np.nan))


def without_bursts(rows: Rows, amount: Floats) -> Floats:
    """A result far worse than those around it counts as one event, however many packets went in it."""
    at = np.flatnonzero(amount > 1)
    around = at[:, None] + np.array([-2, -1, 1, 2])
    near = around.clip(0, len(amount) - 1)
    same = (near == around) & (rows.track[near] == rows.track[at, None])
    second = np.sort(amount[near] * same, axis=1)[:, -2]
    tamed = amount.copy()
    tamed[at] = np.where(same.sum(axis=1) < 2, amount[at], np.minimum(amount[at], 1 + 3 * second))
    return tamed
