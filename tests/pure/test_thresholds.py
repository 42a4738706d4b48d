"""Limits as they are written, and the rules that judge by them. All results here are generated."""

import random

import msgspec
import pytest

from alerts.grids.judge import Context, Memory, crossed, judge
from benchmarks import alerting
from probes.mesh.document import MeshError
from probes.mesh.metrics import METRICS
from probes.mesh.model import Grid
from probes.mesh.reader import parse_mesh
from probes.results import OwnTest, Result
from probes.tools import traceroute
from tests.pure.test_judge import FAILED, delayed, lost, timeline
from tests.support import recording

MESH = """hosts: {a: 192.0.2.1, b: 192.0.2.2}
tests:
  owamp: {kind: latency, mesh: all}
  bulk: {kind: throughput, mesh: all}
  path: {kind: trace, mesh: all}
  web: {kind: http, from: a, to: b}
grids:
  g:
"""
TEST_OF = {"throughput": "bulk", "retransmits": "bulk", "route_changes": "path"}


def grid(metric, test=None, **settings):
    settings = {"test": test or TEST_OF.get(metric, "owamp"), "metric": metric, **settings}
    return parse_mesh(MESH + "".join(f"    {key}: {value}\n" for key, value in settings.items())).mesh.grids["g"]


def got(mbps):
    return Result(outcome="measured", throughput_bps=mbps * 1e6)


def traced(*hops):
    return Result(outcome="measured", reached=True, hops=[[f"192.0.2.{n}" for n in hop] for hop in hops])


def busy(count, share=0.3):
    return lost(count, during_throughput=OwnTest("a", share))


@pytest.mark.parametrize(
    ("metric", "written", "text", "good", "bad"),
    [
        ("throughput", "800Mbps", "800:", [800, 1e5], [799]),
        ("throughput", '"800 Mbit/s:"', "800:", [800], [799]),
        ("throughput", '"800:"', "800:", [800], [799]),
        ("throughput", '"@100M:1G"', "@100:1000", [99, 1001], [100, 1000]),
        ("throughput", "1:10Gbps", "1000:10000", [1000], [999, 10001]),
        ("delay", "5ms:40ms", "5:40", [5, 40], [4.9, 40.1]),
        ("delay", "~:40ms", "40", [-0.1, 40], [41]),
        ("delay", ":1s", "1000", [1000], [1001]),
        ("retransmits", "10:20", "10:20", [10, 20], [9, 21, 620]),  # not sixty-based
        ("retransmits", '"@10:20"', "@10:20", [9, 21], [10, 20]),
        ("retransmits", '"@10"', "@0:10", [11], [0, 10]),
        ("loss", "0:50ppm", "0.005", [0.005], [0.0051]),
        ("throughput", "70% of baseline", "700:", [700], [699]),
        ("throughput", "Baseline - 20%", "800:", [800], [799]),
        ("throughput", "50 % OF CAPACITY", "5000:", [5000], [4999]),
        ("delay", "baseline+5ms", "1005", [1005], [1006]),
        ("delay", "2x baseline + 1ms", "2001", [2001], [2002]),
        ("delay", "baseline - 5ms:baseline + 5ms", "995:1005", [995], [994, 1006]),
    ],
)
def test_limits_as_written(metric, written, text, good, bad):
    low_is_bad = METRICS[metric].low_is_bad
    stored = msgspec.json.decode(msgspec.json.encode(grid(metric, warning=written)), type=Grid)

    limits = stored.limits.resolved(1000, 10_000, low_is_bad)

    assert limits.range_text("warning", low_is_bad) == text
    assert [crossed(value, limits, low_is_bad) for value in good + bad] == ["ok"] * len(good) + ["warning"] * len(bad)


@pytest.mark.parametrize(
    ("metric", "settings", "problem"),
    [
        ("throughput", {"warning": "0:800Mbps"}, 'points the wrong way.*write "800 Mbit/s:"'),
        ("throughput", {"warning": "~:800Mbps"}, "points the wrong way"),
        ("throughput", {"warning": '"@800Mbps:"'}, "points the wrong way"),
        ("throughput", {"warning": "120% of baseline"}, "points the wrong way"),
        ("throughput", {"warning": '".5:"'}, "needs a unit"),
        ("throughput", {"warning": "800Mbps:"}, 'in quotes: warning: "800Mbps:"'),
        ("throughput", {"warning": "50% of baseline", "critical": "70% of baseline"}, "Swap them"),
        ("retransmits", {"warning": "@10:20"}, 'in quotes: warning: "@10:20"'),
        ("retransmits", {"warning": "20:10"}, "starts after it ends"),
        ("retransmits", {"warning": "1:2:3"}, "not a Nagios range"),
        ("retransmits", {"warning": '":"'}, "not a Nagios range"),
        ("delay", {"warning": "70% of baseline"}, "points the wrong way"),
        ("delay", {"warning": "50% of capacity"}, "only throughput"),
        ("delay", {"warning": "baseline plus 5"}, "not a relative limit"),
        ("delay", {"warning": "1e99x baseline"}, "out of range"),
        ("delay", {"background": "2ppm"}, "only to the loss"),
        ("loss", {"warning": '"1%:"'}, "points the wrong way"),
        ("loss", {"background": "1%"}, "below the limits"),
    ],
)
def test_limits_that_cannot_be_meant_are_refused(metric, settings, problem):
    with pytest.raises(MeshError, match=problem):
        grid(metric, **settings)


def test_a_memory_stored_by_the_last_release_still_reads():
    blob = msgspec.msgpack.encode(["warning", 60.0, 60.0, 0.5, None, [], [60], [3], [600], 0, 0])
    memory = msgspec.msgpack.decode(blob, type=Memory)

    assert timeline(grid("loss", warning="0.1%"), [lost(0)], memory) == "w"


def test_a_slow_decline_does_not_become_normal():
    rule, memory, states = grid("throughput", warning="70% of baseline"), Memory(), []
    for run in range(6 * 365):  # a year, losing a thousandth each run
        judge(memory, rule, rule.limits, got(1000 * 0.999**run), 14400 * (run + 1))
        states.append(memory.state)

    assert states[:5] == ["pending"] * 4 + ["ok"]
    assert set(states[360:]) == {"warning"}


@pytest.mark.parametrize(("days", "baseline"), [(2, 1000), (4, 9000)])
def test_only_a_lasting_improvement_raises_the_baseline(days, baseline):
    rule, memory = grid("throughput", warning="70% of baseline"), Memory()
    for run, mbps in enumerate([1000] * 11 + [9000] * 6 * days + [1000] * 30):
        judge(memory, rule, rule.limits, got(mbps), 14400 * (run + 1))

    assert memory.baseline.value == baseline


def test_a_fixed_limit_holds_while_the_baseline_is_learned_and_a_dead_path_teaches_nothing():
    rule = grid("throughput", warning="70% of baseline", critical="100Mbps")

    assert timeline(rule, [got(0)] * 6 + [got(900)] * 5 + [got(500)]) == "ccccccppppow"


def test_one_lost_packet_pages_nobody_unless_the_limit_is_zero():
    results = [lost(1), *[lost(0)] * 15, lost(1)]

    assert set(timeline(grid("loss"), results) + timeline(grid("loss", warning="0.001%"), results)) == {"o"}
    assert timeline(grid("loss", warning="0"), results[:1]) == "w"


def test_by_default_a_hard_fault_shows_at_once_and_its_repair_in_five_minutes():
    assert timeline(grid("loss"), [lost(0)] * 20 + [lost(30)] * 90 + [lost(0)] * 6)[19:] == "o" + "c" * 94 + "oo"


def test_a_faint_leak_is_caught_and_held_between_its_losses():
    letters = timeline(grid("loss"), ([lost(1)] + [lost(0)] * 35) * 40)  # 0.0046%

    assert set(letters[:150]) == {"o"} and set(letters[300:]) == {"w"}


def test_a_stray_packet_hours_before_does_not_slow_a_repair():
    assert timeline(grid("loss"), [lost(1)] + [lost(0)] * 120 + [lost(6)] * 3 + [lost(0)] * 5)[-2:] == "co"


@pytest.mark.parametrize(
    ("results", "expected"),
    [
        ([busy(30), busy(20), lost(0)], "ooo"),
        (([busy(30)] + [lost(0)] * 5) * 10, "o" * 60),
        ([busy(3)] * 22, "o" * 22),  # a round of tests
        ([busy(600)], "c"),
        ([busy(30, share=0.05)], "c"),  # more than was sent during the test
        ([busy(30, share=1)] * 3, "ooc"),
        ([busy(30), lost(0)] * 3, "oooocc"),
        ([busy(6, share=1)] * 32, "o" * 30 + "cc"),
    ],
)
def test_a_hosts_own_test_excuses_some_loss_but_hides_no_fault(results, expected):
    assert timeline(grid("loss"), [lost(0)] * 15 + results)[15:] == expected


def test_loss_that_is_excused_is_not_green_either_when_nothing_else_is_known():
    assert timeline(grid("loss"), [busy(30), lost(0)]) == "po"


def flapping(rule, results, every_s=60):
    memory, flags = Memory(), ""
    for result in results:
        judge(memory, rule, rule.limits, result, memory.time + every_s)
        flags += ".F"[memory.flapping]
    return flags


def test_flapping_starts_with_the_third_break_and_ends_after_a_steady_spell():
    cycle = [lost(60)] + [lost(0)] * 6

    assert "F" not in flapping(grid("loss"), [lost(0), *cycle * 2, *[lost(0)] * 40, *cycle])
    assert flapping(grid("loss"), [lost(0), *cycle * 3, *[lost(0)] * 20]) == "." * 15 + "F" * 20 + "." * 7
    assert "F" not in flapping(grid("loss", flap_detection="off"), cycle * 5)


def test_a_slow_test_stops_flapping_after_three_results():
    assert flapping(grid("throughput"), [got(900), FAILED] * 3 + [got(900)] * 5, 14400) == ".....FFFF.."


@pytest.mark.parametrize(
    ("traces", "changes"),
    [
        ([traced([1], [2], [9]), traced([1], [], [9]), traced([1], [2], [9])], 0),
        ([traced([1], [2, 3], [9]), traced([1], [2], [9]), traced([1], [3], [9])], 0),
        ([traced([1], [9]), traced([1], [], [9]), traced([1], [9])], 0),
        ([traced([1], [2], [9]), traced([1], [], [9]), traced([1], [3], [9])], 1),
        ([traced([1], [2], [9]), traced([1], [9])], 1),
        ([traced([1], [2], [4], [9]), traced([1], [3], [], [9]), traced([1], [3], [5], [9])], 1),
        ([traced([1], [2], [9]), traced([1], [3], [9])] * 2, 3),
    ],
)
def test_route_changes(traces, changes):
    memory = Memory()
    timeline(grid("route_changes"), traces, memory)

    assert memory.value == changes


@pytest.mark.parametrize(("first", "expected"), [("ecmp", "oo"), ("ecmp-fixed-flow", "ow")])
def test_recorded_load_balancing_is_no_route_change(first, expected):
    traces = [traceroute.parse(recording(f"traceroute/{name}.txt"))[0] for name in (first, "rerouted-asymmetric")]

    assert timeline(grid("route_changes"), traces) == expected


def test_a_route_change_leaves_with_the_window_and_tracepath_learns_balanced_hops():
    rule, memory, values = grid("route_changes"), Memory(), []
    for n in range(8):
        judge(memory, rule, rule.limits, traced([2 + n % 2], [9]), 600 * (n + 1), Context(flows_vary=True))
        values.append(memory.value)

    assert values == [0, 1, 1, 1, 1, 1, 1, 0]


def test_reachability():
    silent, refusing = (Result(outcome="measured", status="critical", time_ms=ms) for ms in (None, 3))

    assert timeline(grid("reachability"), [lost(599), lost(600), FAILED, delayed(1)]) == "ocfo"
    assert timeline(grid("reachability", "web"), [refusing, silent]) == "oc"
    assert timeline(grid("reachability", window="4m", warning='"75%:"'), [lost(0)] * 3 + [lost(600)] * 2) == "oooow"


def test_the_default_loss_rule_meets_its_targets_on_seeded_weeks():
    rule = alerting.meshglass()

    assert sum(alerting.false_pages(rule, seed=1, weeks=2)) <= 2
    assert alerting.share_within(alerting.faults(rule, 1, 0.01, 200, lasting=15), 2) >= 0.995
    assert alerting.share_within(alerting.faults(rule, 1, 0.001, 200, lasting=15), 15) >= 0.97


@pytest.mark.parametrize("rate", [2e-5, 1e-4])
def test_the_simulation_gives_the_same_when_it_judges_every_result(rate):
    losses = alerting.losses(random.Random(1), rate, 0, alerting.WEEK)

    changes = alerting.meshglass()(losses, alerting.WEEK)

    assert changes and changes == alerting.meshglass(skip_quiet=False)(losses, alerting.WEEK)


def test_a_dead_path_is_past_any_relative_limit_and_never_a_baseline():
    loss = grid("loss", warning="baseline + 0.1%", critical="baseline + 1%")
    speed = grid("throughput", warning="70% of baseline")

    assert timeline(loss, [lost(600)] * 20 + [lost(0)] * 10 + [lost(60)]) == "c" * 20 + "p" * 8 + "ooc"
    assert timeline(grid("loss", critical="2x baseline"), [lost(360)] * 5 + [lost(600)])[-2:] == "oc"
    assert timeline(speed, [got(0)] * 6 + [got(900)] * 5) == "wwwwwwppppo"
    assert timeline(grid("throughput", critical="50% of capacity"), [got(0), got(900)]) == "cf"


def test_unconfirmed_loss_is_confirmed_within_the_window_but_not_by_a_stray_packet_hours_later():
    def after(quiet, count):
        return timeline(grid("loss", confirm=2), [lost(0), lost(100), *[lost(0)] * quiet, lost(count)])[-1]

    assert (after(10, 100), after(120, 1)) == ("c", "o")
