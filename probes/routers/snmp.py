"""Reading a router's IF-MIB (RFC 2863) and IP-MIB (RFC 4293), over SNMP v2c or v3."""

import ipaddress
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from typing import Any, TypeVar

from gufo import snmp
from gufo.snmp.sync import SnmpSession
from msgspec.structs import replace

from probes.mesh.routers import Router
from probes.routers.counters import Counted, Counter, Snapshot
from probes.routers.credentials import Credentials, PollError
from probes.routers.readings import MAX_ADDRESSES, MAX_INTERFACES, Port
from probes.text import decode, one_line

T = TypeVar("T")

_UPTIME = "1.3.6.1.2.1.1.3.0"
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
_MOST_ROWS, _TRIES, _WAIT_S, _LONGEST_S = 20_000, 3, 2.0, 50

_AUTH = {"md5": snmp.Md5Key, "sha1": snmp.Sha1Key, "sha224": snmp.Sha224Key, "sha256": snmp.Sha256Key}
_AUTH |= {"sha384": snmp.Sha384Key, "sha512": snmp.Sha512Key}
_PRIVACY = {"des": snmp.DesKey, "aes128": snmp.Aes128Key, "aes192": snmp.Aes192Key, "aes256": snmp.Aes256Key}


def _user(secret: Credentials) -> snmp.User | None:
    if not secret.user:
        return None
    privacy = _PRIVACY.get(secret.privacy.removesuffix("c"))
    return snmp.User(
        secret.user,
        auth_key=_AUTH[secret.auth](secret.auth_password.encode()) if secret.auth else None,
        priv_key=privacy(secret.privacy_password.encode()) if privacy else None,
        key_expansion=snmp.KeyExpansion.Cisco if secret.privacy.endswith("c") else snmp.KeyExpansion.Blumenthal,
    )


class _Walker:
    def __init__(self, router: Router, secret: Credentials, wait_s: float) -> None:
        self._deadline = time.monotonic() + _LONGEST_S
        self._session = SnmpSession(
            router.address, router.snmp_port, secret.community, None, _user(secret), None, wait_s
        )
        self._ask(self._session.refresh)

    def _ask(self, request: Callable[[], T]) -> T:
        """Each request is retried by itself: polls matter most when the path to the router loses packets."""
        if time.monotonic() > self._deadline:
            raise PollError(f"the poll took over {_LONGEST_S} s")
        for _ in range(_TRIES - 1):
            with suppress(TimeoutError, BlockingIOError):
                return request()
        return request()

    def uptime(self) -> int:
        ticks = self._ask(partial(self._session.get, _UPTIME))
        if not isinstance(ticks, int):
            raise PollError("the router gives no sysUpTime")
        return ticks

    def column(self, oid: str, kind: type[T]) -> dict[str, T]:
        rows, values = self._session.fetch(oid), dict[str, T]()
        for _ in range(_MOST_ROWS):
            if (row := self._ask(partial(next, rows, None))) is None:
                return values
            if isinstance(row[1], kind):
                values[row[0].removeprefix(f"{oid}.")] = row[1]
        raise PollError(f"a table of the router's has over {_MOST_ROWS:,} rows")

    def texts(self, oid: str) -> dict[str, str]:
        return {row: one_line(decode(text), 100) for row, text in self.column(oid, bytes).items()}


def snapshot(router: Router, secret: Credentials, wait_s: float = _WAIT_S) -> Snapshot:
    """Of the interfaces that are switched on, other than loopbacks and those that the mesh ignores."""
    try:
        return _read(router, _Walker(router, secret, wait_s))
    except (TimeoutError, BlockingIOError) as error:
        silent = "a wrong privacy password" if secret.user else "a wrong community"
        raise PollError(f"no answer from {router.address}; {silent} or an access list looks the same") from error
    except snmp.SnmpAuthError as error:
        raise PollError(f"{router.address} refused the SNMP v3 user or its password") from error
    except snmp.NoSuchInstance as error:
        raise PollError("the router gives no sysUpTime; its view must include `system`") from error
    except (OSError, ValueError, RuntimeError, snmp.SnmpError) as error:
        raise PollError(f"cannot poll {router.address}: {one_line(str(error) or type(error).__name__)}") from error


def _read(router: Router, walker: _Walker) -> Snapshot:
    uptime, taken_s = walker.uptime(), time.monotonic()
    counters, cleared = _counters(walker), walker.column(f"{_IFX}.19", int)
    names = walker.texts(f"{_IF}.2") | {row: name for row, name in walker.texts(f"{_IFX}.1").items() if name}
    aliases = walker.texts(f"{_IFX}.18")
    types, speeds, wanted, states = (walker.column(f"{_IF}.{number}", int) for number in (3, 5, 7, 8))
    speeds = {row: bps for row, bps in speeds.items() if bps < 2**32 - 1} | {
        row: mbps * 10**6 for row, mbps in walker.column(f"{_IFX}.15", int).items() if mbps >= 1000 or row not in speeds
    }
    addresses, layers = _addresses(walker), _layers(walker.column(_STACK, int))
    if walker.uptime() < uptime:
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
    return Snapshot(taken_s, uptime, found)


def _distinct(names: dict[str, str]) -> dict[str, str]:
    rows = defaultdict(list)
    for row, name in names.items():
        if row.isdecimal() and int(row) < 2**31:
            rows[name].append(row)
    return {row: name if name and not same[1:] else f"{name[:80]}#{row}" for name, same in rows.items() for row in same}


def _counters(walker: _Walker) -> defaultdict[str, dict[str, tuple[Counter, ...]]]:
    found: defaultdict[str, dict[str, tuple[Counter, ...]]] = defaultdict(dict)
    for name, choices in _COUNTERS.items():
        for table, bits, numbers in zip((_IFX, _IF), (64, 32), choices, strict=True):
            first, *others = [walker.column(f"{table}.{number}", int) for number in numbers] or [{}]
            for row in first:
                found[row].setdefault(name, tuple((one[row], bits) for one in (first, *others) if row in one))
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


def _addresses(walker: _Walker) -> defaultdict[int, set[str]]:
    found: dict[Any, tuple[int, str]] = {}
    for index, text in _written_addresses(walker):
        with suppress(ValueError):
            address = ipaddress.ip_interface(text)
            if not (address.is_link_local or address.is_loopback or address.is_multicast or address.is_unspecified):
                found[address.ip] = index, str(address)
    by_index = defaultdict(set)
    for index, text in found.values():
        by_index[index].add(text)
    return by_index


def _written_addresses(walker: _Walker) -> Iterator[tuple[int, str]]:
    """Many routers list IPv4 only in the older table, whose masks are also the more trustworthy."""
    prefixes, masks = walker.column(_IP_PREFIX, str), walker.column(_IPV4_MASK, str)
    for row, index in walker.column(_IP_INDEX, int).items():
        length = prefixes.get(row, "").rpartition(".")[2]
        with suppress(ValueError):
            address = ipaddress.ip_address(bytes(map(int, row.split(".")[2:])))
            if length not in ("", "0"):
                yield index, f"{address}/{length}"
            elif address.version == 6:  # an IPv4 address with no prefix is, as a rule, a broadcast address
                yield index, str(address)
    for row, index in walker.column(_IPV4_INDEX, int).items():
        yield index, f"{row}/{masks.get(row, 32)}"
