"""Causes: the field's published cases written out as results, and faults planted in simulated networks."""

import math
from datetime import UTC, datetime, timedelta
from itertools import permutations

import pytest

from alerts.diagnosis.diagnose import diagnose
from benchmarks.causes import CAUSES, START, is_placed, observe, planted
from probes.facts import Facts
from probes.results import Delay, Result

NOON = datetime(2026, 3, 2, 12, tzinfo=UTC)


def result(kind, pair, minute, **fields):
    fields = {"outcome": "measured", **fields}
    return Result(kind=kind, source=pair[0], dest=pair[1], time=NOON + timedelta(minutes=minute), **fields)


def tcp(pair, mbps, retransmits, minute=0, **fields):
    return result("throughput", pair, minute, throughput_bps=mbps * 1e6, retransmits=retransmits, **fields)


def stream(pair, ms, minutes=range(30), lost=0):
    return [result("latency", pair, at, sent=600, lost=lost, delay_ms=Delay(ms, median=ms + 0.1)) for at in minutes]


def both_ways(pair, rtt_ms):
    return stream(pair, rtt_ms / 2) + stream(pair[::-1], rtt_ms / 2)


def trace(pair, minute, *hops, **fields):
    return result("trace", pair, minute, hops=[hop.split() for hop in hops], reached=True, **fields)


def causes(results, **options):
    return [one.cause for one in diagnose(results, **options)]


def test_washington_to_atlanta_is_a_lossy_link():
    runs = [tcp("wa", 0.252, 40), tcp("aw", 978, 0), tcp("av", 935, 0), tcp("va", 940, 0)]
    (found,) = diagnose(runs)
    assert (found.cause, found.pairs) == ("link-loss", [("w", "a")])


def test_917_out_and_45_in_is_a_firewall():
    (found,) = diagnose([tcp("so", 917, 0), tcp("os", 44.8, 70), *both_ways("so", 8.3)])
    assert (found.cause, found.hosts) == ("firewall", ["s"])


def test_tcp_17_udp_950_and_paced_826_is_a_policer():
    udp = result("throughput", "ab", 1, test="udp", throughput_bps=950e6, sent=800_000, lost=0)
    runs = [tcp("ab", 17, 60, test="bulk"), udp, tcp("ab", 826, 0, 2, test="paced")]
    assert causes(runs + both_ways("ab", 36)) == ["rate-limited"]


def test_a_16_mb_window_at_70_ms_ends_when_it_is_raised():
    runs = [tcp("ab", 1830 if at < 4 else 3500, 0, at) for at in range(8)] + both_ways("ab", 70)
    (found,) = diagnose(runs, facts={"a": Facts(tcp_write_max_bytes=2**24)})
    assert (found.cause, found.hosts, found.until) == ("window-limited", ["a"], NOON + timedelta(minutes=4))


@pytest.mark.parametrize("cpu", [99.0, None])
def test_from_1_5_to_8_gbps_is_a_slow_host(cpu):
    rates = [1500, 8000, 2600, 4100, 1900, 7000, 3200]
    assert causes([tcp("ab", x, 0, at, receiver_cpu_percent=cpu) for at, x in enumerate(rates)]) == ["cpu-limited"]


def test_9000_one_way_and_1500_back_is_a_mismatch():
    (found,) = diagnose([trace("ch", 0, "192.0.2.2", path_mtu=9000), trace("hc", 0, "192.0.2.1", path_mtu=1500)])
    assert (found.cause, found.pairs) == ("mtu", [("h", "c")])


def test_small_packets_pass_while_tcp_gets_nothing():
    assert causes([tcp("ab", 0, 5), tcp("ba", 940, 0), *both_ways("ab", 20)]) == ["mtu"]


def test_a_burst_a_step_and_a_new_trace_are_one_finding():
    delays = stream("ab", 10, range(15)) + stream("ab", 18, [15], lost=80) + stream("ab", 18, range(16, 30))
    traces = [trace("ab", at, "192.0.2.1" if at < 15 else "192.0.2.5", "192.0.2.9") for at in (0, 10, 20, 29)]
    (found,) = diagnose(delays + traces + stream("ba", 10))
    assert (found.cause, found.since) == ("route-change", NOON + timedelta(minutes=15))


def test_load_balancing_and_silent_hops_are_no_route_change():
    middles = ["192.0.2.1", "192.0.2.5", "", "192.0.2.1", "192.0.2.1", "192.0.2.5", "", "192.0.2.1"]
    assert causes([trace("ab", at, hop, "192.0.2.9") for at, hop in enumerate(middles)]) == []


@pytest.mark.parametrize(
    ("after", "expected"),
    [
        (None, ["host-down"]),
        ({"sent": 600, "lost": 600}, ["host-down"]),
        ({"outcome": "failed", "error": "timed out"}, ["host-down"]),
        ({"outcome": "failed", "error": "no owping", "error_code": "tool_missing"}, []),
    ],
)
def test_a_dead_host_is_no_lossy_link_and_a_broken_test_is_neither(after, expected):
    results = [x for pair in permutations("abc", 2) for x in stream(pair, 5, range(10 if "c" in pair else 30))]
    if after:
        results += [result("latency", pair, at, **after) for pair in ("ac", "bc", "ca", "cb") for at in range(10, 30)]
    assert causes(results) == expected


def test_a_collapse_that_fits_no_rule_is_unexplained():
    assert causes([tcp("ab", 940 if at < 5 else 100, 0, at) for at in range(10)]) == ["unexplained"]


@pytest.mark.parametrize("cause", CAUSES)
def test_each_planted_fault_is_one_finding_in_its_place(cause):
    world = planted([cause], 1, hosts=7)
    (found,) = diagnose(observe(world, sparse=True))
    assert found.cause == cause
    assert is_placed(world, world.faults[0], found)
    assert found.since.timestamp() == pytest.approx(START + 3000, abs=1800)
    assert found.evidence and found.cost and found.next_step


def test_faults_there_from_the_first_result_are_each_named():
    world = planted(["clock", "link-loss", "mtu"], 2, hosts=7, start=-math.inf)
    assert sorted(causes(observe(world))) == ["clock", "link-loss", "mtu"]


@pytest.mark.parametrize("cap_bps", [None, 2e9])
def test_a_healthy_mesh_of_mixed_hosts_has_no_finding(cap_bps):
    assert diagnose(observe(planted([], 3, hosts=7), cap_bps=cap_bps)) == []


def test_a_trace_whose_last_answer_went_missing_is_no_route_change():
    routes = [("192.0.2.1", "192.0.2.9")] * 5 + [("192.0.2.1", "", "192.0.2.9")] + [("192.0.2.1", "192.0.2.9")] * 2
    assert causes([trace("ab", at, *hops) for at, hops in enumerate(routes)]) == []


def test_a_link_that_is_narrow_both_ways_is_one_finding():
    hops = {"ab": ("192.0.2.1", "192.0.2.9"), "ba": ("192.0.2.10", "192.0.2.2")}
    traces = [trace(pair, at, *hops[pair], path_mtu=9000 if at < 3 else 1500) for pair in hops for at in range(6)]
    (found,) = diagnose(traces)
    assert (found.cause, found.pairs) == ("mtu", [("a", "b"), ("b", "a")])


def test_a_narrow_link_that_says_so_only_one_way_is_one_finding():
    runs = [tcp("ab", 940 if at < 3 else 0, 0, at) for at in range(6)]
    traces = [trace("ba", at, "192.0.2.1", path_mtu=9000 if at < 3 else 1500) for at in range(6)]
    (found,) = diagnose(runs + traces + both_ways("ab", 20))
    assert "black hole" in found.summary


def test_a_fault_that_is_back_is_not_hidden_by_a_longer_spell_before():
    runs = [tcp("ab", 0 if 2 <= at < 10 or at >= 27 else 940, 0, at) for at in range(29)]
    (found,) = diagnose(runs + both_ways("ab", 20))
    assert (found.cause, found.until) == ("mtu", None)


def test_tests_that_did_badly_at_one_moment_are_no_fault():
    runs = [tcp(pair, 940 if at < 5 else 40, 70 * (at == 5), at) for pair in ("ab", "cb") for at in range(6)]
    assert causes(runs) == []


@pytest.mark.parametrize(("first_refusal", "expected"), [(10, ["host-down"]), (29, []), (0, [])])
def test_a_service_is_down_if_it_once_ran_and_refuses_for_longer_than_a_restart(first_refusal, expected):
    refused = {"outcome": "failed", "error": "Connection refused", "error_code": "connect_failed"}
    results = both_ways("ab", 5)
    for pair in ("ac", "bc", "ca", "cb"):
        results += stream(pair, 5, range(first_refusal))
        results += [result("latency", pair, at, **refused) for at in range(first_refusal, 30)]
    assert causes(results) == expected


def test_a_busy_host_that_resends_a_little_on_a_short_path_is_no_firewall():
    runs = [tcp("ab", 100 if at < 3 else 55, 40 * (at >= 3), at, duration_s=1) for at in range(8)]
    assert causes(runs + both_ways("ab", 0.03)) == []
    assert causes(runs + both_ways("ab", 3)) == ["firewall"]


def test_a_path_not_traced_since_a_reroute_clears_no_link():
    old = {"ac": ("192.0.2.1", "192.0.2.5", "192.0.2.9"), "ad": ("192.0.2.1", "192.0.2.5", "192.0.2.13")}
    traces = [trace(pair, at, *hops) for pair, hops in old.items() for at in range(4)]
    traces += [trace("ac", at, "192.0.2.1", "192.0.2.21", "192.0.2.9") for at in range(4, 8)]
    (found,) = diagnose(traces)
    assert [link.end for link in found.suspects] == ["192.0.2.5"]


def test_a_route_that_moves_back_at_once_ends_its_finding():
    def routes(at):
        return ("192.0.2.21", "192.0.2.25", "192.0.2.9") if at in (5, 6) else ("192.0.2.1", "192.0.2.5", "192.0.2.9")

    (found,) = diagnose([trace("ab", at / 2, *routes(at)) for at in range(12)])
    assert (found.cause, found.until) == ("route-change", NOON + timedelta(minutes=3.5))
