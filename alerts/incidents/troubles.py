"""What the rules of alerts/incidents reason from. No queries and no clock."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from enum import StrEnum
from functools import cached_property
from typing import NamedTuple

from alerts.grids.observe import State
from probes.mesh.model import Grid, Mesh

TOGETHER_S = 600  # troubles that begin within this of each other may share a cause
_ONE_WAY_KINDS = ("latency", "throughput")


class Scope(StrEnum):
    PATHS = "paths"
    SITE_IN = "site-in"
    SITE_OUT = "site-out"
    SITE = "site"  # both ways
    GRID = "grid"
    FINDING = "finding"  # the diagnosis gives its cause
    HOST = "host"
    MONITOR = "monitor"

    @property
    def strength(self) -> float:
        """A stronger cause explains a weaker one. Incidents' peaks store these numbers."""
        return {"paths": 0, "grid": 2, "finding": 2.5, "host": 3, "monitor": 4}.get(self, 1)

    @property
    def is_site(self) -> bool:
        return self.strength == 1


class Key(NamedTuple):
    """Of a cell."""

    series: int
    grid: str


class Route(NamedTuple):
    """Of a series."""

    test: str
    source: str
    dest: str


@dataclass(frozen=True, slots=True)
class Trouble:
    """A cell in a hard bad state, or flapping."""

    key: Key
    route: Route
    state: State
    since: float  # of this state; for a stale cell, its last result
    muted: bool = False  # by maintenance
    flapping: bool = False
    cut: bool = False  # its test fails because nothing gets through, which counts as critical
    only_fails: bool = False  # it flaps between OK and failed

    @property
    def is_unmeasured(self) -> bool:
        """It tells of a test, and nothing of the network."""
        return self.state in ("failed", "stale") or (self.state == "ok" and self.only_fails)

    @property
    def ends(self) -> tuple[str, str]:
        return self.route.source, self.route.dest


class Shape:
    """What follows from the mesh alone."""

    def __init__(self, mesh: Mesh, routes: Iterable[Route]) -> None:
        self.mesh = mesh
        self.site = {name: host.site or name for name, host in mesh.hosts.items()}
        self.in_test: Counter[str] = Counter()
        self.of_host: dict[str, Counter[str]] = defaultdict(Counter)  # host -> test -> series
        self.crossing: Counter[tuple[str, Scope, str]] = Counter()  # test, way, site -> series
        self.tests_of: dict[tuple[str, str], tuple[str, ...]] = {}  # by source and destination
        for route in routes:
            self.tests_of[route[1:]] = (*self.tests_of.get(route[1:], ()), route.test)
            self.in_test[route.test] += 1
            self.of_host[route.source][route.test] += 1
            self.of_host[route.dest][route.test] += 1
            for way, site in self.crossings(route):
                self.crossing[route.test, way, site] += 1

    def sites_of(self, ends: tuple[str, str]) -> frozenset[str]:
        return frozenset((self.site[ends[0]], self.site[ends[1]]))

    def crossings(self, route: Route) -> tuple[tuple[Scope, str], ...]:
        source, dest = self.site[route.source], self.site[route.dest]
        return () if source == dest else ((Scope.SITE_IN, dest), (Scope.SITE_OUT, source))

    @cached_property
    def machine(self) -> dict[str, str]:
        return self.mesh.machines()

    @cached_property
    def quickest_s(self) -> float:
        return min((test.every_s for test in self.mesh.tests.values()), default=60)

    def every_s(self, test: str) -> float:
        return self.mesh.tests[test].every_s

    def is_quick(self, test: str, host: str) -> bool:
        """Among the first of the host's tests to show that it has gone, or come back."""
        return self.every_s(test) <= 2 * min(map(self.every_s, self.of_host[host]))

    def is_one_way(self, test: str) -> bool:
        """Any other test needs both directions, so it cannot say which one is at fault."""
        return self.mesh.tests[test].kind in _ONE_WAY_KINDS

    def is_probed(self, ends: tuple[str, str]) -> bool:
        return any(self.mesh.tests[test].kind in ("latency", "rtt") for test in self.tests_of.get(ends, ()))

    def catch_up_s(self, grid: Grid) -> float:
        """How long the grid may take to show a change in the network."""
        return max(grid.stale_after_s, grid.window_s + grid.confirm * self.every_s(grid.test))

    def lag_s(self, trouble: Trouble) -> float:
        """How long after another trouble with the same cause this one may have shown."""
        grid = self.mesh.grids[trouble.key.grid]
        return max(TOGETHER_S, grid.confirm * self.every_s(grid.test) * 1.2)


@dataclass
class Evidence:
    shape: Shape
    now: float
    troubles: list[Trouble] = field(default_factory=list)
    is_deaf: bool = False  # nothing comes in, though perhaps not yet for long enough to be an incident
    # Series through which nothing gets: all lost, failing, or overdue though perhaps not yet stale. With since when.
    down: dict[Route, float] = field(default_factory=dict)
    unmeasured: Collection[Route] = ()  # never measured, so no witness either way
    silent: dict[str, float] = field(default_factory=dict)  # agents, with when they were last heard
    alive: set[str] = field(default_factory=set)  # agents that check in
    late: set[str] = field(default_factory=set)  # agents that have missed a check-in, and may soon be silent
    is_sure: bool = True  # the monitor has listened for long enough to trust a silence
    blind_since: float | None = None  # set if the monitor itself hears nothing
    blind_paths: int = 0
