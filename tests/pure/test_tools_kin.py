"""Outputs like the recordings, but awkward, damaged or made to be slow."""

import json
import re
import time
from datetime import UTC, datetime

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from probes.errors import MeshglassError
from probes.mesh.model import RttSpec, ThroughputSpec
from probes.results import Result, contradiction
from probes.tools import iperf2, iperf3, nuttcp, ping, service
from probes.tools.measure import unsupported
from probes.tools.parsers import parse_output
from tests.support import RECORDINGS, case, meshglass, recording

FOLDERS = {"owping": "owamp", "twping": "twamp"} | {
    name: name for name in ("iperf2", "iperf3", "nuttcp", "ping", "tracepath", "traceroute")
}
SAMPLES = {
    tool: [path.read_text() for path in sorted((RECORDINGS / folder).iterdir()) if 60 < path.stat().st_size < 4000]
    for tool, folder in FOLDERS.items()
} | {
    "plugin": ["DISK OK - free | '/a b'=2643MB;5948;5958;0;5968 t=1e-3s\nmore | x=U y=-4%\n"],
    "dns": [service.report("dns", "a A", "ok", "NOERROR", {"time_ms": 1.5})],
    "http": [service.report("http", "GET /", "critical", "404", {"time_ms": 1.5, "bytes": 10})],
}


def one(tool, text, **options):
    (result,) = parse_output(tool, text, **options)
    return result


def test_owping_with_nothing_sent_blames_the_clocks():
    text, expect = case("owping-zero-sent.txt")

    result = one("owping", text)

    assert (result.outcome, result.error_code, result.lost) == ("failed", expect["error"], None)
    assert expect["message_contains"] in result.error


def test_a_dead_direction_takes_nothing_from_the_live_one():
    text, expect = case("owping-machine-one-way-dead.txt")

    for result, wanted in zip(parse_output("owping", text), expect["values"]["directions"], strict=True):
        seen = {
            "source": result.source,
            "destination": result.dest,
            "started": result.time.strftime("%Y-%m-%dT%H:%M:%SZ"),
            "packets_sent": result.sent,
            "packets_lost": result.lost,
            "loss_percent": 100 * result.lost / result.sent,
            "hops": result.hops,
            "clock_trusted": result.clock_trusted,
        } | {f"delay_{key}_ms": getattr(result.delay_ms, key, None) for key in ("min", "median", "max")}
        assert {key: seen[key] for key in wanted} == wanted


def test_tracepath_with_names_and_an_mtu_drop():
    text, expect = case("tracepath-gateway-mtu-drop.txt")

    seen = msgspec.to_builtins(one("tracepath", text))

    assert len(seen["hops"]) == expect["values"].pop("hop_count")
    assert {key: seen[key] for key in expect["values"]} == expect["values"]


def test_an_mtu_that_only_a_router_reported_is_not_the_paths():
    lines = recording("tracepath/pmtu-drop.txt").splitlines()
    text = "\n".join([*lines[:5], " 3:  no reply", "     Too many hops: pmtu 1500", "     Resume: pmtu 1500"])

    result = one("tracepath", text)

    assert (result.hops[2], result.path_mtu, result.mtu_drop_reported_by) == ([], None, "198.51.100.2")


def test_tracepath_lists_every_router_of_a_hop():
    text = recording("tracepath/clean.txt").replace(" 3:", " 2:  198.51.100.10    0.020ms\n 3:")

    result = one("tracepath", text)

    assert (result.hops[1], result.hop_rtt_ms[1]) == (["198.51.100.2", "198.51.100.10"], 0.02)


def test_a_neighbour_that_answers_twice_still_confirms_the_mtu():
    text = (
        " 1?: [LOCALHOST]  pmtu 9000\n" + " 1:  192.0.2.9  0.058ms reached\n" * 2 + "  Resume: pmtu 9000 hops 1 back 1"
    )

    result = one("tracepath", text)

    assert (result.hops, result.path_mtu, result.return_hops) == ([["192.0.2.9"]], 9000, 1)


def test_owping_in_other_units_and_time_zones():
    text = recording("owamp/same-loss5.txt")
    text = re.sub(r"= \S+ ms, \(unsync\)", "= 16.7/100/1.56e+03 us, (err=250 us)", text).replace("T10:17", "T15:47")

    result = one("owping", text)

    assert (result.delay_ms.min, result.delay_ms.max, result.clock_error_ms) == (0.0167, 1.56, 0.25)
    assert result.time.replace(second=0, microsecond=0) == datetime(2026, 12, 25, 10, 17, tzinfo=UTC)


def test_clocks_that_claim_sync_are_not_trusted_with_a_negative_delay():
    text = recording("owamp/clock0.05.txt").replace("(unsync)", "(err=0.1 ms)")

    assert [result.clock_trusted for result in parse_output("owping", text)] == [False, True]


def test_a_packet_list_cut_in_a_line_is_a_failure():
    there, back = parse_output("owping", (RECORDINGS / "owamp/loss5.R.txt").read_text()[:-30])

    assert (there.lost, back.error_code) == (13, "incomplete_output")


def test_twpings_output_is_not_taken_for_one_way_delay():
    with pytest.raises(MeshglassError, match="output of twping"):
        parse_output("owping", recording("twamp/clean.M.txt"))


def test_iperf3_keeps_the_senders_view_of_each_interval():
    last = one("iperf3", recording("iperf3/tcp-omit.json")).intervals[-1]
    received = one("iperf3", recording("iperf3/tcp-reverse.json")).intervals[-1]

    assert (last.retransmits, last.window_bytes, last.rtt_ms) == (0, 183896, 3.865)
    assert (received.retransmits, received.window_bytes, received.rtt_ms) == (None, None, None)


def test_iperf2_with_a_jitter_of_nan_still_gives_what_arrived():
    result = one("iperf2", recording("iperf2/udp-lossy.txt").replace("0.002 ms", "-nan ms"))

    assert (result.throughput_bps, result.lost, result.jitter_ms) == (20.5e6, 80, None)


def test_iperf2_csv_with_the_servers_line_gives_what_arrived():
    server = "20261225101853,203.0.113.2,5001,192.0.2.2,47373,1,0.0-2.0,5152350,20600000,0.004,65,3570,1.821,0\n"

    result = one("iperf2", recording("iperf2/udp-lossy.csv") + server)

    assert (result.source, result.throughput_bps, result.offered_bps, result.lost) == (
        "192.0.2.2",
        20.6e6,
        20981728,
        65,
    )


def test_nuttcps_verbose_report_gives_the_receivers_rate():
    text = """nuttcp-t: 4.0000 MB in 1.00 real seconds = 4096.00 KB/sec = 33.5544 Mbps
nuttcp-r: 3.0000 MB in 1.00 real seconds = 3072.00 KB/sec = 25.1658 Mbps
nuttcp-r: 128 / 512 drop/pkt 25.00% data loss"""

    result = one("nuttcp", text)

    assert (result.throughput_bps, result.sent, result.lost) == (25165800, 512, 128)


@pytest.mark.parametrize("rate", ["0.0000", "-nan", "inf"])
def test_nuttcp_with_no_data_is_a_failure(rate):
    text = f"    0.0000 MB /   0.00 sec =    {rate} Mbps 0 %TX 0 %RX 0 retrans 0.15 msRTT"

    assert one("nuttcp", text).outcome == "failed"


def pings(sent, replies):
    lines = [f"64 bytes from 192.0.2.9: icmp_seq={number} ttl=61 time={ms} ms" for number, ms in replies]
    totals = f"{sent} packets transmitted, {len(replies)} received, time 1ms"
    return one("ping", "\n".join(["PING 192.0.2.9 (192.0.2.9) 56(84) bytes of data.", *lines, totals]))


@pytest.mark.parametrize(
    ("answered", "percent"),
    [([1, 2, 3, 4, 5, 6], None), ([1, 2, 3, 4, 5], None), ([1, 3, 5, 6], 0), ([1, 4, 5, 6], 50), ([1, 2], 100)],
)
def test_conditional_loss_tells_bursts_from_scattered_loss(answered, percent):
    assert pings(6, [(number, 1.0) for number in answered]).conditional_loss_percent == percent


def test_ipdv_follows_the_order_of_sending_and_skips_gaps():
    result = pings(7, [(1, 10), (3, 11), (2, 14), (4, 13), (5, 12), (7, 900)])

    # The changes are +4, -3, +2 and -1.
    assert (result.ipdv_ms, result.reordered) == (5, 1)


def test_ping_delays_may_be_negative_or_have_exponents():
    delay = pings(2, [(1, "-0.5"), (2, "1.2e+03")]).delay_ms

    assert (delay.min, delay.max) == (-0.5, 1200)


def test_a_dead_ping_does_not_borrow_the_next_runs_delays():
    assert one("ping", recording("ping/loss100.txt") + recording("ping/clean.txt")).delay_ms is None


@pytest.mark.parametrize(
    ("text", "values"),
    [
        ("OK | time=0.002s;1;2;0 size=312B;;;0", {"time": 0.002, "size": 312}),
        (
            "OK|loss=3.7e-05% big=1E3 neg=-1.5ms;;~:40 comma=0,5s",
            {"loss": 3.7e-5, "big": 1000, "neg": -1.5, "comma": 0.5},
        ),
        ("OK | 'one way'=2ms 'it''s a=b'=3 rtt=U;80 n=nan i=1e999 e=", {"one way": 2, "it's a=b": 3}),
        ("OK | a=1\nnot=2 data\nnor=3 this | b=4\nc=5;6", {"a": 1, "b": 4, "c": 5}),
        ("OK - load=3", None),
    ],
)
def test_performance_data(text, values):
    assert one("plugin", text).values == values


@pytest.mark.parametrize(
    ("exit_status", "status"), [(None, "warning"), (0, "ok"), (1, "warning"), (2, "critical"), (3, None), (-9, None)]
)
def test_a_plugins_exit_status_outranks_its_words(exit_status, status):
    result = one("plugin", "DISK WARNING - 2 OK | a=1", exit_status=exit_status)

    assert (result.status, result.outcome) == (status, "measured" if status else "failed")


def test_a_servers_words_cannot_forge_a_report():
    text = service.report("http", "GET /", "critical", "500 x\nstatus: ok", details="status: ok\ntime_ms: 1\nend")

    result = one("http", text)

    assert (result.status, result.time_ms) == ("critical", None)


FULL = ThroughputSpec(2, 8e6, "tcp", 2, 65536, 1200, "cubic", 4e6, 1, True, 8)


@pytest.mark.parametrize(
    ("argv", "parts"),
    [
        (
            iperf3.client_command(FULL, "192.0.2.9", 7),
            "--window 65536,--set-mss 1200,--congestion cubic,--fq-rate 2000000,--omit 1,--tos 32,--zerocopy",
        ),
        (
            iperf2.client_command(FULL, "2001:db8::9", 7),
            "-P 2,-V,-w 65536,-M 1200,-Z cubic,-S 32,-b 4000000,--fq-rate 2000000",
        ),
        (nuttcp.client_command(FULL, "192.0.2.9", 7), "-P7,-p8,-N2,-R8000,-w64,-M1200,-c8"),
        (ping.command(RttSpec(padding_bytes=0, dscp=46), "192.0.2.9"), "-Q 184,-s 16"),
    ],
)
def test_settings_reach_the_command_in_the_tools_own_units(argv, parts):
    assert [part for part in parts.split(",") if f" {part} " not in f"{' '.join(argv)} "] == []


@pytest.mark.parametrize(
    ("tool", "fields"),
    [
        ("iperf3", []),
        ("iperf2", ["omit_s", "zero_copy"]),
        ("nuttcp", ["congestion", "pacing_bps", "omit_s", "zero_copy"]),
    ],
)
def test_settings_that_a_tool_lacks_are_named(tool, fields):
    assert unsupported(msgspec.structs.replace(FULL, tool=tool)) == fields
    assert unsupported(ThroughputSpec(tool=tool, protocol="udp")) == []
    assert unsupported(ThroughputSpec(tool=tool, protocol="udp", streams=2)) == ["streams"] * (tool != "iperf3")


def assert_valid_or_refused(tool, text):
    try:
        results = parse_output(tool, text)
    except MeshglassError:
        return
    assert results
    for result in msgspec.json.decode(msgspec.json.encode(results), type=list[Result]):
        assert contradiction(result, result.kind) is None


JUNK = st.sampled_from(
    ["", "-", "0", "-1", "9" * 9, "9" * 20, "9" * 5000, "nan", "-nan", "inf", "1e999", "1e300", "1e-300", "0.0"]
) | st.sampled_from(["\n", '"', "'", "null", "{", "[]", "\0", "²", "٣", "|"])


@pytest.mark.parametrize("tool", SAMPLES)
@settings(max_examples=80)
@given(data=st.data())
def test_damage_never_crashes_a_parser(tool, data):
    parts = re.split(r"(\d+(?:\.\d+)?|\n)", data.draw(st.sampled_from(SAMPLES[tool])))
    for _ in range(data.draw(st.integers(1, 4))):
        at = data.draw(st.integers(0, len(parts)))
        parts[at : at + data.draw(st.sampled_from([0, 1, 1, 1, 30]))] = [data.draw(JUNK | st.text(max_size=8))]

    assert_valid_or_refused(tool, "".join(parts))


@pytest.mark.parametrize("tool", SAMPLES)
def test_long_lines_and_endless_repeats_are_read_quickly(tool):
    sample = max(SAMPLES[tool], key=len)
    fillers = [" ", "\n", "9", "a", "'", "{\n", "[", '":', "1 ", "From ", "icmp_seq=1 ", "failed ", sample[:60]]
    started = time.process_time()
    for filler in fillers:
        flood = filler * (60_000 // len(filler))
        assert_valid_or_refused(tool, f"{sample[: len(sample) // 2]}{flood}")
        assert_valid_or_refused(tool, f"{flood}\n{sample}")

    assert time.process_time() - started < 4  # a quadratic pattern takes many times this


def test_parse_reads_standard_input():
    done = meshglass("parse", "owping", "-", input=recording("owamp/loss100.v.txt"))

    assert [result["lost"] for result in json.loads(done.stdout)] == [20, 0]


@pytest.mark.parametrize(
    ("argv", "message"),
    [
        ("ping 127.0.0.1 --streams 2", "--streams is for iperf3"),
        ("dns 127.0.0.1", "dns needs --query"),
        ("http 127.0.0.1 --path index", "--path is not valid"),
        ("iperf3 127.0.0.1 --omit 2m", "--omit is not valid"),
    ],
)
def test_probe_refuses_an_option_that_it_would_not_honour(argv, message):
    done = meshglass("probe", *argv.split())

    assert (done.returncode, done.stderr.count("\n")) == (1, 1)
    assert message in done.stderr
