"""Loss that a host's own throughput test explains."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import pairwise
from statistics import median, median_low

from msgspec.structs import replace

from alerts.diagnosis.observed import packets, pair_of, when
from alerts.diagnosis.runs import is_queued, run_loss
from probes.results import Result

_ALIKE = 0.25  # of the loss during tests
_ENOUGH_FREE = 0.25  # of a series' results
_FAR_WORSE = 8
_SET_UP_S = 3

_Series = tuple[str | None, str | None, str | None, int | None]


def _series(one: Result) -> _Series:
    return one.source, one.dest, one.kind, one.ip_version


def _rate(results: Sequence[Result]) -> float:
    lost, sent = packets(results)
    return lost / (sent or 1)


def _seconds(result: Result) -> float:
    return when(result).timestamp()


def _is_own(series: list[Result], runs: list[Result]) -> bool:
    """`runs` are the throughput tests of either end. Both are in order of time."""
    marked = [one for one in series if one.during_throughput]
    every_s = median([_seconds(b) - _seconds(a) for a, b in pairwise(series)] or [0])
    starts = [_seconds(run) for run in runs]
    reach_s = every_s + max((run.duration_s or 0 for run in runs), default=0) + _SET_UP_S

    def meanwhile(first: Result, last: Result) -> list[Result]:
        return runs[bisect_left(starts, _seconds(first) - reach_s) : bisect_left(starts, _seconds(last) + _SET_UP_S)]

    during = meanwhile(marked[0], marked[-1])
    span = [one for one in series if when(marked[0]) <= when(one) <= when(marked[-1])]
    began, ended = _seconds(span[0]) - every_s, _seconds(span[-1])
    overlaps = (min(ended, _seconds(x) + (x.duration_s or every_s)) - max(began, _seconds(x)) for x in during)
    if sum(map(is_queued, span)) > max(1, len(span) / 2) and sum(max(0, s) for s in overlaps) < (ended - began) / 2:
        return False  # the queue outlasts the tests
    if sum(not meanwhile(one, one) for one in series) >= _ENOUGH_FREE * len(series):
        between = [one for one in series if not one.during_throughput and when(one) > when(marked[0])]
        return _rate(between) < _ALIKE * _rate(marked)
    # Tests run nearly always, so all loss is marked. A bad link costs probes the same share as it does the tests.
    losses = defaultdict(list)
    for run in [run for run in during if pair_of(run) == pair_of(marked[0])] or during:
        losses[run.test].append(run_loss(run))
    return max(map(median_low, losses.values()), default=0) > _FAR_WORSE * _rate(span)


def without_own_loss(results: Iterable[Result]) -> list[Result]:
    """Only lossy results are marked, so leaving them out of a path that also loses between tests would clear it."""
    results = list(results)
    series: dict[_Series, list[Result]] = {_series(one): [] for one in results if one.during_throughput and one.time}
    if not series:
        return results
    runs: dict[str | None, list[Result]] = defaultdict(list)
    for one in results:
        if one.time and one.kind == "throughput":
            runs[one.source].append(one)
            runs[one.dest].append(one)
        elif one.time and (key := _series(one)) in series:
            series[key].append(one)
    own = {
        key
        for key, some in series.items()
        if some and _is_own(sorted(some, key=when), sorted(runs[key[0]] + runs[key[1]], key=when))
    }
    return [
        replace(one, during_throughput=None) if one.during_throughput else one
        for one in results
        if not (one.during_throughput and _series(one) in own)
    ]
