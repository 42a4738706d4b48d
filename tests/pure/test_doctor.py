import json

import pytest
from click.testing import CliRunner
from msgspec.structs import replace

from meshglass.cli.doctor import doctor
from probes.agent import survey
from probes.client import Centre
from probes.doctor import NetworkPath, Setup, greatest_demand, judge
from probes.errors import MeshglassError
from probes.facts import Facts, Interface

# Just enough for 1 Gbit/s over 100 ms, which has 12.5 MB in flight.
TUNED = Facts(
    cpus=4,
    load=4.0,
    interfaces=(Interface("eth0", 1e9, 1500),),
    tcp_read_max_bytes=25_000_000,
    tcp_write_max_bytes=25_000_000,
    socket_read_max_bytes=12_500_000,
    socket_write_max_bytes=12_500_000,
    congestion="cubic",
    clock_synchronised=True,
    clock_error_ms=1.0,
    tools=dict.fromkeys(["iperf3", "iperf2", "nuttcp", "ping", "traceroute", "tracepath"], "1"),
)


def remarks(facts=TUNED, paths=(), setup=None, rtt_ms=100, **options):
    return [finding for finding in judge(facts, paths, setup, rtt_ms=rtt_ms, **options) if finding.level != "ok"]


def without(tool):
    return {"tools": {name: version for name, version in TUNED.tools.items() if name != tool}}


def test_a_host_at_every_limit_gets_no_remark():
    setup = Setup(open_files=4096, may_ping=True, may_bind_861=True, has_redis=True, has_timescaledb=True)

    assert remarks(setup=setup) == []


@pytest.mark.parametrize(
    ("change", "level", "fix"),
    [
        ({"tcp_read_max_bytes": 24_999_999}, "warning", "net.ipv4.tcp_rmem = 4096 131072 33554432"),
        ({"tcp_write_max_bytes": 24_999_999}, "warning", "net.ipv4.tcp_wmem = 4096 16384 33554432"),
        ({"socket_read_max_bytes": 12_499_999}, "warning", "net.core.rmem_max = 16777216"),
        ({"socket_write_max_bytes": 12_499_999}, "warning", "net.core.wmem_max = 16777216"),
        ({"congestion": "reno"}, "warning", "tcp_congestion_control = cubic"),
        ({"clock_synchronised": False}, "warning", "install chrony"),
        ({"clock_error_ms": 1.1}, "warning", "chronyc reload sources"),
        ({"load": 4.1}, "warning", "ps "),
        ({"interfaces": (Interface("a;b", 1e9, 1400),)}, "note", "dev 'a;b' mtu 1500"),
        (without("ping"), "warning", "install iputils-ping"),
        (without("iperf2"), "note", "install iperf"),
    ],
)
def test_each_fault_gets_one_finding_with_its_fix(change, level, fix):
    (finding,) = remarks(replace(TUNED, **change))

    assert finding.level == level
    assert fix in finding.fix


@pytest.mark.parametrize(
    ("setup", "level", "fix"),
    [
        (Setup(open_files=4095), "warning", "--nofile=65536"),
        (Setup(may_ping=False), "warning", "ping_group_range"),
        (Setup(may_bind_861=False), "note", "ip_unprivileged_port_start = 861"),
        (Setup(has_redis=False), "note", "redis-server"),
        (Setup(has_timescaledb=False), "note", "timescaledb"),
    ],
)
def test_what_only_some_hosts_need_is_a_note(setup, level, fix):
    (finding,) = remarks(setup=setup)

    assert finding.level == level
    assert fix in finding.fix


def test_a_small_buffer_shows_the_rate_that_it_allows():
    (finding,) = remarks(replace(TUNED, tcp_write_max_bytes=4_000_000))

    assert "4 MB / 2 x 8 / 100 ms = 160 Mbit/s" in finding.message


def test_what_could_not_be_read_is_neither_ok_nor_a_warning():
    findings = judge(Facts(tools=TUNED.tools))

    assert {finding.level for finding in findings if finding.topic not in ("tools", "path")} == {"note"}


def test_the_largest_product_decides_and_no_path_is_faster_than_the_interface():
    paths = [NetworkPath("far", 300, 1e7), NetworkPath("fat", 20, 1e11), NetworkPath("mid", 40), NetworkPath("new")]

    demand = greatest_demand(TUNED, paths)

    assert (demand.peer, demand.in_flight_bytes, demand.assumed) == ("mid", 5e6, ())
    assert greatest_demand(TUNED, paths, rtt_ms=50).peer == "new"


def test_assumptions_are_stated():
    rtt, capacity = remarks(replace(TUNED, interfaces=(Interface("eth0", None, 1500),)), rtt_ms=None)

    assert "100 ms is assumed" in rtt.message
    assert "1 Gbit/s is assumed" in capacity.message


def test_a_fix_stays_within_what_the_kernel_takes():
    streams, receive, *_ = remarks(rtt_ms=300, capacity_bps=100e9)

    assert "at least 4 streams" in streams.message
    assert "131072 2147483647'" in receive.fix


@pytest.fixture
def run(monkeypatch):
    facts = replace(TUNED, interfaces=(*TUNED.interfaces, Interface("storage", 100e9, 9000)))
    monkeypatch.setattr(survey, "survey", lambda: facts)
    monkeypatch.delenv("MESHGLASS_SERVER", raising=False)
    monkeypatch.delenv("MESHGLASS_TOKEN_FILE", raising=False)
    return lambda *arguments: CliRunner().invoke(doctor, arguments)


def test_warnings_fail_the_command_only_when_strict(run):
    lenient = run("--rtt", "50ms", "--capacity", "10Gbps")

    assert (lenient.exit_code, run("--strict").exit_code) == (0, 1)
    assert "10 Gbit/s x 50 ms / 8 = 62.5 MB" in lenient.output


@pytest.mark.parametrize("arguments", [["--rtt", "0ms"], ["--rtt", "9"], ["--host", "a"], ["--server", "http://[::1]"]])
def test_unusable_options_are_refused(run, arguments):
    assert run(*arguments).exit_code == 2


def test_the_centre_gives_the_paths_and_says_which_interface_is_in_the_mesh(run, monkeypatch):
    host = {"facts": {"interfaces": [{"name": "eth0"}]}, "paths": [{"peer": "lon", "rtt_ms": 8, "capacity_bps": None}]}
    answers = {"hosts/a%20b": host, "hosts/odd": {"paths": 3}}
    monkeypatch.setattr(Centre, "call", lambda _, method, path: answers[path])

    findings = json.loads(run("--server", "http://[::1]", "--host", "a b", "--json").output)["findings"]

    (path,) = (finding["message"] for finding in findings if finding["topic"] == "path")
    assert path.startswith("to lon")
    assert "1 Gbit/s x 8 ms / 8 = 1 MB" in path
    assert isinstance(run("--server", "http://[::1]", "--host", "odd").exception, MeshglassError)
