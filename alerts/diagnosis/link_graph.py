"""The directed links that each pair crossed, and when, from traces.

A router answers from the interface that a packet came in by, so one cable appears under as many pairs of addresses as
there are ways into the router before it. A `Part` is therefore any set of such steps that could be one thing at fault.
"""

import ipaddress
from collections import defaultdict
from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field
from itertools import pairwise
from typing import NamedTuple

from alerts.diagnosis.finding import Link
from alerts.diagnosis.located import Pair

Hop = tuple[str, ...]  # the addresses that answered; none if silent
Step = tuple[Hop, Hop]

_FLAPS = 3  # changes between routes of one length, from which on they are load balancing
_ENOUGH_ROUTES = 3  # to believe that what they all share is shared by an untraced one


class Trace(NamedTuple):
    time: float
    hops: list[list[str]]
    reached: bool


class Spell(NamedTuple):
    """A route, with the first and last traces that showed it."""

    first: float
    last: float
    hops: list[list[str]]
    reached: bool


@dataclass
class Part:
    steps: set[Step] = field(default_factory=set)
    host: str | None = None  # a host's way in or out, whatever its links
    outward: bool = False
    shared: bool = False  # may be several cables, of which a path takes an unknown one


def links_of(steps: Iterable[Step]) -> list[Link]:
    ends = {(start, end) for one, other in steps for start in one or (None,) for end in other or (None,)}
    return [Link(*each) for each in sorted(ends, key=lambda each: (each[0] or "", each[1] or ""))]


def _joined(one: list[list[str]], other: list[list[str]]) -> list[list[str]]:
    return [sorted({*a, *b}) for a, b in zip(one, other, strict=True)]


def _agree(one: list[list[str]], other: list[list[str]]) -> bool:
    return len(one) == len(other) and all(not (a and b) or set(a) & set(b) for a, b in zip(one, other, strict=True))


def spells_of(traces: list[Trace]) -> list[Spell]:
    """A trace that stops short shows a fault rather than a route, so counts only if none got through."""
    whole = sorted(trace for trace in traces if trace.reached)
    if not whole:
        time, hops, _ = max(traces, key=lambda trace: (sum(map(bool, trace.hops)), trace.time))
        answered = max((ttl for ttl, hop in enumerate(hops, 1) if hop), default=0)
        return [Spell(time, time, hops[:answered], False)]
    spells: list[Spell] = []
    for time, hops, _ in whole:
        if spells and spells[-1].hops == hops:
            spells[-1] = Spell(spells[-1].first, time, hops, True)
        elif spells and _agree(spells[-1].hops, hops):
            spells[-1] = Spell(spells[-1].first, time, _joined(spells[-1].hops, hops), True)
        else:
            spells.append(Spell(time, time, hops, True))
    if len(spells) > _FLAPS and len({len(spell.hops) for spell in spells}) == 1:
        hops = spells[0].hops
        for spell in spells:
            hops = _joined(hops, spell.hops)
        return [Spell(spells[0].first, spells[-1].last, hops, True)]
    return spells


class _Groups:
    """Union-find."""

    def __init__(self) -> None:
        self.above: dict[str, str] = {}

    def root(self, name: str) -> str:
        while (parent := self.above.get(name, name)) != name:
            self.above[name] = self.above.get(parent, parent)
            name = parent
        return name

    def join(self, names: Iterable[str]) -> None:
        roots = [self.root(name) for name in names]
        self.above.update(dict.fromkeys(roots, roots[0]))


def _is_address(name: str) -> bool:
    try:
        ipaddress.ip_address(name)
    except ValueError:
        return False
    return True


class Graph:
    def __init__(self, traces: Iterable[tuple[Pair, list[Trace]]]) -> None:
        self.spells = {pair: spells_of(each) for pair, each in traces if each}
        self.parts: list[Part] = []
        self._numbers: dict[Hashable, int] = {}
        self._of_step: dict[Step, list[int]] = {}
        seen = {
            dest: spell.hops[-1][0]
            for (_, dest), spells in self.spells.items()
            for spell in spells
            if spell.reached and spell.hops and spell.hops[-1]
        }
        self._address = {name: at for name, at in seen.items() if not _is_address(name)}
        self._routers, self._bundles = _Groups(), _Groups()
        before: dict[str, list[str]] = defaultdict(list)
        for one, other in {step for pair in self.spells for hops in self._hops(pair) for step in pairwise(hops)}:
            if other[1:]:
                self._bundles.join(other)
            if one and other:
                before[min(other)] += one
        for addresses in before.values():
            self._routers.join(addresses)
        self._routes = {pair: tuple(map(self._parts_on, self._hops(pair))) for pair in self.spells}
        self._ends: dict[tuple[str, int], list[tuple[int, ...]]] = defaultdict(list)
        for pair, routes in self._routes.items():
            if self.spells[pair][0].reached:
                self._ends[pair[0], 0] += routes
                self._ends[pair[1], 1] += routes
        self._usual: dict[tuple[str, int], set[int]] = {}

    def _hops(self, pair: Pair) -> list[list[Hop]]:
        """For each of its spells, from its source on."""
        source = (self._address.get(pair[0], pair[0]),)
        return [[source, *map(tuple, spell.hops)] for spell in self.spells[pair]]

    def _part(self, key: Hashable, step: Step | None, *, shared: bool = False) -> int:
        if (number := self._numbers.get(key)) is None:
            number = self._numbers[key] = len(self.parts)
            self.parts.append(Part(shared=shared))
        if step:
            self.parts[number].steps.add(step)
        return number

    def step_part(self, step: Step) -> int:
        return self._numbers[step]

    def _parts_on(self, hops: list[Hop]) -> tuple[int, ...]:
        found: list[int] = []
        for step in pairwise(hops):
            if (known := self._of_step.get(step)) is None:
                one, other = step
                known = self._of_step[step] = [self._part(step, step, shared=len(other) != 1)]
                if other:
                    known.append(self._part(("into", other), step, shared=len(other) > 1))
                    if other[0] in self._bundles.above:
                        known.append(self._part(("bundle", self._bundles.root(other[0])), step, shared=True))
                elif one:
                    known.append(self._part(("out of", self._routers.root(one[0])), step, shared=True))
            found += known
        if all(hops):
            return tuple(found)
        # A silent hop is known only by its neighbours: the router before it, and the next address that answers.
        for index, step in enumerate(pairwise(hops)):
            if not step[1]:
                ahead = next(((n, hop) for n, hop in enumerate(hops[index + 1 :]) if hop), None)
                router = self._routers.root(step[0][0]) if step[0] else None
                found.append(self._part(("between", router, ahead), step))
        return tuple(set(found))

    def _host(self, name: str, end: int) -> int:
        number = self._part(("host", name, end), None)
        self.parts[number].host, self.parts[number].outward = name, not end
        return number

    def _always(self, name: str, end: int) -> set[int]:
        """What all the traced routes from, or to, a host have in common."""
        if (name, end) not in self._usual:
            routes = self._ends.get((name, end), [])
            enough = len(routes) >= _ENOUGH_ROUTES
            self._usual[name, end] = set(routes[0]).intersection(*routes) if enough else set()
        return self._usual[name, end]

    def route(self, pair: Pair, spell: int) -> list[int]:
        """The parts that a pair crossed in one of its spells; for an untraced pair, those it can hardly avoid."""
        hosts = [self._host(pair[0], 0), self._host(pair[1], 1)]
        if self.is_traced(pair):
            parts = self._routes[pair][spell]
            return [*hosts, *(parts if len(set(parts)) == len(parts) else set(parts))]
        begun = self._routes[pair][0] if pair in self._routes else ()
        return [*hosts, *self._always(pair[0], 0).union(self._always(pair[1], 1), begun)]

    def is_traced(self, pair: Pair) -> bool:
        return pair in self.spells and self.spells[pair][0].reached

    def spell_at(self, pair: Pair, time: float | None) -> int:
        spells = self.spells.get(pair, [])
        return max(0, sum(time is None or spell.first <= time for spell in spells) - 1)

    def steps(self, pair: Pair, spell: int) -> list[Step]:
        return list(pairwise(self._hops(pair)[spell])) if pair in self.spells else []
