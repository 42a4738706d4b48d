"""Routers, hosts and the directed links between them, with shortest-path routes."""

import heapq
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from probes.places import FIBRE_KM_PER_MS
from probes.places import Place as Place
from probes.results import IpVersion
from probes.simulation import noise

Hop = tuple[str, str]  # from one node to the next

_ROUTER_MS = 0.03
_IPV4_BLOCKS = ("192.0.2", "198.51.100", "203.0.113")  # reserved for documentation
_PER_BLOCK = 254


class Host(NamedTuple):
    name: str
    router: str
    capacity_bps: float = 10e9
    mtu: int = 9000
    window_bytes: int = 2**29


class Cable(NamedTuple):
    """Joins two routers both ways."""

    one: str
    other: str
    km: float = 0
    capacity_bps: float = 400e9
    members: int = 1  # parallel links, over which flows are balanced


@dataclass(frozen=True, slots=True)
class Link:
    source: str
    dest: str
    member: int
    delay_ms: float
    capacity_bps: float
    # Of the interface at `dest`, which is what a trace shows.
    ipv4: str | None
    ipv6: str

    @property
    def hop(self) -> Hop:
        return self.source, self.dest

    def address(self, ip_version: IpVersion) -> str:
        return (ip_version == 4 and self.ipv4) or self.ipv6


class Network:
    """A network with more interfaces than IPv4 has documentation addresses (762) is IPv6 only."""

    def __init__(
        self,
        hosts: Sequence[Host],
        cables: Sequence[Cable],
        *,
        silent: Iterable[str] = (),
        asymmetry: float = 0,
        seed: int = 0,
    ) -> None:
        """`silent` routers answer no trace. `asymmetry` is the share by which a cost may differ by direction."""
        self.hosts = {host.name: host for host in hosts}
        self.silent, self._seed = frozenset(silent), seed
        self.links: dict[Hop, list[Link]] = {}
        self._next: dict[str, list[tuple[str, float]]] = {}
        self._trees: dict[tuple[str, frozenset[Hop]], dict[str, str]] = {}
        every = [*(Cable(host.router, host.name, 0.1, host.capacity_bps) for host in hosts), *cables]
        self.has_ipv4 = 2 * sum(cable.members for cable in every) <= _PER_BLOCK * len(_IPV4_BLOCKS)
        count = 0
        for cable in every:
            delay_ms = cable.km / FIBRE_KM_PER_MS + _ROUTER_MS
            for hop in ((cable.one, cable.other), (cable.other, cable.one)):
                cost = delay_ms * (1 + asymmetry * noise.fraction(seed, "cost", hop))
                self._next.setdefault(hop[0], []).append((hop[1], cost))
                for member in range(cable.members):
                    link = Link(*hop, member, delay_ms, cable.capacity_bps, *self._addresses(count))
                    self.links.setdefault(hop, []).append(link)
                    count += 1

    def _addresses(self, count: int) -> tuple[str | None, str]:
        block, last = divmod(count, _PER_BLOCK)
        return f"{_IPV4_BLOCKS[block]}.{last + 1}" if self.has_ipv4 else None, f"2001:db8:{count + 1:x}::1"

    def address(self, host: str, ip_version: IpVersion) -> str:
        return self.links[self.hosts[host].router, host][0].address(ip_version)

    def route(self, source: str, dest: str, cut: frozenset[Hop] = frozenset()) -> list[Link]:
        """The links that this pair's flows take, or none if the cuts leave no way."""
        before, node, route = self._tree(source, cut), dest, []
        while node in before:
            members = self.links[before[node], node]
            route.append(members[noise.number(self._seed, source, dest, node) % len(members) if members[1:] else 0])
            node = before[node]
        return route[::-1]

    def _tree(self, source: str, cut: frozenset[Hop]) -> dict[str, str]:
        if (source, cut) not in self._trees:
            before: dict[str, str] = {}
            waiting = [(0.0, source, source)]
            while waiting:
                cost, node, previous = heapq.heappop(waiting)
                if node not in before:
                    before[node] = previous
                    for other, step in self._next[node]:
                        if other not in before and (node, other) not in cut:
                            heapq.heappush(waiting, (cost + step, other, node))
            del before[source]
            self._trees[source, cut] = before
        return self._trees[source, cut]
