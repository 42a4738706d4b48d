"""Every recording of a real tool, against the condition under which it was made."""

import pytest

from probes.errors import MeshglassError
from probes.tools.parsers import parse_output
from tests.support import RECORDINGS, recording

H1, H3 = "192.0.2.2", "203.0.113.2"
R1, R2, R3, R4 = "192.0.2.1", "198.51.100.2", "198.51.100.6", "198.51.100.10"
PATH = [[R1], [R2], [R3], [H3]]
PATH6 = [["2001:db8:a1::1"], ["2001:db8:12::2"], ["2001:db8:23::2"], ["2001:db8:b3::2"]]
TOOLS = {"owamp": "owping", "twamp": "twping"}
FOLDERS = ["iperf2", "iperf3", "nuttcp", "owamp", "twamp", "ping", "tracepath", "traceroute"]


def forms(stem):
    return [f"{stem}.txt", f"{stem}.v.txt", f"{stem}.M.txt", f"{stem}.R.txt"]


def each(names, *conditions):
    return dict.fromkeys(names, conditions)


def failed(code, words):
    return {"outcome": "failed", "error_code": code, "error": words, "throughput_bps": None, "sent": None}


def rate(mbps, **more):
    return {"throughput_bps": pytest.approx(mbps * 1e6, abs=60_000), "lost": None, **more}


def packets(sent, lost=0, duplicates=0, **more):
    nothing = {"delay_ms": None, "jitter_ms": None, "hops": None} if lost == sent else {}
    return {"sent": sent, "lost": lost, "duplicates": duplicates, **nothing, **more}


def one_way(sent, lost=0, duplicates=0, ms=0, **more):
    arrived = {"hops": 3, "clock_trusted": False, "typical": pytest.approx(ms, abs=1)} if lost < sent else {}
    return packets(sent, lost, duplicates, kind="latency", **(arrived | more))


def two_way(sent, lost=0, duplicates=0):
    arrived = {"hops": 3, "typical": pytest.approx(0.15, abs=0.1)} if lost < sent else {}
    return packets(sent, lost, duplicates, kind="rtt", clock_trusted=None, **arrived)


def route(hops, reached=True, path_mtu=None, mark=None, **more):
    return {"hops": hops, "reached": reached, "path_mtu": path_mtu, "mark": mark, **more}


def refusals(**marks):
    names = {"admin": "admin-prohibited.txt", "host": "host-unreachable.txt", "net": "net-unreachable.txt"}
    return {names[key]: [route([[R1], [R2], [R2]], False, mark=mark)] for key, mark in marks.items()}


NO_CONTROL = failed("connect_failed", "Unable to open control connection")
TRUTH = {
    "iperf3": {
        "bad-congestion.json": [failed("run_broken", "congestion control")],
        "busy.json": [failed("server_busy", "busy")],
        "client-sigkill.json": [failed("incomplete_output", "ended before")],
        **each(["client-sigterm.json", "path-cut.json"], failed("run_broken", "client has terminated")),
        "connect-timeout.json": [failed("connect_failed", "timed out")],
        "refused.json": [failed("connect_failed", "refused")],
        "server-sigkill.json": [failed("run_broken", "reset by peer")],
        "server-sigterm.json": [failed("run_broken", "server has terminated")],
        "udp-blocked.json": [failed("run_broken", "unable to read")],
        "pmtu-blackhole.json": [{"throughput_bps": 0, "retransmits": 5}],
        "server-side.json": [rate(94.8, source=H1, retransmits=None, sender_cpu_percent=None)],
        "tcp-P4.json": [rate(95.4, retransmits=711)],
        "tcp-bbr.json": [rate(95.7, congestion="bbr")],
        "tcp-bidir.json": [rate(85.9, source=H1, retransmits=42), rate(86.5, source=H3, retransmits=54)],
        "tcp-cubic.json": [rate(94.9, congestion="cubic")],
        "tcp-dscp.json": [rate(95.9)],
        "tcp-fq-rate.json": [rate(19.6)],
        "tcp-ipv6.json": [rate(92.7, ip_version=6)],
        "tcp-lossy.json": [rate(67.1, retransmits=322)],
        "tcp-omit.json": [rate(94.5, intervals=2)],
        "tcp-reverse.json": [rate(95.8, source=H3, dest=H1, receiver_cpu_percent=pytest.approx(16.74, abs=0.01))],
        "tcp.json": [rate(95.6, source=H1, dest=H3, retransmits=0, intervals=3)],
        "udp-lossy.json": [rate(19.6, sent=5178, lost=103)],
        "udp-overload.json": [rate(97.1, lost=8902, offered_bps=pytest.approx(150e6, rel=0.01))],
        "udp-reverse.json": [rate(20, source=H3, lost=0)],
        "udp.json": [rate(20, lost=0, retransmits=None, congestion=None)],
    },
    "iperf2": {
        "refused.txt": [failed("connect_failed", "Connection refused")],
        "tcp-P4.txt": [rate(94.8)],  # its [SUM] line claims 104, on a link of 100
        "tcp-enhanced.txt": [rate(95.3, source=H1, retransmits=48, intervals=2)],
        "tcp.csv": [rate(94.7, source=H1, dest=H3, protocol="tcp", intervals=2)],
        "tcp.txt": [rate(95.2, source=H1, dest=H3, retransmits=None, intervals=3)],
        "udp-lossy.csv": [failed("incomplete_output", "rate offered")],
        "udp-lossy.txt": [rate(20.5, sent=3570, lost=80, offered_bps=21e6, jitter_ms=0.002)],
        "udp-no-server.txt": [failed("connect_failed", "Connection refused")],
        "udp.txt": [rate(21, sent=3570, lost=0, protocol="udp")],
    },
    "nuttcp": {
        "refused.txt": [failed("connect_failed", "Connection refused")],
        "tcp-lossy.txt": [rate(95.9, retransmits=None, intervals=2)],  # it prints 0, and 316 were dropped
        "tcp-parse.txt": [rate(95.8, receiver_cpu_percent=9)],
        "tcp-reverse.txt": [rate(95.7, protocol="tcp")],
        "tcp.txt": [rate(95.1, duration_s=3.09, receiver_cpu_percent=13, intervals=3)],
        "udp-lossy-parse.txt": [rate(19.6, sent=3572, lost=72, jitter_ms=None)],
        "udp.txt": [rate(20.1, sent=3572, lost=0, protocol="udp", sender_cpu_percent=85)],
    },
    "owamp": {
        **each([*forms("absent"), "filtered.txt"], NO_CONTROL),
        **each([*forms("refused-limit"), "refused-deny.txt"], failed("refused", "Server denied")),
        **each(["refused-mode.txt", "refused-modes0.txt"], failed("refused", "No Common Modes")),
        **each(forms("clean")[:3], one_way(100, source=H1, dest=H3), one_way(100, source=H3, dest=H1)),
        "clean.R.txt": [one_way(100, source=None)] * 2,
        "clock-0.05.txt": [one_way(20, ms=50), one_way(20, ms=-50)],
        "clock0.05.txt": [one_way(20, ms=-50), one_way(20, ms=50)],
        "clock-1.5.txt": [one_way(20, ms=1500), one_way(12, ms=-1500)],
        "clock1.5.txt": [one_way(8, ms=-1500), one_way(20, ms=1500)],
        **each(["clock-5.txt", "clock5.txt"], failed("refused", "clocks"), failed("no_packets_sent", "clocks")),
        **each(["delay-d20.txt", "delay-d20j5.txt"], *[one_way(200, ms=20, reordered=0)] * 2),
        "delay-d20j5-N.txt": [one_way(200, ms=20, reordered=20), one_way(200, ms=20, reordered=31)],
        "delay-dLR20.txt": [one_way(200, ms=20), one_way(200)],
        **{name: [one_way(50, 0, n), one_way(50)] for name, n in zip(forms("dups"), (7, 5, 4, 3), strict=True)},
        **{name: [one_way(200, n), one_way(200)] for name, n in zip(forms("loss5"), (14, 12, 13, 13), strict=True)},
        "fine-buckets.M.txt": [one_way(50, typical=0.083, jitter_ms=0.037)],
        **each(forms("ipv6")[:3], *[one_way(20, ip_version=6)] * 2),
        "ipv6.R.txt": [one_way(20)] * 2,
        **each(forms("loss100"), one_way(20, 20), one_way(20)),
        "powstream.sum.txt": [one_way(30, histogram=[(1, 18), (2, 12)])],
        **each(forms("same-dups"), one_way(200, 0, 20)),
        **each(forms("same-loss5"), one_way(200, 10)),
        **each(forms("same-loss80")[:2], one_way(200, 160, typical=0.0401, jitter_ms=None)),
        **each(forms("same-loss80")[2:], one_way(200, 160)),
        **each(forms("same-reorder"), one_way(200, 11, reordered=16)),
        **each(["same-skip.M.txt", "same-skip.R.txt"], one_way(23, host_dropped=7)),
        "sigint.txt": [one_way(39), one_way(28)],
        "subsessions.M.txt": [one_way(10, host_dropped=None)] * 3,
        "wire-both-ipv6.R.txt": [one_way(3)] * 2,
        "wire-from.R.txt": [one_way(5)],
        "wire-skip.M.txt": [one_way(26, host_dropped=14)],
        "wire-to.R.txt": [one_way(5, 1)],
    },
    "twamp": {
        "absent.txt": [NO_CONTROL],
        **each(["refused-mode.txt", "refused-policy.txt"], failed("refused", "No Common Modes")),
        **each(forms("clean"), two_way(100)),
        **each([*forms("ipv6"), "clock0.05.txt"], two_way(20)),
        **{name: [two_way(50, 0, n)] for name, n in zip(forms("dups"), (7, 6, 5, 3), strict=True)},
        **{name: [two_way(200, n)] for name, n in zip(forms("loss5"), (5, 8, 14, 9), strict=True)},
        **each(forms("loss100"), two_way(20, 20)),
        "wire.R.txt": [two_way(3)],
    },
    "ping": {
        "admin-prohibited.txt": [packets(3, 3, warning="Packet filtered")],
        "host-unreachable.txt": [packets(3, 3, warning="Host Unreachable")],
        "net-unreachable.txt": [packets(3, 3, warning="Net Unreachable")],
        "ttl-exceeded.txt": [packets(2, 2, warning="Time to live")],
        "frag-needed.txt": [packets(1, 1, host_dropped=2, warning="mtu = 1500")],
        "clean.txt": [packets(10, reordered=0, conditional_loss_percent=None)],
        "delay20.txt": [packets(5, typical=40.8)],
        "dups.txt": [packets(5, 0, 4)],
        "ipv6.txt": [packets(5, ip_version=6)],
        "loss100.txt": [packets(4, 4, conditional_loss_percent=100, ipdv_ms=None)],
        "pmtu-blackhole.txt": [packets(3, 3)],
        "loss20-DO.txt": [packets(10, 2, conditional_loss_percent=0)],
        "loss20.txt": [packets(20, 4, conditional_loss_percent=0)],
        "no-route.txt": [failed("tool_error", "Network is unreachable")],
    },
    "traceroute": {
        **refusals(admin="!X", host="!H", net="!N"),
        **each(["clean.txt", "ecmp-fixed-flow.txt", "icmp.txt", "tcp.txt", "some-stars.txt"], route(PATH)),
        "blackhole.txt": [route([[R1], [R2], *[[]] * 6], False)],
        "ecmp.txt": [route([[R1], [R2, R4], ["198.51.100.14", R3], [H3]])],
        "ipv6.txt": [route(PATH6)],
        "loop.txt": [route([[R1], *[[R2], ["198.51.100.1"]] * 3, [R2]], False)],
        "mtu.txt": [route(PATH, path_mtu=1500)],
        "no-route.txt": [failed("tool_error", "Network is unreachable")],
        "rerouted-asymmetric.txt": [route([[R1], [R4], ["198.51.100.14"], [H3]])],
        "rerouted-asymmetric-back.txt": [route([["203.0.113.1"], ["198.51.100.5"], ["198.51.100.1"], [H1]])],
        "stars.txt": [route([[R1], [], [R3], [H3]])],
    },
    "tracepath": {
        **refusals(admin="!H", host="!H", net="!N"),
        **each(["clean.txt", "pmtu-drop-again.txt"], route(PATH, True, 1500, mtu_drop_reported_by=None, return_hops=4)),
        "blackhole.txt": [route([[R1], [R2], [], []], False, return_hops=None)],
        "ipv6.txt": [route(PATH6, True, 1500, ip_version=6)],
        "jumbo.txt": [route(PATH, True, 9000)],
        "no-route.txt": [failed("tool_error", "no route")],
        "pmtu-blackhole.txt": [route([[R1], [R2], [], [], []], False, local_mtu=9000)],
        "pmtu-drop.txt": [route(PATH, True, 1500, local_mtu=9000, mtu_drop_reported_by=R2)],
        "pmtu-drop-ipv6.txt": [route(PATH6, True, 1500, local_mtu=9000, mtu_drop_reported_by=PATH6[1][0])],
        "silent-hop.txt": [route([[R1], [], [R3], [H3]], True, 1500)],
    },
}
NAMES = [f"{folder}/{name}" for folder, files in TRUTH.items() for name in files]
MEASURED = [name for name in NAMES if "error" not in TRUTH[name.split("/")[0]][name.split("/")[1]][0]]


def read(name, text):
    folder = name.partition("/")[0]
    return parse_output(TOOLS.get(folder, folder), text)


def observed(result, key, wanted):
    if key == "typical":
        return result.delay_ms.typical
    if key == "mark":
        return result.stopped_by and result.stopped_by.mark
    if key == "intervals":
        return len(result.intervals)
    value = getattr(result, key)
    return wanted if key in ("error", "warning") and wanted in (value or "") else value


def assert_true_to(results, conditions):
    assert len(results) == len(conditions)
    for result, condition in zip(results, conditions, strict=True):
        condition = {"outcome": "measured", **condition}
        assert {key: observed(result, key, wanted) for key, wanted in condition.items()} == condition


def truth(name):
    folder, file = name.split("/")
    return TRUTH[folder][file]


def test_no_recording_is_left_out():
    files = {f"{folder}/{path.name}" for folder in FOLDERS for path in (RECORDINGS / folder).iterdir()}
    reports = {name for name in files if not name.endswith((".stderr", ".hex.txt", "-vectors.json"))}

    assert reports == {*NAMES, "owamp/powstream.txt"}


@pytest.mark.parametrize("name", NAMES)
def test_a_recording_gives_its_true_condition(name):
    assert_true_to(read(name, recording(name)), truth(name))


@pytest.mark.parametrize("name", [name for name in NAMES if (RECORDINGS / f"{name}.stderr").exists()])
def test_without_standard_error_only_the_reasons_are_lost(name):
    conditions = [{"outcome": "failed"} if "error" in one else one for one in truth(name)]
    if name == "ping/frag-needed.txt":
        conditions = [packets(3, 3)]  # only standard error tells that two were never sent
    elif name in ("owamp/clock-5.txt", "owamp/clock5.txt"):
        conditions = truth(name)[1:]

    assert_true_to(read(name, (RECORDINGS / name).read_text()), conditions)


@pytest.mark.parametrize("name", MEASURED)
def test_text_around_a_report_or_a_second_copy_changes_nothing(name):
    text = (RECORDINGS / name).read_text()
    alone = read(name, text)

    assert read(name, f"Last login: today\n{{motd}}\n$ run it\n{text}\nConnection to h1 closed.\n") == alone
    assert read(name, text * 2) == alone


@pytest.mark.parametrize("name", [name for name in MEASURED if not name.endswith(".R.txt")])
def test_a_report_cut_at_any_line_gives_no_wrong_figure(name):
    def figures(result):
        return result.throughput_bps, result.sent, result.lost, result.reached

    lines = (RECORDINGS / name).read_text().splitlines(keepends=True)
    whole = read(name, "".join(lines))
    for end in range(0, len(lines), 1 + len(lines) // 60):
        try:
            results = read(name, "".join(lines[:end]))
        except MeshglassError:
            continue
        for part, full in zip(results, whole, strict=False):
            assert part.outcome == "failed" or figures(part) == figures(full), end
            assert part.path_mtu in (None, full.path_mtu)


def test_powstreams_list_of_files_points_to_its_summaries():
    with pytest.raises(MeshglassError, match=r"end in \.sum"):
        parse_output("owping", recording("owamp/powstream.txt"))
