"""OWAMP-Control and test packet layouts in open mode, where every HMAC, IV and token is present and zero."""

import ipaddress
import struct
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from probes.errors import ProbeError
from probes.owamp import clock

DEFAULT_PORT = 861
MODE_OPEN = 1
EXPONENTIAL, FIXED = 0, 1  # the types of slot
REQUEST_SESSION, START_SESSIONS, STOP_SESSIONS, FETCH_SESSION = 1, 2, 3, 4
OK, REFUSED, INTERNAL_ERROR, NOT_SUPPORTED, PERMANENT_LIMIT, TEMPORARY_LIMIT = range(6)
ACCEPT_MEANINGS = {
    REFUSED: "by its policy",
    INTERNAL_ERROR: "with an internal error",
    NOT_SUPPORTED: "as not supported",
    PERMANENT_LIMIT: "as past its limits",
    TEMPORARY_LIMIT: "as it is busy",
}

BLOCK = 16
HMAC = bytes(BLOCK)
NO_SID = bytes(16)
MAX_SLOTS = 1000
DSCP_BITS = 0x3F000000  # of Type-P
EVERYTHING = (0, 0xFFFFFFFF)

GREETING = struct.Struct(">12xI16s16sI12x")  # modes, challenge, salt, count
SETUP_RESPONSE = struct.Struct(">I160x")  # mode
SERVER_START = struct.Struct(">15xB16xQ8x")  # accept, when the server started
REQUEST = struct.Struct(">BBBBIIHH16s16s16sIQQI8x16x")
SLOT = struct.Struct(">B7xQ")
ACCEPT_SESSION = struct.Struct(">BxH16s12x16x")  # accept, port, SID
START = struct.Struct(">B15x16x")  # the command one way, accept the other
STOP = struct.Struct(">BB2xI8x")  # command, accept, number of descriptions
STOP_DESCRIPTION = struct.Struct(">16sII")  # SID, next sequence number, number of skip ranges
SKIP_RANGE = struct.Struct(">II")  # first, last
FETCH = struct.Struct(">B7xII16s16x")  # command, first, last, SID
FETCH_ACK = struct.Struct(">BB2xIII16x")  # accept, finished, next sequence number, skip ranges, records
RECORD = struct.Struct(">IHHQQB")  # sequence number, send error, receive error, send time, receive time, TTL
PACKET = struct.Struct(">IQH")  # sequence number, send time, error estimate

Record = tuple[int, int, int, int, int, int]  # as RECORD; a receive time of 0 means lost
SkipRange = tuple[int, int]


class Slot(NamedTuple):
    type: int
    ticks: int  # the mean gap, or the fixed one


def protocol_error(what: str) -> ProbeError:
    return ProbeError("protocol_error", f"the peer broke the protocol: {what}")


def padded_size(size: int) -> int:
    return size + -size % BLOCK


def padded(data: bytes) -> bytes:
    return data.ljust(padded_size(len(data)), b"\0")


def pack_skips(skips: Sequence[SkipRange]) -> bytes:
    return b"".join(SKIP_RANGE.pack(*skip) for skip in skips)


@dataclass(frozen=True)
class Request:
    server_sends: bool
    server_receives: bool
    sender: str
    sender_port: int
    receiver: str
    receiver_port: int
    sid: bytes
    packets: int
    slots: tuple[Slot, ...]
    start: int
    timeout: int
    padding: int = 0
    type_p: int = 0

    def pack(self) -> bytes:
        sender, receiver = ipaddress.ip_address(self.sender), ipaddress.ip_address(self.receiver)
        head = REQUEST.pack(
            *(REQUEST_SESSION, sender.version, self.server_sends, self.server_receives),
            *(len(self.slots), self.packets, self.sender_port, self.receiver_port),
            *(sender.packed, receiver.packed, self.sid, self.padding),
            *(self.start & clock.WIRE_MASK, self.timeout, self.type_p),
        )
        return head + b"".join(SLOT.pack(*slot) for slot in self.slots) + HMAC

    @staticmethod
    def tail_size(head: bytes) -> int:
        slots = int(REQUEST.unpack(head)[4])
        if not 1 <= slots <= MAX_SLOTS:
            raise protocol_error(f"a schedule of {slots} slots")
        return slots * SLOT.size + len(HMAC)

    @classmethod
    def unpack(cls, head: bytes, tail: bytes) -> "Request":
        _, version, sends, receives, _, packets, sender_port, receiver_port, *rest = REQUEST.unpack(head)
        sender, receiver, sid, padding, start, timeout, type_p = rest
        width = {4: 4, 6: 16}.get(version & 0x0F)
        if width is None:
            raise protocol_error(f"IP version {version}")
        slots = tuple(Slot(*slot) for slot in SLOT.iter_unpack(tail[: -len(HMAC)]))
        if any(slot.type not in (EXPONENTIAL, FIXED) for slot in slots):
            raise protocol_error("an unknown type of schedule slot")
        return cls(
            server_sends=bool(sends),
            server_receives=bool(receives),
            sender=str(ipaddress.ip_address(sender[:width])),
            sender_port=sender_port,
            receiver=str(ipaddress.ip_address(receiver[:width])),
            receiver_port=receiver_port,
            sid=sid,
            packets=packets,
            slots=slots,
            start=clock.unwrap(start),
            timeout=timeout,
            padding=padding,
            type_p=type_p,
        )

    @property
    def mean_gap_s(self) -> float:
        return sum(slot.ticks for slot in self.slots) / len(self.slots) / clock.SECOND


@dataclass(frozen=True)
class SendReport:
    """What a sender says it did: packets below next_seqno left it, except those in the skip ranges."""

    next_seqno: int
    skips: tuple[SkipRange, ...] = ()

    def sent_flags(self, packets: int) -> bytearray:
        """1 for each sequence number that was sent."""
        if self.next_seqno > packets:
            raise protocol_error(f"{self.next_seqno} packets sent of {packets}")
        flags, previous = bytearray(b"\1" * self.next_seqno).ljust(packets, b"\0"), -1
        for first, last in sorted(self.skips):
            first, last = max(first, previous + 1), min(last, packets - 1)
            if first <= last:
                flags[first : last + 1], previous = bytes(last + 1 - first), last
        return flags


def pack_stop(reports: dict[bytes, SendReport], accept: int = OK) -> bytes:
    descriptions = (
        padded(STOP_DESCRIPTION.pack(sid, report.next_seqno, len(report.skips)) + pack_skips(report.skips))
        for sid, report in reports.items()
    )
    return STOP.pack(STOP_SESSIONS, accept, len(reports)) + b"".join(descriptions) + HMAC
