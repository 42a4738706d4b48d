"""esmond's summaries: one value for each window of time."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from math import sqrt
from typing import Any, NamedTuple

from probes.esmond.events import SHAPES
from probes.esmond.values import event_types, value_of
from probes.results import HISTOGRAM_BUCKET_MS, Delay, Kind, Result

_NAMES = {
    "minimum": "min",
    "percentile-25": "p25",
    "median": "median",
    "mean": "mean",
    "percentile-75": "p75",
    "percentile-95": "p95",
    "maximum": "max",
}
_SHARES = {"percentile-25": 0.25, "median": 0.5, "percentile-75": 0.75, "percentile-95": 0.95}
_ROLLED_UP = {
    "packet-count-sent": "sent",
    "packet-count-lost": "lost",
    "packet-duplicates": "duplicates",
    "packet-reorders": "reordered",
}


class Rollup(NamedTuple):
    """A window's row of the latency rollups, by the names of their columns."""

    start: int
    results: int
    failed: int
    sent: int | None
    lost: int | None
    duplicates: int | None
    reordered: int | None
    d_min: float | None
    d_p25: float | None
    d_median: float | None
    d_p75: float | None
    d_p95: float | None
    d_max: float | None


class Window(NamedTuple):
    start: int
    runs: int  # failed ones included
    value: Any  # None if no run gave one


def windows(event_type: str, summary_type: str, window_s: int, results: Iterable[Result]) -> Iterator[Window]:
    """Of results in order of time. Window 0 is each run alone."""

    def start_of(result: Result) -> int:
        time = int(result.time.timestamp()) if result.time else 0
        return time - time % window_s if window_s else time

    for start, group in groupby(results, start_of):
        runs = list(group)
        yield Window(start, len(runs), summary(event_type, summary_type, runs))


def summary(event_type: str, summary_type: str, results: Sequence[Result]) -> Any:
    if summary_type == "statistics":
        timed = [one for one in results if one.delay_ms and event_type in event_types(one.kind or "plugin")]
        return statistics(timed) if timed else None
    pairs = [(result, value) for result in results if (value := value_of(event_type, result)) is not None]
    if not pairs:
        return None
    if SHAPES[event_type] == "rate":
        return sum(result.lost or 0 for result, _ in pairs) / sum(result.sent or 0 for result, _ in pairs)
    if SHAPES[event_type] == "histogram":
        merged: Counter[str] = Counter()
        for _, histogram in pairs:
            merged.update(histogram)
        return dict(merged)
    total = round(sum(value for _, value in pairs), 4)
    return total / len(pairs) if summary_type == "average" else total


def statistics(results: Sequence[Result]) -> dict[str, Any]:
    """Of results that have delays. A figure that they cannot all give is left out."""
    delays = [result.delay_ms or Delay() for result in results]
    columns = {name: [getattr(delay, field) for delay in delays] for name, field in _NAMES.items()}
    arrived = [max(1, (result.sent or 0) - (result.lost or 0)) for result in results]
    figures: dict[str, float] = {}
    for name, column in columns.items():
        if None in column:
            continue
        # As in the rollups, a quantile of several runs with no histogram is the mean of theirs.
        weights = arrived if name == "mean" else [1] * len(column)
        mean = sum(value * weight for value, weight in zip(column, weights, strict=True)) / sum(weights)
        figures[name] = min(column) if name == "minimum" else max(column) if name == "maximum" else mean
    modes = {}
    if all(result.histogram for result in results) and (buckets := _buckets(results, figures)):
        figures |= _spread(buckets) | (_quantiles(buckets) if len(results) > 1 else {})
        most = max(count for _, count in buckets)
        modes = {"mode": [ms for ms, count in buckets if count == most]}
    return {name: round(value, 4) for name, value in figures.items()} | modes


def _buckets(results: Sequence[Result], figures: dict[str, float]) -> list[tuple[float, int]]:
    """In order. A bucket is known by its outer edge, which can lie beyond every delay in it."""
    low, high = figures.get("minimum", float("-inf")), figures.get("maximum", float("inf"))
    counts: Counter[int] = Counter()
    for result in results:
        for bucket, count in result.histogram or ():
            counts[bucket] += count
    merged: Counter[float] = Counter()
    for bucket, count in counts.items():
        merged[round(min(max(bucket * HISTOGRAM_BUCKET_MS, low), high), 4)] += count
    return sorted((+merged).items())


def _spread(buckets: list[tuple[float, int]]) -> dict[str, float]:
    total = sum(count for _, count in buckets)
    mean = sum(ms * count for ms, count in buckets) / total
    variance = sum((ms - mean) ** 2 * count for ms, count in buckets) / total
    return {"variance": variance, "standard-deviation": sqrt(variance)}


def _quantiles(buckets: list[tuple[float, int]]) -> dict[str, float]:
    """NIST's method, as esmond has it: rank p(n + 1), interpolated."""
    total = sum(count for _, count in buckets)

    def at(rank: int) -> float:
        for ms, count in buckets:
            if (rank := rank - count) <= 0:
                return ms
        return buckets[-1][0]

    ranks = {name: divmod(share * (total + 1), 1) for name, share in _SHARES.items()}
    return {name: at(int(k)) + part * (at(int(k) + 1) - at(int(k))) for name, (k, part) in ranks.items()}


def is_rolled_up(event_type: str, kind: Kind) -> bool:
    return event_type in event_types(kind) and event_type != "time-error-estimates"


def of_rollup(event_type: str, summary_type: str, row: Rollup) -> Window:
    """Rollups have no histogram and no mean, and their quantiles are the means of their runs'."""
    value: Any = None
    if summary_type == "statistics":
        figures = {name: getattr(row, f"d_{field}", None) for name, field in _NAMES.items()}
        value = {name: round(ms, 4) for name, ms in figures.items() if ms is not None} or None
    elif SHAPES[event_type] == "rate":
        value = row.lost / row.sent if row.sent and row.lost is not None else None
    elif SHAPES[event_type] == "integer" and row.sent:
        total = getattr(row, _ROLLED_UP[event_type.removesuffix("-bidir")])
        value = total / (row.results - row.failed) if total is not None and summary_type == "average" else total
    return Window(row.start, row.results, value)
