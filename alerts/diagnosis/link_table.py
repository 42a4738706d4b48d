"""Probe results as columns, each row placed on the route that it took."""

import math
from collections import defaultdict
from collections.abc import Iterable
from itertools import chain, pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from alerts.diagnosis.link_graph import Graph, Trace
from alerts.diagnosis.located import Pair
from alerts.diagnosis.own_loss import without_own_loss
from probes.results import Result

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Flags = NDArray[np.bool_]

_MOST_BINS = 48
_COLUMNS = 6


class Blocks(NamedTuple):
    """A table's series end to end. Those `rows` that lie between two `bounds` are one's, in order of time."""

    keys: list[tuple[Pair, bool]]
    bounds: list[int]
    rows: NDArray[Any]  # of the columns
    columns: list[NDArray[Any]]


class Table:
    """One IP version's results. A series has a row of time, sent, lost, least ms, typical ms and routers for each."""

    def __init__(self) -> None:
        self.traces: dict[Pair, list[Trace]] = defaultdict(list)
        self.series: dict[tuple[Pair, bool], list[Floats]] = defaultdict(list)  # by pair, and whether round-trip

    def add(self, results: Iterable[Result]) -> None:
        rows: dict[tuple[str, str, str], list[float | None]] = defaultdict(list)
        for one in without_own_loss(results):
            source, dest, kind, time, hops = one.source, one.dest, one.kind, one.time, one.hops
            if one.outcome != "measured" or source is None or dest is None or time is None or source == dest:
                continue
            if kind == "latency" or kind == "rtt":
                if one.sent and one.lost is not None:
                    delay = one.delay_ms
                    least, typical = (delay.min, delay.typical) if delay else (None, None)
                    routers = hops if isinstance(hops, int) else None
                    rows[source, dest, kind] += time.timestamp(), one.sent, one.lost, least, typical, routers
            elif kind == "trace" and isinstance(hops, list) and any(hops):
                self.traces[source, dest].append(Trace(time.timestamp(), hops, bool(one.reached)))
        for (source, dest, name), values in rows.items():
            self.series[(source, dest), name == "rtt"].append(np.array(values, float).reshape(-1, _COLUMNS))

    def blocks(self) -> Blocks:
        keys = sorted(self.series)
        pieces = [np.concatenate(self.series[key]) for key in keys]
        table = np.concatenate([x[x[:, 0].argsort(kind="stable")] for x in pieces] or [np.empty((0, _COLUMNS))])
        bounds = np.cumsum([0, *map(len, pieces)]).tolist()
        return Blocks(keys, bounds, np.arange(len(table)), list(table.T))


class Track(NamedTuple):
    """A pair, for as long as it kept one route."""

    pair: Pair
    round_trip: bool
    traced: bool
    confirmed: float  # the time of the last trace, if there were several


def _spell_of(graph: Graph, pair: Pair, times: Floats) -> Ints:
    """-1 between the last trace of one route and the first of the next, when the route is not known."""
    spells = graph.spells.get(pair, [])
    edges = [edge for spell in spells for edge in (spell.first, spell.last + 1e-3)][1:-1]
    place = np.searchsorted(edges, times, side="right")
    # The first result on a new route began on the old one, and may hold the loss of the change.
    unsure = place % 2 == 1
    unsure[1:] |= place[1:] != place[:-1]
    return np.where(unsure, -1, place // 2)


def _by_route(graph: Graph, ways: list[Pair], times: Floats, rows: Ints) -> list[tuple[list[int], Ints]]:
    spells = [_spell_of(graph, way, times).tolist() for way in ways]
    places: dict[tuple[int, ...], list[int]] = defaultdict(list)
    for place, numbers in enumerate(zip(*spells, strict=True)):
        places[numbers].append(place)
    return [(list(numbers), rows[at]) for numbers, at in places.items() if min(numbers) >= 0]


class Rows:
    """Sorted by track, then time."""

    def __init__(self, blocks: Blocks, graph: Graph) -> None:
        self.tracks: list[Track] = []
        taken: list[Ints] = []
        routes: list[list[int]] = []
        present = set(blocks.keys)
        for (pair, round_trip), (first, after) in zip(blocks.keys, pairwise(blocks.bounds), strict=True):
            back = pair[1], pair[0]
            if round_trip and (pair, False) in present and (back, False) in present:
                continue
            block, seen = blocks.rows[first:after], graph.spells.get(pair)
            split = [([0, 0], block)]
            if (seen and seen[1:]) or (round_trip and len(graph.spells.get(back, ())) > 1):
                split = _by_route(graph, [pair, back] if round_trip else [pair], blocks.columns[0][block], block)
            confirmed = seen[-1].last if seen and seen[-1].last > seen[0].first else math.inf
            traced = graph.is_traced(pair) and (not round_trip or graph.is_traced(back))
            for numbers, part in split:
                route = graph.route(pair, numbers[0])
                routes.append(list({*route, *graph.route(back, numbers[1])}) if round_trip else route)
                self.tracks.append(Track(pair, round_trip, traced, confirmed))
                taken.append(part)
        self.traced = np.array([track.traced for track in self.tracks], bool)
        lengths = np.array([len(block) for block in taken], np.int64)
        self.starts = np.cumsum(lengths) - lengths
        self.track = np.repeat(np.arange(len(taken)), lengths)
        at = np.concatenate(taken or [np.zeros(0, np.int64)])
        self.time, self.sent, self.lost, self.least_ms, self.typical_ms, self.routers = (x[at] for x in blocks.columns)

        self.every_s = self._usual_gap_s()
        self.bin = self._binned()
        self.bins = int(self.bin.max(initial=0)) + 1

        # Which track crosses which part, sorted both ways.
        self.parts = len(graph.parts)
        self.part_of = np.fromiter(chain.from_iterable(routes), np.int64)
        self.track_of = np.repeat(np.arange(len(routes)), np.array([len(route) for route in routes], np.int64))
        order = self.part_of.argsort(kind="stable")
        self._by_part = self.track_of[order]
        self._bounds = np.searchsorted(self.part_of[order], np.arange(self.parts + 1))

    def _usual_gap_s(self) -> float:
        gaps = np.diff(self.time)[self.track[1:] == self.track[:-1]]
        return float(np.median(gaps[gaps > 0])) if gaps.any() else math.inf

    def _binned(self) -> NDArray[np.int16]:
        since = self.time - self.time.min(initial=math.inf)
        bins: Floats = since // max(self.every_s, since.max(initial=0) / _MOST_BINS)
        return bins.astype(np.int16)

    def over(self, part: int) -> Ints:
        return self._by_part[self._bounds[part] : self._bounds[part + 1]]

    def on(self, tracks: Ints) -> Flags:
        chosen = np.zeros(len(self.tracks), bool)
        chosen[tracks] = True
        return chosen

    def cells(self, values: Floats) -> Floats:
        """Sums, by track and bin."""
        size = len(self.tracks) * self.bins
        return np.bincount(self.track * self.bins + self.bin, values, size).astype(float).reshape(-1, self.bins)
