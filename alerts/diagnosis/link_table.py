"""Probe results as columns, each row placed on the route that it took."""

import math
from array import array
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import pairwise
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
_BATCH_ROWS = 100_000


class Blocks(NamedTuple):
    """A table's series end to end. Those `rows` that lie between two `bounds` are one's, in order of time."""

    keys: list[tuple[Pair, bool]]
    bounds: list[int]
    rows: NDArray[Any]  # of the columns
    columns: list[NDArray[Any]]
    levelled: Flags | None = None  # rows of which only the queue above the least delay counts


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


class Column:
    """Some of a column's rows, copied only when they are asked for."""

    def __init__(self, values: NDArray[Any], rows: NDArray[Any]) -> None:
        self._values, self._rows, self.dtype = values, rows, values.dtype

    def __getitem__(self, which: slice | NDArray[Any]) -> NDArray[Any]:
        some: NDArray[Any] = self._values[self._rows[which]]
        return some


class Batch(NamedTuple):
    """Whole tracks. A large mesh has millions of rows, and what is worked out on the way must stay small."""

    tracks: slice
    rows: slice
    track: Ints  # of each row, within the batch
    starts: Ints  # of each track, within the batch


class Rows:
    """Sorted by track, then time. It takes over the blocks' `rows`, and packs those that it keeps at the front."""

    def __init__(self, blocks: Blocks, graph: Graph) -> None:
        self.tracks: list[Track] = []
        at, filled = blocks.rows, 0
        ends, parts, counts = array("q", [0]), array("i"), array("q")
        present = set(blocks.keys) if any(round_trip for _, round_trip in blocks.keys) else set()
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
                route = list({*route, *graph.route(back, numbers[1])}) if round_trip else route
                parts.extend(route)
                counts.append(len(route))
                self.tracks.append(Track(pair, round_trip, traced, confirmed))
                at[filled : filled + len(part)] = part
                ends.append(filled := filled + len(part))
        self.traced = np.array([track.traced for track in self.tracks], bool)
        self._ends, numbers_of = np.array(ends), np.arange(len(self.tracks), dtype=np.int32)
        self.track = np.repeat(numbers_of, np.diff(self._ends))
        self.time, self.sent, self.lost, self._least_ms, self._typical_ms, self.routers = (
            Column(column, at[:filled]) for column in blocks.columns
        )
        self._levelled = None if blocks.levelled is None else Column(blocks.levelled, at[:filled])

        self.every_s = self._usual_gap_s()
        self.bin = self._binned()
        self.bins = int(self.bin.max(initial=0)) + 1

        # Which track crosses which part, sorted both ways.
        self.parts = len(graph.parts)
        self.part_of = np.frombuffer(parts, np.int32)
        track_of = np.repeat(numbers_of, np.array(counts, np.int64))
        self._by_part = track_of[self.part_of.argsort(kind="stable")]
        self._of_track = np.concatenate([[0], np.bincount(track_of, minlength=len(self.tracks)).cumsum()])
        self._bounds = np.concatenate([[0], np.bincount(self.part_of, minlength=self.parts).cumsum()])

    def crossings(self, tracks: Ints) -> tuple[Ints, Ints]:
        """Each crossing by one of these tracks: that track's place among them, and the part."""
        first, after = self._of_track[tracks], self._of_track[tracks + 1]
        place = np.repeat(np.arange(len(tracks)), after - first)
        return place, self.part_of[np.arange(len(place)) + (after - (after - first).cumsum())[place]].astype(np.int64)

    def batches(self) -> Iterator[Batch]:
        cuts = np.searchsorted(self._ends, np.arange(0, len(self.track), _BATCH_ROWS))
        for first, after in pairwise(np.union1d(cuts, len(self.tracks)).tolist()):
            rows = slice(self._ends[first], self._ends[after])
            track = self.track[rows].astype(np.int64) - first
            yield Batch(slice(first, after), rows, track, self._ends[first:after] - rows.start)

    def delays_ms(self, which: slice) -> tuple[Floats, Floats]:
        """The least and the typical."""
        least, typical = self._least_ms[which], self._typical_ms[which]
        shift = 0 if self._levelled is None else np.where(self._levelled[which], least, 0)
        return least - shift, typical - shift

    def _usual_gap_s(self) -> float:
        gaps, count = np.empty(len(self.track)), 0
        for batch in self.batches():
            some = np.diff(self.time[batch.rows])
            some = some[(np.diff(batch.track) == 0) & (some > 0)]
            gaps[count : count + len(some)] = some
            count += len(some)
        return float(np.median(gaps[:count], overwrite_input=True)) if count else math.inf

    def _binned(self) -> NDArray[np.int8]:
        since = self.time[:]
        since -= since.min(initial=math.inf)
        since //= max(self.every_s, since.max(initial=0) / _MOST_BINS)
        return since.astype(np.int8)

    def over(self, part: int) -> Ints:
        return self._by_part[self._bounds[part] : self._bounds[part + 1]].astype(np.int64)

    def on(self, tracks: Ints) -> Flags:
        chosen = np.zeros(len(self.tracks), bool)
        chosen[tracks] = True
        return chosen

    def cells(self, values: NDArray[Any]) -> NDArray[Any]:
        """Sums, by track and bin. Those of small whole numbers take half the room."""
        sums = np.empty((len(self.tracks), self.bins), np.int32 if values.itemsize <= 2 else float)
        for batch in self.batches():
            sums[batch.tracks] = self.batch_cells(batch, values[batch.rows])
        return sums

    def batch_cells(self, batch: Batch, values: NDArray[Any]) -> NDArray[Any]:
        cell = batch.track * self.bins + self.bin[batch.rows]
        return np.bincount(cell, values, len(batch.starts) * self.bins).reshape(-1, self.bins)
