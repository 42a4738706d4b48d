"""How often verdicts are right, on simulated runs and histories. No real packet is involved.

python -m benchmarks.verdicts [TRIALS [FIRST_SEED]]
"""

import math
import sys
import time
from collections import Counter
from collections.abc import Sequence
from typing import SupportsFloat

import numpy as np
from msgspec.structs import replace

from probes.comparing.blocks import DAY_S, Samples
from probes.comparing.measures import DELAY, LOSS, THROUGHPUT, Measure
from probes.comparing.shift import EARLIER_DAYS, RISK, ShiftKind, shift_of
from probes.experiments.analysis import analyse
from probes.experiments.design import Design, Trial, Variant
from probes.experiments.statistics import Estimate, Values, t_tails
from probes.mesh.model import ThroughputSpec
from probes.results import Result

BASE_BPS = 1e8
_MEASURES = THROUGHPUT, DELAY, LOSS  # of one comparison. A false alarm is one in any of them
_ALARMS = {"better", "worse"}
_PACKETS = 3000


def _wandering(chance: np.random.Generator, count: int, spread: float, memory: float) -> Values:
    steps = chance.normal(0, spread, count)
    for at in range(1, count):
        steps[at] = memory * steps[at - 1] + math.sqrt(1 - memory**2) * steps[at]
    return steps


def _noise(chance: np.random.Generator, count: int, size: float) -> Values:
    """Student's t with 3 degrees of freedom, and one run in 30 that loses 20 to 70%."""
    mishaps = np.where(chance.random(count) < 1 / 30, np.log(chance.uniform(0.3, 0.8, count)), 0)
    return size * chance.standard_t(3, count) + mishaps


def simulated(
    gains: Sequence[float], seed: int, repeats: int = 6, noise: float = 0.02, paths: int = 1, drift: float = 0.1
) -> tuple[Design, list[Trial]]:
    """Each variant is faster by its gain, under a load that wanders from run to run."""
    chance, labels = np.random.default_rng(seed), tuple(f"v{at}" for at in range(len(gains)))
    design = Design(
        name="Simulated",
        paths=tuple(("a", f"b{at}") for at in range(paths)),
        factors={"congestion": labels},
        variants=tuple(Variant(label=one, levels={"congestion": one}, spec=ThroughputSpec()) for one in labels),
        repeats=repeats,
        seed=seed,
    )
    order = [
        (round_, path, int(variant))
        for round_ in range(1, repeats + 1)
        for path in design.paths
        for variant in chance.permutation(len(gains))
    ]
    rates = BASE_BPS * np.exp(_wandering(chance, len(order), drift, 0.95) + _noise(chance, len(order), noise))
    return design, [
        Trial(
            number=at + 1,
            round=round_,
            source=source,
            dest=dest,
            variant=variant,
            status="done",
            result=Result(outcome="measured", throughput_bps=float(rates[at] * (1 + gains[variant]))),
        )
        for at, (round_, (source, dest), variant) in enumerate(order)
    ]


def _failing(design: Design, trials: Sequence[Trial]) -> tuple[Design, list[Trial]]:
    chance = np.random.default_rng([design.seed, 1])
    return design, [replace(one, status="failed", result=None) if chance.random() < 0.2 else one for one in trials]


def _names_one(design: Design, trials: Sequence[Trial]) -> bool:
    analysis = analyse(design, trials)
    return any(verdict.best for verdict in (analysis.verdict, *(path.verdict for path in analysis.paths)))


def _naive_differ(one: Values, other: Values) -> bool:
    """Student's t at 5%, as if every value were independent."""
    error = math.sqrt(one.var(ddof=1) / len(one) + other.var(ddof=1) / len(other))
    return bool(error) and t_tails((one.mean() - other.mean()) / error, min(200, len(one) + len(other) - 2)) < 0.05


def _rates(design: Design, trials: Sequence[Trial]) -> list[Values]:
    return [
        np.array([t.result.throughput_bps for t in trials if t.variant == at and t.result])
        for at in range(len(design.variants))
    ]


def _naive(design: Design, trials: Sequence[Trial]) -> tuple[bool, bool]:
    """Whether the highest and lowest means differ by t, and by 3%."""
    worst, *_, best = sorted(_rates(design, trials), key=np.mean)
    return _naive_differ(best, worst), bool(best.mean() > 1.03 * worst.mean())


def _line(title: str, *shares: SupportsFloat) -> None:
    print(f"| {title} | {' | '.join(f'{float(share):.1%}' for share in shares)} |", flush=True)


def _same_against_itself(seeds: range) -> None:
    print("\n| Equal variants | No real difference | Too few | False alarm | t test | Means 3% apart |")
    pairs = [(2, repeats, noise) for repeats in (10, 8, 6) for noise in (0.02, 0.05)]
    for variants, repeats, noise in (*pairs, (4, 6, 0.02), (12, 6, 0.02)):
        cases = [simulated([0] * variants, seed, repeats, noise) for seed in seeds]
        kinds = Counter(analyse(*case).verdict.kind for case in cases)
        counts = kinds["no-difference"], kinds["too-few"], kinds["winner"] + kinds["tie"]
        title = f"{variants} variants, {repeats} repeats, {noise:.0%} noise"
        _line(title, *np.array(counts) / len(seeds), *np.mean([_naive(*case) for case in cases], axis=0))
    print("\n| Equal variants | Any false alarm |")
    _line("a fifth of the runs fail", np.mean([_names_one(*_failing(*simulated([0, 0], seed))) for seed in seeds]))
    _line("4 paths, each and overall", np.mean([_names_one(*simulated([0, 0], seed, paths=4)) for seed in seeds]))
    cases = [simulated([0, 0], seed, 12, 0.05) for seed in seeds]
    looks = [any(_names_one(design, runs[:done]) for done in range(6, 25, 2)) for design, runs in cases]
    _line("12 repeats, looking after each round", np.mean(looks))


def _power(seeds: range) -> None:
    print(
        "\n| Names the winner | 5% | 10% | 25% | 100% | 10% called no difference | 25% | Bound too low | Wrong winner |"
    )
    for variants, repeats, noise in ((2, 6, 0.02), (2, 12, 0.02), (2, 6, 0.05), (2, 12, 0.05), (4, 6, 0.02)):
        ours, naive, missed, too_low, wrong = [], [], [], [], []
        for gain in (0.05, 0.1, 0.25, 1):
            cases = [simulated([gain] + [0] * (variants - 1), seed, repeats, noise) for seed in seeds]
            verdicts = [analyse(*case).verdict for case in cases]
            ours.append(np.mean([one.best == (0,) for one in verdicts]))
            bounds = [one.could_hide_percent or 0 for one in verdicts if one.kind == "no-difference"]
            missed.append(len(bounds) / len(seeds))
            too_low.append(sum(bound < 100 * gain for bound in bounds) / len(seeds))
            wrong.append(np.mean([bool(one.best) and 0 not in one.best for one in verdicts]))
            naive.append(np.mean([_naive(*case)[0] for case in cases]))
        _line(
            f"{variants} variants, {repeats} repeats, {noise:.0%} noise", *ours, *missed[1:3], max(too_low), max(wrong)
        )
        if (variants, noise) == (2, 0.02):
            _line("... by an unpaired t test", *naive)


def _holds(estimate: Estimate, truth: float) -> bool:
    return estimate.low is not None and estimate.high is not None and estimate.low <= truth <= estimate.high


def _coverage(seeds: range) -> None:
    print("\n| Intervals | Median: stated | held | with drift | Lead: held (95% stated) |")
    true_bps = BASE_BPS * math.exp(np.median(_noise(np.random.default_rng(0), 10**6, 0.05)))
    for repeats in (3, 6, 12):
        rows = []
        for seed in seeds:
            steady, drifting = (analyse(*simulated([0, 0.25], seed, repeats, 0.05, drift=x)) for x in (0, 0.1))
            medians = [median for one in (steady, drifting) if (median := one.paths[0].variants[0].throughput_bps)]
            lead = drifting.comparisons[0]
            gain, truth = lead.gain_percent, 25 if lead.leader else -20
            rows.append([medians[0].confidence or 0, *(_holds(one, true_bps) for one in medians), _holds(gain, truth)])
        _line(f"{repeats} repeats", *np.mean(rows, axis=0))


Sides = dict[int, tuple[Samples, Samples]]


def _measured(measure: Measure, chance: np.random.Generator, load: Values, factor: Values) -> Values:
    """A busier path is slower, queues for longer, and loses more packets, in bursts."""
    noise = _noise(chance, len(load), 0.02)
    if measure is THROUGHPUT:
        return np.asarray(BASE_BPS * np.exp(noise - load) * factor)
    if measure is DELAY:
        return np.asarray((20 + 2 * np.exp(3 * (load - noise))) * factor)
    bursts = chance.poisson(0.3 * np.exp(4 * load) * factor)
    return np.asarray(100 * bursts * chance.geometric(1 / 3, len(load)) / _PACKETS)


def history(
    seed: int, span_s: int, every_s: int, step: float = 0, measure: Measure = THROUGHPUT, flaw: str = ""
) -> Sides:
    """The two sides of a moment (0) and of the same time on earlier days.

    Load has a daily cycle and quiet weekends, and wanders over hours and over days.
    """
    chance = np.random.default_rng([seed, len(measure.name)])
    first = math.ceil(span_s / DAY_S)
    times = np.arange(-(first + EARLIER_DAYS) * DAY_S - span_s, span_s, every_s) + chance.uniform(0, every_s)
    days = times / DAY_S + chance.uniform(0, 7)
    hours = np.arange(times[0], times[-1] + 3600, 3600)
    wander = sum(_wandering(chance, len(hours), size, math.exp(-1 / h)) for size, h in ((0.04, 6), (0.02, 48)))
    load = 0.12 * np.sin(2 * math.pi * days) - 0.08 * (days % 7 < 2) + np.interp(times, hours, wander)
    values = _measured(measure, chance, load, np.where(times > 0, 1 + step, 1))
    weights = np.full(len(times), float(_PACKETS))
    if flaw == "hourly means":
        times, values, weights = (x.reshape(-1, 3600 // every_s).mean(axis=1) for x in (times, values, weights))
        weights *= 3600 // every_s
    kept = np.full(len(times), True)
    if flaw == "30% missing":
        kept = chance.random(len(times)) > 0.3
    elif flaw == "nights missing after":
        kept = (times < 0) | (np.sin(2 * math.pi * days) > -0.5)

    def side(start: float, back: int) -> Samples:
        moved = times + back * DAY_S
        own = kept & (moved >= start) & (moved < start + span_s)
        return Samples(start, start + span_s, moved, values, weights).only(own)

    return {back: (side(-span_s, back), side(0, back)) for back in (0, *range(first, first + EARLIER_DAYS))}


def judged(sides: Sides, measure: Measure = THROUGHPUT, with_earlier: bool = True) -> ShiftKind:
    earlier = {back: both for back, both in sides.items() if back and with_earlier}
    return shift_of(measure, *sides[0], earlier.copy, RISK / len(_MEASURES)).kind


_HISTORIES = (
    ("1 h, 5 min", 3600, 300, ""),
    ("6 h, 5 min", 6 * 3600, 300, ""),
    ("1 d, 5 min", DAY_S, 300, ""),
    ("1 d, 5 min", DAY_S, 300, "hourly means"),
    ("1 d, 5 min", DAY_S, 300, "30% missing"),
    ("1 d, 4 h", DAY_S, 4 * 3600, ""),
    ("7 d, 4 h", 7 * DAY_S, 4 * 3600, ""),
    ("7 d, 1 h", 7 * DAY_S, 3600, "nights missing after"),
)


def _false_alarms(seeds: range) -> None:
    print("\n| Nothing changed; each side, interval | False alarm | with no earlier days | Unclear | t test |")
    for title, span_s, every_s, flaw in _HISTORIES:
        rows = []
        for seed in seeds:
            stills = [(history(seed, span_s, every_s, 0, measure, flaw), measure) for measure in _MEASURES]
            kinds, alone = ({judged(*still, earlier) for still in stills} for earlier in (True, False))
            naive = any(_naive_differ(*(side.values for side in sides[0])) for sides, _ in stills)
            rows.append([bool(kinds & _ALARMS), bool(alone & _ALARMS), "unclear" in kinds, naive])
        _line(", ".join(filter(None, (title, flaw))), *np.mean(rows, axis=0))


def _changes_found(seeds: range) -> None:
    print("\n| Worse | Throughput -10% | -25% | -50% | Delay +5 ms | Loss x 10 | -10% called the same | -25% |")
    steps = (THROUGHPUT, -0.1), (THROUGHPUT, -0.25), (THROUGHPUT, -0.5), (DELAY, 0.23), (LOSS, 9)
    for title, span_s, every_s, flaw in _HISTORIES:
        kinds = np.array(
            [[judged(history(seed, span_s, every_s, step, one, flaw), one) for one, step in steps] for seed in seeds]
        )
        _line(", ".join(filter(None, (title, flaw))), *(kinds == "worse").mean(0), *(kinds[:, :2] == "same").mean(0))


def main(trials: int = 1000, first_seed: int = 10_000) -> None:
    print(f"Simulated data: {trials:,} trials for each figure.")
    for part in (_same_against_itself, _power, _coverage, _false_alarms, _changes_found):
        part(range(first_seed, first_seed + trials))
    large, began = simulated([0.01 * at for at in range(25)], 1, 10, paths=4), time.process_time()
    analyse(*large)
    print(f"\nAnalysing 1,000 runs (25 variants, 4 paths) took {1000 * (time.process_time() - began):.0f} ms of CPU.")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
