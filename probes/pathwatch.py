"""Finding changes of route and path MTU in a series of traces.

The rule is that of the route_changes grids: a silent hop matches any, and addresses that one trace shows at one TTL
stand for each other. History can also look ahead, which matters where each probe is a new flow.
"""

from datetime import datetime
from functools import lru_cache
from itertools import zip_longest
from typing import Literal

from msgspec import Struct

from probes.addresses import canonical
from probes.results import Result

_MOST_HOPS, _MOST_BALANCED = 64, 16
# In traces, where each probe is a new flow.
_FORGET_AFTER, _DOUBT_FOR = 72, 12

_canonical = lru_cache(maxsize=20_000)(canonical)


class Route(Struct, frozen=True):
    time: datetime
    hops: list[list[str]]
    hop_rtt_ms: list[float | None] | None
    reached: bool | None
    path_mtu: int | None


class Change(Struct, frozen=True):
    kind: Literal["route", "mtu"]
    summary: str
    before: Route
    after: Route


class Doubt(Struct, frozen=True):
    """A change that was only load balancing if one of the addresses that it replaced soon answers again."""

    time: datetime
    until: int
    ttl: int
    replaced: list[str]


class Watch(Struct):
    count: int = 0
    known: list[dict[str, int]] = []  # per TTL: address -> the count at which it last answered
    last: Route | None = None  # the newest trace that any hop answered
    last_with_mtu: Route | None = None
    doubts: list[Doubt] = []

    def see(self, time: datetime, result: Result, flows_vary: bool) -> tuple[list[Change], list[datetime]]:
        """What this trace changes, and the times of earlier route changes that it shows to have been balancing."""
        if not isinstance(result.hops, list):
            return [], []
        self.count += 1
        hops = [[_canonical(address) for address in hop] for hop in result.hops[:_MOST_HOPS]]
        route = Route(time, hops, result.hop_rtt_ms, result.reached, result.path_mtu)
        if result.stopped_by:  # a router that refuses may answer for a hop that is not its own
            hops = hops[: max(0, result.stopped_by.ttl - 1)]

        changes, withdrawn = [], self._settle_doubts(hops)
        if (moved := self._learn(hops, flows_vary)) and self.last:
            ttl, replaced = moved
            changes.append(Change("route", f"hop {ttl + 1} from {replaced[0]} to {hops[ttl][0]}", self.last, route))
            if flows_vary:
                self.doubts.append(Doubt(time, self.count + _DOUBT_FOR, ttl, replaced))
        if route.path_mtu:
            if (old := self.last_with_mtu) and old.path_mtu != route.path_mtu:
                changes.append(Change("mtu", f"from {old.path_mtu} to {route.path_mtu}", old, route))
            self.last_with_mtu = route
        if any(hops):
            self.last = route
        return changes, withdrawn

    def _settle_doubts(self, hops: list[list[str]]) -> list[datetime]:
        back = [one for one in self.doubts if one.ttl < len(hops) and set(hops[one.ttl]) & set(one.replaced)]
        self.doubts = [one for one in self.doubts if one not in back and one.until > self.count]
        return [one.time for one in back]

    def _learn(self, hops: list[list[str]], flows_vary: bool) -> tuple[int, list[str]] | None:
        """The first hop that differs, and what used to answer there, newest first."""
        pairs = [(old or {}, new or []) for old, new in zip_longest(self.known, hops)]
        differing = (ttl for ttl, (old, new) in enumerate(pairs) if old and new and old.keys().isdisjoint(new))
        ttl = next(differing, None)
        moved = None if ttl is None else (ttl, list(reversed(pairs[ttl][0])))
        if moved and not flows_vary:
            pairs = [({} if old.keys().isdisjoint(new) else old, new) for old, new in pairs[: len(hops)]]
        self.known = []
        for old, new in pairs:
            oldest = self.count - _FORGET_AFTER if flows_vary and new else 0
            kept = [(address, seen) for address, seen in old.items() if seen > oldest and address not in new]
            self.known.append(dict([*kept, *((address, self.count) for address in new)][-_MOST_BALANCED:]))
        return moved
