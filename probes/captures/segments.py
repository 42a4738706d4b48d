"""A capture's TCP segments, sorted into connections."""

import struct
from collections import Counter
from dataclasses import dataclass, field
from functools import lru_cache
from typing import NamedTuple

from probes.captures.pcap import DamagedCapture, Pcap

FIN, SYN, RST, ACK, ECE = 0x01, 0x02, 0x04, 0x10, 0x40
MAX_CONNECTIONS = 200

_END, _NOTHING, _MSS, _SCALE, _SACK_PERMITTED, _SACK, _TIMESTAMPS = 0, 1, 2, 3, 4, 5, 8
_header = struct.Struct("!4xIIxBH").unpack_from


class Options(NamedTuple):
    mss_bytes: int | None = None
    window_scale: int | None = None
    sack_permitted: bool = False
    sacked_to: tuple[int, ...] = ()  # the right edge of each block
    stamp: int | None = None


class Segment(NamedTuple):
    time_s: float
    end: bytes  # who sent it: the address, then the port
    seq: int
    ack: int
    flags: int
    window: int
    size: int
    raw_options: bytes
    interface: bytes

    @property
    def options(self) -> Options:
        return _options(self.raw_options)


@dataclass
class Connection:
    ends: tuple[bytes, bytes]
    segments: list[Segment] = field(default_factory=list)

    @property
    def opener(self) -> bytes | None:
        return next((one.end for one in self.segments if one.flags & (SYN | ACK) == SYN), None)

    def sent_bytes(self, end: bytes) -> int:
        return sum(one.size for one in self.segments if one.end == end)


@lru_cache(maxsize=256)
def _options(raw: bytes) -> Options:
    found: dict[int, bytes] = {}
    at = 0
    while at + 1 < len(raw) and raw[at] != _END:
        if raw[at] == _NOTHING:
            at += 1
            continue
        length = raw[at + 1]
        if length < 2 or at + length > len(raw):
            break
        found[raw[at]] = raw[at + 2 : at + length]
        at += length
    blocks = found.get(_SACK, b"")
    return Options(
        int.from_bytes(found.get(_MSS, b"")[:2]) or None,
        min(found[_SCALE][0], 14) if found.get(_SCALE) else None,  # RFC 7323, 2.3
        _SACK_PERMITTED in found,
        tuple(int.from_bytes(blocks[at + 4 : at + 8]) for at in range(0, len(blocks) - 7, 8)),
        int.from_bytes(found[_TIMESTAMPS][:4]) if _TIMESTAMPS in found else None,
    )


def connections(pcap: Pcap) -> list[Connection]:
    """In the order of their first packets. Times count from the capture's first."""
    data, first_s = pcap.data, None
    found: dict[frozenset[bytes], Connection] = {}
    ways: dict[bytes, tuple[bytes, list[Segment]]] = {}
    for time_s, _, addresses, tcp, payload, size, interface in pcap.frames():
        way = addresses + data[tcp : tcp + 4]
        if way not in ways:
            half = len(addresses) // 2
            ends = (addresses[:half] + way[-4:-2], addresses[half:] + way[-2:])
            ways[way] = ends[0], found.setdefault(frozenset(ends), Connection(ends)).segments
            if len(found) > MAX_CONNECTIONS:
                raise DamagedCapture(f"it holds over {MAX_CONNECTIONS} connections, which no one test makes")
        if first_s is None:
            first_s = time_s
        end, segments = ways[way]
        seq, ack, flags, window = _header(data, tcp)
        segments.append(
            Segment(time_s - first_s, end, seq, ack, flags, window, size, data[tcp + 20 : payload], interface)
        )
    for connection in found.values():
        connection.segments = _seen_once(connection)
    return list(found.values())


def _seen_once(connection: Connection) -> list[Segment]:
    """A bond, bridge or VLAN shows each packet on two interfaces, which would read as a retransmission."""
    segments = connection.segments
    ways = Counter((one.end, one.interface) for one in segments)
    if len(ways) <= len({end for end, _ in ways}):
        return segments
    # A packet that only another interface saw took another route, and stays.
    busiest = {end: interface for (end, interface), _ in reversed(ways.most_common())}
    seen = {(one.end, one.seq, one.ack, one.raw_options) for one in segments if one.interface == busiest[one.end]}
    return [
        one
        for one in segments
        if one.interface == busiest[one.end] or (one.end, one.seq, one.ack, one.raw_options) not in seen
    ]
