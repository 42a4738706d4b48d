import json
import sys

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from probes.errors import MeshglassError, ProbeError
from probes.mesh.model import ThroughputSpec, TraceSpec
from probes.results import Result, contradiction
from probes.tools import iperf3, ping, runner, traceroute
from tests.support import CASES, RECORDINGS, case, meshglass, recording

H1, H3 = "192.0.2.2", "203.0.113.2"
R1, R2, R3 = ["192.0.2.1"], ["198.51.100.2"], ["198.51.100.6"]


@pytest.mark.parametrize(
    "name",
    ["busy-exit0.json", "refused-exit0.json", "error-after-json.txt", "truncated.txt", "wrong-family.json"],
)
def test_a_broken_iperf3_run_is_a_failure_with_no_rate(name):
    text, expect = case(f"iperf3-{name}")

    (result,) = iperf3.parse(text, 6 if "family" in name else None)

    assert (result.outcome, result.error_code, result.throughput_bps) == ("failed", expect["error"], None)
    assert expect["message_contains"] in result.error


@pytest.mark.parametrize("name", ["iperf3-warning-first.txt", "iperf3-udp-nan.txt"])
def test_udp_reports_give_what_the_receiver_got(name):
    text, expect = case(name)
    (result,) = iperf3.parse(text)
    seen = {
        "protocol": result.protocol,
        "source": result.source,
        "destination": result.dest,
        "throughput_bps": result.throughput_bps,
        "offered_bps": result.offered_bps,
        "packets_sent": result.sent,
        "packets_lost": result.lost,
        "loss_percent": 100 * result.lost / result.sent,
        "jitter_ms": result.jitter_ms,
        "interval_loss_percent": [interval.loss_percent for interval in result.intervals],
    }

    assert expect["values"].pop("warning_contains", "") in (result.warning or "")
    for key, value in expect["values"].items():
        assert seen[key] == pytest.approx(value), key


@pytest.mark.parametrize(
    "name",
    """bad-congestion busy client-sigkill client-sigterm connect-timeout path-cut refused server-sigkill
    server-sigterm udp-blocked""".split(),  # noqa: SIM905
)
def test_recorded_iperf3_failures(name):
    (result,) = iperf3.parse(recording(f"iperf3/{name}.json"))

    assert (result.outcome, result.throughput_bps) == ("failed", None)


@pytest.mark.parametrize(
    ("name", "source", "mbps", "lost", "retransmits"),
    [
        ("tcp", H1, 95.6, None, 0),
        ("tcp-reverse", H3, 95.8, None, 0),
        ("tcp-P4", H1, 95.4, None, 711),
        ("tcp-lossy", H1, 67.1, None, 322),
        ("server-side", H1, 94.8, None, None),
        ("pmtu-blackhole", H1, 0, None, 5),
        ("udp-lossy", H1, 19.6, 103, None),
        ("udp-overload", H1, 97.1, 8902, None),
        ("udp-reverse", H3, 20.0, 0, None),
    ],
)
def test_recorded_iperf3_measurements(name, source, mbps, lost, retransmits):
    (result,) = iperf3.parse(recording(f"iperf3/{name}.json"))

    assert (result.source, round(result.throughput_bps / 1e6, 1)) == (source, mbps)
    assert (result.lost, result.retransmits) == (lost, retransmits)


def test_a_bidirectional_run_is_two_results():
    results = iperf3.parse(recording("iperf3/tcp-bidir.json"))

    assert [(one.source, one.retransmits) for one in results] == [(H1, 42), (H3, 54)]


def test_a_report_printed_twice_counts_once():
    assert len(iperf3.parse(recording("iperf3/tcp.json") * 2)) == 1


def test_the_bandwidth_cap_is_for_all_streams_together():
    argv = iperf3.client_command(ThroughputSpec(bandwidth_bps=1e9, streams=4), H3, 5201)

    assert argv[argv.index("--bitrate") + 1] == "250000000"


def test_ping_with_every_packet_lost_is_a_measurement_with_no_delay():
    text, expect = case("ping-all-lost-errors.txt")

    (result,) = ping.parse(text)

    assert (result.outcome, result.sent, result.lost) == ("measured", expect["values"]["packets_sent"], 5)
    assert (result.delay_ms, result.jitter_ms) == (None, None)
    assert "Host Unreachable" in result.warning


@pytest.mark.parametrize(
    ("name", "sent", "lost", "duplicates"),
    [("clean", 10, 0, 0), ("loss20", 20, 4, 0), ("loss20-DO", 10, 2, 0), ("dups", 5, 0, 4), ("loss100", 4, 4, 0)],
)
def test_recorded_pings(name, sent, lost, duplicates):
    (result,) = ping.parse(recording(f"ping/{name}.txt"))

    assert (result.dest, result.sent, result.lost, result.duplicates) == (H3, sent, lost, duplicates)


def test_ping_delays():
    delay = ping.parse(recording("ping/delay20.txt"))[0].delay_ms

    assert (delay.min, delay.median, delay.mean, delay.max) == (40.449, 40.8, 40.929, 41.887)


def test_pings_that_this_host_did_not_send_are_not_loss():
    (result,) = ping.parse(recording("ping/frag-needed.txt"))

    assert (result.sent, result.lost, result.host_dropped) == (1, 1, 2)


@pytest.mark.parametrize("tool", [ping, traceroute])
def test_no_route_is_a_failure(tool):
    (result,) = tool.parse(recording(f"{tool.__name__.rpartition('.')[2]}/no-route.txt"))

    assert result.outcome == "failed"
    assert "Network is unreachable" in result.error


def test_an_unreachable_trace_keeps_its_numbering():
    text, expect = case("traceroute-unreachable.txt")

    result = msgspec.to_builtins(traceroute.parse(text)[0])

    assert {key: result[key] for key in expect["values"]} == expect["values"]


@pytest.mark.parametrize(
    ("name", "hops", "reached", "path_mtu"),
    [
        ("clean", [R1, R2, R3, [H3]], True, None),
        ("stars", [R1, [], R3, [H3]], True, None),
        ("mtu", [R1, R2, R3, [H3]], True, 1500),
        ("ecmp", [R1, [*R2, "198.51.100.10"], ["198.51.100.14", *R3], [H3]], True, None),
        ("blackhole", [R1, R2, *[[]] * 6], False, None),
        ("admin-prohibited", [R1, R2, R2], False, None),
    ],
)
def test_recorded_traces(name, hops, reached, path_mtu):
    (result,) = traceroute.parse(recording(f"traceroute/{name}.txt"))

    assert (result.hops, result.reached, result.path_mtu) == (hops, reached, path_mtu)


def test_a_trace_cut_short_is_a_failure_not_an_unreached_host():
    (result,) = traceroute.parse("\n".join(recording("traceroute/clean.txt").splitlines()[:3]))

    assert (result.outcome, result.reached) == ("failed", None)


def test_a_trace_is_one_flow_and_the_same_one_each_time():
    argv = traceroute.command(TraceSpec(), H3)

    assert "-U" in argv
    assert any(word.startswith("--sport=") for word in argv)
    assert argv == traceroute.command(TraceSpec(), H3)


@given(st.data())
def test_damaged_output_gives_a_valid_result_or_a_clear_error(data):
    tool = data.draw(st.sampled_from([iperf3, ping, traceroute]))
    text = data.draw(st.sampled_from(sorted((RECORDINGS / tool.__name__.rpartition(".")[2]).iterdir()))).read_text()
    cut = data.draw(st.integers(0, len(text)))
    junk = data.draw(st.sampled_from(["", "-", "9" * 30, "nan", "\n", '"', "null", "{", "1e999"]))
    try:
        results = tool.parse(text[:cut] + junk + text[cut + data.draw(st.integers(0, 40)) :])
    except MeshglassError:
        return
    for result in msgspec.json.decode(msgspec.json.encode(results), type=list[Result]):
        assert contradiction(result, result.kind) is None


def test_a_hung_tool_is_stopped():
    with pytest.raises(ProbeError, match="did not finish"):
        runner.output_of([sys.executable, "-c", "import time; time.sleep(60)"], 0.2)


def test_a_missing_tool_is_named():
    with pytest.raises(ProbeError, match="no-such-tool is not installed"):
        runner.run(["no-such-tool"], 1)


def test_parse_exits_0_for_a_failed_test_and_reads_windows_files(tmp_path):
    saved = tmp_path / "saved.txt"
    saved.write_bytes((CASES / "iperf3-busy-exit0.json").read_text().replace("\n", "\r\n").encode("utf-16"))

    done = meshglass("parse", "iperf3", saved)

    assert (done.returncode, json.loads(done.stdout)[0]["error_code"]) == (0, "server_busy")


def test_parse_refuses_another_tools_output_in_one_line():
    done = meshglass("parse", "iperf3", CASES / "ping-all-lost-errors.txt")

    assert (done.returncode, done.stderr.count("\n")) == (1, 1)
    assert "not a report from iperf3" in done.stderr
