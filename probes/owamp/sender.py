"""Sending test packets. One timer serves every session of the process."""

import asyncio
import heapq
import os
import socket
from time import time_ns

from probes.owamp import clock, wire
from probes.owamp.schedule import Offsets
from probes.owamp.udp import clear_errors, mark_departures, report_errors

# Packets due within one tick share a wake-up. Each is stamped as it leaves, so this adds no delay.
# A tick is about a quarter of a stream's mean gap: one to five of these.
_TICK_NS, _MOST_TICKS = 5_000_000, 5
_PLANNED_AT_ONCE = 1000  # packets of one sender
_LONGEST_WAIT_S = 0.5  # a timer set while the clock was stepped back would otherwise hold up every sender
_WIRE_MASK, _pack = clock.WIRE_MASK, wire.PACKET.pack


class Sender:
    # Between two packets a sender falls out of the CPU's caches, so what a packet needs is kept small and together.
    __slots__ = ("_epoch_ns", "_error", "_next", "_padding", "_patience_ns", "_planned", "_skips", "_ticks", "_udp")

    def __init__(self, udp: socket.socket, request: wire.Request, offsets: Offsets) -> None:
        self._udp = udp
        self._padding = os.urandom(request.padding)
        self._error = clock.error_estimate()
        self._epoch_ns = clock.EPOCH_NS + clock.skew_ns()
        self._next = self._planned = 0
        self._skips: list[wire.SkipRange] = []
        step = min(max(round(request.mean_gap_s * 1e9 / 4 / _TICK_NS), 1), _MOST_TICKS)
        due_ns = clock.to_unix_ns(request.start) + (offsets * (1e9 / clock.SECOND)).astype(offsets.dtype)
        self._ticks = (due_ns // (step * _TICK_NS) + 1) * step
        # Half the timeout is left for the path, so that our own lateness is never taken for loss.
        self._patience_ns = request.timeout * 10**9 // 2 // clock.SECOND - step * _TICK_NS
        mark_departures(udp, request.type_p >> 24)
        report_errors(udp)
        udp.connect((request.receiver, request.receiver_port))

    @property
    def stopped(self) -> bool:
        return self._planned < 0

    def plan(self) -> list[int]:
        """The ticks of its next packets."""
        ticks: list[int] = self._ticks[self._planned : self._planned + _PLANNED_AT_ONCE].tolist()
        if ticks:
            self._planned += len(ticks)
        return ticks

    def send_next(self, due_ns: int) -> bool:
        """Whether that was the last packet of its plan."""
        if (number := self._next) >= self._planned:
            return False
        self._next = number + 1
        # An ICMP error for an earlier packet fails the next send. That is the path's doing, so try again.
        for _ in (1, 2):
            if (now_ns := time_ns()) - due_ns <= self._patience_ns:
                stamp = (now_ns + self._epoch_ns << 32) // 10**9 & _WIRE_MASK
                try:
                    self._udp.send(_pack(number, stamp, self._error) + self._padding)
                except OSError:
                    clear_errors(self._udp)
                else:
                    if time_ns() - due_ns > self._patience_ns:
                        self._skip(number)
                    break
        else:
            self._skip(number)
        return self._next == self._planned

    def _skip(self, number: int) -> None:
        first = self._skips.pop()[0] if self._skips and self._skips[-1][1] == number - 1 else number
        self._skips.append((first, number))

    def stop(self) -> wire.SendReport:
        # The pacer keeps a sender until its planned packets were due, which may be hours away.
        self._planned, self._ticks, self._padding = -1, self._ticks[:0].copy(), b""
        return wire.SendReport(self._next, tuple(self._skips))


class Pacer:
    def __init__(self) -> None:
        self._due: dict[int, list[Sender]] = {}  # by tick, a sender for each packet
        self._ticks: list[int] = []  # those keys, as a heap
        self._room = 0  # for more packets, before the next look for senders that were stopped early
        self._timer: asyncio.TimerHandle | None = None
        self._wakes_at = 0

    def add(self, sender: Sender) -> None:
        if self._room <= 0:
            self._forget_stopped()
        self._plan(sender)
        self._wait()

    def _plan(self, sender: Sender) -> None:
        due, ticks = self._due, sender.plan()
        self._room -= len(ticks)
        for tick in ticks:
            try:
                due[tick].append(sender)
            except KeyError:
                due[tick] = [sender]
                heapq.heappush(self._ticks, tick)

    def _forget_stopped(self) -> None:
        stopped = {sender for sender in set().union(*self._due.values()) if sender.stopped}
        if stopped:
            live = ((tick, [one for one in senders if one not in stopped]) for tick, senders in self._due.items())
            self._due = {tick: senders for tick, senders in live if senders}
            self._ticks = sorted(self._due)
        self._room = 100 * _PLANNED_AT_ONCE + sum(map(len, self._due.values()))

    def _wait(self) -> None:
        if not self._ticks or (self._timer and self._wakes_at <= self._ticks[0]):
            return
        if self._timer:
            self._timer.cancel()
        self._wakes_at = self._ticks[0]
        # A little late, as some timers count whole milliseconds and would fire before the tick.
        wait_s = max(0, self._wakes_at * _TICK_NS - time_ns()) / 1e9 + 0.002
        self._timer = asyncio.get_running_loop().call_later(min(wait_s, _LONGEST_WAIT_S), self._send_due)

    def _send_due(self) -> None:
        now, self._timer = time_ns() // _TICK_NS, None
        while self._ticks and self._ticks[0] <= now:
            tick = heapq.heappop(self._ticks)
            due_ns = tick * _TICK_NS
            for sender in self._due.pop(tick):
                if sender.send_next(due_ns):
                    self._plan(sender)
        self._wait()
