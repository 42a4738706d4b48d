"""Change points: when a symptom began and ended."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

from alerts.diagnosis.observed import when
from probes.results import Result

_MOMENT, _LEAST_BLUR = timedelta(seconds=5), timedelta(seconds=30)


@dataclass(frozen=True)
class Episode:
    """The results of one path that show a symptom."""

    results: list[Result]
    until: datetime | None  # the first result after it
    whole: bool  # the path has no other results

    @property
    def since(self) -> datetime:
        return when(self.results[0])


def episode(results: Sequence[Result], shows: Sequence[bool]) -> Episode | None:
    """The stretch with the highest cumulative sum (Page's test), so that a stray result does not set the onset."""
    best, total, start, span = 0.0, 0.0, 0, (0, 0)
    for index, shown in enumerate(shows):
        if total <= 0:
            total, start = 0, index
        total += 1 if shown else -0.5
        if shown and total >= best:
            best, span = total, (start, index + 1)
    if not best:
        return None
    if len(shows) > 1 and shows[-2] and shows[-1]:  # a fault that is back matters more than a longer one that ended
        span = start, len(shows)
    showing = [results[index] for index in range(*span) if shows[index]]
    return Episode(showing, when(results[span[1]]) if results[span[1] :] else None, len(showing) == len(results))


def extent(episodes: Iterable[Episode]) -> tuple[datetime, datetime | None]:
    """Of a fault seen on several paths. The earliest tenth of them may be strays."""
    every = list(episodes)
    ends = [one.until for one in every if one.until]
    return sorted(one.since for one in every)[len(every) // 10], max(ends) if len(ends) == len(every) else None


def blur(results: Sequence[Result], most: timedelta) -> timedelta:
    """How far either side of an event probes may show it: two and a half results of the slowest, in order of time."""
    last: dict[tuple[str | int | None, ...], datetime] = {}
    gaps: dict[tuple[str | None, str | None], list[timedelta]] = defaultdict(list)
    for one in results:
        if one.kind in ("latency", "rtt"):
            if (series := (one.kind, one.test, one.source, one.dest, one.ip_version)) in last:
                gaps[one.kind, one.test].append(when(one) - last[series])
            last[series] = when(one)
    slowest = max((sorted(some)[len(some) // 2] for some in gaps.values()), default=most)
    return min(most, max(_LEAST_BLUR, 2.5 * slowest))


def is_repeated(episodes: Iterable[Episode]) -> bool:
    """One odd result is no fault, unless it is all that there is; nor are ones scattered in time, or of one moment."""
    every = list(episodes)
    lasting = any(len(one.results) > 1 or one.whole for one in every)
    newest = [one.since for one in every if one.until is None]
    return lasting or (bool(newest) and max(newest) - min(newest) > _MOMENT)
