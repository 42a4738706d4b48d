"""Cheap tests over a whole survey, for the hosts and pairs that the rules should look at.

Each is looser than the rules that it stands before, and decides nothing.
"""

from typing import NamedTuple

import numpy as np

from alerts.diagnosis.link_table import Flags, Floats, Ints
from alerts.diagnosis.survey import Columns, Survey, firsts

_SKEW_MS, _STANDING_SKEW_MS = 1, 4
_STEP_MS = 0.3
_SLOW, _NOTHING_BPS = 0.7, 50e3
_MOST_BINS = 600


class Moves(NamedTuple):
    """Pairs whose route may have changed, each between two times. Those of one `sort` changed alike."""

    pair: Ints
    before: Floats
    after: Floats
    sort: Ints


class Odd(NamedTuple):
    """Pairs with a symptom, and for each series the best that it has done."""

    pair: Ints
    sort: Ints
    best: Floats


def silent_hosts(survey: Survey) -> Flags:
    """Those that gave no sign of life for two of their intervals, while others did."""
    layout, rows = survey.layout, survey.probes
    count, probing = len(layout.hosts), layout.one_way | layout.round_trip
    if not len(rows["time"]):
        return np.zeros(count, bool)
    every_s = np.full(count, np.inf)
    for end in (layout.source, layout.dest):
        np.minimum.at(every_s, end[probing], layout.every_s[probing])
    start = rows["time"].min()
    bin_s = max(every_s.min(), (rows["time"].max() - start) / _MOST_BINS)
    bins = ((rows["time"] - start) / bin_s).astype(np.int32)
    alive = np.zeros((count, bins.max() + 1), bool)
    arrived = rows["lost"] < rows["sent"]
    pinged = layout.round_trip[rows["series"]] & (rows["sent"] > 0)
    for end, shown in ((layout.source, arrived | pinged), (layout.dest, arrived)):
        alive[end[rows["series"][shown]], bins[shown]] = True
    alive = alive[:, alive.any(axis=0)]
    longest = [np.diff(np.flatnonzero([True, *each, True])).max() - 1 for each in alive.tolist()]
    silent: Flags = np.array(longest) >= np.maximum(1, np.floor(3 * every_s / bin_s) - 1)
    return silent


def _per_series(survey: Survey, rows: Columns, name: str, how: np.ufunc, otherwise: float) -> Floats:
    values, starts = np.full(len(survey.layout.pair), otherwise, float), firsts(rows["series"])
    values[rows["series"][starts]] = how.reduceat(rows[name], starts)
    return values


def skewed_hosts(survey: Survey) -> Floats:
    """For each host, the share of its partners with which the two directions moved or differ, if it is large."""
    layout, rows = survey.layout, survey.probes
    low, high = (_per_series(survey, rows, "least_ms", how, np.nan) for how in (np.fmin, np.fmax))
    at = np.flatnonzero(layout.one_way & (layout.back >= 0) & np.isfinite(low) & np.isfinite(low[layout.back]))
    back, offset_ms = layout.back[at], (low[at] - low[layout.back[at]]) / 2

    def share(shows: Flags) -> Floats:
        hosts, count = layout.dest[at], len(layout.hosts)
        return np.bincount(hosts, shows, count) / np.maximum(1, np.bincount(hosts, minlength=count))

    moved = share(np.minimum(high[at] - low[at], high[back] - low[back]) > _SKEW_MS / 2)
    negative = share(np.minimum(low[at], low[back]) < -_SKEW_MS)
    slight, plain = (np.maximum(share(offset_ms > x), share(offset_ms < -x)) for x in (_SKEW_MS / 2, _STANDING_SKEW_MS))
    most = np.maximum.reduce([moved, plain, slight * (negative > 0)])
    return np.where(most > 0.4, most + negative, 0)


def _steps(rows: Columns, skewed: Flags) -> tuple[Ints, Ints, Flags]:
    """The rows before and after each, and whether the count of routers changed."""
    timed = ~np.isnan(rows["least_ms"])
    same, steps = np.diff(rows["series"][timed]) == 0, abs(np.diff(rows["least_ms"][timed]))
    recounted = abs(np.diff(rows["routers"][timed])) > 0
    at = np.flatnonzero(((steps > _STEP_MS) | recounted)[1:-1] & same[1:-1] & same[2:] & same[:-2]) + 1
    row = np.flatnonzero(timed)
    stepped = (steps[at] > 4 * np.maximum(steps[at - 1], steps[at + 1])) & ~skewed[rows["series"][row[at]]]
    at = at[stepped | recounted[at]]
    return row[at], row[at + 1], recounted[at]


def moves(survey: Survey, skewed: Flags) -> Moves:
    """Changes in traces, steps in the least delay, and changes in the count of routers. `skewed` is of series."""
    layout, rows = survey.layout, survey.probes
    at, following, recounted = _steps(rows, skewed)
    before, after = rows["time"][at].tolist(), rows["time"][following].tolist()
    sorts: list[object] = list(zip((rows["time"][at] // 120).tolist(), recounted.tolist(), strict=True))
    traced = []
    for graph in survey.graphs.values():
        for pair, spells in graph.spells.items():
            for index in range(1, len(spells)):
                old, new = spells[index - 1], spells[index]
                traced.append(pair)
                before.append(old.last)
                after.append(new.first)
                sorts.append(next((tuple(x) for x, y in zip(old.hops, new.hops, strict=False) if x and x != y), ()))
    numbers: dict[object, int] = {}
    return Moves(
        np.concatenate([layout.pair[rows["series"][at]], layout.coded(traced)]),
        np.array(before, float),
        np.array(after, float),
        np.array([numbers.setdefault(sort, len(numbers)) for sort in sorts], np.int64),
    )


def _due(survey: Survey, best: Floats, group: Ints) -> Floats:
    """For each series, the best that the worse of its ends has done in any series of its group."""
    layout = survey.layout
    of_host = np.zeros((len(layout.hosts), group.max(initial=0) + 1))
    for end in (layout.source, layout.dest):
        np.maximum.at(of_host, (end, group), best)
    return np.minimum(of_host[layout.source, group], of_host[layout.dest, group])


def narrow(survey: Survey) -> Odd:
    """A path MTU below what the ends manage, or large traces that stopped getting through."""
    layout, rows = survey.layout, survey.traces
    series, best = rows["series"], _per_series(survey, rows, "mtu", np.maximum, 0)
    through = _per_series(survey, rows, "reached", np.maximum, 0) > 0
    shows = (rows["mtu"] > 0) & (rows["mtu"] < _due(survey, best, layout.version.astype(np.int64))[series])
    shows |= rows["large"] & ~rows["reached"] & through[series]
    return Odd(layout.pair[series[shows]], rows["mtu"][shows].astype(np.int64), best)


def slow(survey: Survey) -> Odd:
    """Throughput well below what the ends manage, sorted by how far, and by whether it came with retransmits."""
    layout, rows = survey.layout, survey.runs
    series, best = rows["series"], np.nan_to_num(_per_series(survey, rows, "bps", np.fmax, 0))
    due = np.maximum(_NOTHING_BPS / _SLOW, _due(survey, best, layout.test)[series])
    shows = rows["bps"] < _SLOW * due
    shortfall = np.log2(due[shows] / np.maximum(rows["bps"][shows], _NOTHING_BPS)).astype(np.int64)
    return Odd(layout.pair[series[shows]], 2 * shortfall + (rows["retransmits"][shows] > 2), best)
