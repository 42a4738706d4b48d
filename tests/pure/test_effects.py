"""Whether settings took effect, the pings beside a transfer, and the switch for ECN."""

import math
import os
import subprocess
import sys
from dataclasses import replace

import pytest

from meshglass.cli.describe import describe
from probes.errors import MeshglassError, ProbeError
from probes.mesh.model import ThroughputSpec
from probes.results import Result
from probes.tools import ecn
from probes.tools.bystander import pings_in
from probes.tools.effects import Evidence, check, with_effects
from probes.tools.sockets import Socket
from tests.support import ROOT, eventually

SETTINGS = {"congestion": "bbr", "window_bytes": 10**6, "mss_bytes": 1200, "pacing_bps": 2e7, "dscp": 8, "ecn": True}
SPEC = ThroughputSpec(streams=2, closely=True, **SETTINGS)
RESULT = Result(kind="throughput", outcome="measured", throughput_bps=19e6, protocol="tcp", ip_version=4)
AS_ASKED = Socket(
    protocol="tcp",
    ip_version=4,
    dscp=8,
    send_buffer_bytes=2 * 10**6,
    congestion="bbr",
    ecn=True,
    send_mss_bytes=1200,
    pacing_bps=1e7,
)


def those(took, *sockets, spec=SPEC, result=RESULT, sending=True, peer_window_bytes=10**6):
    evidence = Evidence(result, sending, sockets, peer_window_bytes=peer_window_bytes)
    return {one.setting for one in check(spec, 4, evidence) if one.took is took}


def test_all_nine_settings_can_be_confirmed():
    assert those(True, AS_ASKED, AS_ASKED) == {
        *("congestion", "window", "streams", "mss", "pacing", "dscp", "ecn", "protocol", "ip_version")
    }


@pytest.mark.parametrize(
    ("setting", "change"),
    [
        ("congestion", {"congestion": "cubic"}),
        ("window", {"send_buffer_bytes": 10**6}),
        ("window", {"peer_window_limit_bytes": 65535}),
        ("mss", {"send_mss_bytes": 1000}),
        ("pacing", {"pacing_bps": math.inf}),
        ("dscp", {"dscp": 0}),
        ("ecn", {"ecn": False}),
        ("protocol", {"protocol": "udp"}),
        ("ip_version", {"ip_version": 6}),
    ],
)
def test_one_stream_without_a_setting_fails_it(setting, change):
    assert those(False, AS_ASKED, replace(AS_ASKED, **change)) == {setting}


def test_a_missing_stream_and_a_window_clamped_at_the_far_end_fail():
    assert those(False, AS_ASKED, peer_window_bytes=212_992) == {"streams", "window"}


def test_what_was_not_seen_is_neither_confirmed_nor_denied():
    assert those(True) == {"protocol", "ip_version"} and those(False) == set()
    assert those(None, AS_ASKED, AS_ASKED, peer_window_bytes=None) == {"window"}
    assert {"congestion", "dscp", "pacing"} <= those(None, AS_ASKED, AS_ASKED, sending=False)


def test_iperf2s_echo_of_a_congestion_control_confirms_nothing():
    said = Result(outcome="measured", congestion="bbr")
    specs = {tool: ThroughputSpec(tool=tool, congestion="bbr", closely=True) for tool in ("iperf3", "iperf2")}

    assert "congestion" in those(True, spec=specs["iperf3"], result=said)
    assert "congestion" in those(None, spec=specs["iperf2"], result=said)


@pytest.mark.parametrize(("offered_bps", "took"), [(8.9e6, False), (9.1e6, True), (10.9e6, True), (11.1e6, False)])
def test_udp_must_keep_to_its_rate_both_ways(offered_bps, took):
    spec = ThroughputSpec(protocol="udp", bandwidth_bps=1e7, closely=True)

    assert "bandwidth" in those(
        took, spec=spec, result=Result(outcome="measured", protocol="udp", offered_bps=offered_bps)
    )


def test_an_older_agents_silence_reads_as_not_checked():
    assert "Not checked: congestion bbr, window 1 MB" in describe(with_effects(RESULT, SPEC))
    assert with_effects(RESULT, ThroughputSpec()) == RESULT


def ping_output(answered, sent):
    lines = [f"[{100 + n}.010000] 64 bytes from 192.0.2.2: icmp_seq={n} ttl=61 time=10.0 ms" for n in answered]
    totals = f"{sent} packets transmitted, {len(answered)} received, {100 - 100 * len(answered) // sent}% packet loss"
    return "\n".join(
        [
            *("PING 192.0.2.2 (192.0.2.2) 56(84) bytes of data.", *lines, "", "--- 192.0.2.2 ping statistics ---"),
            *(f"{totals}, time 5000ms", "rtt min/avg/max/mdev = 10.000/10.000/10.000/0.000 ms", ""),
        ]
    )


def test_pings_sent_after_the_transfer_do_not_dilute_its_loss():
    output = ping_output([1, 3, 4, 5], sent=5)

    assert [(one.sent, one.lost) for one in (pings_in(output), pings_in(output, until=103.5))] == [(5, 1), (3, 1)]
    with pytest.raises(MeshglassError, match="over before ping began"):
        pings_in(output, until=100.5)


@pytest.fixture
def setting(tmp_path, monkeypatch):
    """A file stands in for the sysctl, under a lock of its own."""
    (file := tmp_path / "tcp_ecn").write_text("2")
    for name, value in {"SETTING": file, "_LOCK": f"\0test-ecn-{os.getpid()}", "_note": None}.items():
        monkeypatch.setattr(ecn, name, value)
    monkeypatch.setattr(ecn, "_last_resting", None)
    ecn.recover(tmp_path)
    return file


@pytest.mark.parametrize(
    ("before", "wanted", "permitted", "during"),
    [("2", True, True, "1"), ("1", False, True, "2"), ("2", True, False, "2"), ("3", True, True, "3")],
)
def test_ecn_is_switched_only_if_permitted_and_needed_and_is_put_back_after_an_error(
    setting, before, wanted, permitted, during
):
    setting.write_text(before)

    with pytest.raises(KeyError), ecn.asking(wanted, permitted=permitted):
        seen = setting.read_text()
        raise KeyError

    assert (seen, setting.read_text()) == (during, before)
    assert list(setting.parent.iterdir()) == [setting]


def test_a_switch_is_not_reported_as_the_hosts_setting_and_keeps_out_a_second(setting, monkeypatch):
    monkeypatch.setattr(ecn, "_LOCK_WAIT_S", 0)
    assert ecn.resting() == 2

    with ecn.asking(True, permitted=True):
        assert ecn.resting() == 2
        with pytest.raises(ProbeError, match="another test"), ecn.asking(False, permitted=True):
            pass


def test_a_value_that_the_administrator_sets_meanwhile_stays(setting):
    with ecn.asking(True, permitted=True):
        setting.write_text("0")

    assert setting.read_text() == "0"


_CRASH = """
import os, pathlib, sys, psutil
from probes.tools import ecn
ecn.SETTING, ecn._LOCK = pathlib.Path(sys.argv[1]), "\\0" + sys.argv[2]
ecn.recover(ecn.SETTING.parent)
with ecn.asking(True, permitted=True):
    print(ecn.SETTING.read_text(), flush=True)
    for guard in psutil.Process().children() if sys.argv[3] == "True" else ():
        guard.kill()
    os.kill(os.getpid(), 9)
"""


@pytest.mark.parametrize("guard_too", [False, True])
def test_ecn_is_put_back_after_a_crash(setting, guard_too):
    argv = [sys.executable, "-c", _CRASH, str(setting), ecn._LOCK[1:], str(guard_too)]
    crashed = subprocess.run(argv, capture_output=True, text=True, cwd=ROOT, check=False)

    assert (crashed.returncode, crashed.stdout) == (-9, "1\n"), crashed.stderr
    if guard_too:
        assert setting.read_text() == "1"
        ecn.recover(setting.parent)
    eventually(setting.read_text, "2", 10)
