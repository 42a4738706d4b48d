"""The OWAMP client: one session, in one direction, on a control connection of its own."""

import asyncio
import math
import os
from contextlib import ExitStack
from dataclasses import dataclass, replace

import numpy as np

from probes.errors import ProbeError
from probes.owamp import clock, records, schedule, wire
from probes.owamp.control import REPLY_TIMEOUT_S, Control, connect, reason_of
from probes.owamp.ports import open_test_socket
from probes.owamp.receiver import Receiver
from probes.owamp.sender import Pacer, Sender
from probes.owamp.summary import summarise
from probes.results import Result

LOSS_TIMEOUT_S = 2


@dataclass(frozen=True)
class Session:
    peer: str
    port: int
    outgoing: bool  # we send and the server receives
    start: int  # in ticks
    mean_gap_s: float
    packets: int | None = None  # None: as many as fall due before `end`
    end: int = 0
    padding: int = 0
    local: str | None = None
    patience_s: float = REPLY_TIMEOUT_S  # how long after the end to wait for the server's word
    dscp: int = 0


async def measure(session: Session, pacer: Pacer) -> Result:
    """Raises ProbeError when the test could not be carried out."""
    with ExitStack() as cleanup:
        try:
            control = await connect(session.peer, session.port, session.local, "OWAMP")
            cleanup.callback(control.close)
            await control.greet()
            if session.outgoing:
                return await _send(control, session, pacer, cleanup)
            return await _receive(control, session, cleanup)
        except OSError as error:
            raise ProbeError("socket_error", f"cannot set up the test socket: {reason_of(error)}") from error


def _slots(session: Session) -> tuple[wire.Slot, ...]:
    return (wire.Slot(wire.EXPONENTIAL, clock.ticks(session.mean_gap_s)),)


def _most_packets(session: Session) -> int:
    expected = max(0, session.end - session.start) / clock.SECOND / session.mean_gap_s
    return session.packets or math.ceil(expected + 5 * math.sqrt(expected) + 1)


def _offsets(session: Session, sid: bytes) -> schedule.Offsets:
    offsets = schedule.offsets(sid, _slots(session), _most_packets(session))
    if session.packets:
        return offsets
    return offsets[: max(1, int(offsets.searchsorted(session.end - session.start)))]  # at least one packet


def _over_at(session: Session, offsets: schedule.Offsets) -> int:
    """Streams that end together wind up together, which costs half as much as one by one."""
    return max(session.start + int(offsets[-1]), session.end) + clock.ticks(LOSS_TIMEOUT_S)


async def _request(control: Control, session: Session, our_port: int, sid: bytes, packets: int) -> wire.Request:
    """The request, completed with what the server chose."""
    outgoing = session.outgoing
    request = wire.Request(
        server_sends=not outgoing,
        server_receives=outgoing,
        sender=control.local if outgoing else control.peer,
        sender_port=our_port if outgoing else 0,
        receiver=control.peer if outgoing else control.local,
        receiver_port=0 if outgoing else our_port,
        sid=sid,
        packets=packets,
        slots=_slots(session),
        start=session.start,
        timeout=clock.ticks(LOSS_TIMEOUT_S),
        padding=session.padding,
        type_p=session.dscp << 24,
    )
    await control.write(request.pack())
    accept, port, sid = wire.ACCEPT_SESSION.unpack(await control.read(wire.ACCEPT_SESSION.size))
    control.require_ok(accept, "the test")
    if not port:
        raise wire.protocol_error("a test accepted with no port")
    return replace(request, receiver_port=port, sid=sid) if outgoing else replace(request, sender_port=port)


async def _stop_at(
    control: Control, when: int, patience_s: float, sending: dict[bytes, Sender]
) -> dict[bytes, wire.SendReport]:
    """Exchange Stop-Sessions. The server may send its own first; a closed connection ends the wait at once."""
    wait_s = max(0, (when - clock.now()) / clock.SECOND)
    deadline = asyncio.get_running_loop().time() + wait_s
    theirs = asyncio.ensure_future(control.read_stop(wait_s + patience_s))
    try:
        await asyncio.wait([theirs], timeout=wait_s)
        if theirs.done():
            control.require_ok(theirs.result()[0], "to finish the test")
            await asyncio.sleep(deadline - asyncio.get_running_loop().time())
        await control.write(wire.pack_stop({sid: sender.stop() for sid, sender in sending.items()}))
        accept, reports = await theirs
    finally:
        if not theirs.cancel():
            theirs.exception()
    control.require_ok(accept, "to finish the test")
    return reports


def _skipped(report: wire.SendReport, packets: int) -> int:
    return report.next_seqno - report.sent_flags(packets).count(1)


async def _receive(control: Control, session: Session, cleanup: ExitStack) -> Result:
    udp = cleanup.enter_context(open_test_socket(control.local))
    sid = os.urandom(16)
    offsets = _offsets(session, sid)
    request = await _request(control, session, udp.getsockname()[1], sid, len(offsets))
    receiver = Receiver(udp, request, offsets)
    cleanup.callback(receiver.stop)
    receiver.listen()
    await control.start()
    reports = await _stop_at(control, _over_at(session, offsets) + clock.ticks(0.05), session.patience_s, {})
    if sid not in reports:
        raise wire.protocol_error("no word of what it sent")
    packets, dropped = receiver.finish(reports[sid], clock.now())
    return summarise(packets, dropped + _skipped(reports[sid], len(offsets)))


async def _send(control: Control, session: Session, pacer: Pacer, cleanup: ExitStack) -> Result:
    udp = cleanup.enter_context(open_test_socket(control.local, only_sends=True))
    # The receiver picks the schedule, so to fill an interval, ask for more than can fit and stop early.
    packets = _most_packets(session)
    request = await _request(control, session, udp.getsockname()[1], wire.NO_SID, packets)
    offsets = _offsets(session, request.sid)
    sender = Sender(udp, request, offsets)
    cleanup.callback(sender.stop)
    await control.start()
    pacer.add(sender)
    # Without the extra second, owampd under-reports loss at the tail.
    stop_at = _over_at(session, offsets) + clock.ticks(1.05)
    await _stop_at(control, stop_at, session.patience_s, {request.sid: sender})
    report, fetched = sender.stop(), await _fetch(control, request)
    # owampd returns skipped packets as lost ones.
    sent = np.frombuffer(report.sent_flags(packets) + b"\0", bool).take(fetched["number"], mode="clip")
    return summarise(fetched if sent.all() else fetched[sent], _skipped(report, packets))


async def _fetch(control: Control, request: wire.Request) -> records.Records:
    await control.write(wire.FETCH.pack(wire.FETCH_SESSION, *wire.EVERYTHING, request.sid))
    accept, _, _, skips, count = wire.FETCH_ACK.unpack(await control.read(wire.FETCH_ACK.size))
    control.require_ok(accept, "to give the results (do the two clocks agree?)")
    if count > 10 * request.packets + 100:
        raise wire.protocol_error(f"{count} records for {request.packets} packets")
    await control.read_request()
    await control.read_skips(skips)
    await control.read(len(wire.HMAC))
    size = count * wire.RECORD.size
    data = await control.read(wire.padded_size(size) + len(wire.HMAC), 4 * REPLY_TIMEOUT_S)
    return records.unpack(data[:size])
