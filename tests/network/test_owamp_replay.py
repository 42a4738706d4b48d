"""What the reference programs said on the wire, played to our clients and servers: as recorded, and damaged."""

import asyncio
import re
import socket
from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from probes.errors import ProbeError
from probes.owamp import client, clock, records, wire
from probes.owamp.ports import open_test_socket
from probes.owamp.receiver import Receiver
from probes.owamp.sender import Pacer, Sender
from probes.owamp.server import Server
from probes.owamp.summary import summarise
from probes.results import contradiction
from probes.twamp import client as twamp
from probes.twamp import light
from probes.twamp import wire as twamp_wire
from probes.twamp.server import TwampServer
from probes.twamp.tally import Tally
from tests.support import recording

LOOPBACK = "127.0.0.1"
TO, FROM, REFUSED, TWAMP = "owamp/wire-to", "owamp/wire-from", "owamp/wire-refused", "owamp-wire/twamp"


def messages(capture, heading):
    parts = [part for part in recording(f"{capture}.hex.txt").split("\n## ")[1:] if part.startswith(heading)]
    return [bytes.fromhex("".join(re.findall(r"(?m)^ *\d+  (\w+)", part))) for part in parts]


def said(capture, direction):
    """One side of the control connection, moved to loopback."""
    data = b"".join(messages(capture, f"TCP {direction}"))
    for address in ("192.0.2.2", "203.0.113.2"):
        data = data.replace(socket.inet_aton(address) + bytes(12), socket.inet_aton(LOOPBACK) + bytes(12))
    return data


@pytest.fixture(autouse=True, scope="module")
def no_packets_and_no_waiting():
    """Recorded and damaged messages name ports that are not ours, so nothing may be sent to them."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Pacer, "add", lambda *_: None)
        patch.setattr(twamp._Exchange, "_send", lambda self, number: self._tally.sent(number, 1) or True)
        patch.setattr(twamp, "LOSS_TIMEOUT_S", 0)
        patch.setattr(twamp, "_LINGER_S", 0)
        yield


def run(main):
    """Fails on a hang, and on an error that asyncio would only log."""
    errors = []

    async def watched():
        asyncio.get_running_loop().set_exception_handler(lambda _, context: errors.append(context))
        return await asyncio.wait_for(main, 10)

    try:
        return asyncio.run(watched())
    finally:
        assert errors == []


async def play_to_server(capture, data):
    server = TwampServer() if capture == TWAMP else Server(Pacer())
    tasks = asyncio.all_tasks()
    async with await server.listen(LOOPBACK, 0) as listener:
        reader, writer = await asyncio.open_connection(*listener.sockets[0].getsockname())
        writer.write(data)
        writer.write_eof()
        answer = b""
        with suppress(ConnectionError):
            answer = await reader.read()
        writer.close()
        await asyncio.gather(*asyncio.all_tasks() - tasks)  # a handler that crashed raises here
        return answer


async def play_to_client(capture, data, hang_up=True):
    async def serve(reader, writer):
        writer.write(data)
        with suppress(OSError, asyncio.CancelledError):
            if hang_up:
                writer.write_eof()
            await reader.read()
        writer.close()

    async with await asyncio.start_server(serve, LOOPBACK, 0) as listener:
        port = listener.sockets[0].getsockname()[1]
        if capture == TWAMP:
            return await twamp.measure(LOOPBACK, port, light=False, count=3, interval_s=0)
        session = client.Session(LOOPBACK, port, capture != FROM, clock.now() - 60 * clock.SECOND, 0.1, 5)
        return await client.measure(session, Pacer())


@pytest.fixture
def senders_finish_at_once(monkeypatch):
    monkeypatch.setattr(Sender, "stop", lambda _: wire.SendReport(5))


def test_our_client_reads_owampds_results(senders_finish_at_once):
    result = run(play_to_client(TO, said(TO, "S>C")))

    assert (result.sent, result.lost, result.hops) == (5, 1, 3)
    assert result.delay_ms.max == pytest.approx(0.164, abs=0.001)


def test_our_client_reads_owampds_refusal():
    with pytest.raises(ProbeError, match="refused the test by its policy"):
        run(play_to_client(REFUSED, said(REFUSED, "S>C")))


def test_our_client_completes_twampds_conversation():
    assert run(play_to_client(TWAMP, said(TWAMP, "S>C"), hang_up=False)).sent == 3


@pytest.mark.parametrize("capture", [TO, FROM, TWAMP])
def test_our_servers_accept_and_start_what_the_reference_asks_for(capture, monkeypatch):
    recorded_start = int.from_bytes(messages(capture, "TCP C>S Request")[0][68:76])
    monkeypatch.setattr(clock, "now", lambda: recorded_start - clock.SECOND)

    answer = run(play_to_server(capture, said(capture, "C>S")))

    assert (answer[15], answer[79], answer[112], answer[160]) == (wire.MODE_OPEN, wire.OK, wire.OK, wire.OK)
    if capture == FROM:
        assert answer[192:200] + answer[208:224] == said(FROM, "S>C")[192:200] + said(FROM, "S>C")[208:224]


def test_twpings_request_and_stop_are_as_we_write_them():
    (request,), (stop,) = messages(TWAMP, "TCP C>S Request"), messages(TWAMP, "TCP C>S Stop")

    assert (twamp_wire.Request.unpack(request).pack(), twamp_wire.pack_stop(1)) == (request, stop)


def test_we_reflect_as_twampd_does(monkeypatch):
    for packet, answer in zip(messages(TWAMP, "UDP C>S"), messages(TWAMP, "UDP S>C"), strict=True):
        seen = twamp_wire.Reflection.unpack(answer)
        monkeypatch.setattr(clock, "now", lambda left=seen.left: left)

        assert twamp_wire.reflect(packet, seen.number, seen.arrived, 252, 1) == answer
        assert (light.is_reflection(packet, seen.left), light.is_reflection(answer, seen.left)) == (False, True)


def recorded_tally(order, damage=bytes):
    rows = [line.split() for line in recording(f"{TWAMP}.R.txt").splitlines()]
    tally, answers = Tally(2 * clock.SECOND), messages(TWAMP, "UDP S>C")
    for row in rows:
        tally.sent(int(row[0]), int(row[1]))
    for number in order:
        tally.received(damage(answers[number]), int(rows[number][12]), 252)
    return tally.result()


def test_a_round_trip_leaves_out_the_time_in_the_reflector():
    result = recorded_tally([2, 0, 0])

    assert (result.sent, result.lost, result.duplicates, result.reordered, result.hops) == (3, 1, 1, 1, 3)
    assert (result.delay_ms.min, result.delay_ms.max) == (0.161, 0.351)


def test_a_reflector_with_senseless_stamps_gives_the_whole_round_trip_and_a_warning():
    result = recorded_tally([0], lambda answer: answer[:16] + bytes(8) + answer[24:])

    assert (result.delay_ms.max, "unusable" in result.warning) == (0.373, True)


@st.composite
def damages(draw):
    patch = st.sampled_from([bytes(4), bytes(8), b"\xff" * 4, b"\xff" * 8]) | st.binary(min_size=1, max_size=8)
    patches = draw(st.lists(st.tuples(st.integers(0, 600), patch), min_size=1, max_size=4))
    cut = draw(st.none() | st.integers(0, 600))

    def damage(data):
        changed = bytearray(data)
        for back, new in patches:
            at = (len(data) - back) % len(data)
            changed[at : at + len(new)] = new
        return bytes(changed[:cut])

    return damage


@settings(max_examples=300)
@given(st.sampled_from([TO, FROM, TWAMP]), damages())
def test_no_client_can_crash_or_hang_a_server(capture, damage):
    run(play_to_server(capture, damage(said(capture, "C>S"))))


@settings(max_examples=300)
@given(st.sampled_from([TO, FROM, TWAMP]), damages())
def test_no_server_can_crash_or_hang_a_client(capture, damage):
    with pytest.MonkeyPatch.context() as patch, suppress(ProbeError):
        patch.setattr(Sender, "stop", lambda _: wire.SendReport(5))
        result = run(play_to_client(capture, damage(said(capture, "S>C"))))
        assert contradiction(result, result.kind) is None


@given(damages())
def test_no_answer_can_upset_a_twamp_count(damage):
    result = recorded_tally([0, 1, 2, 1], damage)

    assert result.sent == 3
    assert result.delay_ms is None or 0 <= result.delay_ms.min <= result.delay_ms.max < 1


@given(st.binary(min_size=41, max_size=100))
def test_any_packet_is_reflected_at_its_own_size_and_never_twice(packet):
    answer = twamp_wire.reflect(packet, 2**32, clock.now(), 255, 1)

    assert len(answer) == len(packet)
    assert light.is_reflection(answer, clock.now())


@given(damages())
def test_no_packet_can_upset_an_owamp_count(damage):
    data = said(FROM, "C>S")[164:308]
    request = wire.Request.unpack(data[:112], data[112:])
    with open_test_socket(LOOPBACK) as udp, suppress(ProbeError):
        receiver = Receiver(udp, request, np.zeros(5, int))
        for packet in messages(FROM, "UDP"):
            number, sent, error = wire.PACKET.unpack(damage(packet).ljust(14)[:14])
            receiver.record(records.of([(number, error, 1, sent, request.start + clock.SECOND // 2, 252)]))

        assert summarise(*receiver.finish(wire.SendReport(5), request.start + 9 * clock.SECOND)).sent == 5
