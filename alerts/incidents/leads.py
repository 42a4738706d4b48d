"""Which troubles an open finding explains, and whether it is news with none. No queries and no clock."""

import math
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from statistics import median_low

from alerts.diagnosis.finding import BLACK_HOLE, LOOKS_THE_SAME, Finding
from alerts.diagnosis.names import Names
from alerts.incidents.troubles import TOGETHER_S, Route, Scope, Shape, Trouble
from probes.mesh.model import Mesh

_LIKELY, _SURE = 0.5, 0.9  # the confidence to be given as a cause, and to raise an incident with no bad cell
_SAME_ONSET_S = 300
STOPPED_S = 150  # with no pass of the diagnosis, which runs at least once a minute

_TCP = ("throughput", "predicted", "retransmits")
_DELAYS = ("delay", "rtt", "jitter", "ipdv")
_DROPS = ("loss", "burstiness", "reachability", "route", "time", *_TCP)
# The metrics that a cause can spoil. The first is where it shows best.
_SPOILS = {
    "link-loss": _DROPS,
    "congestion": (*_DROPS, *_DELAYS, "reordering"),
    "route-change": ("route_changes", "paths", *_DROPS, *_DELAYS, "reordering", "duplicates", "mtu"),
    "mtu": ("mtu", *_TCP, "route", "reachability", "time"),
    "firewall": _TCP,
    "rate-limited": _TCP,
    "small-buffers": _TCP,
    "window-limited": ("throughput", "predicted"),
    "cpu-limited": (*_TCP, "cpu"),
    "clock": ("delay",),
    "unexplained": ("throughput", "predicted", "delay", "rtt"),
}
_STOPS_TESTS = ("link-loss", "congestion", "mtu", "route-change")


def can_say_more(mesh: Mesh, grids: Iterable[str]) -> bool:
    """With neither traces nor TCP, a diagnosis adds little to the pattern of cells, except that a clock is wrong."""
    tells_place = any(test.kind in ("trace", "throughput") for test in mesh.tests.values())
    return tells_place or any(mesh.grids[name].metric == "delay" for name in grids)


@dataclass(frozen=True, eq=False)
class Lead:
    """An open finding. What follows from its pairs is worked out once, as there may be tens of thousands."""

    id: int
    finding: Finding
    since: float
    shape: Shape

    @property
    def cause(self) -> str:
        return self.finding.cause

    @cached_property
    def pairs(self) -> frozenset[tuple[str, str]]:
        """Those of the mesh as it is now."""
        return frozenset(pair for pair in self.finding.pairs if pair in self.shape.tests_of)

    @cached_property
    def ends(self) -> list[str]:
        return sorted({end for pair in self.pairs for end in pair})

    @cached_property
    def _site_pairs(self) -> set[tuple[str, str]]:
        site = self.shape.site
        return {(site[source], site[dest]) for source, dest in self.pairs if site[source] != site[dest]}

    @cached_property
    def reach(self) -> set[frozenset[str]]:
        """The pairs of sites between which it may explain a trouble."""
        return {self.shape.sites_of(pair) for pair in self.pairs}

    @cached_property
    def way(self) -> tuple[Scope | None, frozenset[str]]:
        """If its paths to or from several sites all enter or leave one: which way, and that site's hosts."""
        for scope, side in ((Scope.SITE_IN, 1), (Scope.SITE_OUT, 0)):
            hosts = frozenset(pair[side] for pair in self.pairs)
            if len(self._site_pairs) > 1 and len({self.shape.site[host] for host in hosts}) == 1:
                return scope, hosts
        return None, frozenset()

    @cached_property
    def hosts(self) -> frozenset[str]:
        """At the heart of it. None for a link in the core."""
        return frozenset(self.finding.hosts) or self.way[1] or frozenset(self.ends if len(self.ends) == 2 else ())

    @cached_property
    def watched(self) -> dict[str, list[Route]]:
        """By grid, the cells of its paths where it would show best."""
        spoilt = _SPOILS.get(self.cause, ())
        for metrics in (spoilt[:1], spoilt):
            cells = {
                grid.name: routes
                for grid in self.shape.mesh.grids.values()
                if grid.metric in metrics
                if (routes := [Route(grid.test, *x) for x in self.pairs if grid.test in self.shape.tests_of[x]])
            }
            if cells:
                return cells
        return {}

    @cached_property
    def blames(self) -> list[str]:
        """The cause at each place where it may be. Two accounts that have one in common tell the same story."""
        places = [f"{link.start} {link.end}" for link in self.finding.suspects] + self.finding.hosts
        return [f"{self.cause} {place}" for place in places or [""]]

    @property
    def _is_ambiguous(self) -> bool:
        return any(LOOKS_THE_SAME in doubt for doubt in self.finding.against)

    @property
    def is_likely(self) -> bool:
        if self.cause == "clock" and self._is_ambiguous:  # real delay must not pass for a broken test
            return False
        return self.finding.confidence is None or self.finding.confidence >= _LIKELY

    @property
    def is_vague(self) -> bool:
        """It says no more than the pattern of cells does."""
        return not self.finding.suspects and self.cause in ("link-loss", "route-change", "unexplained")

    @property
    def is_black_hole(self) -> bool:
        return self.cause == "mtu" and BLACK_HOLE in self.finding.summary

    def stands_alone(self, *, raised: bool) -> bool:
        """Whether it is an incident though every cell is well: only harm that cells are too coarse to show.

        Slow TCP, a new route or a smaller MTU would show in a cell, so within the limits they are acceptable.
        """
        finding = self.finding
        if finding.until or not self.watched:
            return False
        if self.cause == "clock" or self.is_black_hole:
            return raised or not self._is_ambiguous
        loses = self.cause == "link-loss" or (self.cause == "congestion" and finding.cost is not None)
        placed = bool(finding.suspects or finding.hosts)
        return loses and placed and (finding.confidence or 0) >= (_LIKELY if raised else _SURE)

    def _covers(self, trouble: Trouble) -> bool:
        shape, ends = self.shape, trouble.ends
        if ends in self.pairs:
            return True
        # A round trip needs the way back, and so does setting a test up.
        needs_both = trouble.cut or trouble.state == "failed" or not shape.is_one_way(trouble.route.test)
        if needs_both and ends[::-1] in self.pairs:
            return True
        # A site's throughput host crosses the links of its latency host, unless its own probes say otherwise.
        by_site = bool(self.finding.suspects) and self.cause in _STOPS_TESTS and not shape.is_probed(ends)
        return by_site and (shape.site[ends[0]], shape.site[ends[1]]) in self._site_pairs

    def _may_cause(self, trouble: Trouble) -> bool:
        if trouble.state == "failed":  # one that fails much later is a broken test
            return self.cause in _STOPS_TESTS and trouble.since <= self.since + self.shape.lag_s(trouble)
        until = self.finding.until.timestamp() if self.finding.until else math.inf
        return trouble.state != "stale" and trouble.since <= until + self.shape.lag_s(trouble)

    def claim(self, troubles: Sequence[Trouble]) -> "Claim":
        spoilt, grids = _SPOILS.get(self.cause, ()), self.shape.mesh.grids
        metric = {name: grid.metric for name, grid in grids.items() if grid.metric in spoilt}
        near = [t for t in troubles if t.key.grid in metric and self._covers(t) and self._may_cause(t)]
        near.sort(key=lambda trouble: trouble.key)
        plain = {t.ends: t for t in near if metric[t.key.grid] == spoilt[0] and t.ends in self.pairs}
        share, since = len(plain) / max(1, len(self.pairs)), self.since
        if share >= 0.5:  # the fault may be older than the results that were diagnosed
            usual = median_low(trouble.since for trouble in plain.values())
            # A slow test reaches its paths one by one, so the first to show it did so long before most.
            first = min(t.since for t in plain.values() if t.since >= usual - self.shape.lag_s(t))
            since = min(since, usual, first + TOGETHER_S)
        return Claim(self, since, share, [trouble for trouble in near if trouble.since >= since - TOGETHER_S])


@dataclass
class Diagnoses:
    passed: float | None = None  # when the diagnosis last ran
    leads: list[Lead] = field(default_factory=list)
    names: Names = field(default_factory=Names)
    heirs: dict[int, int] = field(default_factory=dict)  # of findings that were merged
    unmended: set[int] = field(default_factory=set)  # closed only because they had become the usual state
    unmeasured: set[int] = field(default_factory=set)  # their paths have left the mesh
    muted: set[int] = field(default_factory=set)  # all their cells are in maintenance
    just_resolved: set[int] = field(default_factory=set)  # their incident has ended, and they may not have caught up

    def age_s(self, now: float) -> float:
        return 0 if self.passed is None else now - self.passed

    def may_yet_see(self, time: float, now: float) -> bool:
        """It is running, and has not looked since that time."""
        return self.passed is not None and self.passed < time and self.age_s(now) <= STOPPED_S


@dataclass(eq=False)
class Claim:
    lead: Lead
    since: float
    share: float  # of its paths that show it
    troubles: list[Trouble]
    has_rival: bool = False  # another finding has a better claim to some of its troubles

    def distance(self, trouble: Trouble) -> tuple[bool, bool, float, float, int]:
        """A fault that hardly shows elsewhere is not why this cell is red, and nor is one from another time."""
        apart = abs(trouble.since - self.since) // _SAME_ONSET_S
        return self.lead.is_vague, self.share < 0.5, apart, -self.share, self.lead.id


def divide(leads: Collection[Lead], troubles: Sequence[Trouble], shape: Shape) -> list[Claim]:
    """The widest first. Each trouble goes to the likely finding that fits it best; the unlikely only point at some."""
    between = defaultdict(list)
    for trouble in troubles if leads else ():
        between[shape.sites_of(trouble.ends)].append(trouble)
    claims = [lead.claim([t for sites in between.keys() & lead.reach for t in between[sites]]) for lead in leads]
    claims.sort(key=lambda claim: (-len(claim.troubles), claim.lead.id))
    likely, rivals = [claim for claim in claims if claim.lead.is_likely], defaultdict(list)
    for claim in likely:
        for trouble in claim.troubles:
            rivals[trouble.key].append(claim)

    def wins(claim: Claim, trouble: Trouble) -> bool:
        return all(x is claim or claim.distance(trouble) < x.distance(trouble) for x in rivals[trouble.key])

    for claim in likely:
        won = [trouble for trouble in claim.troubles if wins(claim, trouble)]
        claim.troubles, claim.has_rival = won, len(won) < len(claim.troubles)
    return claims
