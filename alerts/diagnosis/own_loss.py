"""Loss that a host's own throughput test explains."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from probes.results import Result

_ALIKE = 0.25  # of the loss during tests

_Series = tuple[str | None, str | None, str | None, int | None]


def _series(one: Result) -> _Series:
    return one.source, one.dest, one.kind, one.ip_version


def _rate(results: Sequence[Result]) -> float:
    return sum(one.lost or 0 for one in results) / (sum(one.sent or 0 for one in results) or 1)


def without_own_loss(results: Iterable[Result]) -> list[Result]:
    """Only lossy results are marked, so leaving them out of a path that also loses between tests would clear it."""
    results = list(results)
    marked: dict[_Series, list[Result]] = defaultdict(list)
    for one in results:
        if one.during_throughput and one.time:
            marked[_series(one)].append(one)
    if not marked:
        return results
    first = {series: min(one.time for one in some if one.time) for series, some in marked.items()}
    between: dict[_Series, list[Result]] = defaultdict(list)
    for one in results:
        if not one.during_throughput and one.time and one.time > first.get(_series(one), one.time):
            between[_series(one)].append(one)
    explained = {series for series, some in marked.items() if _rate(between[series]) < _ALIKE * _rate(some)}
    return [one for one in results if not (one.during_throughput and _series(one) in explained)]
