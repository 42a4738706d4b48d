"""One value for each path and day. Every median and percentile in a report is taken over these."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from dashboard.reports.measures import MEASURES, MSS_BYTES
from dashboard.reports.periods import DAY, Period
from dashboard.reports.scope import Scope
from probes.centre.catalog import SeriesInfo
from probes.errors import MeshglassError
from probes.mesh.model import Path
from probes.predict.models import mathis_bps
from probes.storage import daily

Values = NDArray[np.float32]  # a row for each path and a column for each day; NaN was not measured

MOST_PATH_DAYS = 20_000_000
SUMMARY_FIELDS = ("median", "p90", "p10", "mean", "paths", "measured_path_days", "path_days")

_READ_AT_ONCE = 1_000_000  # path-days
_ONE_WAY_FIRST, _ROUND_TRIP_FIRST = ("latency", "rtt"), ("rtt", "latency")
# Measure -> the stored figure, and the kinds of test that give it, the better first.
_SOURCES: dict[str, tuple[daily.Figure, tuple[str, ...]]] = {
    "loss": ("loss", _ONE_WAY_FIRST),
    "reachability": ("reachability", _ROUND_TRIP_FIRST),  # a stream cannot even start across a dead path
    "jitter": ("jitter", _ROUND_TRIP_FIRST),
    "reordering": ("reordering", _ONE_WAY_FIRST),
    "duplicates": ("duplicates", _ONE_WAY_FIRST),
    "burstiness": ("burstiness", _ONE_WAY_FIRST),
}


class PathDays(NamedTuple):
    paths: list[Path]
    values: Values


class _Reader(NamedTuple):
    series: Mapping[Path, Sequence[SeriesInfo]]
    days: Period

    def pooled(self, figure: daily.Figure, kind: str, paths: Sequence[Path]) -> Values:
        """Several tests of one kind on a path count as one."""
        rows = {x.id: row for row, path in enumerate(paths) for x in self.series.get(path, ()) if x.kind == kind}
        shape = (len(paths), self.days.days)
        if not rows:
            return np.full(shape, np.nan, np.float32)
        row_of = np.zeros(max(rows) + 1, np.int64)
        row_of[list(rows)] = list(rows.values())
        sums = daily.sums(figure, list(rows), *self.days)
        places = row_of[sums["series"]] * self.days.days + sums["day"]
        part, whole = (np.bincount(places, sums[name], math.prod(shape)) for name in ("part", "whole"))
        values: Values = np.divide(part, whole, np.full(len(part), np.nan), where=whole > 0).astype(np.float32)
        return values.reshape(shape)

    def first_of(self, figure: daily.Figure, kinds: Sequence[str], paths: Sequence[Path]) -> Values:
        """One way and there and back are never mixed in a value."""
        better, other = (self.pooled(figure, kind, paths) for kind in kinds)
        return np.where(np.isnan(better), other, better)

    def round_trips(self, paths: Sequence[Path]) -> Values:
        backs = [Path(dest, source, version) for source, dest, version in paths]
        rows = {path: row for row, path in enumerate(dict.fromkeys([*paths, *backs]))}
        one_way = self.pooled("delay", "latency", list(rows))
        summed = one_way[: len(paths)] + one_way[[rows[back] for back in backs]]
        summed[summed <= 0] = np.nan  # a clock stepped while only one way was measured
        direct = self.pooled("delay", "rtt", paths)
        return np.where(np.isnan(direct), summed, direct)

    def derived(self, paths: Sequence[Path]) -> Values:
        loss, rtt_ms = self.first_of("least_loss", _ONE_WAY_FIRST, paths) / 100, self.round_trips(paths)
        rtt_ms[rtt_ms <= 0] = np.nan
        mbps = mathis_bps(MSS_BYTES, 1, 1) / 1e6 / (rtt_ms * np.sqrt(loss))
        return np.where(loss == 1, np.float32(0), mbps)

    def read(self, measure: str, paths: Sequence[Path], *, any_protocol: bool) -> Values:
        if measure == "throughput":
            return self.pooled("any_rate" if any_protocol else "tcp", "throughput", paths)
        if measure in _SOURCES:
            return self.first_of(*_SOURCES[measure], paths)
        return self.round_trips(paths) if measure == "rtt" else self.derived(paths)


def check_size(paths: int, days: int) -> None:
    if paths * days > MOST_PATH_DAYS:
        raise MeshglassError(
            f"{paths:,} paths for {days:,} days is over the limit of {MOST_PATH_DAYS:,} path-days; "
            "shorten the period, or ask for fewer paths"
        )


def path_days(scope: Scope, measure: str, period: Period) -> PathDays:
    """Of the paths that are in the mesh, measured or not, and of those that have left it but have a value."""
    series = scope.series(["throughput"] if measure == "throughput" else _ONE_WAY_FIRST)
    paths = list(filter(scope.includes, series))
    check_size(len(paths), period.days)
    values = np.empty((len(paths), period.days), np.float32)
    step = max(1, _READ_AT_ONCE // max(1, len(paths)))
    for first in range(0, period.days if paths else 0, step):
        days = Period(period.start + first * DAY, period.start + min(first + step, period.days) * DAY)
        values[:, first : first + step] = _Reader(series, days).read(
            measure, paths, any_protocol=bool(scope.question.test)
        )
    kept = ~np.isnan(values).all(axis=1) | np.array([any(x.active for x in series[path]) for path in paths], bool)
    return PathDays([path for path, keep in zip(paths, kept, strict=True) if keep], values[kept])


def rounded(value: float) -> float:
    """To the digits that the stored figures hold."""
    return float(f"{value:.7g}")


def summary(values: Values) -> dict[str, Any]:
    """Nearest-rank percentiles, so each is a value that some path had on some day."""
    ordered = np.sort(values[~np.isnan(values)])
    count = len(ordered)
    counts = {"paths": len(values), "measured_path_days": count, "path_days": values.size}
    if not count:
        return dict.fromkeys(SUMMARY_FIELDS) | counts
    ranks = {"median": 50, "p90": 90, "p10": 10}
    found = {name: rounded(ordered[math.ceil(percent * count / 100) - 1]) for name, percent in ranks.items()}
    return found | {"mean": rounded(ordered.mean(dtype=np.float64))} | counts


def meaning(measure: str) -> str:
    return f"Each path has one value a day: {MEASURES[measure].of_a_day}"
