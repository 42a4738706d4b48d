"""Patterns that point to one cause: the monitor, a dead host, a whole grid, a site. Each explains away its paths."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from statistics import median_low
from typing import TypeVar

from alerts.incidents.troubles import TOGETHER_S, Evidence, Key, Route, Scope, Trouble

T = TypeVar("T")

_HOST_SHARE, _GRID_SHARE, _SITE_SHARE = 0.9, 0.8, 0.75
_OTHERS_SHARE = 0.25
_FEWEST_IN_GRID = 6
_FEWEST_PEERS = 2  # with one, either end could be at fault
_AT_ONCE_S = 120
_FEWEST_AT_ONCE = 3  # two hosts may die together by chance


@dataclass(frozen=True)
class Cause:
    scope: Scope
    since: float
    hosts: frozenset[str] = frozenset()
    grid: str = ""
    shown_by: Sequence[Trouble] = ()

    @property
    def earliest(self) -> float:
        """A trouble older than this is another story. A fault that crept in reaches further back."""
        onsets = sorted(trouble.since for trouble in self.shown_by)
        spread = onsets[len(onsets) * 3 // 4] - onsets[len(onsets) // 4] if onsets else 0
        return self.since - max(TOGETHER_S, 3 * spread if self.scope is not Scope.HOST else 0)


def clusters(items: Sequence[T], links: Iterable[tuple[int, int]]) -> list[list[T]]:
    """Items joined, directly or not, by the links between their positions."""
    parents = list(range(len(items)))

    def root(index: int) -> int:
        while parents[index] != index:
            parents[index] = parents[parents[index]]
            index = parents[index]
        return index

    for one, other in links:
        parents[root(one)] = root(other)
    found = defaultdict(list)
    for index, item in enumerate(items):
        found[root(index)].append(item)
    return list(found.values())


def find_outages(evidence: Evidence, dead: dict[str, float]) -> list[Cause]:
    """The monitor, then dead hosts."""
    causes = [] if evidence.blind_since is None else [Cause(Scope.MONITOR, evidence.blind_since)]
    for hosts in _gone_together(dead, evidence):
        shown_by = [trouble for trouble in evidence.troubles if not hosts.isdisjoint(trouble.ends)]
        causes.append(Cause(Scope.HOST, min(dead[host] for host in hosts), hosts, shown_by=shown_by))
    return sorted(causes, key=lambda cause: (-cause.scope.strength, cause.since))


def find_patterns(evidence: Evidence, dead: dict[str, float], explained: Iterable[Route]) -> list[Cause]:
    """Whole grids, then sites."""
    causes: list[Cause] = []
    # Paths that are explained, or in maintenance, count neither for nor against a pattern.
    aside = {route for route in (*evidence.down, *(t.route for t in evidence.troubles)) if _touches(route, dead)}
    aside.update(explained, evidence.unmeasured, (trouble.route for trouble in evidence.troubles if trouble.muted))
    by_grid, aside_by_test = defaultdict(list), defaultdict(list)
    for trouble in evidence.troubles:
        if trouble.route not in aside:
            by_grid[trouble.key.grid].append(trouble)
    for route in aside:
        aside_by_test[route.test].append(route)
    for name, grid in evidence.shape.mesh.grids.items():
        if troubles := by_grid.get(name):
            whole = _whole_grid(troubles, len(aside_by_test[grid.test]), evidence)
            causes += [whole] if whole else _sites(troubles, aside_by_test[grid.test], evidence)
    # One-way tests first, because only they can tell the direction.
    one_way = {name: evidence.shape.is_one_way(grid.test) for name, grid in evidence.shape.mesh.grids.items()}
    return sorted(causes, key=lambda cause: (-cause.scope.strength, not one_way.get(cause.grid), cause.since))


def _touches(route: Route, hosts: dict[str, float]) -> bool:
    return route.source in hosts or route.dest in hosts


def dead_hosts(evidence: Evidence) -> dict[str, float]:
    """With since when. Its agent is silent, or, where none vouches for it, nothing gets through to anyone."""
    shape, silent = evidence.shape, evidence.silent
    down: dict[tuple[str, str], list[tuple[str, float]]] = defaultdict(list)
    aside = Counter((end, route.test) for route in evidence.unmeasured for end in (route.source, route.dest))
    for route, since in evidence.down.items():
        for host, peer in ((route.source, route.dest), (route.dest, route.source)):
            if peer in silent:
                aside[host, route.test] += 1
            else:
                down[host, route.test].append((peer, since))

    def answers(host: str, failing: str) -> bool:
        """Another test, no slower, mostly gets through: over the other IP version, say."""
        return any(
            shape.mesh.tests[test].kind in ("latency", "rtt")
            and shape.every_s(test) <= shape.every_s(failing)
            and 2 * len(down.get((host, test), ())) < paths - aside[host, test]
            for test, paths in shape.of_host[host].items()
        )

    by_test: dict[str, dict[str, float]] = defaultdict(dict)
    for (host, test), paths in down.items():
        if host in evidence.alive or not shape.is_quick(test, host) or len({p for p, _ in paths}) < _FEWEST_PEERS:
            continue
        if len(paths) >= _HOST_SHARE * (shape.of_host[host][test] - aside[host, test]) and not answers(host, test):
            by_test[test][host] = median_low(since for _, since in paths)
    dead: dict[str, float] = {}
    for test, hosts in by_test.items():
        suspects = hosts | silent
        theirs = {route for route in evidence.down if route.test == test and _touches(route, suspects)}
        others = sum(route.test == test for route in evidence.down) - len(theirs)
        # If the rest of the mesh fails too, or there is no rest, it is the test that is broken.
        has_peers = any(peer not in hosts for host in hosts for peer, _ in down[host, test])
        if has_peers and others <= _OTHERS_SHARE * (shape.in_test[test] - len(theirs)):
            dead |= hosts
    return dead | silent


def _gone_together(dead: dict[str, float], evidence: Evidence) -> list[frozenset[str]]:
    shape, hosts = evidence.shape, sorted(dead, key=lambda host: (dead[host], host))

    def links() -> Iterator[tuple[int, int]]:
        for place in (shape.site, shape.machine):
            previous: dict[str, int] = {}
            for index, host in enumerate(hosts):
                before = previous.get(place[host])
                if before is not None and dead[host] - dead[hosts[before]] <= TOGETHER_S:
                    yield before, index
                previous[place[host]] = index
        for first in range(len(hosts) - _FEWEST_AT_ONCE + 1):
            if dead[hosts[first + _FEWEST_AT_ONCE - 1]] - dead[hosts[first]] <= _AT_ONCE_S:
                yield from ((first, first + step) for step in range(1, _FEWEST_AT_ONCE))

    return list(map(frozenset, clusters(hosts, links())))


def _onset(troubles: Sequence[Trouble]) -> float:
    return median_low(trouble.since for trouble in troubles)


def common(troubles: Iterable[Trouble], of: Callable[[Trouble], Iterable[str]]) -> set[str]:
    """What all of them have."""
    shared: set[str] | None = None
    for trouble in troubles:
        if not (shared := set(of(trouble)) if shared is None else shared.intersection(of(trouble))):
            break
    return shared or set()


def _whole_grid(troubles: list[Trouble], aside: int, evidence: Evidence) -> Cause | None:
    shape, first = evidence.shape, troubles[0]
    if len(troubles) < max(_FEWEST_IN_GRID, _GRID_SHARE * (shape.in_test[first.route.test] - aside)):
        return None
    if common(troubles, lambda trouble: map(shape.site.__getitem__, trouble.ends)) and shape.crossings(first.route):
        return None  # a star: its hub says more
    return Cause(Scope.GRID, _onset(troubles), grid=first.key.grid, shown_by=troubles)


def _sites(troubles: list[Trouble], aside: list[Route], evidence: Evidence) -> list[Cause]:
    shape, test, causes = evidence.shape, troubles[0].route.test, []
    uncounted = Counter(crossing for route in aside for crossing in shape.crossings(route))
    crossing_at, explained = defaultdict(list), set[Key]()
    for trouble in troubles:
        for crossing in shape.crossings(trouble.route):
            crossing_at[crossing].append(trouble)
    for (way, site), bad in sorted(crossing_at.items(), key=lambda item: (-len(item[1]), item[0])):
        fresh = [trouble for trouble in bad if trouble.key not in explained]
        near, far = (1, 0) if way is Scope.SITE_IN else (0, 1)
        witnesses = shape.crossing[test, way, site] - uncounted[way, site] - (len(bad) - len(fresh))
        if len({shape.site[t.ends[far]] for t in fresh}) >= _FEWEST_PEERS and len(fresh) >= _SITE_SHARE * witnesses:
            hosts = frozenset(trouble.ends[near] for trouble in fresh)
            causes.append(Cause(way, _onset(fresh), hosts, fresh[0].key.grid, fresh))
            explained.update(trouble.key for trouble in fresh)
    return causes
