"""perfSONAR's own Nagios checks, against what real agents measure on loopback and what an archiver writes."""

import re
import shutil
import socket
import time
from statistics import mean

import pytest
import requests

from benchmarks.running import clean_environment, running
from tests.esmond_samples import LATENCY, RTT, TCP, TRACE, datum, metadata
from tests.support import eventually, results, run

pytestmark = [
    pytest.mark.stack,
    pytest.mark.skipif(not shutil.which("check_owdelay.pl"), reason="perfSONAR's Nagios checks are not on PATH"),
]

MESH = """\
hosts:
  a: 127.0.0.1
  b: 127.0.0.2
  x: {address: 127.0.0.8, agent: perfsonar}
  y: {address: 127.0.0.9, agent: perfsonar}
tests:
  owamp: {kind: latency, PAIRS, every: 10s}
  bulk: {kind: throughput, PAIRS, every: 30s, duration: 1s, bandwidth: 20Mbps}
  ping: {kind: rtt, PAIRS, every: 10s, count: 3}
  path: {kind: trace, PAIRS, every: 10s, tool: tracepath}
""".replace("PAIRS", "from: [a, x], to: [b, y], exclude: [[a, y], [x, b]]")
ADDRESSES = {"a": "127.0.0.1", "b": "127.0.0.2", "x": "127.0.0.8", "y": "127.0.0.9"}
BASE = "/esmond/perfsonar/archive"


def mean_of(figure):
    return lambda runs: mean(map(figure, runs))


def delay(name):
    return mean_of(lambda one: one["delay_ms"][name])


LOSS = mean_of(lambda one: 100 * one["lost"] / one["sent"])
QUANTILES = ("min", "p25", "median", "mean", "p75", "p95", "max")
CHECKS = {
    "throughput -p tcp": ("bulk", mean_of(lambda one: one["throughput_bps"] / 1e9)),
    "retransmits": ("bulk", mean_of(lambda one: one["retransmits"])),
    "owdelay": ("owamp", delay("min")),
    **{f"owdelay -q {name}": ("owamp", delay(name)) for name in QUANTILES[1:]},
    "owdelay -l": ("owamp", mean_of(lambda one: one["lost"])),
    "owdelay -l -p": ("owamp", LOSS),
    "loss": ("owamp", LOSS),
    "rtt": ("ping", delay("min")),
    "rtt -q max": ("ping", delay("max")),
    "ping_loss": ("ping", LOSS),
    "traceroute": ("path", lambda runs: len({str([hop for hop in one["hops"] if hop]) for one in runs})),
    "path_mtu": ("path", mean_of(lambda one: one["path_mtu"])),
}


def archive(stack, test_type, runs):
    ends = {"source": "127.0.0.8", "destination": "127.0.0.9", "measurement_agent": "127.0.0.8"}
    with requests.Session() as session:
        session.trust_env, session.headers["Authorization"] = False, f"Token {stack.token}"
        body = metadata(test_type, ip_transport_protocol="tcp", **ends)
        key = session.post(stack.url.rstrip("/") + BASE, json=body).json()["metadata-key"]
        data = [datum(int(time.time()) - 100 - n, values) for n, values in enumerate(runs)]
        assert session.put(f"{stack.url.rstrip('/')}{BASE}/{key}/", json={"data": data}).status_code == 201


@pytest.fixture(scope="module")
def stack(tmp_path_factory):
    with running(tmp_path_factory.mktemp("checks") / "data", MESH) as stack:
        failed = {"failures": {"error": "it broke"}}
        hops = [hop | {"ip": f"127.0.0.{6 + hop['ttl']}"} for hop in TRACE["packet-trace"]]
        archive(stack, "latencybg", [LATENCY, failed, {"packet-count-lost": 0, "histogram-owdelay": {"20.5": 100}}])
        archive(stack, "rtt", [RTT, failed])
        archive(stack, "throughput", [TCP, failed, TCP | {"throughput": 5e8, "packet-retransmits": 90}])
        archive(stack, "trace", [TRACE | {"packet-trace": hops}, failed, {"packet-trace": hops[2:], "path-mtu": 1500}])
        eventually(lambda: all(measured(stack, test, "a", "b") for test in ("owamp", "bulk", "ping", "path")), True)
        yield stack


def measured(stack, test, source, dest):
    return [one for one in results(stack, f"test={test}&source={source}&dest={dest}") if one["outcome"] == "measured"]


def check(stack, command, source, dest, *options):
    name, *words = command.split()
    words += ["-u", stack.url.rstrip("/") + BASE, "-s", source, "-d", dest, "-r", "3600", "-w", "0:", "-c", "0:"]
    direct = {name: value for name, value in clean_environment().items() if not name.lower().endswith("_proxy")}
    # Two of them look for a memcached, and check_owdelay.pl fails on `-m none`. This port of ours refuses them.
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        words += ["-m", f"127.0.0.1:{closed.getsockname()[1]}"] if name in ("throughput", "owdelay") else []
        return run(f"check_{name}.pl", *words, *options, env=direct)


@pytest.mark.parametrize("pair", ["ab", "xy"], ids=["agents", "archiver"])
@pytest.mark.parametrize("command", CHECKS)
def test_a_check_gives_what_the_results_do(stack, command, pair):
    test, figure = CHECKS[command]

    before = figure(measured(stack, test, *pair))
    answer = check(stack, command, *map(ADDRESSES.get, pair))
    after = figure(measured(stack, test, *pair))  # a run may have come meanwhile

    assert answer.returncode == 0, answer.stdout + answer.stderr
    average = float(re.search(r"Average=([^;]+);", answer.stdout)[1])
    assert average in (pytest.approx(before, rel=1e-6, abs=1e-9), pytest.approx(after, rel=1e-6, abs=1e-9))


@pytest.mark.parametrize(
    ("command", "warning", "critical"),
    [("throughput", "0.8:", "0.1:"), ("owdelay", "10", "50"), ("loss", "0.5", "5"), ("traceroute", ":1", ":2")],
)
def test_a_check_reaches_each_state(stack, command, warning, critical):
    ends = "a.example.net", "b.example.net"  # known only from the archiver

    assert check(stack, command, *ends, "-w", critical, "-c", critical).returncode == 0
    assert check(stack, command, *ends, "-w", warning, "-c", critical).returncode == 1
    assert check(stack, command, *ends, "-w", warning, "-c", warning).returncode == 2
    for unknown in (check(stack, command, *ends, "-r", "10"), check(stack, command, *ends[::-1])):
        assert unknown.returncode == 3 and "Unable to find any tests" in unknown.stdout
