"""Receiving test packets. The kernel stamps each arrival, so sockets can be drained at leisure."""

import asyncio
import socket
from itertools import groupby

import numpy as np
from numpy.typing import NDArray

from probes.errors import ProbeError
from probes.owamp import batch, clock, records, wire
from probes.owamp.records import Records, ticks_between
from probes.owamp.schedule import Offsets
from probes.owamp.udp import overflowed, stamp_arrivals

_MAX_READS_AT_ONCE = 5000
_MAX_UNSORTED_BYTES = 768 * batch.ARRIVAL.itemsize  # a usual session is looked through once, at its end
_LOST_TTL = 255


class Receiver:
    def __init__(self, udp: socket.socket, request: wire.Request, offsets: Offsets) -> None:
        self._udp, self._request, self._offsets = udp, request, offsets
        self._start = np.uint64(request.start & clock.WIRE_MASK)
        self._error = clock.error_estimate()
        self._skew = np.uint64((clock.skew_ns() << 32) // 10**9 & clock.WIRE_MASK)
        self._unsorted: list[bytes] = []
        self._unsorted_bytes = 0
        self._records = bytearray()
        self._arrived = np.zeros(len(offsets), bool)
        self._spare_duplicates = 3 * len(offsets)
        self._mistimed = self._mistimed_in_a_row = 0
        self._shortest_delay: int | None = None
        self._timer: asyncio.TimerHandle | None = None
        # Few enough packets between reads for the default buffer to hold them.
        self._pause_s = min(4.0, (40 if request.padding < 1500 else 7) * request.mean_gap_s)
        stamp_arrivals(udp)
        udp.connect((request.sender, request.sender_port))

    def listen(self) -> None:
        self._drain()
        if self._unsorted_bytes > _MAX_UNSORTED_BYTES:
            self._sort_out()
        # On a common beat, so that one wake-up serves every receiver: waking costs more than reading.
        loop, pause_s = asyncio.get_running_loop(), self._pause_s
        self._timer = loop.call_at(round(loop.time() / pause_s + 1) * pause_s, self.listen)

    def stop(self) -> None:
        if self._timer:
            self._timer.cancel()

    def _drain(self) -> None:
        if arrivals := batch.read(self._udp, _MAX_READS_AT_ONCE):
            self._unsorted.append(arrivals)
            self._unsorted_bytes += len(arrivals)

    def _sort_out(self) -> None:
        arrivals = np.frombuffer(b"".join(self._unsorted), batch.ARRIVAL)
        self._unsorted, self._unsorted_bytes = [], 0
        packets = np.empty(len(arrivals), records.LAYOUT)
        for field in ("number", "send_error", "sent_at", "ttl"):
            packets[field] = arrivals[field]
        packets["receive_error"] = self._error
        seconds, nanoseconds = arrivals["seconds"].astype(np.uint64), arrivals["nanoseconds"].astype(np.uint64)
        packets["received_at"] = (seconds + clock.EPOCH_NS // 10**9 << 32) + (nanoseconds << 32) // 10**9
        packets["received_at"] += self._skew
        self.record(packets)

    def record(self, packets: Records) -> None:
        packets = _where(packets, packets["number"] < len(self._offsets))
        if not len(packets):
            return
        timeout, received_at = self._request.timeout, packets["received_at"]
        delays = ticks_between(packets["sent_at"], received_at)
        shortest = int(delays.min())
        self._shortest_delay = shortest if self._shortest_delay is None else min(shortest, self._shortest_delay)
        timely = (delays >= -timeout) & (delays <= timeout)
        timely &= ticks_between(self._start, received_at) <= self._offsets[packets["number"]] + timeout
        places = timely.nonzero()[0]
        self._mistimed += len(packets) - len(places)
        if not len(places):
            self._mistimed_in_a_row += len(packets)
            return
        self._mistimed_in_a_row = len(packets) - 1 - int(places[-1])
        self._records += self._without_excess_duplicates(_where(packets, timely)).tobytes()

    def _without_excess_duplicates(self, packets: Records) -> Records:
        numbers = packets["number"].astype(np.intp)
        repeated = self._arrived[numbers]
        self._arrived[numbers] = True
        if not (numbers[1:] > numbers[:-1]).all():
            first = np.zeros(len(numbers), bool)
            first[np.unique(numbers, return_index=True)[1]] = True
            repeated |= ~first
        if not (duplicates := int(np.count_nonzero(repeated))):
            return packets
        spare, self._spare_duplicates = self._spare_duplicates, max(0, self._spare_duplicates - duplicates)
        return packets[~repeated | (repeated.cumsum() <= spare)]

    def finish(self, report: wire.SendReport, now: int) -> tuple[Records, int]:
        """Arrivals and losses in the order that owping requires, and how many packets this host dropped."""
        self.stop()
        return self.so_far(report, now)

    def so_far(self, report: wire.SendReport, now: int) -> tuple[Records, int]:
        """As `finish`, for the packets whose fate is known by now. The test goes on."""
        self._drain()
        self._sort_out()
        self._check_clocks()
        offsets, timeout = self._offsets, self._request.timeout
        counted = np.frombuffer(report.sent_flags(len(offsets)), bool)
        counted = counted & (offsets <= now - self._request.start - timeout)  # others could still be on their way
        arrivals = records.unpack(bytes(self._records))
        arrivals = _where(arrivals, counted[arrivals["number"]])
        if not (missing := (counted & ~self._arrived).nonzero()[0].tolist()):
            return arrivals, 0

        numbers = without_overflow(missing, overflowed(self._udp))
        lost = np.zeros(len(numbers), records.LAYOUT)
        lost["number"], lost["sent_at"] = numbers, offsets[numbers].astype(np.uint64) + self._start
        lost["send_error"], lost["receive_error"], lost["ttl"] = clock.UNKNOWN_ERROR, self._error, _LOST_TTL
        # Each loss goes before the first packet to arrive after its timeout.
        reached = np.maximum.accumulate(ticks_between(self._start, arrivals["received_at"]))
        places = np.searchsorted(reached, offsets[numbers] + timeout, "right")
        return np.insert(arrivals, places, lost), len(missing) - len(numbers)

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


def _where(packets: Records, wanted: NDArray[np.bool_]) -> Records:
    return packets if wanted.all() else packets[wanted]


def without_overflow(missing: list[int], drops: int) -> list[int]:
    """The kernel counts drops but does not name them. A full buffer drops in runs, so blame the longest."""
    if not drops:
        return missing
    runs = [[number for _, number in run] for _, run in groupby(enumerate(missing), lambda item: item[1] - item[0])]
    longest_first = [number for run in sorted(runs, key=len, reverse=True) for number in run]
    return sorted(longest_first[drops:])
