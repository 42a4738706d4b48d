"""Before against after, on simulated histories with a daily cycle."""

from collections import Counter

import numpy as np
import pytest

from benchmarks.verdicts import history, judged
from probes.comparing.blocks import DAY_S, Samples
from probes.comparing.measures import DELAY, LOSS, THROUGHPUT
from probes.comparing.shift import shift_of


def kinds(span_s, step, measure=THROUGHPUT, flaw=""):
    return Counter(judged(history(seed, span_s, 1800, step, measure, flaw), measure) for seed in range(30))


def side(start, values, packets=600):
    times = np.linspace(start, start + 3600, len(values), endpoint=False)
    return Samples(start, start + 3600, times, np.array(values, float), np.full(len(values), float(packets)))


@pytest.mark.parametrize(("span_s", "flaw"), [(6 * 3600, ""), (DAY_S, ""), (7 * DAY_S, "nights missing after")])
def test_the_daily_cycle_is_not_a_change(span_s, flaw):
    found = kinds(span_s, 0, flaw=flaw)

    assert found["better"] + found["worse"] <= 1


@pytest.mark.parametrize(
    ("measure", "step", "kind"), [(THROUGHPUT, -0.5, "worse"), (THROUGHPUT, 1, "better"), (DELAY, 0.5, "worse")]
)
def test_a_step_is_found_with_its_sign(measure, step, kind):
    assert kinds(DAY_S, step, measure)[kind] >= 28


def test_a_side_with_no_results_is_not_the_same():
    assert shift_of(LOSS, side(-3600, [0] * 60), side(0, [])).kind == "no-data"
    assert shift_of(LOSS, side(-3600, [0] * 60), side(0, [0] * 2)).kind == "too-few"


def test_one_burst_is_not_a_lasting_change():
    assert shift_of(LOSS, side(-3600, [0] * 60), side(0, [0] * 59 + [50])).kind == "unclear"


def test_no_loss_seen_still_leaves_an_interval():
    found = shift_of(LOSS, side(-3600, [0] * 60), side(0, [0] * 60))

    assert (found.kind, found.after.value, found.after.high) == ("same", 0, pytest.approx(100 * 3 / 36_000))
    assert found.sentence.endswith("a change of under 0.022% would not show.")


def test_a_steady_drift_is_not_put_down_to_the_moment():
    rising = np.linspace(20, 40, 120)

    assert "drift" in shift_of(DELAY, side(-3600, rising[:60]), side(0, rising[60:])).sentence
