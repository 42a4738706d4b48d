"""Whether a measure changed at a moment. docs/comparing.md gives the reasons."""

import math
from collections.abc import Callable, Mapping
from typing import Literal

import numpy as np
from msgspec import Struct

from probes.comparing.blocks import (
    FEWEST_BLOCKS,
    Blocking,
    Samples,
    at_shared_times,
    blocking_for,
    blocks_of,
    level_of,
    typical,
)
from probes.comparing.measures import Measure
from probes.experiments.statistics import Estimate, Values, paired_p, t_tails, trimmed
from probes.units import plain

RISK = 0.05  # of any false alarm in one comparison of a pair
EARLIER_DAYS = 14
_FEWEST_EARLIER = 3
_UNUSUAL = 0.01
_AS_MUCH = 2 / 3  # of the difference
_NO_HINT = 0.2  # a p value
_DOUBTED = 2  # times the least change: one this large is not called "no real difference" for want of proof

ShiftKind = Literal["better", "worse", "changed", "same", "usual", "unclear", "too-few", "no-data"]
_Rarity = Literal["usual", "doubtful", "unusual"]
Earlier = Callable[[], Mapping[int, tuple[Samples, Samples]]]  # days back -> the same two spans then


class Shift(Struct, frozen=True):
    kind: ShiftKind
    sentence: str
    before: Estimate | None = None
    after: Estimate | None = None
    p_value: float | None = None


def _apart_p(before: Values, after: Values) -> float:
    """Yuen's test: Welch's, on trimmed means."""
    (one, one_error, one_freedom), (other, other_error, other_freedom) = trimmed(before), trimmed(after)
    if (variance := one_error**2 + other_error**2) < 1e-24:
        return float(math.isclose(one, other))
    freedom = variance**2 / (one_error**4 / one_freedom + other_error**4 / other_freedom)
    return t_tails((other - one) / math.sqrt(variance), max(1, round(freedom)))


def _is_step(times: list[Values], values: list[Values]) -> bool:
    """Whether most of the difference is left once the slope within the two sides is carried across the moment."""
    slopes = [
        (value[later] - value[first]) / (time[later] - time[first])
        for time, value in zip(times, values, strict=True)
        for first, later in [np.triu_indices(len(time), 1)]
    ]
    slope = np.median(np.concatenate(slopes))
    before, after = (value - slope * time for time, value in zip(times, values, strict=True))
    whole, left = np.median(values[1]) - np.median(values[0]), np.median(after) - np.median(before)
    return bool(whole and left / whole >= 0.6)


def _test(measure: Measure, sides: tuple[Samples, Samples], blocking: Blocking) -> tuple[float, bool] | None:
    """The p value and whether it looks like a step, or None with too few blocks."""
    blocks = [blocks_of(measure, side, blocking) for side in sides]
    if blocking == "times of day":
        gaps = measure.scale(blocks[1][1]) - measure.scale(blocks[0][1])
        gaps = gaps[~np.isnan(gaps)]
        return (paired_p(gaps), True) if len(gaps) >= FEWEST_BLOCKS else None
    times = [time[~np.isnan(time)] for time, _ in blocks]
    values = [measure.scale(value[~np.isnan(value)]) for _, value in blocks]
    return (_apart_p(*values), _is_step(times, values)) if min(map(len, values)) >= FEWEST_BLOCKS else None


def _difference(measure: Measure, sides: tuple[Samples, Samples]) -> float:
    before, after = measure.scale(np.array([typical(measure, side.values, side.weights) for side in sides]))
    return float(after - before)


def _among_earlier(measure: Measure, difference: float, earlier: Earlier) -> _Rarity | None:
    """The difference beside those of the same hours on earlier days. None: too few of them were measured."""
    then = {
        days: _difference(measure, sides)
        for days, sides in earlier().items()
        if min(len(side.values) for side in sides) >= 2
    }
    weekly = [gap for days, gap in then.items() if days % 7 == 0]
    if difference and weekly and all(_AS_MUCH <= gap / difference <= 2 for gap in weekly):
        return "usual"
    if len(then) < _FEWEST_EARLIER:
        return None
    centre, error, freedom = trimmed(np.array(list(then.values())))
    beyond = (difference - centre) * math.copysign(1, difference)
    if beyond > 0 and t_tails(beyond / max(error * math.sqrt(len(then) + 1), 1e-12), freedom) <= _UNUSUAL:
        return "unusual"
    as_large = sum(gap / difference >= _AS_MUCH for gap in then.values())
    return "usual" if as_large >= max(2, len(then) / 5) else "doubtful"


def _size(measure: Measure, before: float, after: float, sides: tuple[Samples, Samples]) -> float:
    """In units of the least change worth naming."""
    least = measure.least
    if measure.counts:
        least *= 100 / float(sides[after > before].weights.sum())
    return abs(after - before) / max(least, measure.least_share * min(abs(before), abs(after)), 1e-12)


def _blind_spot(measure: Measure, sides: tuple[Samples, Samples]) -> str:
    if not measure.counts:
        return ""
    least = 100 * measure.least / min(float(side.weights.sum()) for side in sides)
    return f" With this many {measure.counts}, a change of under {plain(min(least, 100), 2)}% would not show."


def _moved(measure: Measure, before: float, after: float) -> str:
    amount = ""
    if measure.unit == "ms":
        amount = f" by {measure.show(abs(after - before))},"
    elif measure.unit == "bit/s" and before:
        amount = f" by {plain(abs(after / before - 1) * 100, 3 if after < before / 20 else 2)}%,"
    verb = "rose" if after > before else "fell"
    return f"{measure.title} {verb}{amount} from {measure.show(before)} to {measure.show(after)}"


def _judge(
    measure: Measure, sides: tuple[Samples, Samples], blocking: Blocking, earlier: Earlier, risk: float
) -> tuple[ShiftKind, str, float | None]:
    before, after = (typical(measure, side.values, side.weights) for side in sides)
    both = f"{measure.show(before)} before and {measure.show(after)} after"
    if (tested := _test(measure, sides, blocking)) is None:
        need = f"Each side needs results in {FEWEST_BLOCKS} {blocking}; try a longer span."
        return "too-few", f"{measure.title}: {both}, from too few results to tell. {need}", None
    p_value, is_step = tested
    size, moved = _size(measure, before, after, sides), _moved(measure, before, after)
    if size < 1 or (p_value > _NO_HINT and size < _DOUBTED):
        return "same", f"No real difference: {both}.{_blind_spot(measure, sides)}", p_value
    rarity = None if blocking == "days" else _among_earlier(measure, _difference(measure, sides), earlier)
    if rarity == "usual":
        return "usual", f"{moved}, but the same hours of earlier days differed about as much.", p_value
    if p_value > risk:
        return "unclear", f"{moved}, but not steadily enough to rule out chance or a passing event.", p_value
    if rarity == "doubtful":
        return "unclear", f"{moved}, but earlier days varied too much to rule out chance.", p_value
    if not is_step and rarity is None:
        return "unclear", f"{moved}, but as a drift through both sides, not a step at the moment.", p_value
    doubt = ""
    if rarity is None and blocking != "days":
        cause = "the time of day" if blocking == "stretches" else "a change from day to day"
        doubt = f" Too few earlier days were measured to rule out {cause}."
    return "better" if (after > before) == measure.more_is_better else "worse", f"{moved}.{doubt}", p_value


def shift_of(measure: Measure, before: Samples, after: Samples, earlier: Earlier = dict, risk: float = RISK) -> Shift:
    """`earlier` is called only if there is a difference to explain."""
    blocking = blocking_for(min(before.end - before.start, after.end - after.start))
    levels = level_of(measure, before, blocking), level_of(measure, after, blocking)
    if empty := [name for name, level in zip(("before", "after"), levels, strict=True) if level is None]:
        return Shift("no-data", f"Nothing was measured {' or '.join(empty)}, so this cannot be compared.", *levels)
    sides = at_shared_times(before, after)
    if not len(sides[0].values):
        return Shift("too-few", "The two sides were measured at different times of day.", *levels)
    kind, sentence, p_value = _judge(measure, sides, blocking, earlier, risk)
    if sum(len(side.values) for side in sides) < len(before.values) + len(after.values):
        levels = level_of(measure, sides[0], blocking), level_of(measure, sides[1], blocking)
        sentence += " Only the times of day that both sides cover are compared."
    return Shift(kind, sentence, *levels, p_value)
