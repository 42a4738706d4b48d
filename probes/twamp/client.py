"""The TWAMP client. TWAMP Light is the same exchange of packets with no control connection before it."""

import asyncio
import os
import socket
from contextlib import ExitStack, suppress

from probes.addresses import family_of, join_port
from probes.errors import ProbeError
from probes.owamp import clock, udp, wire
from probes.owamp.admission import MAX_PADDING
from probes.owamp.control import MAX_PACKETS, Control, connect, reason_of
from probes.owamp.ports import open_test_socket
from probes.results import Result
from probes.twamp import wire as twamp_wire
from probes.twamp.tally import Tally

LOSS_TIMEOUT_S = 2
_LINGER_S = 0.1  # for a duplicate of the last answer
_MAX_READS_AT_ONCE = 256


async def measure(
    peer: str,
    port: int | None,
    *,
    light: bool,
    count: int,
    interval_s: float,
    padding: int | None = None,
    dscp: int = 0,
    local: str | None = None,
) -> Result:
    """Round trips, less the time inside the reflector. Raises ProbeError when the test could not be carried out."""
    port = port or twamp_wire.DEFAULT_PORT
    padding = twamp_wire.EQUAL_PADDING if padding is None else padding
    if not (1 <= count <= MAX_PACKETS and 0 <= padding <= MAX_PADDING and 0 <= dscp <= 63 and interval_s >= 0):
        limits = f"1 to {MAX_PACKETS:,} packets, up to {MAX_PADDING:,} bytes of padding and a DSCP up to 63"
        raise ProbeError("bad_request", f"a TWAMP test takes {limits}")
    with ExitStack() as cleanup:
        try:
            if light:
                anywhere = "::" if family_of(peer) == socket.AF_INET6 else "0.0.0.0"
                test_socket = cleanup.enter_context(open_test_socket(local or anywhere))
                # A careful reflector ignores a packet that is smaller than its answer would be.
                exchange = _Exchange(test_socket, (peer, port), max(padding, twamp_wire.EQUAL_PADDING), dscp)
                result = await exchange.run(count, interval_s)
                if exchange.port_closed and result.lost == result.sent:
                    raise ProbeError("connect_failed", f"no TWAMP Light reflector listens at {join_port(peer, port)}")
                return result
            control = await connect(peer, port, local, "TWAMP")
            cleanup.callback(control.close)
            await control.greet()
            test_socket = cleanup.enter_context(open_test_socket(control.local))
            their_port = await _request(control, test_socket.getsockname()[1], padding, dscp)
            exchange = _Exchange(test_socket, (peer, their_port), padding, dscp)
            await control.start()
            return await _run_watched(control, exchange, count, interval_s)
        except OSError as error:
            raise ProbeError("socket_error", f"cannot set up the test socket: {reason_of(error)}") from error


async def _request(control: Control, our_port: int, padding: int, dscp: int) -> int:
    timeout = clock.ticks(LOSS_TIMEOUT_S)
    request = twamp_wire.Request(
        control.local, our_port, control.peer, our_port, padding, clock.now(), timeout, dscp << 24
    )
    await control.write(request.pack())
    accept, port, _ = wire.ACCEPT_SESSION.unpack(await control.read(wire.ACCEPT_SESSION.size))
    control.require_ok(accept, "the test")
    if not port:
        raise ProbeError("protocol_error", f"{control.peer} accepted the TWAMP test but gave no port for it")
    return int(port)


async def _run_watched(control: Control, exchange: "_Exchange", count: int, interval_s: float) -> Result:
    """A server that hangs up has stopped reflecting, and that is not loss. A cut path closes nothing, and is."""
    running = asyncio.ensure_future(exchange.run(count, interval_s))
    hung_up = asyncio.ensure_future(control.closed())
    try:
        await asyncio.wait([running, hung_up], return_when=asyncio.FIRST_COMPLETED)
        if not running.done():
            reason = "it stopped, or the test was longer or faster than it allows"
            raise ProbeError("control_lost", f"{control.peer} ended the TWAMP test early: {reason}")
    finally:
        running.cancel()
        hung_up.cancel()
        await asyncio.wait([running, hung_up])  # the socket must leave the loop before it is closed
    with suppress(ProbeError):
        await control.write(twamp_wire.pack_stop(1))
    return running.result()


class _Exchange:
    def __init__(self, test_socket: socket.socket, reflector: tuple[str, int], padding: int, dscp: int) -> None:
        self._socket, self._padding = test_socket, os.urandom(padding)
        self._error = clock.error_estimate()
        self._tally = Tally(clock.ticks(LOSS_TIMEOUT_S))
        self.port_closed = False
        udp.mark_departures(test_socket, dscp)
        udp.report_errors(test_socket)
        udp.stamp_arrivals(test_socket)
        test_socket.connect(reflector)

    async def run(self, count: int, interval_s: float) -> Result:
        loop, unsent = asyncio.get_running_loop(), 0
        loop.add_reader(self._socket, self._drain)
        try:
            due = loop.time()
            for number in range(count):
                await asyncio.sleep(due - loop.time())
                unsent += not self._send(number)
                due = max(due + interval_s, loop.time())  # no burst to catch up after a stall
            deadline = loop.time() + LOSS_TIMEOUT_S
            await asyncio.sleep(_LINGER_S)
            while not self._tally.complete and loop.time() < deadline:
                await asyncio.sleep(_LINGER_S)
            self._drain()
        finally:
            loop.remove_reader(self._socket)
        return self._tally.result(unsent, udp.overflowed(self._socket))

    def _send(self, number: int) -> bool:
        # An ICMP error for an earlier packet fails the next send. That is the path's doing, so try again.
        for _ in range(2):
            stamp = clock.now()
            try:
                self._socket.send(wire.PACKET.pack(number, stamp & clock.WIRE_MASK, self._error) + self._padding)
            except OSError as error:
                self._note(error)
            else:
                self._tally.sent(number, stamp)
                return True
        return False

    def _drain(self) -> None:
        for _ in range(_MAX_READS_AT_ONCE):
            try:
                data, ancillary, _, _ = self._socket.recvmsg(twamp_wire.REFLECTED.size, udp.ANCILLARY_SIZE)
            except BlockingIOError:
                udp.clear_errors(self._socket)  # a queued error would keep the socket readable
                return
            except OSError as error:
                self._note(error)
            else:
                self._tally.received(data, *udp.arrival(ancillary))

    def _note(self, error: OSError) -> None:
        self.port_closed |= isinstance(error, ConnectionRefusedError)
        udp.clear_errors(self._socket)
