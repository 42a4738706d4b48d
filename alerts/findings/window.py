"""Which results a pass looks at."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from datetime import datetime, timedelta
from typing import NamedTuple

import msgspec

from alerts.diagnosis.observed import Pair
from alerts.findings.life import Life
from alerts.maintenance.history import occurrences
from alerts.models import SeriesState
from probes.centre.catalog import Catalog, SeriesInfo
from probes.mesh.model import Mesh, Test
from probes.models import MeshRevision
from probes.results import Result
from probes.storage import read
from probes.storage.write import Entry

PROBES = ("latency", "rtt")
WINDOW_S = 45 * 60

_SLOWEST_BEAT_S = 60
_AHEAD = timedelta(minutes=1)  # an agent's clock may be
_LAST_WORDS, _LONGEST_SILENCE = 3, timedelta(days=7)


class Blank(NamedTuple):
    """Results that are no news of the network as it is."""

    series: Collection[int]
    start: float
    end: float


def span_s(test: Test) -> float:
    """Traces reach back before the probes, so that the route of the oldest is known."""
    if test.kind == "trace":
        return WINDOW_S + 2 * test.every_s
    return max(WINDOW_S, (4.5 if test.kind == "throughput" else 6) * test.every_s)


class Scope:
    """The series of one mesh that bear on diagnosis."""

    def __init__(self, catalog: Catalog) -> None:
        self.catalog = catalog
        self.tests = {name: x for name, x in catalog.mesh.tests.items() if x.kind in (*PROBES, "trace", "throughput")}
        self.series = [info for name in self.tests for info in catalog.active_by_test[name]]
        self._from: dict[str, dict[str, tuple[SeriesInfo, ...]]] = defaultdict(dict)  # by source, then dest
        for info in self.series:
            self._from[info.source][info.dest] = (*self._from[info.source].get(info.dest, ()), info)
        self.twins = self._twins()
        self.beat_s = min([_SLOWEST_BEAT_S, *(x.every_s for x in self.tests.values() if x.kind in PROBES)])
        self.longest = timedelta(seconds=max(map(span_s, self.tests.values()), default=WINDOW_S))
        self.results = sum(len(catalog.active_by_test[name]) * span_s(x) / x.every_s for name, x in self.tests.items())
        self._moves = list(self._moved_hosts()) if catalog.revision else []

    def on(self, pairs: Iterable[Pair]) -> list[SeriesInfo]:
        return [info for source, dest in pairs for info in self._from[source].get(dest, ())]

    def _twins(self) -> dict[int, int]:
        """Series -> the first of those that one result from perfSONAR may be stored in. It must count only once."""
        hosts, twins = self.catalog.mesh.hosts, dict[int, int]()
        for series in (series for by_dest in self._from.values() for series in by_dest.values()):
            if len(series) > 1 and not (hosts[series[0].source].agent and hosts[series[0].dest].agent):
                for info in series:
                    alike = [x.id for x in series if (x.kind, x.ip_version) == (info.kind, info.ip_version)]
                    twins |= {info.id: alike[0]} if len(alike) > 1 else {}
        return twins

    def _imported(self) -> Iterator[Blank]:
        """A path that has only imported history has not fallen silent."""
        states = SeriesState.objects.filter(newest=None, not_before__isnull=False)
        if rows := list(states.values_list("series_id", "not_before")):
            ids = {info.id for info in self.series}.intersection(key for key, _ in rows)
            yield Blank(ids, 0, max(until or 0 for _, until in rows))

    def _moved_hosts(self) -> Iterator[Blank]:
        """What was measured at a host's old address."""
        assert self.catalog.revision
        number, applied = self.catalog.revision
        mesh, oldest = self.catalog.mesh, applied - self.longest
        for row in MeshRevision.objects.filter(id__lt=number).defer("text").order_by("-id").iterator(5):
            earlier = msgspec.json.decode(row.mesh_json, type=Mesh)
            if moved := mesh.moved_since(earlier):
                yield Blank([info.id for info in self.series if info.touches(moved)], 0, applied.timestamp())
            mesh, applied = earlier, row.applied
            if applied < oldest:
                return

    def blanks(self, lives: Iterable[Life], now: datetime) -> list[Blank]:
        return [*self._moves, *self._imported(), *self._maintenance(now), *self._mended(lives, now)]

    def _maintenance(self, now: datetime) -> Iterator[Blank]:
        """A window on only some of a test's grids leaves its results in."""
        grids = self.catalog.mesh.grids.values()
        for one in occurrences((now - self.longest).timestamp(), (now + _AHEAD).timestamp()):
            for name, series in one.selection.series(self.catalog).items():
                covered = [one.selection.on_grid(grid.name) for grid in grids if grid.test == name]
                if name in self.tests and all(covered) and (covered or not one.selection.grids):
                    test = self.tests[name]  # a stream's result is stamped at one end of its time
                    margin_s = test.every_s if test.kind == "latency" else 0
                    yield Blank(series, one.start - margin_s, one.end + margin_s)

    def _mended(self, lives: Iterable[Life], now: datetime) -> Iterator[Blank]:
        """Else a past fault would blur the next, and the TCP tests that it slowed would outlast the probes that
        explain them. A dead host leaves only a gap."""
        for life in lives:
            spells = [spell for spell in life.spells if spell[1] > now - self.longest]
            if spells and life.finding.cause != "host-down":
                pairs = life.finding.pairs
                pings = [info for info in self.on(pair[::-1] for pair in pairs) if info.kind == "rtt"]
                series = {info.id for info in self.on(pairs) + pings}
                for since, until in spells:
                    yield Blank(series, since.timestamp() - 2 * self.beat_s, until.timestamp())


class Window:
    def __init__(self, scope: Scope, blanks: list[Blank], now: datetime) -> None:
        self.scope, self.blanks, self.now = scope, blanks, now

    def start(self, test: str) -> datetime:
        return self.now - timedelta(seconds=span_s(self.scope.tests[test]))

    def edges(self) -> list[tuple[datetime, datetime]]:
        """Between which lie each test's oldest results."""
        tests = self.scope.tests.values()
        return [(self.start(x.name), self.start(x.name) + timedelta(seconds=1.5 * x.every_s)) for x in tests]

    def read(self, series: Iterable[SeriesInfo]) -> tuple[list[Result], list[Result]]:
        """Their results, and from before the window the last of probes that have since fallen silent."""
        by_test: dict[str, list[SeriesInfo]] = defaultdict(list)
        for info in series:
            by_test[info.test].append(info)
        inside, before = [], []
        for test, some in by_test.items():
            start = self.start(test)
            inside += (entries := read.during(some, start, self.now + _AHEAD))
            counts: dict[int, int] = defaultdict(int)
            for entry in entries:
                counts[entry.series.id] += 1
            silent = [info for info in some if info.kind in PROBES and counts[info.id] < _LAST_WORDS]
            before += read.between(silent, start - _LONGEST_SILENCE, start - timedelta(microseconds=1), _LAST_WORDS)
        for blank in self.blanks:
            ids = set(blank.series)
            inside, before = (
                [x for x in each if not (blank.start <= x.time < blank.end and x.series.id in ids)]
                for each in (inside, before)
            )
        return self._once(inside), self._once(before)

    def _once(self, entries: list[Entry]) -> list[Result]:
        twins, firsts = self.scope.twins, dict[tuple[int, float], Result]()
        for entry in entries:
            firsts.setdefault((twins.get(entry.series.id, entry.series.id), entry.time), entry.result)
        return list(firsts.values())
