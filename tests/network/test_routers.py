"""The poller against net-snmp's snmpd, and the collector with pmacct's nfacctd, on loopback."""

import os
import signal
import socket
import subprocess
import threading
import time
from contextlib import contextmanager, suppress
from datetime import UTC, datetime

import pytest

from benchmarks.exports import FIELDS, as_set, export, options, packet, record, template, v5
from probes.addresses import free_port
from probes.mesh.ranges import EVERYONE
from probes.mesh.routers import Export, InterfaceRule, Router
from probes.routers import mibs
from probes.routers.collector import Collector
from probes.routers.credentials import Credentials, PollError
from probes.routers.poller import Poller
from probes.routers.tally import Flow, summed
from probes.tools.runner import find_program
from tests.support import descendants, eventually

AUTH, PRIVACY = "auth-words-1", "privacy-words-1"
V2C = Credentials(EVERYONE, community="ours")
USERS = {"MD5": "DES", "SHA": "AES", "SHA-256": "AES-256", "SHA-512": "AES-192"}
# One generated port with 32-bit counters only, and a unit on it, in place of the machine's own interfaces.
IF, IFX = ".1.3.6.1.2.1.2.2.1", ".1.3.6.1.2.1.31.1.1.1"
MIB = {f"{IF}.2.{n}": f'octet_str "{name}"' for n, name in ((7, "Port 7"), (8, "unit"), (9, "off"), (10, "em0"))}
MIB |= {f"{IFX}.1.7": 'octet_str "ge-7"', f"{IFX}.18.7": 'octet_str "to London"', f"{IF}.7.9": "integer 2"}
MIB |= {f"{IF}.5.7": "uinteger 100000000", f"{IF}.10.7": "counter 4294967290", f"{IF}.16.7": "counter 5"}
MIB |= {f"{IF}.5.8": "uinteger 4294967295", f"{IFX}.15.8": "uinteger 400000", f"{IF}.8.8": "integer 2"}
MIB |= {".1.3.6.1.2.1.31.1.2.1.3.8.7": "integer 1", ".1.3.6.1.2.1.4.20.1.2.198.51.100.1": "integer 8"}


def v3(auth="SHA", auth_password=AUTH, user=None):
    methods = [{"SHA": "sha1", "AES": "aes128"}.get(x, x.lower().replace("-", "")) for x in (auth, USERS[auth])]
    return Credentials(EVERYONE, "", user or auth, methods[0], auth_password, methods[1], PRIVACY)


@contextmanager
def snmpd(folder, port, address="127.0.0.1", **changes):
    lines = ["rocommunity ours 127.0.0.1", *(f"override {oid} {value}" for oid, value in (MIB | changes).items())]
    lines += ["rocommunity6 ours ::1", "rocommunity6 zürich ::1"]
    lines += [f"createUser plain SHA {AUTH}", "rouser plain auth"]
    for auth, privacy in USERS.items():
        lines += [f"createUser {auth} {auth} {AUTH} {privacy} {PRIVACY}", f"rouser {auth} priv"]
    (folder / "settings").write_text("\n".join(lines) + "\n")
    listen = f"udp6:[{address}]:{port}" if ":" in address else f"udp:{address}:{port}"
    modules = ["-I", "system_mib,override,vacm_conf,usmConf"]
    argv = [find_program("snmpd"), "-f", "-Lo", "-C", "-c", folder / "settings", *modules, listen]
    environment = {"SNMP_PERSISTENT_DIR": str(folder), "MIBS": ""}
    with subprocess.Popen(argv, env=environment, stdout=subprocess.PIPE, text=True) as server:
        try:
            assert any("NET-SNMP version" in line for line in server.stdout)
            yield Router(name="r", address=address, agent="a", snmp_port=port)
        finally:
            server.kill()


@pytest.fixture(scope="module")
def router(tmp_path_factory):
    with snmpd(tmp_path_factory.mktemp("snmpd"), free_port(["127.0.0.1"])) as running:
        yield running


@pytest.mark.parametrize("secret", [V2C, *map(v3, USERS)], ids=["v2c", *USERS])
def test_each_version_and_method_reads_the_interfaces(router, secret):
    ignoring = Router(
        **{key: getattr(router, key) for key in ("name", "address", "agent", "snmp_port")},
        interfaces=(InterfaceRule(pattern="em*", ignore=True),),
    )

    found = mibs.snapshot(ignoring, secret).interfaces

    assert list(found) == ["ge-7", "unit"]
    assert mibs.snapshot(router, secret).switched_off == ("off",)
    port, unit = found["ge-7"].port, found["unit"].port
    assert (port.index, port.alias, port.speed_bps, port.up) == (7, "to London", 1e8, True)
    assert found["ge-7"].counters == {"in_bytes": ((4294967290, 32),), "out_bytes": ((5, 32),)}
    assert (unit.speed_bps, unit.up, unit.under, unit.addresses) == (4e11, False, ("ge-7",), ("198.51.100.1/32",))


@pytest.mark.parametrize(
    ("secret", "said"),
    [
        (Credentials(EVERYONE, community="not-ours"), "wrong community"),
        (v3(auth_password="not-the-words"), "user or its password"),
        (v3(user="not-a-user"), "user or its password"),
    ],
)
def test_a_wrong_secret_fails_the_poll_and_is_not_repeated(router, secret, said):
    with pytest.raises(PollError, match=said) as failure:
        mibs.snapshot(router, secret, wait_s=0.1)

    assert "not-" not in str(failure.value)


@contextmanager
def relay(router, change):
    """`change` is given each answer and its number, and gives what the poller gets, if anything."""
    with socket.socket(type=socket.SOCK_DGRAM) as near, socket.socket(type=socket.SOCK_DGRAM) as far:
        near.bind(("127.0.0.1", 0))
        near.settimeout(2)
        far.settimeout(2)

        def serve():
            with suppress(OSError):
                for number in range(1000):
                    request, poller = near.recvfrom(65535)
                    far.sendto(request, (router.address, router.snmp_port))
                    if answer := change(far.recv(65535), number):
                        near.sendto(answer, poller)

        threading.Thread(target=serve, daemon=True).start()
        yield Router(name="r", address="127.0.0.1", agent="a", snmp_port=near.getsockname()[1])


@pytest.mark.parametrize("secret", [V2C, v3()], ids=["v2c", "v3"])
def test_a_poll_gets_through_a_path_that_loses_packets(router, secret):
    with relay(router, lambda answer, number: number % 9 and answer) as lossy:
        assert mibs.snapshot(lossy, secret, wait_s=0.1).interfaces == mibs.snapshot(router, secret).interfaces


def test_a_v3_answer_that_was_changed_on_the_way_is_not_believed(tmp_path):
    secret = Credentials(EVERYONE, "", "plain", "sha1", AUTH)
    with snmpd(tmp_path, free_port(["127.0.0.1"])) as router:
        assert mibs.snapshot(router, secret).interfaces["ge-7"].port.alias == "to London"
        with relay(router, lambda answer, _: answer.replace(b"London", b"Lisbon")) as damaged, pytest.raises(PollError):
            mibs.snapshot(damaged, secret, wait_s=0.1)


def test_routers_with_two_communities_and_two_families_are_each_given_their_own(router, tmp_path):
    with snmpd(tmp_path, free_port(["::1"]), "::1") as other:
        for _ in range(2):
            assert mibs.snapshot(other, V2C).interfaces == mibs.snapshot(router, V2C).interfaces
            assert mibs.snapshot(other, Credentials(EVERYONE, community="zürich")).interfaces


def test_v3_polls_go_on_when_the_router_has_restarted(tmp_path):
    port = free_port(["127.0.0.1"])
    for _ in range(2):
        with snmpd(tmp_path, port) as router:  # with a new engine id, as after a change of hardware
            with suppress(PollError):
                mibs.snapshot(router, v3(), wait_s=0.1)
            assert mibs.snapshot(router, v3(), wait_s=0.3).interfaces


def test_a_wrap_is_counted_and_a_restart_is_not(tmp_path):
    port, poller = free_port(["127.0.0.1"]), Poller([V2C], lambda: datetime.now(UTC), None)

    def poll(uptime, received):
        changes = {".1.3.6.1.2.1.1.3.0": f"timeticks {uptime}", f"{IF}.10.7": f"counter {received}"}
        with snmpd(tmp_path, port, **changes) as running:
            return poller.poll(running).interfaces[0]

    polls = [poll(900_000, 2**32 - 6), poll(900_050, 10), poll(30, 4000), poll(80, 4700)]

    assert [one.counts and one.counts.in_bytes for one in polls] == [None, 16, None, 700]
    assert polls[2].gap == "the router restarted"


FLOW = Flow("192.0.2.7", "203.0.113.9", 6, 50000, 443, 3, 4, 1000)
DATA = as_set(256, record(FLOW))
# What each exporter sends, and the bytes that it stands for.
EXPORTS = {
    "v5": ([v5([FLOW, FLOW._replace(source_port=50001)])], 2000),
    "v9": ([packet(9, template(9)), packet(9, DATA)], 1000),
    "ipfix": ([export(10, [FLOW])], 1000),
    "ipv6": ([export(9, [FLOW._replace(source="2001:db8::7", dest="2001:db8:1::9")])], 1000),
    "v5 sampled": ([v5([FLOW], 100)], 100_000),
    "v9 sampled": ([packet(9, options(9, [(34, 4, 50), (35, 1, 1)])), export(9, [FLOW])], 50_000),
    "v9 sampler": (
        [
            packet(9, options(9, [(48, 1, 2), (49, 1, 2), (50, 4, 70)])),
            packet(9, template(9, [*FIELDS, (48, 1)]), as_set(256, record(FLOW) + b"\2")),
        ],
        70_000,
    ),
    "ipfix sampled": ([packet(10, options(10, [(305, 4, 1), (306, 4, 19)])), export(10, [FLOW])], 20_000),
    "ipfix rate in the flow": (
        [packet(10, template(10, [*FIELDS, (34, 4)]), as_set(256, record(FLOW) + (7).to_bytes(4)))],
        7000,
    ),
    "names itself": (
        [packet(10, template(10, [*FIELDS, (130, 4)]), as_set(256, record(FLOW) + bytes([127, 1, 0, 2])))],
        1000,
    ),
    "rate from the mesh": ([v5([FLOW], 100)], 8000),
    "damaged": ([b"junk", export(10, [FLOW])[:-2], packet(9, DATA), v5([FLOW])[:50], v5([FLOW])], 1000),
}
ADDRESSES = {name: f"127.0.9.{number}" for number, name in enumerate(EXPORTS, 1)}


class Collecting:
    def __init__(self):
        self.periods, self.port = [], free_port(["127.0.0.1"])
        self.collector = Collector(lambda: datetime.now(UTC), self.periods.append)
        exports = {
            name: Export(sources=(address,), port=self.port, sampling=8 if "mesh" in name else None)
            for name, address in ADDRESSES.items()
        }
        self.routers = [Router(name=name, address="", agent="a", every_s=1, flows=one) for name, one in exports.items()]

    def send(self, address, packets):
        with socket.socket(type=socket.SOCK_DGRAM) as udp:
            udp.bind((address, 0))
            for one in packets:
                udp.sendto(one, ("127.0.0.1", self.port))

    def traffic(self, name):
        return summed((one.traffic for one in self.periods if one.router == name), 10)

    def volumes(self):
        self.collector.work(0.1)
        return {name: self.traffic(name).totals.get("other", 0) for name in EXPORTS}

    def errors(self):
        self.collector.work(0.1)
        return {one.error for one in self.periods if one.error}


@pytest.fixture
def collecting():
    yield (collecting := Collecting())
    collecting.collector.close()


def test_each_format_is_scaled_for_sampling_and_the_rest_is_counted_and_dropped(collecting):
    collecting.collector.follow(collecting.routers, ["127.0.0.1"])
    collecting.send("127.0.8.1", [v5([FLOW])] * 3)
    # Flows that reach an nfacctd which is still starting wait for the next.
    eventually(lambda: collecting.volumes() and collecting.traffic(None).dropped, {"unlisted": 3}, 20)
    for name, (packets, _) in EXPORTS.items():
        collecting.send(ADDRESSES[name], packets)

    eventually(collecting.volumes, {name: size for name, (_, size) in EXPORTS.items()}, 20)

    assert collecting.traffic("ipv6").tables["leaving/4"] == {"2001:db8::7 → 2001:db8:1::9": 1000}
    assert collecting.traffic("v9").tables["other/applications"] == {"HTTPS": 1000}
    damaged, strays = collecting.traffic("damaged"), collecting.traffic(None)
    assert (damaged.accepted, damaged.dropped) == (1, {"unknown_version": 1, "malformed": 2, "no_template": 1})
    assert (strays.dropped, strays.tables, strays.totals) == ({"unlisted": 3}, {"unlisted": {"127.0.8.1": 3}}, {})


def test_a_dead_nfacctd_is_reported_and_replaced(collecting, monkeypatch):
    monkeypatch.setattr("probes.routers.collector._RETRY_S", 0)
    collecting.collector.follow(collecting.routers, ["127.0.0.1"])
    os.kill(next(pid for pid, command in descendants(os.getpid()).items() if "Core Process" in command), signal.SIGKILL)

    eventually(collecting.errors, {"nfacctd ended, and is being started again"}, 20)

    def counts_again():
        collecting.send(ADDRESSES["ipfix"], EXPORTS["ipfix"][0])
        return collecting.volumes()["ipfix"] > 0

    eventually(counts_again, True, 20)


def test_a_port_in_use_is_reported_not_shown_as_no_traffic(collecting):
    with socket.socket(type=socket.SOCK_DGRAM) as taken:
        taken.bind(("127.0.0.1", collecting.port))
        collecting.collector.follow(collecting.routers, ["127.0.0.1"])
        time.sleep(1)

        assert collecting.errors() == {
            f"cannot listen on UDP port {collecting.port} of 127.0.0.1: Address already in use"
        }
