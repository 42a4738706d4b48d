"""A mesh too large to hold as Results: a few numbers from each, as columns in order of series and then time."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from alerts.diagnosis.link_graph import Graph, Trace
from alerts.diagnosis.link_table import Flags, Ints
from alerts.diagnosis.located import Pair

Columns = dict[str, NDArray[Any]]


def chosen(rows: Columns, wanted: Flags) -> Columns:
    return rows if wanted.all() else {name: column[wanted] for name, column in rows.items()}


def firsts(keys: NDArray[Any]) -> Ints:
    """Where each run of equal keys begins."""
    return np.flatnonzero(np.concatenate([np.ones(min(1, len(keys)), bool), keys[1:] != keys[:-1]]))


class Layout:
    """What each series is. A pair is coded as one number."""

    def __init__(self, series: Sequence[tuple[str, str, str, str, int]], every_s: Mapping[str, float]) -> None:
        """`series` are test, kind, source, dest and IP version, sorted by version, source, dest and kind."""
        self.hosts = sorted({host for one in series for host in one[2:4]})
        self.number = {name: number for number, name in enumerate(self.hosts)}
        once: dict[Pair, Pair] = {}
        self.pairs = [once.setdefault(one[2:4], one[2:4]) for one in series]
        self.source, self.dest = (np.array([self.number[x[end]] for x in self.pairs], np.int32) for end in (0, 1))
        self.pair = self.source.astype(np.int64) * len(self.hosts) + self.dest
        tests = {name: number for number, name in enumerate(every_s)}
        self.test = np.array([tests[one[0]] for one in series], np.int64)
        self.every_s = np.array(list(every_s.values()), float)[self.test]
        self.one_way, self.round_trip = (np.array([x[1] == kind for x in series], bool) for kind in ("latency", "rtt"))
        self.version = np.array([one[4] for one in series], np.int8)
        stream = (self.test * 8 + self.version) * len(self.hosts) ** 2
        own, back = stream + self.pair, stream + self.dest.astype(np.int64) * len(self.hosts) + self.source
        order = own.argsort()
        nearest = order[np.searchsorted(own, back, sorter=order).clip(0, len(own) - 1)]
        self.back = np.where(own[nearest] == back, nearest, -1)

    def named(self, codes: Iterable[int]) -> list[Pair]:
        return [(self.hosts[code // len(self.hosts)], self.hosts[code % len(self.hosts)]) for code in codes]

    def coded(self, pairs: Iterable[Pair]) -> Ints:
        return np.array([self.number[one] * len(self.hosts) + self.number[other] for one, other in pairs], np.int64)

    def touching(self, hosts: Iterable[str]) -> Flags:
        among = np.zeros(len(self.hosts), bool)
        among[[self.number[name] for name in hosts]] = True
        return among[self.source] | among[self.dest]


class Survey:
    """Every table has `series`, a place in the layout, and `time`.

    probes: sent, lost, least_ms, typical_ms, routers, and whether marked as during a throughput test.
    traces: route, a key of `routes`; reached; whether its packets were large; mtu. runs: bps, retransmits.
    """

    def __init__(
        self, layout: Layout, probes: Columns, traces: Columns, runs: Columns, routes: Mapping[int, list[list[str]]]
    ) -> None:
        self.layout, self.probes, self.traces, self.runs, self._routes = layout, probes, traces, runs, routes

    @cached_property
    def graphs(self) -> dict[int, Graph]:
        """By IP version."""
        rows, layout = self.traces, self.layout
        # Of a run of like traces, the first and last say all.
        alike = (np.diff(rows["series"]) == 0) & (rows["route"][1:] == rows["route"][:-1])
        alike &= rows["reached"][1:] == rows["reached"][:-1]
        telling = np.ones(len(rows["time"]), bool)
        telling[1:-1] = ~(alike[1:] & alike[:-1])
        graphs = {}
        for version in np.unique(layout.version).tolist():
            some = chosen(rows, telling & (layout.version[rows["series"]] == version))
            graphs[version] = Graph(self._by_pair(some))
        return graphs

    def _by_pair(self, rows: Columns) -> Iterator[tuple[Pair, list[Trace]]]:
        """One pair at a time, so that all the traces never exist as objects at once."""
        bounds = [*firsts(self.layout.pair[rows["series"]]).tolist(), len(rows["time"])]
        times, routes, reached = (rows[name].data for name in ("time", "route", "reached"))
        for first, after in pairwise(bounds):
            found = ((at, self._routes.get(routes[at], [])) for at in range(first, after))
            traces = [Trace(times[at], hops, bool(reached[at])) for at, hops in found if any(hops)]
            yield self.layout.pairs[rows["series"][first]], traces
