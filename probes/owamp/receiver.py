"""Receiving test packets. The kernel stamps each arrival, so sockets can be drained at leisure."""

import asyncio
import socket
from collections import deque
from collections.abc import Sequence
from itertools import groupby

from probes.errors import ProbeError
from probes.owamp import batch, clock, wire
from probes.owamp.udp import overflowed, stamp_arrivals

_MAX_READS_AT_ONCE = 5000
_LOST_TTL = 255


class Receiver:
    def __init__(self, udp: socket.socket, request: wire.Request, offsets: Sequence[int]) -> None:
        self._udp, self._request, self._offsets = udp, request, offsets
        self._error = clock.error_estimate()
        self._records = bytearray()
        self._arrived = bytearray(len(offsets))
        self._spare_duplicates = 3 * len(offsets)
        self._mistimed = self._mistimed_in_a_row = 0
        self._shortest_delay: int | None = None
        self._timer: asyncio.TimerHandle | None = None
        # Few enough packets between reads for the default buffer to hold them.
        self._pause_s = min(2.0, (20 if request.padding < 1500 else 7) * request.mean_gap_s)
        stamp_arrivals(udp)
        udp.connect((request.sender, request.sender_port))

    def listen(self) -> None:
        self._drain()
        # On a common beat, so that one wake-up serves every receiver: waking costs more than reading.
        loop, pause_s = asyncio.get_running_loop(), self._pause_s
        self._timer = loop.call_at(round(loop.time() / pause_s + 1) * pause_s, self.listen)

    def stop(self) -> None:
        if self._timer:
            self._timer.cancel()

    def _drain(self) -> None:
        record, from_unix_ns = self.record, clock.from_unix_ns
        for arrivals in batch.read(self._udp, _MAX_READS_AT_ONCE):
            for packet, seconds, nanoseconds, ttl in arrivals:
                record(packet, from_unix_ns(seconds * 10**9 + nanoseconds), ttl)

    def record(self, packet: bytes, arrived: int, ttl: int) -> None:
        number, stamp, error = wire.PACKET.unpack(packet)
        if number >= len(self._offsets):
            return
        delay, timeout = arrived - clock.unwrap(stamp), self._request.timeout
        if self._shortest_delay is None or delay < self._shortest_delay:
            self._shortest_delay = delay
        if abs(delay) > timeout or arrived > self._request.start + self._offsets[number] + timeout:
            self._mistimed += 1
            self._mistimed_in_a_row += 1
            return
        self._mistimed_in_a_row = 0
        if self._arrived[number]:
            if self._spare_duplicates == 0:
                return
            self._spare_duplicates -= 1
        self._arrived[number] = 1
        self._records += wire.RECORD.pack(number, error, self._error, stamp, arrived & clock.WIRE_MASK, ttl)

    def finish(self, report: wire.SendReport, now: int) -> tuple[list[wire.Record], int]:
        """Arrivals and losses in the order that owping requires, and how many packets this host dropped."""
        self.stop()
        return self.so_far(report, now)

    def so_far(self, report: wire.SendReport, now: int) -> tuple[list[wire.Record], int]:
        """As `finish`, for the packets whose fate is known by now. The test goes on."""
        self._drain()
        self._check_clocks()
        start, timeout, offsets = self._request.start, self._request.timeout, self._offsets
        counted = report.sent_flags(len(offsets))
        for number in reversed(range(len(offsets))):
            if start + offsets[number] + timeout <= now:
                break
            counted[number] = 0  # it could still be on its way
        missing = [number for number, flag in enumerate(counted) if flag and not self._arrived[number]]
        lost = deque(without_overflow(missing, overflowed(self._udp)))
        dropped = len(missing) - len(lost)

        records: list[wire.Record] = []

        def declare_lost(until: int) -> None:
            while lost and (due := start + offsets[lost[0]]) + timeout < until:
                records.append((lost.popleft(), clock.UNKNOWN_ERROR, self._error, due & clock.WIRE_MASK, 0, _LOST_TTL))

        for record in wire.RECORD.iter_unpack(self._records):
            if counted[record[0]]:
                declare_lost(clock.unwrap(record[4]))
                records.append(record)
        declare_lost(now + 1)
        return records, dropped

    def _check_clocks(self) -> None:
        """A packet outside the timeout counts as lost, unless it is the clocks that put it there."""
        if not self._mistimed or self._shortest_delay is None:
            return
        if abs(self._shortest_delay) > self._request.timeout // 2 or self._mistimed_in_a_row >= 3:
            raise ProbeError(
                "clock_offset",
                f"{self._mistimed} packets arrived with times more than {self._request.timeout / clock.SECOND:.0f} s "
                "out: the two clocks disagree, or one was stepped",
            )


def without_overflow(missing: list[int], drops: int) -> list[int]:
    """The kernel counts drops but does not name them. A full buffer drops in runs, so blame the longest."""
    if not drops:
        return missing
    runs = [[number for _, number in run] for _, run in groupby(enumerate(missing), lambda item: item[1] - item[0])]
    longest_first = [number for run in sorted(runs, key=len, reverse=True) for number in run]
    return sorted(longest_first[drops:])
