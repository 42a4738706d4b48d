"""Reading a router's IF-MIB (RFC 2863) and IP-MIB (RFC 4293)."""

import ipaddress
import time
from collections import defaultdict
from collections.abc import Iterator, Set
from contextlib import suppress
from typing import Any

from msgspec.structs import replace

from probes.mesh.routers import Router
from probes.routers.counters import Counted, Counter, Snapshot
from probes.routers.credentials import Credentials, PollError
from probes.routers.readings import MAX_ADDRESSES, MAX_INTERFACES, Port
from probes.routers.session import WAIT_S, Session
from probes.text import decode, one_line

_UPTIME = "1.3.6.1.2.1.1.3"
_IF, _IFX, _STACK = "1.3.6.1.2.1.2.2.1", "1.3.6.1.2.1.31.1.1.1", "1.3.6.1.2.1.31.1.2.1.3"
_IPV4_INDEX, _IPV4_MASK = "1.3.6.1.2.1.4.20.1.2", "1.3.6.1.2.1.4.20.1.3"
_IP_INDEX, _IP_PREFIX = "1.3.6.1.2.1.4.34.1.3", "1.3.6.1.2.1.4.34.1.5"
# The 64-bit columns of ifXTable, then the 32-bit ones of ifTable that stand in for them.
_COUNTERS = {
    "in_bytes": ((6,), (10,)),
    "out_bytes": ((10,), (16,)),
    "in_packets": ((7, 8, 9), (11, 12)),
    "out_packets": ((11, 12, 13), (17, 18)),
    "in_errors": ((), (14,)),
    "out_errors": ((), (20,)),
    "in_discards": ((), (13,)),
    "out_discards": ((), (19,)),
}
_UP, _LOOPBACK = 1, 24


def _uptime(session: Session) -> int:
    if (ticks := session.column(_UPTIME, int, 2).get("0")) is None:
        raise PollError("the router gives no sysUpTime; its view must include `system`")
    return ticks


def _texts(session: Session, oid: str) -> dict[str, str]:
    return {row: one_line(decode(text), 100) for row, text in session.column(oid, bytes).items()}


def snapshot(router: Router, secret: Credentials, wait_s: float = WAIT_S) -> Snapshot:
    """Of the interfaces that are switched on, other than loopbacks and those that the mesh ignores."""
    session = Session(router, secret, wait_s)
    types = session.column(f"{_IF}.3", int)  # first, so that finding the router's v3 engine delays no counter
    uptime, taken_s = _uptime(session), time.monotonic()
    counters, cleared = _counters(session, types.keys()), session.column(f"{_IFX}.19", int)
    names = _texts(session, f"{_IF}.2") | {row: name for row, name in _texts(session, f"{_IFX}.1").items() if name}
    aliases = _texts(session, f"{_IFX}.18")
    speeds, wanted, states = (session.column(f"{_IF}.{number}", int) for number in (5, 7, 8))
    speeds = {row: bps for row, bps in speeds.items() if bps < 2**32 - 1} | {
        row: mbps * 10**6
        for row, mbps in session.column(f"{_IFX}.15", int).items()
        if mbps >= 1000 or row not in speeds
    }
    addresses, layers = _addresses(session), _layers(session.column(_STACK, int))
    if _uptime(session) < uptime:
        raise PollError("the router restarted during the poll")
    if not names:
        raise PollError("the router lists no interfaces; its view must include IF-MIB")
    names, found = _distinct(names), {}
    for row, name in names.items():
        rule = router.rule_for(name)
        if wanted.get(row, _UP) == _UP and types.get(row) != _LOOPBACK and not rule.ignore:
            port = Port(name=name, index=int(row), alias=aliases.get(row, ""), up=states.get(row, _UP) == _UP)
            port = replace(
                port,
                speed_bps=rule.speed_bps or speeds.get(row) or None,
                addresses=tuple(sorted(addresses[int(row)])[:MAX_ADDRESSES]),
                under=tuple(names[lower] for lower in _beneath(row, layers) if lower in names)[:64],
            )
            found[name] = Counted(port, counters[row], cleared.get(row))
    if len(found) > MAX_INTERFACES:
        raise PollError(f"it has {len(found):,} interfaces, and the limit is {MAX_INTERFACES:,}; `ignore` some")
    switched_off = [name for row, name in names.items() if wanted.get(row, _UP) != _UP]
    return Snapshot(taken_s, uptime, found, tuple(switched_off[:MAX_INTERFACES]))


def _distinct(names: dict[str, str]) -> dict[str, str]:
    rows = defaultdict(list)
    for row, name in names.items():
        if row.isdecimal() and int(row) < 2**31:
            rows[name].append(row)
    return {row: name if name and not same[1:] else f"{name[:80]}#{row}" for name, same in rows.items() for row in same}


def _counters(session: Session, rows: Set[str]) -> defaultdict[str, dict[str, tuple[Counter, ...]]]:
    found: defaultdict[str, dict[str, tuple[Counter, ...]]] = defaultdict(dict)
    for name, choices in _COUNTERS.items():
        for table, bits, numbers in zip((_IFX, _IF), (64, 32), choices, strict=True):
            first, *others = [session.column(f"{table}.{number}", int) for number in numbers] or [{}]
            for row in first:
                found[row].setdefault(name, tuple((one[row], bits) for one in (first, *others) if row in one))
            if rows and rows <= first.keys():
                break
    return found


def _layers(stack: dict[str, int]) -> dict[str, list[str]]:
    below = defaultdict(list)
    for higher, _, lower in (row.partition(".") for row in stack):
        if "0" not in (higher, lower):
            below[higher].append(lower)
    return below


def _beneath(row: str, layers: dict[str, list[str]]) -> list[str]:
    found = dict.fromkeys(layers.get(row, ()))
    for _ in range(3):  # a unit on a bundle of ports is as deep as routers go
        found |= dict.fromkeys(lower for one in list(found)[:64] for lower in layers.get(one, ()))
    return [one for one in found if one != row]


def _addresses(session: Session) -> defaultdict[int, set[str]]:
    found: dict[Any, tuple[int, str]] = {}
    for index, text in _written_addresses(session):
        with suppress(ValueError):
            address = ipaddress.ip_interface(text)
            if not (address.is_link_local or address.is_loopback or address.is_multicast or address.is_unspecified):
                found[address.ip] = index, str(address)
    by_index = defaultdict(set)
    for index, text in found.values():
        by_index[index].add(text)
    return by_index


def _written_addresses(session: Session) -> Iterator[tuple[int, str]]:
    """Many routers list IPv4 only in the older table, whose masks are also the more trustworthy."""
    prefixes, masks = session.column(_IP_PREFIX, str), session.column(_IPV4_MASK, str)
    for row, index in session.column(_IP_INDEX, int).items():
        length = prefixes.get(row, "").rpartition(".")[2]
        with suppress(ValueError):
            address = ipaddress.ip_address(bytes(map(int, row.split(".")[2:])))
            if length not in ("", "0"):
                yield index, f"{address}/{length}"
            elif address.version == 6:  # an IPv4 address with no prefix is, as a rule, a broadcast address
                yield index, str(address)
    for row, index in session.column(_IPV4_INDEX, int).items():
        yield index, f"{row}/{masks.get(row, 32)}"
