"""Which variants are ahead, from throughputs paired by round. docs/comparing.md gives the reasons."""

import math
from typing import Literal

import numpy as np
from msgspec import Struct

from probes.experiments.analysed import Comparison, VerdictKind
from probes.experiments.statistics import Estimate, Values, centre_of, paired_p, t_critical, trimmed

Stage = Literal["running", "stopped", "finished"]

LEAST_PERCENT = 3.0  # a smaller difference is not worth naming
FEWEST_ROUNDS = 3
FEWEST_FOR_SAME = 5
USUAL_REPEATS = 6
MOST_ADVISED = 100
_FINAL_RISK, _EARLY_RISK = 0.025, 0.01
# Beyond these, "no real difference" would mislead even though nothing is proved.
_LEANING_PERCENT, _LARGE_PERCENT, _MOST_HIDDEN_PERCENT = 12.0, 20.0, 50.0
_EARLY_HIDDEN_PERCENT = 10.0
_MOST_ABSENT = 1 / 3


class Ranking(Struct, frozen=True, kw_only=True):
    kind: VerdictKind
    measured: tuple[int, ...] = ()  # the variants with enough runs to compare, the leader first
    best: tuple[int, ...] = ()
    comparisons: tuple[Comparison, ...] = ()  # the closest rival first
    could_hide_percent: float | None = None
    rounds_needed: int | None = None


def risk_of(stage: Stage, repeats: int) -> float:
    """A stop may have been prompted by the results, so it earns no more than any other early look."""
    return _FINAL_RISK if stage == "finished" else _EARLY_RISK / max(1, repeats - FEWEST_ROUNDS + 1)


def differences(logs: Values, one: int, other: int) -> Values:
    gaps: Values = logs[:, one] - logs[:, other]
    return gaps[~np.isnan(gaps)]


def _percent(log_ratio: float) -> float:
    return 100 * math.expm1(min(log_ratio, 30))


def _by_lead(logs: Values, variants: list[int]) -> list[int]:
    """Ordered by how they did against the others of the same round, so that a missed busy round is no advantage."""
    table = logs[:, variants]
    table = table[(~np.isnan(table)).sum(axis=1) > 1]
    if not len(table):
        return variants
    aligned = table - np.nanmedian(table, axis=1, keepdims=True)
    columns = [column[~np.isnan(column)] for column in aligned.T]
    leads = [centre_of(column).value if len(column) else -math.inf for column in columns]
    return [variants[place] for place in np.argsort(-np.array(leads), kind="stable")]


def _behind(p_values: dict[int, float], risk: float) -> set[int]:
    """Steps down: the risk is shared between all pairs of those still in the running."""
    if max(p_values.values()) <= risk:
        return set(p_values)  # to beat every rival is one claim, and is harder the more there are
    behind: set[int] = set()
    while True:
        pairs = math.comb(len(p_values) + 1 - len(behind), 2)
        if not (more := {other for other, p in p_values.items() if p * pairs <= risk} - behind):
            return behind
        behind |= more


def _rounds_needed(gaps: Values, risk: float) -> int | None:
    """For four chances in five of showing a difference of the size seen, or of 10% if that is more."""
    if len(gaps) < FEWEST_ROUNDS:
        return USUAL_REPEATS
    centre, error, _ = trimmed(gaps)
    spread, size = error * math.sqrt(len(gaps)), max(abs(centre), math.log(1.1))
    for rounds in range(max(USUAL_REPEATS, len(gaps) + 2), MOST_ADVISED + 1):
        if (t_critical(risk, rounds - 1) + t_critical(0.4, rounds - 1)) * spread <= size * math.sqrt(rounds):
            return rounds
    return None


def _comparison(leader: int, other: int, gaps: Values, p_value: float, real: bool) -> Comparison:
    centre = centre_of(gaps)
    gain = Estimate(_percent(centre.value))
    if centre.low is not None and centre.high is not None:
        low = max(centre.low, 0) if real else centre.low
        gain = Estimate(gain.value, _percent(low), _percent(centre.high), centre.confidence)
    return Comparison(leader=leader, other=other, rounds=len(gaps), gain_percent=gain, p_value=p_value, real=real)


def _hidden_percent(gaps: Values) -> float:
    centre = centre_of(gaps)
    return math.inf if centre.low is None or centre.high is None else _percent(max(centre.high, -centre.low))


def _leans(comparison: Comparison) -> bool:
    gain = comparison.gain_percent
    return gain.value >= (_LEANING_PERCENT if gain.low is not None and gain.low > 0 else _LARGE_PERCENT)


def _comparable(logs: Values) -> list[int]:
    """A variant that often fails where others run may be failing just when it would be slow."""
    present = ~np.isnan(logs)
    counts, rounds = present.sum(axis=0), present.any(axis=1).sum()
    return [int(at) for at in np.flatnonzero((counts >= FEWEST_ROUNDS) & (rounds - counts <= _MOST_ABSENT * rounds))]


def rank(logs: Values, stage: Stage, repeats: int, verdicts: int = 1) -> Ranking:
    """`logs` has a row for each round and a column for each variant: the log of its throughput, or NaN."""
    if np.isnan(logs).all():
        return Ranking(kind="no-data")
    if len(enough := _comparable(logs)) < 2:
        return Ranking(kind="too-few", measured=tuple(enough), rounds_needed=USUAL_REPEATS)

    leader, *others = measured = tuple(_by_lead(logs, enough))
    gaps = {other: differences(logs, leader, other) for other in others}
    p_values = {other: paired_p(gap) if len(gap) else 1.0 for other, gap in gaps.items()}
    worth_naming = {
        other for other, gap in gaps.items() if len(gap) and _percent(centre_of(gap).value) >= LEAST_PERCENT
    }
    behind = _behind(
        {other: p if other in worth_naming else 1.0 for other, p in p_values.items()},
        risk_of(stage, repeats) / verdicts,
    )
    comparisons = sorted(
        (_comparison(leader, other, gap, p_values[other], other in behind) for other, gap in gaps.items() if len(gap)),
        key=lambda comparison: comparison.gain_percent.value,
    )
    close = [other for other in others if other not in behind]
    if not close:
        return Ranking(kind="winner", measured=measured, best=(leader,), comparisons=tuple(comparisons))

    widest = max(close, key=lambda other: _hidden_percent(gaps[other]))
    hidden = _hidden_percent(gaps[widest])
    leaning = [comparison.other for comparison in comparisons if not comparison.real and _leans(comparison)]
    settled = (
        not leaning
        and min(len(gaps[other]) for other in close) >= FEWEST_FOR_SAME
        and hidden <= (_MOST_HIDDEN_PERCENT if stage == "finished" else _EARLY_HIDDEN_PERCENT)
    )
    kind: VerdictKind = "tie" if behind else "no-difference" if settled else "too-few"
    doubtful = gaps[leaning[-1] if leaning else widest]
    return Ranking(
        kind=kind,
        measured=measured,
        best=(leader, *close) if behind else (),
        comparisons=tuple(comparisons),
        could_hide_percent=hidden if math.isfinite(hidden) else None,
        rounds_needed=None if settled else _rounds_needed(doubtful, _FINAL_RISK / verdicts / len(close)),
    )
