"""The OWAMP server. It exchanges test packets only with the client that asked for them."""

import asyncio
import logging
import os
import socket
from array import array
from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field, replace
from itertools import islice

from probes.errors import ProbeError
from probes.owamp import clock, schedule, wire
from probes.owamp.control import MAX_PACKETS, MAX_SESSIONS_PER_CONNECTION, OUTAGE_TIMEOUT_S, Control
from probes.owamp.receiver import Receiver
from probes.owamp.sender import Pacer, Sender, open_test_socket

log = logging.getLogger(__name__)

_IDLE_S = 120
_LONGEST_S = 3 * 3600
_MAX_PADDING = 9000
_MAX_PACKETS_PER_S = 2000
_MAX_TIMEOUT_S = 60
_HEADER_BYTES = 62


@dataclass(frozen=True)
class ServerLimits:
    """Totals over all clients."""

    connections: int = 4096
    packets: int = 5_000_000
    bits_per_s: float = 20e6


@dataclass
class _Test:
    request: wire.Request
    end: int
    worker: Sender | Receiver
    cleanup: ExitStack
    report: wire.SendReport | None = None
    records: list[wire.Record] | None = field(default=None, repr=False)


def _bits_per_s(request: wire.Request) -> float:
    return (request.padding + _HEADER_BYTES) * 8 / request.mean_gap_s


class Server:
    def __init__(
        self, pacer: Pacer, allows: Callable[[str], bool] = lambda _: True, limits: ServerLimits | None = None
    ) -> None:
        self._pacer, self._allows, self._limits = pacer, allows, limits or ServerLimits()
        self._started = clock.now()
        self._connections = self._packets = 0
        self._bits_per_s = 0.0

    async def listen(self, address: str | None, port: int) -> asyncio.Server:
        return await asyncio.start_server(self._serve, address, port, backlog=1024)

    async def _serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        control = Control(reader, writer)
        tests: dict[bytes, _Test] = {}
        self._connections += 1
        try:
            if await self._greet(control):
                await self._take_commands(control, tests)
        except ProbeError as error:
            log.log(logging.DEBUG if error.code == "control_lost" else logging.INFO, "%s: %s", control.peer, error)
        except asyncio.CancelledError:
            pass  # the process is stopping; asyncio would log a cancelled handler as an error
        finally:
            self._connections -= 1
            for test in tests.values():
                test.cleanup.close()
            control.close()

    async def _greet(self, control: Control) -> bool:
        welcome = self._allows(control.peer) and self._connections <= self._limits.connections
        await control.write(wire.GREETING.pack(wire.MODE_OPEN if welcome else 0, os.urandom(16), os.urandom(16), 1024))
        if not welcome:
            return False
        (mode,) = wire.SETUP_RESPONSE.unpack(await control.read(wire.SETUP_RESPONSE.size))
        accept = wire.OK if mode == wire.MODE_OPEN else wire.NOT_SUPPORTED
        await control.write(wire.SERVER_START.pack(accept, self._started & clock.WIRE_MASK))
        return accept == wire.OK

    async def _take_commands(self, control: Control, tests: dict[bytes, _Test]) -> None:
        while True:
            block = await control.read(wire.BLOCK, _IDLE_S)
            if block[0] == wire.REQUEST_SESSION:
                await control.write(self._answer(await control.read_request(block), control, tests))
            elif block[0] == wire.START_SESSIONS:
                await control.read(wire.START.size - wire.BLOCK)
                await self._run(control, tests)
            elif block[0] == wire.FETCH_SESSION:
                _, first, last, sid = wire.FETCH.unpack(block + await control.read(wire.FETCH.size - wire.BLOCK))
                await control.write(_fetched(tests.get(sid), first, last))
                if (first, last) == wire.EVERYTHING and sid in tests and tests[sid].report:
                    tests.pop(sid).cleanup.close()
            else:
                raise wire.protocol_error(f"command {block[0]}")

    def _answer(self, request: wire.Request, control: Control, tests: dict[bytes, _Test]) -> bytes:
        accept, why = self._judge(request, control.peer, tests)
        if accept == wire.OK:
            try:
                test, port = self._prepare(request, control.local)
            except (ProbeError, OSError) as error:
                accept, why = wire.TEMPORARY_LIMIT, str(error)
            else:
                tests[test.request.sid] = test
                return wire.ACCEPT_SESSION.pack(wire.OK, port, test.request.sid)
        log.info("refused a test for %s: %s", control.peer, why)
        return wire.ACCEPT_SESSION.pack(accept, 0, wire.NO_SID)

    def _judge(self, request: wire.Request, client: str, tests: dict[bytes, _Test]) -> tuple[int, str]:
        if request.server_sends == request.server_receives or request.type_p & ~0x3F000000:
            return wire.NOT_SUPPORTED, "it must go one way, and Type-P must be a DSCP"
        if request.server_sends:
            other_end, port = request.receiver, request.receiver_port
        else:
            other_end, port = request.sender, request.sender_port
        if other_end != client or port == 0:
            return (wire.REFUSED, f"its packets would be exchanged with {other_end} port {port}, not the client")
        ends_in_s = (request.start - clock.now()) / clock.SECOND + request.packets * request.mean_gap_s
        if not (
            1 <= request.packets <= MAX_PACKETS
            and request.padding <= _MAX_PADDING
            and request.mean_gap_s * _MAX_PACKETS_PER_S >= 1
            and max(slot.ticks for slot in request.slots) <= clock.ticks(_LONGEST_S)
            and max(ends_in_s, request.packets * request.mean_gap_s) <= _LONGEST_S
            and 0 < request.timeout <= clock.ticks(_MAX_TIMEOUT_S)
        ):
            return wire.PERMANENT_LIMIT, "it is too long, too fast or too large"
        if (
            len(tests) >= MAX_SESSIONS_PER_CONNECTION
            or request.sid in tests
            or self._packets + request.packets > self._limits.packets
            or self._bits_per_s + _bits_per_s(request) > self._limits.bits_per_s
        ):
            return wire.TEMPORARY_LIMIT, "too many tests are running"
        return wire.OK, ""

    def _prepare(self, request: wire.Request, local: str) -> tuple[_Test, int]:
        with ExitStack() as cleanup:
            udp: socket.socket = cleanup.enter_context(open_test_socket(local))
            port = udp.getsockname()[1]
            if request.server_sends:
                request = replace(request, sender_port=port)
            else:
                request = replace(request, receiver_port=port, sid=os.urandom(16))
            offsets = array("q", islice(schedule.offsets(request.sid, request.slots), request.packets))
            worker = Sender(udp, request, offsets) if request.server_sends else Receiver(udp, request, offsets)
            cleanup.callback(worker.stop)
            self._account(request, 1)
            cleanup.callback(self._account, request, -1)
            return _Test(request, request.start + offsets[-1] + request.timeout, worker, cleanup.pop_all()), port

    def _account(self, request: wire.Request, sign: int) -> None:
        self._packets += sign * request.packets
        self._bits_per_s += sign * _bits_per_s(request)

    async def _run(self, control: Control, tests: dict[bytes, _Test]) -> None:
        running = {sid: test for sid, test in tests.items() if test.report is None}
        await control.write(wire.START.pack(wire.OK if running else wire.REFUSED))
        if not running:
            return
        senders = {}
        for sid, test in running.items():
            if isinstance(test.worker, Sender):
                senders[sid] = test.worker
                self._pacer.add(test.worker)
            else:
                test.worker.listen()

        wait_s = max(0, (max(test.end for test in running.values()) - clock.now()) / clock.SECOND) + 2
        theirs = asyncio.ensure_future(control.read_stop(wait_s + OUTAGE_TIMEOUT_S))
        try:
            await asyncio.wait([theirs], timeout=wait_s)
            await control.write(wire.pack_stop({sid: sender.stop() for sid, sender in senders.items()}))
            _, reports = await theirs
        finally:
            if not theirs.cancel():
                theirs.exception()

        for sid, test in running.items():
            if isinstance(test.worker, Receiver) and sid in reports:
                test.report = reports[sid]
                # With clocks too far apart there are no true records, and the fetch is refused.
                with suppress(ProbeError):
                    test.records, _ = test.worker.finish(test.report, clock.now())
            else:
                tests.pop(sid).cleanup.close()


def _fetched(test: _Test | None, first: int, last: int) -> bytes:
    if test is None or test.report is None or test.records is None:
        return wire.FETCH_ACK.pack(wire.INTERNAL_ERROR if test else wire.REFUSED, 0, 0, 0, 0)
    records = [wire.RECORD.pack(*record) for record in test.records if first <= record[0] <= last]
    report = test.report
    return b"".join(
        [
            wire.FETCH_ACK.pack(wire.OK, 1, report.next_seqno, len(report.skips), len(records)),
            test.request.pack(),
            wire.padded(wire.pack_skips(report.skips)) + wire.HMAC,
            wire.padded(b"".join(records)) + wire.HMAC,
        ]
    )
