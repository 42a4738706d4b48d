"""Which addresses are one router. A trace names the interface that a packet came in by, so this is an inference."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from ipaddress import ip_network
from itertools import product

from alerts.diagnosis.link_graph import Step
from dashboard.topology.routes import SILENT
from probes.addresses import literal


class _Groups:
    """Never joins hosts, neighbours on a route, a silent hop to one that answers, or addresses named apart."""

    def __init__(self, steps: Iterable[tuple[str, str]], hosts: Collection[str], names: Mapping[str, str]) -> None:
        self.above: dict[str, str] = {}
        self.hosts, self.names = hosts, dict(names)
        self.beside: dict[str, set[str]] = defaultdict(set)
        for one, other in steps:
            self.beside[one].add(other)
            self.beside[other].add(one)

    def root(self, address: str) -> str:
        while address in self.above:
            address = self.above[address]
        return address

    def unite(self, one: str, other: str) -> None:
        kept, gone = sorted((self.root(one), self.root(other)))
        if kept != gone:
            self.above[gone] = kept
            self.beside[kept] |= self.beside.pop(gone, set())
            if gone in self.names:
                self.names[kept] = self.names[gone]

    def join(self, addresses: Iterable[str]) -> None:
        firsts: dict[bool, str] = {}
        for address in sorted(x for x in addresses if x not in self.hosts):
            one, other = self.root(firsts.setdefault(address.startswith(SILENT), address)), self.root(address)
            if one == other or len({self.names.get(one), self.names.get(other)} - {None}) > 1:
                continue
            if all(self.root(near) != one for near in self.beside[other]):
                self.unite(one, other)


def _cable_ends(addresses: Iterable[str]) -> list[tuple[str, str]]:
    """Addresses that are alone together in a /30 or /31, or in an IPv6 /64."""
    blocks = defaultdict(list)
    for address in addresses:
        if parsed := literal(address):
            blocks[ip_network((int(parsed), 30), False) if parsed.version == 4 else int(parsed) >> 64].append(parsed)
    twos = [both for both in blocks.values() if len(both) == 2]
    usable = ({1, 2}, {0, 1}, {2, 3})
    return [(str(a), str(b)) for a, b in twos if a.version == 6 or {int(a) % 4, int(b) % 4} in usable]


def routers(steps: Collection[Step], hosts: Collection[str], names: Mapping[str, str], infer: bool) -> dict[str, str]:
    """Each address -> the least address of its router. People's names count even without `infer`."""
    plain = sorted({ends for step in steps for ends in product(*step)})
    addresses = sorted({address for ends in plain for address in ends})
    groups, first_named = _Groups(plain, hosts, names), dict[str, str]()
    for address in addresses:
        if address in names and address not in hosts:
            groups.unite(first_named.setdefault(names[address], address), address)
    if infer:
        before, after = defaultdict[str, list[str]](list), defaultdict[str, list[str]](list)
        for one, other in plain:
            before[other].append(one)
            after[one].append(other)
        # A cable has one far end, and a host has one gateway.
        for address in addresses:
            groups.join(before[address] + (after[address] if address in hosts else []))
        for hop in sorted({hop for step in steps for hop in step if hop[1:]}):
            groups.join(hop)
        # Where one end of a cable is known to be at the router before the other, the reverse holds too.
        for ends in _cable_ends(addresses):
            for near, far in (ends, ends[::-1]):
                if groups.root(near) in map(groups.root, before[far]):
                    groups.join([far, *before[near]])
        silent_after = defaultdict(list)
        for one, other in plain:
            if other.startswith(SILENT):
                silent_after[groups.root(one)].append(other)
        for some in silent_after.values():
            groups.join(some)
    return {address: groups.root(address) for address in addresses}
