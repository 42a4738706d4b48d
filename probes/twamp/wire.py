"""What TWAMP (RFC 5357) adds to OWAMP's layouts."""

import ipaddress
import struct
from dataclasses import dataclass
from typing import NamedTuple

from probes.owamp import clock, wire

DEFAULT_PORT = 862
REQUEST_SESSION = 5
LARGEST_PACKET = 9216  # a longer one is answered at this length
REFLECTED = struct.Struct(">IQH2xQIQH2xB")
EQUAL_PADDING = REFLECTED.size - wire.PACKET.size  # with this much, a packet and its answer are the same size

_SHORTEST_REFLECTION = 36  # as far as the sender's timestamp; what follows is not needed for a round trip
_PTP_FORMAT = 0x4000  # RFC 8186: the low half of a timestamp is nanoseconds


@dataclass(frozen=True)
class Request:
    sender: str
    sender_port: int
    receiver: str
    receiver_port: int
    padding: int
    start: int
    timeout: int
    type_p: int = 0

    def pack(self) -> bytes:
        sender, receiver = ipaddress.ip_address(self.sender), ipaddress.ip_address(self.receiver)
        return wire.REQUEST.pack(
            *(REQUEST_SESSION, sender.version, 0, 0, 0, 0, self.sender_port, self.receiver_port),
            *(sender.packed, receiver.packed, wire.NO_SID, self.padding),
            *(self.start & clock.WIRE_MASK, self.timeout, self.type_p),
        )

    @classmethod
    def unpack(cls, data: bytes) -> "Request | None":
        """None if it asks for what TWAMP does not have: a direction, or a third version of IP."""
        _, version, sends, receives, _, _, sender_port, receiver_port, *rest = wire.REQUEST.unpack(data)
        sender, receiver, _, padding, start, timeout, type_p = rest
        width = {4: 4, 6: 16}.get(version & 0x0F)
        if width is None or sends or receives:
            return None
        sender, receiver = (str(ipaddress.ip_address(address[:width])) for address in (sender, receiver))
        return cls(sender, sender_port, receiver, receiver_port, padding, clock.unwrap(start), timeout, type_p)


class Reflection(NamedTuple):
    number: int
    left: int
    error: int
    arrived: int
    sender_number: int
    sender_stamp: int
    sender_error: int
    sender_ttl: int

    @classmethod
    def unpack(cls, data: bytes) -> "Reflection | None":
        if len(data) < _SHORTEST_REFLECTION:
            return None
        return cls(*REFLECTED.unpack_from(data.ljust(REFLECTED.size, b"\0")))

    @property
    def held(self) -> int:
        """Ticks spent inside the reflector. Negative if its stamps are nonsense."""
        left, arrived = self.left, self.arrived
        if self.error & _PTP_FORMAT:
            left, arrived = ((stamp >> 32 << 32) + (stamp % 2**32 << 32) // 10**9 for stamp in (left, arrived))
        return (left - arrived + 2**63) % 2**64 - 2**63


def reflect(packet: bytes, number: int, arrived: int, ttl: int, error: int) -> bytes:
    """The answer, stamped now. Its longer header takes the place of the end of the padding."""
    padding = packet[wire.PACKET.size : max(0, len(packet) - EQUAL_PADDING)]
    theirs = wire.PACKET.unpack_from(packet)
    head = REFLECTED.pack(number % 2**32, clock.now() & clock.WIRE_MASK, error, arrived & clock.WIRE_MASK, *theirs, ttl)
    return head + padding


def pack_stop(sessions: int) -> bytes:
    return wire.STOP.pack(wire.STOP_SESSIONS, wire.OK, sessions) + wire.HMAC
