"""The TWAMP Light reflector. No handshake proves a packet's source, so it must be useless as an amplifier."""

import asyncio
import socket
import struct
import time
from collections import OrderedDict
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from weakref import WeakValueDictionary

from probes.owamp import clock, udp
from probes.owamp.admission import Door, Refused, ServerLimits, holder_of
from probes.twamp import wire
from probes.twamp.allowance import Allowance

SOURCE_PACKETS_PER_S = 1000
TOTAL_PACKETS_PER_S = 5000
MAX_SOURCES = 10_000

_PAUSE_S = 30  # after this much silence, a source's next packet begins a new test
_MAX_READS_AT_ONCE = 64
_IP_PKTINFO = 8
_INT = struct.Struct("i")


@dataclass
class _Source:
    allowances: list[Allowance]
    last_heard_s: float
    until_s: float
    complained: bool = False


def is_reflection(packet: bytes, now: int) -> bool:
    """Whether this is itself an answer. Answering it could keep two reflectors busy for ever."""
    if (seen := wire.Reflection.unpack(packet)) is None:
        return False
    quotes_us = (now - seen.sender_stamp) % 2**64 < 60 * clock.SECOND
    return quotes_us or (seen.arrived != 0 and abs(seen.held) < 10 * clock.SECOND)


class LightReflector:
    def __init__(self, address: str | None, port: int, door: Door, limits: ServerLimits) -> None:
        self._door, self._source_bps = door, limits.bits_per_s * limits.client_share
        self._total = Allowance(TOTAL_PACKETS_PER_S, limits.bits_per_s)
        self._sources: OrderedDict[str, _Source] = OrderedDict()  # the longest silent first
        self._shares: WeakValueDictionary[str, Allowance] = WeakValueDictionary()
        loop = asyncio.get_running_loop()
        with ExitStack() as cleanup:
            places = socket.getaddrinfo(address, port, type=socket.SOCK_DGRAM, flags=socket.AI_PASSIVE)
            for family, *_, place in dict.fromkeys(places):
                if family == socket.AF_INET6 and address is None and not _has_ipv6():
                    continue
                listener = cleanup.enter_context(socket.socket(family, socket.SOCK_DGRAM | socket.SOCK_NONBLOCK))
                _configure(listener)
                listener.bind(place)
                loop.add_reader(listener, self._reflect, listener)
                cleanup.callback(loop.remove_reader, listener)
            self._cleanup = cleanup.pop_all()

    def close(self) -> None:
        self._cleanup.close()

    def _reflect(self, listener: socket.socket) -> None:
        error = clock.error_estimate()
        for _ in range(_MAX_READS_AT_ONCE):
            try:
                packet, ancillary, _, source = listener.recvmsg(wire.LARGEST_PACKET, udp.ANCILLARY_SIZE)
            except OSError:
                return
            # Services on the low ports, such as chargen, answer anything at all.
            if len(packet) < wire.REFLECTED.size or (source[1] < 1024 and source[1] != wire.DEFAULT_PORT):
                continue
            arrived, ttl = udp.arrival(ancillary)
            options = _answer_options(ancillary)
            if options is None or is_reflection(packet, arrived) or not self._admits(source[0], len(packet)):
                continue
            # With no session to count in, the answer takes the sender's number (RFC 5357, appendix I).
            number = int.from_bytes(packet[:4])
            with suppress(OSError):
                listener.sendmsg([wire.reflect(packet, number, arrived, ttl, error)], options, 0, source)

    def _admits(self, client: str, size: int) -> bool:
        now_s, sources = time.monotonic(), self._sources
        while sources and now_s - next(iter(sources.values())).last_heard_s > _PAUSE_S:
            sources.popitem(last=False)
        if (source := sources.get(client) or self._begin(client, now_s)) is None:
            return False
        source.last_heard_s = now_s
        sources.move_to_end(client)
        if now_s > source.until_s:
            problem = f"its test has had the time allowed; it may begin another after {_PAUSE_S} s of silence"
        elif not all(allowance.take(size, now_s) for allowance in source.allowances):
            problem = "its packets, or everyone's together, come faster than is allowed"
        else:
            return True
        if not source.complained:
            source.complained = True
            self._door.note("not answering", client, problem)
        return False

    def _begin(self, client: str, now_s: float) -> _Source | None:
        door = self._door
        if not door.allows(client) or len(self._sources) >= MAX_SOURCES:
            door.note("not answering", client, "it is not one of this host's peers, or there are too many")
            return None
        try:
            door.admit(client, 0, 0)
        except Refused as refusal:
            door.note("not answering", client, refusal)
            return None
        share = self._shares.setdefault(holder_of(client), Allowance(SOURCE_PACKETS_PER_S, self._source_bps))
        allowances = [share, self._total]
        if (rule := door.policy.rule_for(client)) and rule.max_rate_bps:
            allowances.insert(0, Allowance(SOURCE_PACKETS_PER_S, rule.max_rate_bps))
        source = _Source(allowances, now_s, now_s + door.policy.longest_s(client, datetime.now(UTC)))
        self._sources[client] = source
        return source


def _has_ipv6() -> bool:
    try:
        socket.socket(socket.AF_INET6, socket.SOCK_DGRAM).close()
    except OSError:
        return False
    return True


def _configure(listener: socket.socket) -> None:
    udp.mark_departures(listener, 0)
    udp.stamp_arrivals(listener)
    if listener.family == socket.AF_INET6:
        for option in (socket.IPV6_V6ONLY, socket.IPV6_RECVPKTINFO, socket.IPV6_RECVTCLASS):
            listener.setsockopt(socket.IPPROTO_IPV6, option, 1)
    else:
        for option in (_IP_PKTINFO, socket.IP_RECVTOS):
            listener.setsockopt(socket.IPPROTO_IP, option, 1)


def _answer_options(ancillary: udp.Ancillary) -> udp.Ancillary | None:
    """Answer from the address that was asked, in the same DSCP. None for a broadcast or multicast packet."""
    options = []
    for level, kind, data in ancillary:
        if (level, kind) == (socket.IPPROTO_IP, _IP_PKTINFO):
            ours, asked = data[4:8], data[8:12]
            if ours != asked:
                return None
            options.append((level, kind, bytes(4) + ours + bytes(4)))
        elif (level, kind) == (socket.IPPROTO_IPV6, socket.IPV6_PKTINFO):
            if data[0] == 0xFF:
                return None
            options.append((level, kind, data[:16] + bytes(4)))
        elif (level, kind) == (socket.IPPROTO_IP, socket.IP_TOS):
            options.append((level, kind, _INT.pack(data[0] & 0xFC)))
        elif (level, kind) == (socket.IPPROTO_IPV6, socket.IPV6_TCLASS):
            options.append((level, kind, _INT.pack(_INT.unpack(data)[0] & 0xFC)))
    return options
