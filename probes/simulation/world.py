"""A network with its faults: the state of any path at any time."""

import math
from bisect import bisect_right
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from probes.simulation import noise
from probes.simulation.faults import Cause, Fault
from probes.simulation.network import Link, Network
from probes.simulation.noise import Flags, Floats, Ints

BACKGROUND_LOSS = 2e-6

_DAY_S = 86400
_PEAK_S, _BUSY_S = 14 * 3600, 6 * 3600  # congestion peaks at 14:00 UTC
_LOSS_AT_PEAK = 0.006


class Spell(NamedTuple):
    """A path from `start` until its route or its faults next change."""

    start: float
    route: list[Link]  # empty if there is no way through
    faults: list[Fault]  # on its links and at its ends, and the cuts that moved it

    def having(self, cause: Cause) -> list[Fault]:
        return [fault for fault in self.faults if fault.cause == cause]


@dataclass(frozen=True)
class Conditions:
    """What small packets meet on a path, at each of some times."""

    loss: Floats  # a share, without the background
    wire_ms: Floats
    queue_ms: Floats
    clock_ms: Floats  # the receiver's clock less the sender's
    routers: Ints
    source_up: Flags
    dest_up: Flags


def rush(times: Floats) -> Floats:
    """How full a congested link's queue is: 0 for most of the day, and 1 at the peak."""
    return np.maximum(0, 1 - ((times % _DAY_S - _PEAK_S) / (_BUSY_S / 2)) ** 2)


class World:
    def __init__(
        self,
        network: Network,
        faults: Iterable[Fault] = (),
        *,
        seed: int = 0,
        background_loss: float = BACKGROUND_LOSS,
        missing_traces: float = 0,
    ) -> None:
        """`missing_traces` is the share of paths on which no trace ever gives a result."""
        self.network, self.faults, self.seed = network, tuple(faults), seed
        self.background_loss, self.missing_traces = background_loss, missing_traces
        for fault in self.faults:
            if fault.where not in network.hosts and fault.where not in network.links:
                raise ValueError(f"the network has no {fault.where}")
        self._cuts = [fault for fault in self.faults if fault.cause == "route-change"]
        self._spells: dict[tuple[str, str], list[Spell]] = {}

    def is_up(self, host: str, time: float) -> bool:
        return not any(f.cause == "host-down" and f.where == host and f.is_active(time) for f in self.faults)

    def spells(self, source: str, dest: str) -> list[Spell]:
        if (source, dest) not in self._spells:
            self._spells[source, dest] = list(self._find_spells(source, dest))
        return self._spells[source, dest]

    def spell(self, source: str, dest: str, time: float) -> Spell:
        spells = self.spells(source, dest)
        return spells[bisect_right(spells, time, key=lambda spell: spell.start) - 1]

    def paths_touched(self, fault: Fault) -> list[tuple[str, str]]:
        pairs = ((source, dest) for source in self.network.hosts for dest in self.network.hosts if source != dest)
        return [pair for pair in pairs if any(fault in spell.faults for spell in self.spells(*pair))]

    def _find_spells(self, source: str, dest: str) -> Iterator[Spell]:
        def route_at(time: float) -> list[Link]:
            cut = frozenset(hop for fault in self._cuts if fault.is_active(time) for hop in fault.hops)
            return self.network.route(source, dest, cut) if cut else usual

        def edges(faults: Iterable[Fault]) -> list[float]:
            return sorted({-math.inf, *(edge for fault in faults for edge in (fault.start, fault.end))} - {math.inf})

        usual, last = self.network.route(source, dest), None
        hops = {link.hop for time in edges(self._cuts) for link in route_at(time)} | {link.hop for link in usual}
        near = [fault for fault in self.faults if fault.where in (source, dest) or not hops.isdisjoint(fault.hops)]
        for time in edges(near):
            route = route_at(time)
            faults = [
                fault
                for fault in near
                if fault.is_active(time)
                and (not fault.hops or any(map(fault.is_on, usual if fault.cause == "route-change" else route)))
            ]
            if (route, faults) != last:
                yield Spell(time, route, faults)
            last = route, faults

    def conditions(self, source: str, dest: str, times: Floats, over_s: float = 0) -> Conditions:
        """`times` ascend. Loss is the mean of the `over_s` before each."""
        count, spells = len(times), self.spells(source, dest)
        loss, wire_ms, queue_ms, clock_ms = np.zeros((4, count))
        routers, source_up, dest_up = np.zeros(count, np.int64), np.ones(count, bool), np.ones(count, bool)
        bounds = np.searchsorted(times, [*(spell.start for spell in spells), math.inf]).tolist()
        for spell, (first, last) in zip(spells, pairwise(bounds), strict=True):
            if first == last:
                continue
            part = slice(first, last)
            wire_ms[part], routers[part] = sum(link.delay_ms for link in spell.route), max(0, len(spell.route) - 1)
            passing: float | Floats = float(bool(spell.route))
            for fault in spell.faults:
                match fault.cause:
                    case "link-loss":
                        passing *= 1 - fault.amount
                    case "congestion":
                        swell = 0.8 + 0.4 * noise.uniform(times[part] // 300, self.seed, fault.where)
                        full = rush(times[part]) * swell
                        queue_ms[part] += fault.amount * full
                        passing *= 1 - _LOSS_AT_PEAK * full
                    case "route-change" if over_s:
                        until = np.minimum(times[part], fault.start + fault.amount)
                        passing *= 1 - np.clip((until - np.maximum(times[part] - over_s, fault.start)) / over_s, 0, 1)
                    case "clock":
                        clock_ms[part] += fault.amount if fault.where == dest else -fault.amount
                    case "host-down":
                        (dest_up if fault.where == dest else source_up)[part] = False
            loss[part] = 1 - passing
        return Conditions(loss, wire_ms, queue_ms, clock_ms, routers, source_up, dest_up)

    def path_mtu(self, source: str, dest: str, spell: Spell) -> int:
        """As the sender learns it, which leaves out black holes."""
        narrow = (int(fault.amount) for fault in spell.having("mtu") if not fault.black_hole)
        return min(self.network.hosts[source].mtu, self.network.hosts[dest].mtu, *narrow)

    def black_hole(self, source: str, dest: str, spell: Spell) -> Fault | None:
        mtu = self.path_mtu(source, dest, spell)
        return next((fault for fault in spell.having("mtu") if fault.amount < mtu), None)
