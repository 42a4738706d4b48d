"""Our OWAMP client and server over loopback, with each other and, if on PATH, with the reference programs."""

import asyncio
import logging
import os
import shutil
import socket
import subprocess
from contextlib import ExitStack, closing
from dataclasses import replace

import pytest

from probes.addresses import free_port
from probes.errors import ProbeError
from probes.owamp import client, clock, schedule, wire
from probes.owamp.control import connect
from probes.owamp.receiver import Receiver
from probes.owamp.sender import Pacer, Sender, open_test_socket
from probes.owamp.server import Server, ServerLimits
from probes.owamp.summary import summarise
from probes.policy import Policy
from tests.support import real_owampd

LOOPBACK = "127.0.0.1"


@pytest.fixture
def drop_every_tenth(monkeypatch):
    """Stands in for a lossy path: our senders believe that these packets left."""
    send = Sender._send
    monkeypatch.setattr(Sender, "_send", lambda self, number, *rest: number % 10 == 9 or send(self, number, *rest))


def with_server(action, address=LOOPBACK, **options):
    async def main():
        port = free_port([address])
        async with await Server(Pacer(), **options).listen(address, port):
            return await action(port)

    return asyncio.run(main())


async def both_ways(port, address=LOOPBACK, packets=100):
    start = clock.now() + clock.ticks(0.4)
    sessions = [
        client.Session(address, port, out, start, 0.005, packets, start + clock.SECOND) for out in (True, False)
    ]
    return await asyncio.gather(*(client.measure(session, Pacer()) for session in sessions))


@pytest.mark.parametrize("address", [LOOPBACK, "::1"])
def test_loss_is_exact_in_both_directions_even_at_the_tail(drop_every_tenth, address):
    results = with_server(lambda port: both_ways(port, address), address)

    assert [(one.sent, one.lost, one.duplicates, one.hops) for one in results] == [(100, 10, 0, 0)] * 2
    assert all(one.delay_ms.min >= 0 and sum(count for _, count in one.histogram) == 90 for one in results)


def test_packets_that_the_sender_failed_to_send_are_not_loss(monkeypatch):
    send = Sender._send
    monkeypatch.setattr(Sender, "_send", lambda self, number, *rest: number % 4 != 0 and send(self, number, *rest))

    results = with_server(both_ways)

    assert [(one.sent, one.lost, one.host_dropped) for one in results] == [(75, 0, 25)] * 2


def test_a_path_that_drops_everything_is_measured_as_total_loss(monkeypatch):
    monkeypatch.setattr(Sender, "_send", lambda *_: True)

    assert [(one.sent, one.lost, one.delay_ms) for one in with_server(both_ways)] == [(100, 100, None)] * 2


def test_senders_share_a_port_that_no_receiver_can_take(monkeypatch):
    port = free_port([LOOPBACK])
    monkeypatch.setattr("probes.owamp.sender._ports", range(port, port + 2))

    with ExitStack() as cleanup:
        opened = [cleanup.enter_context(open_test_socket(LOOPBACK, only_sends=n < 3)) for n in range(4)]

        assert [udp.getsockname()[1] for udp in opened] == [port, port, port, port + 1]


def test_a_new_session_does_not_put_off_packets_that_are_due():
    async def first_wake_up_after_each():
        pacer, wake_ups = Pacer(), []
        with open_test_socket(LOOPBACK) as udp:
            for _ in range(3):
                pacer.add(sender := Sender(udp, a_request(), [0]))
                sender.stop()
                wake_ups.append(pacer._timer.when())
        return wake_ups

    assert len(set(asyncio.run(first_wake_up_after_each()))) == 1


def test_a_stranger_is_refused():
    with pytest.raises(ProbeError, match="does not offer"):
        with_server(both_ways, allows=lambda peer: False)


def a_request(**changes):
    slots = (schedule.Slot(schedule.FIXED, clock.ticks(0.001)),)
    usual = wire.Request(True, False, LOOPBACK, 1, LOOPBACK, 9, bytes(16), 100, slots, clock.now(), 2 * clock.SECOND)
    return replace(usual, **changes)


@pytest.mark.parametrize(
    ("changes", "accept"),
    [
        ({}, wire.OK),
        ({"receiver": "127.0.0.9"}, wire.REFUSED),  # it must not be aimed at a third party
        ({"server_receives": True}, wire.NOT_SUPPORTED),
        ({"packets": 10**9}, wire.PERMANENT_LIMIT),
        ({"slots": (schedule.Slot(schedule.FIXED, 0),)}, wire.PERMANENT_LIMIT),
        ({"padding": 9000}, wire.PERMANENT_LIMIT),
    ],
)
def test_what_the_server_accepts(changes, accept):
    async def ask(port):
        reader, writer = await asyncio.open_connection(LOOPBACK, port)
        writer.write(wire.SETUP_RESPONSE.pack(wire.MODE_OPEN) + a_request(**changes).pack())
        answer = await reader.readexactly(wire.GREETING.size + wire.SERVER_START.size + wire.ACCEPT_SESSION.size)
        writer.close()
        return answer[-wire.ACCEPT_SESSION.size]

    assert with_server(ask) == accept


async def ask_for(control, **changes):
    await control.write(a_request(**changes).pack())
    return wire.ACCEPT_SESSION.unpack(await control.read(wire.ACCEPT_SESSION.size))


async def greeted(port, local=LOOPBACK):
    control = await connect(LOOPBACK, port, local, "OWAMP")
    await control.greet()
    return closing(control)


@pytest.mark.parametrize(
    ("rule", "accepts", "logged"),
    [
        ("max_duration: 50ms", [wire.PERMANENT_LIMIT] * 2, "up to 0.05 s, not 0.1 s"),
        ("max_rate: 400kbps", [wire.PERMANENT_LIMIT] * 2, "up to 400 kbit/s, not 496 kbit/s"),
        ("per_day: 1", [wire.OK, wire.TEMPORARY_LIMIT], "1 test a day"),
    ],
)
def test_the_policy_refuses_with_a_fitting_code_and_logs_why(tmp_path, caplog, rule, accepts, logged):
    (tmp_path / "policy.yaml").write_text(f"rules: [{{from: any, {rule}}}]")
    caplog.set_level(logging.INFO)

    async def twice(port):
        with await greeted(port) as control:
            return [(await ask_for(control, sid=os.urandom(16)))[0] for _ in range(2)]

    assert with_server(twice, policy=Policy.load(tmp_path / "policy.yaml")) == accepts
    assert logged in caplog.text


def test_one_client_holds_only_its_share_and_gives_it_back():
    async def crowd(port):
        with await greeted(port) as greedy, await greeted(port, "127.0.0.2") as other:
            answers = [await ask_for(greedy), await ask_for(greedy, sid=b"1" * 16)]
            answers.append(await ask_for(other, receiver="127.0.0.2"))
        with await greeted(port) as again:
            return [answer[0] for answer in (*answers, await ask_for(again))]

    limits = ServerLimits(packets=400, client_share=0.25)
    assert with_server(crowd, limits=limits) == [wire.OK, wire.TEMPORARY_LIMIT, wire.OK, wire.OK]


def test_a_client_may_fetch_part_of_a_running_test_on_another_connection_and_a_stranger_may_not():
    async def fetch(port, local, sid):
        with await greeted(port, local) as control:
            await control.write(wire.FETCH.pack(wire.FETCH_SESSION, 10, 19, sid))
            accept, finished, _, _, records = wire.FETCH_ACK.unpack(await control.read(wire.FETCH_ACK.size))
            return accept, finished, records

    async def as_powstream_does(port):
        with await greeted(port) as control:
            start = clock.now() - 3 * clock.SECOND
            _, _, sid = await ask_for(control, server_sends=False, server_receives=True, start=start, packets=9000)
            await control.start()
            return [await fetch(port, local, sid) for local in (LOOPBACK, "127.0.0.2")]

    assert with_server(as_powstream_does) == [(wire.OK, 0, 10), (wire.REFUSED, 0, 0)]


def receive(delays_s):
    """What a receiver makes of packets with these delays, by its own clock."""
    request, offsets = a_request(), [clock.ticks(n / 10) for n in range(len(delays_s))]
    with open_test_socket(LOOPBACK) as udp:
        receiver = Receiver(udp, request, offsets)
        for number, delay_s in enumerate(delays_s):
            sent = request.start + offsets[number]
            receiver.record(wire.PACKET.pack(number, sent, 1), sent + clock.ticks(delay_s), 255)
        return summarise(*receiver.finish(wire.SendReport(len(offsets)), request.start + 60 * clock.SECOND))


def test_a_packet_later_than_the_timeout_is_lost():
    assert receive([0.01, 3, 0.01]).lost == 1


@pytest.mark.parametrize("delays_s", [[5] * 9, [-5] * 9, [0.01] * 5 + [10] * 4], ids=["behind", "ahead", "stepped"])
def test_a_wrong_clock_is_a_failure_not_loss(delays_s):
    with pytest.raises(ProbeError, match="clocks disagree"):
        receive(delays_s)


def test_packets_dropped_from_our_own_buffer_are_not_loss():
    with open_test_socket(LOOPBACK) as udp, open_test_socket(LOOPBACK) as far:
        request = a_request(sender_port=far.getsockname()[1])
        receiver = Receiver(udp, request, [0] * 100)
        udp.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
        for number in [0, *range(2, 100)]:  # the path loses packet 1
            far.sendto(wire.PACKET.pack(number, clock.now(), 1), udp.getsockname())

        result = summarise(*receiver.finish(wire.SendReport(100), request.start + 60 * clock.SECOND))

    assert result.host_dropped > 50
    assert (result.lost, result.sent + result.host_dropped) == (1, 100)


def test_a_stalled_sender_skips_and_icmp_errors_do_not_stop_it():
    with open_test_socket(LOOPBACK) as udp:
        offsets = [clock.ticks(-5), clock.ticks(-4), *[0] * 5]
        sender = Sender(udp, a_request(), offsets)  # nothing listens on its port, so each packet draws an error
        while (due := sender.next_due) is not None:
            sender.send_next(due)

    assert sender.stop() == wire.SendReport(7, ((0, 1),))


@pytest.mark.skipif(not shutil.which("owping"), reason="the reference owping is not on PATH")
def test_owping_reports_our_servers_loss_exactly(drop_every_tenth):
    async def owping(port):
        argv = ["owping", "-c", "100", "-i", "0.005", f"{LOOPBACK}:{port}"]
        return (await asyncio.to_thread(subprocess.run, argv, capture_output=True, text=True, timeout=30)).stdout

    to_us, from_us = with_server(owping).split("--- owping statistics")[1:]

    assert "100 sent, 0 lost" in to_us
    assert "100 sent, 10 lost" in from_us


@pytest.fixture
def owampd():
    if not shutil.which("owampd"):
        pytest.skip("the reference owampd is not on PATH")
    with real_owampd(LOOPBACK) as port:
        yield port


def test_owampd_reports_our_clients_loss_exactly(drop_every_tenth, owampd):
    outgoing, incoming = asyncio.run(both_ways(owampd))

    assert (outgoing.sent, outgoing.lost, incoming.sent, incoming.lost) == (100, 10, 100, 0)


def test_owampd_lets_a_stream_stop_at_the_end_of_its_interval(owampd):
    for result in asyncio.run(both_ways(owampd, packets=None)):
        assert (result.lost, result.host_dropped) == (0, None)
        assert 130 < result.sent < 270
