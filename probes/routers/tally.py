"""Summing flows in bounded memory, and adding such sums. No network and no clock."""

import heapq
import socket
from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from ipaddress import IPv6Network, collapse_addresses, ip_network
from itertools import zip_longest
from operator import itemgetter
from typing import Any, NamedTuple

from probes.routers.applications import application, protocol_name
from probes.routers.readings import SIZE_BINS, Drop, Traffic

WAYS = ("in", "out", "other")
TABLES = ("senders", "receivers", "conversations", "protocols", "applications", "source_subnets", "dest_subnets")
ARROW = " → "
LISTED, LISTED_ON_INTERFACE, MOST_INTERFACES = 25, 5, 64

_FOLLOWED, _FOLLOWED_ON_INTERFACE, _FOLLOWED_INTERFACES = 1000, 100, 256
_LARGEST = 2**56


class Flow(NamedTuple):
    source: str
    dest: str
    protocol: int
    source_port: int
    dest_port: int
    entered: int  # the router's interfaces, by ifIndex. 0 is unknown
    left: int
    bytes: int


def largest(table: Mapping[str, int], most: int) -> dict[str, int]:
    return dict(heapq.nlargest(most, table.items(), itemgetter(1)))


class Heaviest:
    """The Space-Saving algorithm, pruned in batches. A count is never too high, nor low by over total / `room`."""

    def __init__(self, room: int) -> None:
        self._room, self._floor = room, 0
        self._weights: dict[str, int] = {}
        self._floors: dict[str, int] = {}  # what each survivor may have had before it was followed

    def add(self, key: str, amount: int) -> None:
        weights = self._weights
        weights[key] = weights.get(key, self._floor) + amount
        if len(weights) > 2 * self._room:
            ranked = sorted(weights.items(), key=itemgetter(1), reverse=True)
            self._weights = dict(ranked[: self._room])
            self._floors = {key: self._floors.get(key, self._floor) for key in self._weights}
            self._floor = ranked[self._room][1]

    def top(self, most: int) -> dict[str, int]:
        sure = {key: weight - self._floors.get(key, self._floor) for key, weight in self._weights.items()}
        return {key: min(amount, _LARGEST) for key, amount in largest(sure, most).items()}


class _Inside:
    def __init__(self, ranges: Iterable[str]) -> None:
        networks: list[Any] = [ip_network(one) for one in ranges]
        # For each length of address, the firsts and lasts of the ranges.
        self._ends: dict[int, tuple[list[bytes], list[bytes]]] = {}
        for version, size in ((4, 4), (6, 16)):
            joined = list(collapse_addresses(one for one in networks if one.version == version))
            self._ends[size] = [one[0].packed for one in joined], [one[-1].packed for one in joined]

    def place(self, address: str) -> tuple[bool, str]:
        """Whether it is the site's, and its /24 or /48."""
        if ":" in address:
            packed = socket.inet_pton(socket.AF_INET6, address)
            subnet = str(IPv6Network((packed[:6] + bytes(10), 48)))
        else:
            packed, subnet = socket.inet_aton(address), f"{address.rpartition('.')[0]}.0/24"
        firsts, lasts = self._ends[len(packed)]
        index = bisect_right(firsts, packed)
        return index > 0 and packed <= lasts[index - 1], subnet


class Tally:
    def __init__(self, inside: Iterable[str] = ()) -> None:
        self._inside = _Inside(inside)
        self._totals: Counter[str] = Counter()
        self._tables = {way: [Heaviest(_FOLLOWED) for _ in TABLES] for way in WAYS}
        self._interfaces: dict[str, Heaviest] = {}
        self._sizes = [0] * SIZE_BINS
        self.accepted = 0
        self.dropped: Counter[Drop] = Counter()

    def add(self, flow: Flow) -> None:
        source, dest, protocol, source_port, dest_port, entered, left, size = flow
        if not 0 < size < _LARGEST:
            return
        (from_inside, source_subnet), (to_inside, dest_subnet) = self._inside.place(source), self._inside.place(dest)
        way = "other" if from_inside == to_inside else "out" if from_inside else "in"
        self._totals[way] += size
        self._sizes[size.bit_length() - 1] += 1
        pair, use = source + ARROW + dest, application(protocol, source_port, dest_port)
        keys = source, dest, pair, protocol_name(protocol), use, source_subnet, dest_subnet
        for table, key in zip(self._tables[way], keys, strict=True):
            table.add(key, size)
        for name in (entered and f"entering/{entered}", left and f"leaving/{left}"):
            if name and (name in self._interfaces or len(self._interfaces) < _FOLLOWED_INTERFACES):
                if name not in self._interfaces:
                    self._interfaces[name] = Heaviest(_FOLLOWED_ON_INTERFACE)
                self._interfaces[name].add(pair, size)
                self._totals[name] += size

    def traffic(self) -> Traffic:
        tables = {
            f"{way}/{name}": table.top(LISTED)
            for way in WAYS
            for name, table in zip(TABLES, self._tables[way], strict=True)
            if way in self._totals
        }
        tables |= {name: table.top(LISTED_ON_INTERFACE) for name, table in self._interfaces.items()}
        totals = {key: min(size, _LARGEST) for key, size in self._totals.items()}
        return _trimmed(Traffic(totals, tables, self._sizes, self.accepted, dict(self.dropped)), LISTED)


def summed(parts: Iterable[Traffic], most: int) -> Traffic:
    """With the `most` largest of each table."""
    totals, dropped, accepted, sizes = Counter[str](), Counter[Drop](), 0, list[int]()
    tables: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for part in parts:
        totals.update(part.totals)
        dropped.update(part.dropped)
        accepted += part.accepted
        sizes = [one + other for one, other in zip_longest(sizes, part.sizes, fillvalue=0)]
        for name, table in part.tables.items():
            tables[name].update(table)
    return _trimmed(Traffic(dict(totals), dict(tables), sizes, accepted, dict(dropped)), most)


def _trimmed(traffic: Traffic, most: int) -> Traffic:
    ways = {key: size for key, size in traffic.totals.items() if key in WAYS}
    busiest = largest({key: size for key, size in traffic.totals.items() if key not in WAYS}, MOST_INTERFACES)
    known = {*busiest, "unlisted", *(f"{way}/{name}" for way in WAYS for name in TABLES)}
    tables = {
        name: largest(table, min(most, 2 * LISTED_ON_INTERFACE) if name in busiest else most)
        for name, table in traffic.tables.items()
        if name in known
    }
    sizes = traffic.sizes[: max((index + 1 for index, count in enumerate(traffic.sizes) if count), default=0)]
    return Traffic(ways | busiest, tables, sizes, traffic.accepted, traffic.dropped)
