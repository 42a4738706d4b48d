"""Which polled interfaces are at the ends of a link that traces show."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cached_property
from ipaddress import ip_interface
from typing import NamedTuple

from alerts.diagnosis.finding import Link
from alerts.routers.judge import Way
from alerts.routers.models import Interface
from alerts.routers.status import current_interfaces, last_polls, unlisted_for
from probes.addresses import literal
from probes.mesh.model import Mesh

_POINT_TO_POINT = 4  # addresses in a /30 or a /126


class End(NamedTuple):
    interface: Interface
    way: Way  # in which the link's packets pass it


class Wiring:
    """A router answers a trace from the interface that the packet came in by. The sender is in the same subnet."""

    def __init__(self, interfaces: Sequence[Interface]) -> None:
        self._named = {(one.router, one.name): one for one in interfaces}
        self._holders: dict[str, list[Interface]] = defaultdict(list)
        # By IP version and host bits, then by the bits that are left.
        self._subnets: dict[tuple[int, int], dict[int, list[Interface]]] = defaultdict(lambda: defaultdict(list))
        for one in interfaces:
            for address in map(ip_interface, one.addresses):
                self._holders[str(address.ip)].append(one)
                if bits := address.max_prefixlen - address.network.prefixlen:
                    self._subnets[address.version, bits][int(address.ip) >> bits].append(one)

    @cached_property
    def router_names(self) -> dict[str, str]:
        """By address. One that several routers hold names none of them."""
        routers = {address: {one.router for one in holders} for address, holders in self._holders.items()}
        return {address: names.pop() for address, names in routers.items() if len(names) == 1}

    def _holder(self, address: str | None) -> Interface | None:
        holders = self._holders.get(str(literal(address or "")), [])
        return holders[0] if len(holders) == 1 else None

    def _sender(self, link: Link, receiver: Interface | None) -> Interface | None:
        if (end := literal(link.end or "")) is None:
            return None
        before = self._holder(link.start)
        for version, bits in sorted(self._subnets):
            near = self._subnets[version, bits].get(int(end) >> bits, []) if version == end.version else []
            near = [one for one in near if not receiver or one.router != receiver.router]
            if before:
                near = [one for one in near if one.router == before.router]
            elif 2**bits > _POINT_TO_POINT:  # on a shared segment, anyone could have sent it
                continue
            if near := list({one.id: one for one in near}.values()):
                return None if near[1:] else near[0]
        return None

    def ends(self, link: Link) -> list[End]:
        """The sender's, then the receiver's, as far as they are polled."""
        receiver = self._holder(link.end)
        sender = None if link.start and link.start == link.end else self._sender(link, receiver)
        ways: tuple[tuple[Interface | None, Way], ...] = ((sender, "out"), (receiver, "in"))
        return [End(one, way) for one, way in ways if one]

    def beneath(self, interface: Interface) -> list[Interface]:
        """The ports that carry it, where errors are counted."""
        return [one for name in interface.under if (one := self._named.get((interface.router, name)))]

    def ends_of(self, links: Iterable[Link]) -> list[End]:
        """Each once, and each followed by the ports that carry it."""
        ends = (End(one, end.way) for x in links for end in self.ends(x) for one in (end[0], *self.beneath(end[0])))
        return list(dict.fromkeys(ends))


_NONE = Wiring([])
_kept: tuple[Mesh | None, object, Wiring] = None, None, _NONE


def wiring_of(mesh: Mesh) -> Wiring:
    """One small query, unless an interface has changed. Its interfaces are good for all but `seen`."""
    global _kept
    if not mesh.routers:
        return _NONE
    polls, kept = last_polls(), _kept
    stamp = {name: poll.rewired for name, poll in polls.items()}
    if kept[0] is not mesh or kept[1] != stamp:
        listed = [one for one in current_interfaces(mesh, polls) if not unlisted_for(one, polls[one.router])]
        _kept = kept = mesh, stamp, Wiring(listed)
    return kept[2]
