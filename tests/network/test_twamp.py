"""Our TWAMP client, server and Light reflector over loopback, and the responder command."""

import asyncio
import logging
import signal
import socket
import subprocess
import sys
from contextlib import closing, contextmanager
from dataclasses import replace

import pytest

from probes.addresses import family_of, free_port
from probes.errors import ProbeError
from probes.owamp import client as owamp_client
from probes.owamp import clock, wire
from probes.owamp.admission import ServerLimits
from probes.owamp.control import connect
from probes.owamp.sender import Pacer
from probes.policy import Policy
from probes.twamp import client, light, server
from probes.twamp import wire as twamp_wire
from probes.twamp.tally import Tally

LOOPBACK = "127.0.0.1"
RESPONDER = [sys.executable, "-c", "from meshglass.cli import main; main()", "responder"]


@pytest.fixture(autouse=True)
def short_timeout(monkeypatch):
    monkeypatch.setattr(client, "LOSS_TIMEOUT_S", 0.4)


def with_server(action, address=LOOPBACK, **options):
    async def main():
        port, twamp = free_port([address]), server.TwampServer(**options)
        async with await twamp.listen(address, port):
            with closing(await twamp.listen_light(address, port)):
                return await action(port)

    return asyncio.run(main())


def measure(port, address=LOOPBACK, **options):
    return client.measure(address, port, **{"light": False, "count": 20, "interval_s": 0.002, **options})


def policy(tmp_path, rule):
    (tmp_path / "policy.yaml").write_text(f"rules: [{{from: 127.0.0.1, {rule}}}]")
    return Policy.load(tmp_path / "policy.yaml")


@pytest.mark.parametrize("is_light", [False, True])
@pytest.mark.parametrize("address", [LOOPBACK, "::1"])
def test_loss_is_exact_and_failed_sends_are_not_loss(monkeypatch, address, is_light):
    send, received = client._Exchange._send, Tally.received
    monkeypatch.setattr(client._Exchange, "_send", lambda self, number: number > 1 and send(self, number))
    monkeypatch.setattr(Tally, "received", lambda self, data, *rest: data[27] % 5 == 4 or received(self, data, *rest))

    result = with_server(lambda port: measure(port, address, light=is_light, padding=0), address)

    assert (result.kind, result.sent, result.lost, result.host_dropped, result.hops) == ("rtt", 18, 4, 2, 0)
    assert 0 < result.delay_ms.min < 50


def test_answers_dropped_from_our_own_buffer_are_not_loss(monkeypatch):
    async def run(self, *args, run=client._Exchange.run):
        self._socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
        asyncio.get_running_loop().add_reader = lambda *_: None  # nothing is read until the end
        return await run(self, *args)

    monkeypatch.setattr(client._Exchange, "run", run)

    result = with_server(lambda port: measure(port, light=True, count=50))

    assert (result.lost, result.sent + result.host_dropped) == (0, 50)
    assert result.host_dropped > 20


@pytest.mark.parametrize("is_light", [False, True])
def test_a_closed_port_is_a_failure_not_loss(is_light):
    with pytest.raises(ProbeError) as raised:
        asyncio.run(measure(free_port([LOOPBACK]), light=is_light))

    assert raised.value.code == "connect_failed"


@pytest.mark.parametrize(
    ("rule", "options", "told", "logged"),
    [
        ("tools: owamp", {}, "by its policy", "to use twamp, only owamp"),
        ("per_day: 1", {}, "busy", "1 test a day"),
        ("max_rate: 10kbps", {"count": 500}, "early", "faster than the limit of 10 kbit/s"),
        ("max_duration: 0.3s", {"count": 500, "interval_s": 0.01}, "early", "ran past the 0.3 s"),
    ],
)
def test_a_refusal_says_why_and_is_never_loss(tmp_path, caplog, monkeypatch, rule, options, told, logged):
    monkeypatch.setattr(server, "_GRACE_S", 0)
    caplog.set_level(logging.INFO)

    async def twice(port):
        return [await measure(port, **options) for _ in range(2)]

    with pytest.raises(ProbeError, match=told):
        with_server(twice, policy=policy(tmp_path, rule))

    assert logged in caplog.text


@pytest.mark.parametrize(
    ("changes", "accept"),
    [
        ({}, wire.OK),
        ({"sender": "0.0.0.0"}, wire.OK),
        ({"sender": "127.0.0.9"}, wire.REFUSED),
        ({"type_p": 46}, wire.NOT_SUPPORTED),
        ({"padding": 70000}, wire.PERMANENT_LIMIT),
    ],
)
def test_what_the_server_accepts(changes, accept):
    async def ask(port):
        with closing(await connect(LOOPBACK, port, None, "TWAMP")) as control:
            await control.greet()
            await control.write(replace(twamp_wire.Request(LOOPBACK, port, LOOPBACK, 0, 27, 0, 0), **changes).pack())
            return (await control.read(wire.ACCEPT_SESSION.size))[0]

    assert with_server(ask) == accept


def test_one_client_cannot_take_every_connection():
    async def crowd(port):
        with closing(await connect(LOOPBACK, port, None, "TWAMP")) as first:
            await first.greet()
            with pytest.raises(ProbeError, match="busy"):
                await measure(port)
            return await measure(port, local="127.0.0.2")

    assert with_server(crowd, limits=ServerLimits(connections=4, client_share=0.25)).lost == 0


def a_packet(size=41):
    return wire.PACKET.pack(7, clock.now(), 1).ljust(size, b"\0")


async def answers(port, packets, source=LOOPBACK, dest=LOOPBACK):
    with socket.socket(family_of(source), socket.SOCK_DGRAM | socket.SOCK_NONBLOCK) as udp:
        udp.bind((source, 0))
        udp.connect((dest, port))
        for packet in packets:
            udp.send(packet)
        await asyncio.sleep(0.1)
        found = []
        while True:
            try:
                found.append(udp.recv(65536))
            except BlockingIOError:
                return found


def test_light_never_answers_with_more_than_it_got():
    found = with_server(lambda port: answers(port, [b"", *map(a_packet, [14, 40, 41, 42, 1400])]))

    assert list(map(len, found)) == [41, 42, 1400]


def test_light_does_not_answer_an_answer():
    async def bounce(port):
        (ours,) = await answers(port, [a_packet()])
        with_no_clock = twamp_wire.REFLECTED.pack(0, 0, 1, 0, *wire.PACKET.unpack_from(ours), 255)
        return await answers(port, [ours, twamp_wire.reflect(ours, 0, clock.now(), 255, 1), with_no_clock])

    assert with_server(bounce) == []


def test_light_is_bounded_for_each_source_and_in_total(monkeypatch):
    monkeypatch.setattr(light, "SOURCE_PACKETS_PER_S", 1)
    monkeypatch.setattr(light, "TOTAL_PACKETS_PER_S", 1.5)

    async def three_sources(port):
        found = await asyncio.gather(*(answers(port, [a_packet()] * 9, f"127.0.0.{n}") for n in (1, 2, 3)))
        return list(map(len, found))

    assert with_server(three_sources) == [2, 1, 0]


def test_light_answers_only_those_whom_the_policy_allows(tmp_path):
    async def two_sources(port):
        return [len(await answers(port, [a_packet()] * 3, f"127.0.0.{n}")) for n in (1, 2)]

    assert with_server(two_sources, policy=policy(tmp_path, "per_day: 1")) == [3, 0]


@contextmanager
def responder(*options):
    argv = [*RESPONDER, "--listen", LOOPBACK, *map(str, options)]
    with subprocess.Popen(argv, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        try:
            yield process
        finally:
            process.kill()


def test_the_responder_answers_all_three_from_its_port_range_and_stops_cleanly():
    owamp, twamp = free_port([LOOPBACK], range(18001, 18100)), free_port([LOOPBACK])
    ports = ["--owamp-port", owamp, "--twamp-port", twamp, "--twamp-light-port", twamp, "--test-ports", "18200-18209"]

    async def use():
        with closing(await connect(LOOPBACK, twamp, None, "TWAMP")) as control:
            await control.greet()
            assert 18200 <= await client._request(control, twamp, 0, 0) <= 18209
        session = owamp_client.Session(LOOPBACK, owamp, False, clock.now() + clock.ticks(0.2), 0.002, 20)
        return await asyncio.gather(owamp_client.measure(session, Pacer()), measure(twamp), measure(twamp, light=True))

    with responder(*ports) as process:
        assert process.stdout.readline().count(" on ") == 3
        assert [(one.sent, one.lost) for one in asyncio.run(use())] == [(20, 0)] * 3
        process.send_signal(signal.SIGINT)
        assert (*process.communicate(timeout=10), process.returncode) == ("", "", 0)


def test_a_port_that_was_asked_for_and_is_taken_is_an_error():
    with socket.create_server((LOOPBACK, 0)) as taken, responder("--twamp-port", taken.getsockname()[1]) as process:
        assert "for TWAMP: Address already in use" in process.communicate(timeout=20)[1]
        assert process.returncode != 0
