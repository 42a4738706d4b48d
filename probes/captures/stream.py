"""Following one TCP stream: what was sent again, what was acknowledged, and what the receiver allowed."""

import math
from bisect import bisect_right
from collections import deque
from dataclasses import dataclass, field
from ipaddress import ip_address
from typing import NamedTuple

from msgspec import Struct

from probes.captures.segments import ACK, ECE, FIN, RST, SYN, Connection, Segment
from probes.results import Delay

NEW, RETRANSMITTED, REORDERED = 0, 1, 2
_NEARLY_FULL = 0.85  # with segmentation offload, a sender waits for room for a large segment


class Stream(Struct, kw_only=True):
    """What the capture cannot show is None. Counts are of segments as they are on the wire."""

    sender: str
    receiver: str
    start_s: float = 0
    end_s: float = 0
    acked_bytes: int = 0
    segments: int = 0
    retransmits: int = 0
    reordered: int | None = None  # only a receiver sees it
    duplicate_acks: int = 0
    sacks: int = 0  # ACKs that carry SACK blocks
    ecn_echoes: int = 0
    zero_windows: int = 0  # times that the window closed
    zero_window_s: float = 0
    window_full_share: float | None = None  # of the stream's time
    largest_window_bytes: int | None = None
    largest_packet_bytes: int = 0  # of payload; above the MSS with segmentation offload
    handshake_seen: bool = False
    mss_bytes: int | None = None
    sender_window_scale: int | None = None
    receiver_window_scale: int | None = None
    sack_permitted: bool | None = None
    handshake_rtt_ms: float | None = None
    rtt_ms: Delay | None = None


@dataclass
class Trace:
    data: list[tuple[float, int, int, int]] = field(default_factory=list)  # time, first byte, end, what it was
    acks: list[tuple[float, int, float]] = field(default_factory=list)  # time, ACK, the window's edge or NaN


class _Gap(NamedTuple):
    start: int
    end: int
    shown_by: Segment


def _signed(difference: int) -> int:
    return (difference + 2**31) % 2**32 - 2**31


def _name(end: bytes) -> str:
    address = ip_address(end[:-2])
    return f"{address if address.version == 4 else f'[{address}]'}:{int.from_bytes(end[-2:])}"


class _Follower:
    def __init__(self, connection: Connection, sender: bytes, at_sender: bool) -> None:
        receiver = connection.ends[connection.ends[0] == sender]
        self.stream = Stream(sender=_name(sender), receiver=_name(receiver), reordered=None if at_sender else 0)
        self.trace = Trace()
        self._at_sender = at_sender
        first = next(one for one in connection.segments if one.end == sender)
        self._origin = first.seq + bool(first.flags & SYN)
        self._sent = self._acked = self._reported = self._resent = 0  # the highest of each, from the origin
        self._window: int | None = None
        self._scale: int | None = None
        self._gaps: list[_Gap] = []
        self._timed: deque[tuple[int, int, float]] = deque()
        self._rtts_ms: list[float] = []
        self._now_s = self._full_s = 0.0
        self._handshake([one for one in connection.segments if one.flags & SYN], sender)

    def _handshake(self, syns: list[Segment], sender: bytes) -> None:
        stream, last = self.stream, {one.end == sender: one for one in syns}
        if len(last) < 2:
            return
        ours, theirs = last[True].options, last[False].options
        stream.handshake_seen = True
        stream.mss_bytes = min(filter(None, [ours.mss_bytes, theirs.mss_bytes]), default=None)
        stream.sack_permitted = ours.sack_permitted and theirs.sack_permitted
        if ours.window_scale is not None and theirs.window_scale is not None:
            stream.sender_window_scale, stream.receiver_window_scale = ours.window_scale, theirs.window_scale
        self._scale = stream.receiver_window_scale or 0
        if len(syns) == 2:  # otherwise it is not known which SYN was answered
            stream.handshake_rtt_ms = round(abs(syns[1].time_s - syns[0].time_s) * 1000, 3)

    def _place(self, number: int) -> int:
        """Sequence numbers wrap at 4 GiB, so take the place nearest to what has been sent."""
        return self._sent + _signed(number - self._origin - self._sent)

    def _on_wire(self, segment: Segment, size: int) -> int:
        if self.stream.mss_bytes is None:
            return 1
        return math.ceil(size / max(1, self.stream.mss_bytes - len(segment.raw_options)))

    def _pass_time(self, time_s: float) -> None:
        passed_s, self._now_s = max(0, time_s - self._now_s), max(time_s, self._now_s)
        if not self.trace.data or self._window is None:
            return
        if self._window == 0:
            self.stream.zero_window_s += passed_s
        if self._sent - self._acked >= _NEARLY_FULL * (self._window << (self._scale or 0)):
            self._full_s += passed_s

    def data(self, segment: Segment) -> None:
        self._pass_time(segment.time_s)
        stream, start = self.stream, self._place(segment.seq + bool(segment.flags & SYN))
        end = start + segment.size
        if segment.size == 1 and end == self._sent == self._acked:
            return  # a keep-alive
        stream.segments += self._on_wire(segment, segment.size)
        stream.largest_packet_bytes = max(stream.largest_packet_bytes, segment.size)
        if start < self._sent:
            old_end = min(end, self._sent)
            count = self._on_wire(segment, old_end - start)
            if stream.reordered is not None and self._was_overtaken(segment, start):
                stream.reordered += count
                self.trace.data.append((self._now_s, start, old_end, REORDERED))
            else:
                stream.retransmits += count
                self._resent = max(self._resent, old_end)
                self.trace.data.append((self._now_s, start, old_end, RETRANSMITTED))
        elif start > self._sent:
            self._gaps.append(_Gap(self._sent, start, segment))
        if end > self._sent:
            start, self._sent = max(start, self._sent), end
            self._timed.append((start, end, segment.time_s))
            self.trace.data.append((self._now_s, start, end, NEW))

    def _was_overtaken(self, segment: Segment, start: int) -> bool:
        """Whether it left before the segment that showed its gap. One that fills no gap has come twice."""
        at = bisect_right(self._gaps, start, key=lambda gap: gap.start) - 1
        if at < 0 or start >= self._gaps[at].end:
            return False
        later = self._gaps[at].shown_by
        ours, theirs = segment.options.stamp, later.options.stamp
        if ours is not None and theirs is not None and ours != theirs:
            return _signed(ours - theirs) < 0
        # News of a gap must reach the sender, and its answer come back.
        return (segment.time_s - later.time_s) * 1000 < (self.stream.handshake_rtt_ms or 0) / 2

    def ack(self, segment: Segment) -> None:
        self._pass_time(segment.time_s)
        stream, acked, blocks = self.stream, self._place(segment.ack), segment.options.sacked_to
        stream.sacks += bool(blocks)
        stream.ecn_echoes += bool(segment.flags & ECE)
        if acked < self._acked:
            return
        bare = not segment.size and not segment.flags & FIN
        if bare and self._acked == acked < self._sent and (blocks or 0 < segment.window == self._window):
            stream.duplicate_acks += 1
        self._time(max([acked, *map(self._place, blocks)]), bool(blocks), segment.time_s)
        stream.zero_windows += segment.window == 0 and self._window != 0
        self._acked, self._window = acked, segment.window
        edge = math.nan
        if self._scale is not None:
            stream.largest_window_bytes = max(stream.largest_window_bytes or 0, segment.window << self._scale)
            edge = acked + (segment.window << self._scale)
        self.trace.acks.append((self._now_s, acked, edge))

    def _time(self, reported: int, selective: bool, time_s: float) -> None:
        """Time the newest byte reported, unless a retransmission may have drawn the report (Karn's rule)."""
        if reported <= self._reported:
            return
        self._reported = reported
        while self._timed and self._timed[0][1] < reported:
            self._timed.popleft()
        clear = reported > self._resent if selective else self._acked >= self._resent
        if self._at_sender and clear and self._timed and self._timed[0][0] < reported:
            self._rtts_ms.append(max(0, time_s - self._timed[0][2]) * 1000)

    def finish(self) -> None:
        stream = self.stream
        stream.start_s = round(self.trace.data[0][0], 6) if self.trace.data else 0
        stream.end_s = round(self._now_s, 6)
        stream.acked_bytes = min(self._acked, self._sent)
        stream.zero_window_s = round(stream.zero_window_s, 6)
        stream.rtt_ms = Delay.of(self._rtts_ms)
        if self._at_sender and self._scale is not None and stream.end_s > stream.start_s:
            stream.window_full_share = round(self._full_s / (stream.end_s - stream.start_s), 3)


def follow(connection: Connection, sender: bytes, at_sender: bool) -> tuple[Stream, Trace]:
    follower = _Follower(connection, sender, at_sender)
    for segment in connection.segments:
        if segment.flags & RST:
            continue
        if segment.end == sender:
            if segment.size:
                follower.data(segment)
        elif segment.flags & (ACK | SYN) == ACK:
            follower.ack(segment)
    follower.finish()
    return follower.stream, follower.trace
