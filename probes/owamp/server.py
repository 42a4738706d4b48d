"""The OWAMP server. It exchanges test packets only with the client that asked for them."""

import asyncio
import math
import os
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field, replace

from probes.errors import ProbeError
from probes.owamp import clock, schedule, udp, wire
from probes.owamp.admission import (
    IDLE_S,
    LONGEST_S,
    MAX_PACKETS_PER_S,
    MAX_PADDING,
    MAX_TIMEOUT_S,
    PUBLIC_LIMITS,
    Door,
    Quota,
    Refused,
    ServerLimits,
)
from probes.owamp.control import MAX_PACKETS, MAX_SESSIONS_PER_CONNECTION, OUTAGE_TIMEOUT_S, Control
from probes.owamp.ports import open_test_socket
from probes.owamp.receiver import Receiver
from probes.owamp.records import Records
from probes.owamp.sender import Pacer, Sender
from probes.policy import Policy

__all__ = ["Server", "ServerLimits"]

_FETCHER_IDLE_S = 1800
_PACKETS_HANDLED_PER_S = 100_000  # for one connection: scheduling or fetching them holds up every other test


@dataclass
class _Test:
    request: wire.Request
    end: int
    worker: Sender | Receiver
    cleanup: ExitStack
    stopped: asyncio.Event = field(default_factory=asyncio.Event)
    report: wire.SendReport | None = None
    records: Records | None = field(default=None, repr=False)


class Server:
    def __init__(
        self,
        pacer: Pacer,
        allows: Callable[[str], bool] = lambda _: True,
        limits: ServerLimits | None = None,
        policy: Policy | None = None,
    ) -> None:
        limits = limits or PUBLIC_LIMITS
        self._pacer, self._door = pacer, Door("owamp", allows, policy, limits)
        self._packets = Quota("packets", limits.packets, limits.packets * limits.client_share)
        self._bandwidth = Quota("bit/s", limits.bits_per_s, limits.bits_per_s * limits.client_share)
        # By client and SID, because powstream fetches on a connection of its own.
        self._received: dict[tuple[str, bytes], tuple[_Test, dict[bytes, _Test]]] = {}

    async def listen(self, address: str | None, port: int) -> asyncio.Server:
        return await self._door.listen(address, port, self._converse)

    async def _converse(self, control: Control) -> None:
        tests: dict[bytes, _Test] = {}
        # Only running a test buys more time, so chatter cannot keep a place for ever.
        deadline = time.monotonic() + IDLE_S
        try:
            while (left_s := deadline - time.monotonic()) > 0:
                block = await control.read(wire.BLOCK, left_s)
                if block[0] == wire.REQUEST_SESSION:
                    request = await control.read_request(block)
                    await control.write(answer := self._answer(request, control, tests))
                    if answer[0] == wire.OK:
                        await asyncio.sleep(request.packets / _PACKETS_HANDLED_PER_S)
                elif block[0] == wire.START_SESSIONS:
                    await control.read(wire.START.size - wire.BLOCK)
                    if await self._run(control, tests):
                        deadline = time.monotonic() + IDLE_S
                elif block[0] == wire.FETCH_SESSION:
                    _, first, last, sid = wire.FETCH.unpack(block + await control.read(wire.FETCH.size - wire.BLOCK))
                    if await self._fetch(control, sid, first, last, tests):
                        deadline = time.monotonic() + _FETCHER_IDLE_S
                else:
                    raise wire.protocol_error(f"command {block[0]}")
                await asyncio.sleep(0)  # commands sent in bulk must not hold up other clients' packets
        finally:
            for test in tests.values():
                test.cleanup.close()

    async def _fetch(self, control: Control, sid: bytes, first: int, last: int, own: dict[bytes, _Test]) -> bool:
        """Whether it was for a test that another connection holds."""
        if (control.peer, sid) not in self._received:
            await control.write(wire.FETCH_ACK.pack(wire.REFUSED, 0, 0, 0, 0))
            return False
        test, holder = self._received[control.peer, sid]
        everything = (first, last) == wire.EVERYTHING
        if everything and holder is not own:
            with suppress(TimeoutError):  # this may have overtaken the Stop-Sessions on the other connection
                await asyncio.wait_for(test.stopped.wait(), 2)
        answer = _fetched(test, first, last)
        if everything and test.report and sid in holder:
            holder.pop(sid).cleanup.close()
        await control.write(answer)
        await asyncio.sleep(test.request.packets / _PACKETS_HANDLED_PER_S)
        return holder is not own

    def _answer(self, request: wire.Request, control: Control, tests: dict[bytes, _Test]) -> bytes:
        try:
            _check(request, control.peer)
            if len(tests) >= MAX_SESSIONS_PER_CONNECTION or request.sid in tests:
                raise Refused(wire.TEMPORARY_LIMIT, "its connection holds too many tests, or this one already")
            test, port = self._prepare(request, control)
        except (Refused, ProbeError, OSError) as error:
            self._door.note("refused a test for", control.peer, error)
            accept = error.accept if isinstance(error, Refused) else wire.TEMPORARY_LIMIT
            return wire.ACCEPT_SESSION.pack(accept, 0, wire.NO_SID)
        tests[test.request.sid] = test
        if request.server_receives:
            self._received[control.peer, test.request.sid] = (test, tests)
            test.cleanup.callback(self._received.pop, (control.peer, test.request.sid))
        return wire.ACCEPT_SESSION.pack(wire.OK, port, test.request.sid)

    def _prepare(self, request: wire.Request, control: Control) -> tuple[_Test, int]:
        rate_bps = (udp.HEADER_BYTES + wire.PACKET.size + request.padding) * 8 / request.mean_gap_s
        with ExitStack() as cleanup:
            cleanup.enter_context(self._bandwidth.holding(control.peer, math.ceil(rate_bps)))
            cleanup.enter_context(self._packets.holding(control.peer, request.packets))
            cleanup.enter_context(self._door.sessions.holding(control.peer))
            test_socket = cleanup.enter_context(open_test_socket(control.local, only_sends=request.server_sends))
            # Last, so that a test turned away as busy is not counted. Rounded, as a tick is not a decimal.
            self._door.admit(control.peer, round(request.packets * request.mean_gap_s, 2), round(rate_bps))
            port = test_socket.getsockname()[1]
            if request.server_sends:
                request = replace(request, sender_port=port)
            else:
                request = replace(request, receiver_port=port, sid=os.urandom(16))
            offsets = schedule.offsets(request.sid, request.slots, request.packets)
            end = request.start + int(offsets[-1]) + request.timeout
            worker = (Sender if request.server_sends else Receiver)(test_socket, request, offsets)
            cleanup.callback(worker.stop)
            return _Test(request, end, worker, cleanup.pop_all()), port

    async def _run(self, control: Control, tests: dict[bytes, _Test]) -> bool:
        running = {sid: test for sid, test in tests.items() if test.report is None}
        await control.write(wire.START.pack(wire.OK if running else wire.REFUSED))
        if not running:
            return False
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
                if len(reports[sid].skips) > test.request.packets:
                    raise wire.protocol_error("more skip ranges than packets")
                test.report = reports[sid]
                # With clocks too far apart there are no true records, and the fetch is refused.
                with suppress(ProbeError):
                    test.records, _ = test.worker.finish(test.report, clock.now())
                test.stopped.set()
            else:
                tests.pop(sid).cleanup.close()
        return True


def _check(request: wire.Request, client: str) -> None:
    if request.server_sends == request.server_receives or request.type_p & ~wire.DSCP_BITS:
        raise Refused(wire.NOT_SUPPORTED, "it must go one way, and Type-P must be a DSCP")
    if request.server_sends:
        other_end, port = request.receiver, request.receiver_port
    else:
        other_end, port = request.sender, request.sender_port
    if other_end != client or port == 0:
        raise Refused(wire.REFUSED, f"its packets would be exchanged with {other_end} port {port}, not the client")
    lasts_s = max(request.packets * request.mean_gap_s, max(slot.ticks for slot in request.slots) / clock.SECOND)
    waits_s = max(0, request.start - clock.now()) / clock.SECOND
    for within, limit in [
        (1 <= request.packets <= MAX_PACKETS, f"have 1 to {MAX_PACKETS:,} packets"),
        (request.padding <= MAX_PADDING, f"have at most {MAX_PADDING:,} bytes of padding"),
        (request.mean_gap_s * MAX_PACKETS_PER_S >= 1, f"send at most {MAX_PACKETS_PER_S:,} packets a second"),
        (waits_s + lasts_s <= LONGEST_S, f"end within {LONGEST_S // 3600} hours"),
        (0 < request.timeout <= clock.ticks(MAX_TIMEOUT_S), f"have a loss timeout of up to {MAX_TIMEOUT_S} s"),
    ]:
        if not within:
            raise Refused(wire.PERMANENT_LIMIT, f"a test must {limit}")


def _fetched(test: _Test, first: int, last: int) -> bytes:
    records, report, whole = test.records, test.report or wire.SendReport(0), (first, last) == wire.EVERYTHING
    if not test.report:
        if whole or not isinstance(test.worker, Receiver):
            return wire.FETCH_ACK.pack(wire.REFUSED, 0, 0, 0, 0)
        with suppress(ProbeError):
            records, _ = test.worker.so_far(wire.SendReport(min(last + 1, test.request.packets)), clock.now())
    if records is None:
        return wire.FETCH_ACK.pack(wire.INTERNAL_ERROR, 0, 0, 0, 0)
    if not whole:
        records = records[(first <= records["number"]) & (records["number"] <= last)]
    counts = (report.next_seqno, len(report.skips), len(records))
    return b"".join(
        [
            wire.FETCH_ACK.pack(wire.OK, bool(test.report), *counts),
            test.request.pack(),
            wire.padded(wire.pack_skips(report.skips)) + wire.HMAC,
            wire.padded(records.tobytes()) + wire.HMAC,
        ]
    )
