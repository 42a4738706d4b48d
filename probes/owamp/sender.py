"""Sending test packets. One timer serves every session of the process."""

import asyncio
import errno
import heapq
import itertools
import os
import random
import resource
import socket
from collections import Counter
from collections.abc import Sequence

from probes.addresses import family_of
from probes.errors import ProbeError
from probes.owamp import clock, wire
from probes.owamp.udp import clear_errors, mark_departures, report_errors

TEST_PORTS = range(8760, 9961)  # the range that perfSONAR firewalls already allow

# Packets due within one tick share a wake-up. Each is stamped as it leaves, so this adds no delay.
# A tick is a quarter of the mean gap of the fastest stream, within these bounds.
_SHORTEST_TICK_S, _LONGEST_TICK_S = 0.005, 0.025
_ports = TEST_PORTS


def use_test_ports(ports: range) -> None:
    """For every OWAMP and TWAMP test of this process. Call it before making a server."""
    global _ports
    if not ports or min(ports) < 1 or max(ports) > 65535:
        raise ValueError("test ports must be from 1 to 65535, the lower one first")
    _ports = ports


def port_range() -> range:
    return _ports


def allow_many_sockets() -> None:
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(most, 65536), most))


def open_test_socket(address: str, *, only_sends: bool = False) -> socket.socket:
    """Sockets that only send share one port, which leaves the rest of the range to those that receive."""
    try:
        udp = socket.socket(family_of(address), socket.SOCK_DGRAM | socket.SOCK_NONBLOCK)
    except OSError as error:
        raise ProbeError("no_port", f"cannot open a UDP socket: {error.strerror}") from error
    udp.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, only_sends)
    first = 0 if only_sends else random.randrange(len(_ports))
    for port in itertools.chain(_ports[first:], _ports[:first]):
        try:
            udp.bind((address, port))
        except OSError as error:
            if error.errno != errno.EADDRINUSE:
                udp.close()
                raise ProbeError("no_port", f"cannot use UDP port {port} on {address}: {error.strerror}") from error
        else:
            return udp
    udp.close()
    raise ProbeError("no_port", f"no UDP port from {_ports[0]} to {_ports[-1]} is free on {address}")


class Sender:
    def __init__(self, udp: socket.socket, request: wire.Request, offsets: Sequence[int]) -> None:
        self._udp, self._start, self._offsets = udp, request.start, offsets
        # Half the timeout is left for the path, so that our own lateness is never taken for loss.
        self._latest = request.timeout // 2
        self.tick_s = min(max(request.mean_gap_s / 4, _SHORTEST_TICK_S), _LONGEST_TICK_S)
        self._padding = os.urandom(request.padding)
        self._error = clock.error_estimate()
        self._next, self._stopped = 0, False
        self._skips: list[wire.SkipRange] = []
        mark_departures(udp, request.type_p >> 24)
        report_errors(udp)
        udp.connect((request.receiver, request.receiver_port))

    @property
    def next_due(self) -> int | None:
        if self._stopped or self._next >= len(self._offsets):
            return None
        return self._start + self._offsets[self._next]

    def send_next(self, due: int) -> int | None:
        """Returns when the next one is due."""
        if self._stopped:
            return None
        number = self._next
        self._next = following = number + 1
        if not self._send(number, due + self._latest):
            first = self._skips.pop()[0] if self._skips and self._skips[-1][1] == number - 1 else number
            self._skips.append((first, number))
        return self._start + self._offsets[following] if following < len(self._offsets) else None

    def _send(self, number: int, deadline: int) -> bool:
        # An ICMP error for an earlier packet fails the next send. That is the path's doing, so try again.
        for _ in (1, 2):
            if (stamp := clock.now()) > deadline:
                return False
            try:
                self._udp.send(wire.PACKET.pack(number, stamp & clock.WIRE_MASK, self._error) + self._padding)
            except OSError:
                clear_errors(self._udp)
            else:
                return clock.now() <= deadline
        return False

    def stop(self) -> wire.SendReport:
        # The pacer keeps a sender until its next packet is due, which may be hours away.
        self._stopped, self._offsets, self._padding = True, (), b""
        return wire.SendReport(self._next, tuple(self._skips))


class Pacer:
    def __init__(self) -> None:
        self._queue: list[tuple[int, int, Sender]] = []
        self._order = itertools.count()
        self._tidy_at = 100  # senders that were stopped early must not pile up
        self._ticks_s: Counter[float] = Counter()  # of the senders in the queue
        self._timer: asyncio.TimerHandle | None = None

    def add(self, sender: Sender) -> None:
        if (due := sender.next_due) is not None:
            if len(self._queue) > self._tidy_at:
                self._queue = sorted(entry for entry in self._queue if entry[2].next_due is not None)
                self._tidy_at = 2 * len(self._queue) + 100
                self._ticks_s = Counter(entry[2].tick_s for entry in self._queue)
            self._ticks_s[sender.tick_s] += 1
            heapq.heappush(self._queue, (due, next(self._order), sender))
            self._wait()

    def _wait(self) -> None:
        if not self._queue:
            return
        loop = asyncio.get_running_loop()
        when = loop.time() + max(min(self._ticks_s), (self._queue[0][0] - clock.now()) / clock.SECOND)
        if self._timer:
            if self._timer.when() <= when:
                return  # or a run of new sessions would put off every packet until it ended
            self._timer.cancel()
        self._timer = loop.call_at(when, self._send_due)

    def _send_due(self) -> None:
        queue, now, self._timer = self._queue, clock.now(), None
        while queue and queue[0][0] <= now:
            due, order, sender = queue[0]
            if (following := sender.send_next(due)) is None:
                heapq.heappop(queue)
                self._ticks_s -= Counter([sender.tick_s])
            else:
                heapq.heapreplace(queue, (following, order, sender))
        self._wait()
