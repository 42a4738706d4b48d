"""Successive results are alike, so only blocks of them count as separate evidence."""

import math
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from probes.comparing.measures import Measure
from probes.experiments.statistics import CONFIDENCE, Estimate, Values, median_of, t_critical

DAY_S = 86400
FEWEST_BLOCKS = 4
_BLOCKS, _MOST_DAY_BLOCKS = 6, 10
_THIN = 0.3  # of the results that a usual time of day has

Blocking = Literal["stretches", "times of day", "days"]


@dataclass(frozen=True)
class Samples:
    """One measure on one side. Times are seconds from the moment."""

    start: float
    end: float
    times: Values
    values: Values
    weights: Values  # for a share, the packets or checks behind each value
    grain_s: float = 0  # how much time one value may stand for

    def only(self, kept: NDArray[np.bool_]) -> "Samples":
        return replace(self, times=self.times[kept], values=self.values[kept], weights=self.weights[kept])


def blocking_for(shorter_s: float) -> Blocking:
    return "days" if shorter_s >= FEWEST_BLOCKS * DAY_S else "times of day" if shorter_s >= DAY_S else "stretches"


def _time_of_day(side: Samples) -> NDArray[np.int64]:
    return (side.times % DAY_S // (DAY_S / _BLOCKS)).astype(np.int64)


def at_shared_times(before: Samples, after: Samples) -> tuple[Samples, Samples]:
    """Without the times of day that one side lacks, or a side that missed its nights would seem to have changed."""
    if any(side.end - side.start < DAY_S or side.grain_s > DAY_S / _BLOCKS for side in (before, after)):
        return before, after
    counts = [np.bincount(_time_of_day(side), minlength=_BLOCKS) for side in (before, after)]
    shared = np.all([count >= _THIN * np.median(count[count > 0]) for count in counts], axis=0)
    return before.only(shared[_time_of_day(before)]), after.only(shared[_time_of_day(after)])


def typical(measure: Measure, values: Values, weights: Values) -> float:
    return float(np.average(values, weights=weights) if measure.counts else np.median(values))


def blocks_of(measure: Measure, side: Samples, blocking: Blocking) -> tuple[Values, Values]:
    """Each block's mean time and typical value. An empty block has NaN."""
    length, since = side.end - side.start, side.times - side.start
    if blocking == "times of day":
        count, places = _BLOCKS, _time_of_day(side).astype(float)
    elif blocking == "days":
        size = math.ceil(length // DAY_S / _MOST_DAY_BLOCKS) * DAY_S
        count, places = int(length // size), since // size
    else:
        count, places = _BLOCKS, since // (length / _BLOCKS)
    times, values = np.full(count, np.nan), np.full(count, np.nan)
    for block in range(count):
        if (own := np.minimum(places, count - 1) == block).any():
            times[block], values[block] = side.times[own].mean(), typical(measure, side.values[own], side.weights[own])
    return times, values


def level_of(measure: Measure, side: Samples, blocking: Blocking) -> Estimate | None:
    """The side's median or pooled share, with an interval from its blocks."""
    if not len(side.values):
        return None
    value = typical(measure, side.values, side.weights)
    blocks = blocks_of(measure, side, blocking)[1]
    blocks = blocks[~np.isnan(blocks)]
    around = median_of(blocks.tolist())
    if around is None or around.low is None or around.high is None:
        return Estimate(value)
    if not measure.counts:
        return Estimate(value, min(around.low, value), max(around.high, value), around.confidence)
    reach = t_critical(1 - CONFIDENCE, len(blocks) - 1) * float(blocks.std(ddof=1)) / math.sqrt(len(blocks))
    unseen = 100 * 3 / float(side.weights.sum())  # none of n still allows 3 in n
    return Estimate(value, max(0.0, value - reach), min(100.0, value + max(reach, unseen)), CONFIDENCE)
