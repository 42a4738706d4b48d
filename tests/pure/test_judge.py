import pytest
from hypothesis import given
from hypothesis import strategies as st

from alerts.grids.judge import Memory, judge, state_at
from probes.mesh.model import Grid, Limits
from probes.results import Delay, Result, StoppedBy

FAILED = Result(outcome="failed", error="refused")


def grid(metric="loss", limits=None, **settings):
    settings = {"stale_after_s": 180, "window_s": 900 if metric == "loss" else 0, **settings}
    return Grid(name="g", title="g", test="t", metric=metric, limits=limits or Limits(0.1, 1), **settings)


def lost(count, sent=600, **fields):
    return Result(outcome="measured", sent=sent, lost=count, **fields)


def delayed(ms, **fields):
    return lost(0, delay_ms=Delay(median=ms), **fields)


def timeline(rule, results, memory=None):
    """The first letter of the state after each result, a minute apart."""
    memory, letters = memory or Memory(), ""
    for result in results:
        judge(memory, rule, rule.limits, result, memory.time + 60)
        letters += memory.state[0]
    return letters


@pytest.mark.parametrize(("count", "state"), [(6, "o"), (7, "w"), (60, "w"), (61, "c")])
def test_loss_must_exceed_a_limit_to_cross_it(count, state):
    assert timeline(grid(), [lost(count, 6000)]) == state


@pytest.mark.parametrize(("mbps", "state"), [(800, "o"), (799.9, "w"), (100, "w"), (99.9, "c"), (0, "c")])
def test_throughput_must_fall_below_a_limit_to_cross_it(mbps, state):
    result = Result(outcome="measured", throughput_bps=mbps * 1e6)

    assert timeline(grid("throughput", Limits(800, 100)), [result]) == state


def test_a_hard_fault_shows_with_the_next_result_however_long_the_window():
    assert timeline(grid(window_s=3600), [lost(0)] * 60 + [lost(30)])[-2:] == "oc"


def test_a_dead_path_shows_at_once_even_with_few_packets_to_a_result():
    assert timeline(grid(limits=Limits(10, 50)), [lost(0, 5)] * 15 + [lost(5, 5)])[-2:] == "oc"


def test_bursts_that_keep_coming_confirm_each_other():
    assert timeline(grid(confirm=2), ([lost(0)] * 5 + [lost(300)]) * 2)[-1] == "c"


def test_a_short_run_does_not_outweigh_long_ones():
    assert timeline(grid(), [lost(0, 6000)] * 3 + [lost(10, 20)]) == "oooo"


def test_a_repair_clears_in_five_results():
    assert timeline(grid(), [lost(60)] * 15 + [lost(0)] * 6)[14:] == "cccccoo"


def test_one_packet_lost_after_a_repair_does_not_bring_the_fault_back():
    assert timeline(grid(), [lost(60)] * 5 + [lost(0)] * 5 + [lost(1)])[-2:] == "oo"


def test_a_faint_leak_is_not_taken_for_a_repair_between_its_losses():
    leak = ([lost(1)] + [lost(0)] * 6) * 20

    assert set(timeline(grid(limits=Limits(0.01, 1), window_s=3600), leak)) == {"w"}


def test_loss_leaves_with_the_window():
    assert timeline(grid(limits=Limits(0, 1), window_s=180), [lost(1)] + [lost(0)] * 3) == "wwwo"


def test_min_lost_spares_a_stray_packet_but_not_a_dead_path():
    rule = grid(limits=Limits(0, 0), min_lost=3)

    assert timeline(rule, [lost(1), lost(1), lost(1)]) == "ooc"
    assert timeline(rule, [lost(2, 2)]) == "c"


@pytest.mark.parametrize(
    ("delays", "expected"),
    [
        ([5, 99, 5, 99, 99, 5, 5], "oooocco"),
        ([5, 20, 99, 20, 99], "oowww"),  # bad by turns is never OK
        ([5, 20, 99, 99], "oowc"),
        ([20, 5, 99, 5, 5], "wwwwo"),
    ],
)
def test_confirm_needs_results_in_a_row(delays, expected):
    assert timeline(grid("delay", Limits(10, 50), confirm=2), map(delayed, delays)) == expected


def test_a_clean_result_does_not_confirm_the_burst_before_it():
    assert timeline(grid(confirm=2), [lost(0), lost(60), lost(0), lost(60)]) == "oooc"


def test_failures_are_confirmed_too_and_the_next_measurement_stands_at_once():
    assert timeline(grid(confirm=2), [lost(0), FAILED, lost(0), FAILED, FAILED, lost(0)]) == "oooofo"


@pytest.mark.parametrize(
    ("metric", "result"),
    [
        ("loss", FAILED),
        ("loss", lost(0, sent=0)),
        ("loss", lost(0, sent=1, host_dropped=599)),
        ("delay", lost(600)),
        ("delay", lost(0)),
        ("delay", delayed(-50)),
        ("delay", delayed(5000, clock_trusted=False)),
        ("jitter", lost(0)),
        ("retransmits", Result(outcome="measured", throughput_bps=1)),
    ],
)
def test_what_was_not_measured_is_neither_green_nor_red(metric, result):
    assert timeline(grid(metric), [result]) == "f"


def test_a_bad_clock_does_not_spoil_the_loss_figure():
    assert timeline(grid(), [delayed(-50, clock_trusted=False)]) == "o"


@pytest.mark.parametrize(
    ("reached", "mark", "state"), [(True, None, "o"), (False, None, "w"), (False, "!X", "w"), (False, "!H", "c")]
)
def test_routes(reached, mark, state):
    stop = mark and StoppedBy(1, "192.0.2.1", mark)
    trace = Result(outcome="measured", hops=[["192.0.2.1"]], reached=reached, stopped_by=stop)

    assert timeline(grid("route", Limits()), [trace]) == state


def test_after_a_silence_the_old_state_is_not_defended():
    rule, memory = grid("delay", Limits(10, 50), confirm=3), Memory()
    timeline(rule, [delayed(5)], memory)

    assert (state_at(memory, rule, 240), state_at(memory, rule, 241)) == ("ok", "stale")
    judge(memory, rule, rule.limits, delayed(99), 1000)
    assert memory.state == "critical"


@given(st.lists(st.one_of(st.just(FAILED), st.integers(0, 600).map(lost), st.just(lost(0)))), st.integers(1, 3))
def test_bad_or_failed_results_in_a_row_are_never_green(results, confirm):
    letters = timeline(grid(confirm=confirm), results)

    for end in range(confirm, len(results) + 1):
        if all(result is FAILED or result.lost > 100 for result in results[end - confirm : end]):
            assert letters[end - 1] != "o"


def test_a_long_window_keeps_every_packet_in_bounded_memory():
    rule, memory = grid(limits=Limits(50, 60), window_s=86400), Memory()

    timeline(rule, [lost(1)] * 1000, memory)

    assert (sum(memory.amounts), sum(memory.weights)) == (1000, 600_000)
    assert len(memory.times) <= 60
