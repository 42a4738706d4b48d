"""Our OWAMP client and server over loopback, with each other and, if on PATH, with the reference programs."""

import asyncio
import logging
import os
import shutil
import socket
import subprocess
from contextlib import ExitStack, closing
from dataclasses import replace

import numpy as np
import pytest

from probes.addresses import free_port
from probes.errors import ProbeError
from probes.owamp import client, clock, records, wire
from probes.owamp.control import connect
from probes.owamp.ports import open_test_socket
from probes.owamp.receiver import Receiver
from probes.owamp.sender import Pacer, Sender
from probes.owamp.server import Server, ServerLimits
from probes.owamp.summary import summarise
from probes.policy import Policy
from tests.support import real_owampd

LOOPBACK = "127.0.0.1"


def intercept(monkeypatch, is_caught, error=None):
    """Stands in for a lossy path: our senders believe that the caught packets left, unless there is an error."""
    really_send = socket.socket.send

    def send(udp, packet):
        if udp.type != socket.SOCK_DGRAM or not is_caught(int.from_bytes(packet[:4])):
            return really_send(udp, packet)
        if error:
            raise error
        return len(packet)

    monkeypatch.setattr(socket.socket, "send", send)


@pytest.fixture
def drop_every_tenth(monkeypatch):
    intercept(monkeypatch, lambda number: number % 10 == 9)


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
    intercept(monkeypatch, lambda number: number % 4 == 0, BlockingIOError())

    results = with_server(both_ways)

    assert [(one.sent, one.lost, one.host_dropped) for one in results] == [(75, 0, 25)] * 2


def test_a_path_that_drops_everything_is_measured_as_total_loss(monkeypatch):
    intercept(monkeypatch, lambda _: True)

    assert [(one.sent, one.lost, one.delay_ms) for one in with_server(both_ways)] == [(100, 100, None)] * 2


def test_senders_share_a_port_that_no_receiver_can_take(monkeypatch):
    port = free_port([LOOPBACK])
    monkeypatch.setattr("probes.owamp.ports._ports", range(port, port + 2))

    with ExitStack() as cleanup:
        opened = [cleanup.enter_context(open_test_socket(LOOPBACK, only_sends=n < 3)) for n in range(4)]

        assert [udp.getsockname()[1] for udp in opened] == [port, port, port, port + 1]


def test_a_new_session_does_not_put_off_packets_that_are_due():
    async def timer_after_each():
        pacer, timers = Pacer(), []
        with open_test_socket(LOOPBACK) as udp:
            for _ in range(3):
                pacer.add(Sender(udp, a_request(), np.array([0])))
                timers.append(pacer._timer)
        return timers

    assert len(set(map(id, asyncio.run(timer_after_each())))) == 1


def test_a_timer_set_while_the_clock_was_stepped_back_holds_up_no_later_session(monkeypatch):
    async def packets_sent():
        pacer = Pacer()
        with open_test_socket(LOOPBACK) as udp:
            with monkeypatch.context() as stepped:
                stepped.setattr("probes.owamp.sender.time_ns", lambda: clock.to_unix_ns(clock.now()) - 3600 * 10**9)
                pacer.add(Sender(udp, a_request(), np.array([0])))
            pacer.add(later := Sender(udp, a_request(), np.array([0])))
            await asyncio.sleep(0.6)
        return later._next

    assert asyncio.run(packets_sent()) == 1


def test_senders_stopped_early_do_not_pile_up():
    async def still_waiting():
        pacer = Pacer()
        with open_test_socket(LOOPBACK) as udp:
            for _ in range(500):
                pacer.add(sender := Sender(udp, a_request(), np.arange(3600, 4600) * clock.SECOND))
                sender.stop()
        return sum(map(len, pacer._due.values()))

    assert asyncio.run(still_waiting()) <= 100_000  # of 500,000


def test_a_stranger_is_refused():
    with pytest.raises(ProbeError, match="does not offer"):
        with_server(both_ways, allows=lambda peer: False)


def a_request(**changes):
    slots = (wire.Slot(wire.FIXED, clock.ticks(0.001)),)
    usual = wire.Request(True, False, LOOPBACK, 1, LOOPBACK, 9, bytes(16), 100, slots, clock.now(), 2 * clock.SECOND)
    return replace(usual, **changes)


@pytest.mark.parametrize(
    ("changes", "accept"),
    [
        ({}, wire.OK),
        ({"receiver": "127.0.0.9"}, wire.REFUSED),  # it must not be aimed at a third party
        ({"server_receives": True}, wire.NOT_SUPPORTED),
        ({"packets": 10**9}, wire.PERMANENT_LIMIT),
        ({"slots": (wire.Slot(wire.FIXED, 0),)}, wire.PERMANENT_LIMIT),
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
    request, offsets = a_request(), np.arange(len(delays_s)) * clock.ticks(0.1)
    with open_test_socket(LOOPBACK) as udp:
        receiver = Receiver(udp, request, offsets)
        for number, delay_s in enumerate(delays_s):
            sent = request.start + int(offsets[number])
            receiver.record(records.of([(number, 1, 1, sent, sent + clock.ticks(delay_s), 255)]))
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
        receiver = Receiver(udp, request, np.zeros(100, int))
        udp.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
        for number in [0, *range(2, 100)]:  # the path loses packet 1
            far.sendto(wire.PACKET.pack(number, clock.now(), 1), udp.getsockname())

        result = summarise(*receiver.finish(wire.SendReport(100), request.start + 60 * clock.SECOND))

    assert result.host_dropped > 50
    assert (result.lost, result.sent + result.host_dropped) == (1, 100)


def test_short_packets_are_ignored_and_a_flood_of_duplicates_is_bounded():
    with open_test_socket(LOOPBACK) as udp, open_test_socket(LOOPBACK) as far:
        request = a_request(sender_port=far.getsockname()[1])
        receiver = Receiver(udp, request, np.zeros(3, int))
        packets = [wire.PACKET.pack(number, clock.now(), 1) for number in range(4)]
        for packet in [packets[2] + bytes(50), packets[1][:13], packets[3], *[packets[0]] * 200]:
            far.sendto(packet, udp.getsockname())

        result = summarise(*receiver.finish(wire.SendReport(3), request.start + 60 * clock.SECOND))

    assert (result.sent, result.lost, result.reordered, result.duplicates) == (3, 1, 1, 9)


def test_a_loss_is_listed_before_the_first_arrival_after_its_timeout():
    request, offsets = a_request(), np.arange(6) * clock.SECOND
    with open_test_socket(LOOPBACK) as udp:
        receiver = Receiver(udp, request, offsets)
        stamps = {number: request.start + number * clock.SECOND for number in (0, 2, 3, 4)}
        receiver.record(records.of((number, 1, 1, sent, sent + 5, 255) for number, sent in stamps.items()))
        listed, _ = receiver.finish(wire.SendReport(6), request.start + 60 * clock.SECOND)

    assert listed["number"].tolist() == [0, 2, 1, 3, 4, 5]


def sent_at(offsets, **request):
    async def paced():
        with open_test_socket(LOOPBACK) as udp:
            Pacer().add(sender := Sender(udp, a_request(**request), np.array(offsets)))
            await asyncio.sleep(0.1)
        return sender.stop()

    return asyncio.run(paced())


def test_a_stalled_sender_skips_and_icmp_errors_do_not_stop_it():
    # Nothing listens on its port, so each packet draws an error.
    assert sent_at([clock.ticks(-5), clock.ticks(-4), *[0] * 5]) == wire.SendReport(7, ((0, 1),))


def test_a_long_session_is_sent_to_its_end():
    assert sent_at([0] * 2500, timeout=clock.ticks(60)) == wire.SendReport(2500)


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
