"""An experiment's verdict, on simulated runs whose truth is known."""

from collections import Counter

import numpy as np
import pytest
from msgspec.structs import replace

from benchmarks.verdicts import simulated
from probes.experiments.analysis import analyse
from probes.experiments.order import trials_of
from probes.experiments.reader import read_experiment
from probes.experiments.statistics import median_of, signed_rank_p, t_critical, t_tails
from probes.results import Delay, Effect, Pings, Result


def with_results(trials, chosen, **fields):
    return [replace(one, result=replace(one.result, **fields)) if chosen(one) else one for one in trials]


def verdict(*arguments, **options):
    return analyse(*simulated(*arguments, **options)).verdict


def test_the_statistics_agree_with_printed_tables():
    assert [t_critical(0.05, freedom) for freedom in (1, 5, 30)] == pytest.approx([12.706, 2.571, 2.042], abs=0.001)
    assert t_tails(3.169, 10) == pytest.approx(0.01, abs=0.0001)
    assert signed_rank_p(np.arange(1.0, 7)) == 2 / 64
    assert signed_rank_p(np.array([1.0, 2, 3, 4, 5, 6, 7, -8, 9, 10])) == pytest.approx(0.0488, abs=0.0001)
    ten = median_of(range(1, 11))
    assert (ten.value, ten.low, ten.high, round(ten.confidence, 3)) == (5.5, 2, 9, 0.979)
    assert (median_of([1, 2, 3]).confidence, median_of([1]).low, median_of([])) == (0.75, None, None)


def test_a_variant_against_itself_shows_no_real_difference_in_19_of_20():
    verdicts = [verdict([0, 0], seed, repeats=10) for seed in range(200)]

    assert Counter(one.kind for one in verdicts)["no-difference"] >= 190
    assert verdicts[0].headline.startswith("No real difference in throughput between v0 and v1")


def test_a_clear_lead_wins_whatever_the_load_does():
    verdicts = [verdict([0, 0.3], seed, repeats=10, drift=0.2) for seed in range(40)]

    assert Counter(one.best for one in verdicts)[(1,)] >= 38
    assert not any(one.best == (0,) or one.kind == "no-difference" for one in verdicts)


def test_two_that_are_alike_tie_ahead_of_a_third():
    found = verdict([1, 0, 1], 1, repeats=10)

    assert (found.kind, sorted(found.best)) == ("tie", [0, 2])


def test_a_steady_but_tiny_lead_is_not_named():
    design, trials = simulated([0, 0], 1, repeats=20)
    trials = [replace(one, result=Result(outcome="measured", throughput_bps=1e8 + 1e6 * one.variant)) for one in trials]

    assert analyse(design, trials).verdict.kind == "no-difference"


def test_two_repeats_are_too_few_either_way():
    assert {verdict(gains, 1, repeats=2).kind for gains in ([0, 0], [0, 3])} == {"too-few"}


def test_a_failed_run_is_not_a_slow_one():
    design, trials = simulated([0, 0], 1, repeats=12)
    trials = [
        replace(one, status="failed", result=None, problem="refused") if one.variant and one.round < 4 else one
        for one in trials
    ]

    found = analyse(design, trials)

    assert (found.verdict.kind, found.counted, found.left_out) == ("no-difference", 21, 3)
    assert found.verdict.details[-1] == "Left out: 3 runs that failed (3 of v1): refused."


def test_a_variant_whose_setting_did_not_take_is_neither_beaten_nor_equal():
    design, trials = simulated([1, 0], 1, repeats=10)
    ignored = [Effect("congestion", "v1", "cubic", False)]

    found = analyse(design, with_results(trials, lambda one: one.variant, effects=ignored))

    assert (found.verdict.kind, found.verdict.best) == ("too-few", ())
    assert "congestion was cubic, not v1" in found.verdict.details[-1]


def test_runs_that_all_carried_nothing_are_not_called_alike():
    design, trials = simulated([0, 0], 1, repeats=10)

    assert "carried nothing" in analyse(design, with_results(trials, bool, throughput_bps=0)).verdict.headline


def test_a_verdict_is_provisional_until_the_last_run():
    design, trials = simulated([0, 1], 1, repeats=12)
    trials[-2:] = [replace(one, status="waiting", result=None) for one in trials[-2:]]

    found = analyse(design, trials).verdict

    assert not found.final and found.headline.startswith("So far: v1 wins")


def test_paths_with_opposite_winners_get_no_one_verdict():
    design, trials = simulated([0, 1], 1, repeats=10, paths=2)
    trials = [replace(one, variant=1 - one.variant) if one.dest == "b1" else one for one in trials]

    found = analyse(design, trials)

    assert (found.verdict.kind, [path.verdict.best for path in found.paths]) == ("depends", [(1,), (0,)])


def measured(vary, rate_of, **fields):
    design, _ = read_experiment(f"{{paths: [a -> b], vary: {vary}, repeats: 8}}", None, ["a", "b"], 1)
    results = [Result(outcome="measured", throughput_bps=rate_of(one.spec), **fields) for one in design.variants]
    return design, analyse(design, [replace(x, status="done", result=results[x.variant]) for x in trials_of(design)])


def test_like_runs_prove_nothing_if_the_setting_could_not_be_checked():
    _, found = measured("{dscp: [0, 8]}", lambda _: 1e8)

    assert found.verdict.headline.endswith("nothing shows that dscp took effect.")


def test_a_sweep_marks_the_cells_that_the_window_holds_back():
    design, found = measured(
        "{streams: [1, 4], window: [64KiB, 256KiB, 4MiB]}",
        lambda spec: min(1e8, spec.window_bytes * spec.streams * 8 / 0.04),
        at_rest=Pings(20, 0, Delay.of([40.0])),
    )
    (path,) = found.paths

    assert path.heat_map.row_factor == "window"
    limited = [[cell.window_limited for cell in row] for row in path.heat_map.cells]
    assert limited == [[True, True], [True, False], [False, False]]
    assert design.variants[path.window.least].label == "4 streams, 256 KiB"
    assert path.window.levels_off


@pytest.mark.parametrize(("at_rest", "under_load", "is_said"), [(1, 6, False), (0, 6, True), (1, 20, True)])
def test_lost_pings_are_put_down_to_a_variant_only_beyond_chance(at_rest, under_load, is_said):
    pings = {"at_rest": Pings(20, at_rest), "under_load": Pings(100, under_load)}

    _, found = measured("{streams: [1, 2]}", lambda _: 1e8, **pings)

    assert any("pings were lost" in line for line in found.verdict.details) == is_said
