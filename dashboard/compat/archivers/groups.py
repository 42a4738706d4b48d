"""The results that match no test, by the test that they would make."""

from collections import Counter, defaultdict
from datetime import datetime
from statistics import median
from typing import NamedTuple

from django.db import connection
from msgspec import Struct

from dashboard.compat.archivers import kept
from dashboard.compat.archivers.matching import hosts_at
from probes.centre.catalog import Catalog
from probes.pscheduler import traits
from probes.pscheduler.arrival import Arrival
from probes.units import format_seconds

_MOST_GROUPS, _MOST_STREAMS, _MOST_SHOWN = 200, 20_000, 100
_ROUND_S = (
    *(5, 10, 15, 20, 30),
    *(60 * minutes for minutes in (1, 2, 3, 5, 10, 15, 20, 30)),
    *(3600 * hours for hours in (1, 2, 3, 4, 6, 8, 12, 24, 48, 168, 720)),
)
_STREAMS = """
    WITH spaced AS (
        SELECT id, stream, time, extract(epoch FROM time - lag(time) OVER (PARTITION BY stream ORDER BY time)) AS gap
        FROM archivers_unmatched WHERE (%(group)s = '' OR "group" = %(group)s) AND id <= %(through)s),
      streams AS (
        SELECT max(id) AS id, count(*) AS results, min(time) AS first, max(time) AS last,
               percentile_disc(0.5) WITHIN GROUP (ORDER BY gap)::float8 AS gap
        FROM spaced GROUP BY stream ORDER BY 1 DESC LIMIT %(most)s)
    SELECT id, "group", arrival, why, results, first, last, gap FROM streams JOIN archivers_unmatched USING (id)
    ORDER BY id DESC"""


class Stream(NamedTuple):
    newest_id: int
    group: str
    sample: Arrival
    why: str
    results: int
    first: datetime
    last: datetime
    gap_s: float | None


class Path(Struct):
    source: str
    dest: str
    results: int
    last: datetime
    why: str


class Group(Struct):
    id: str
    through: int  # its newest result, so that a grid can be made of just what was shown
    kind: str
    task: str | None
    settings: dict[str, str]
    every: str | None
    results: int
    first: datetime
    last: datetime
    unknown: list[str]  # ends that no host has
    paths_in_all: int
    paths: list[Path]


def streams(group: str = "", through: int | None = None) -> list[Stream]:
    with connection.cursor() as cursor:
        cursor.execute(_STREAMS, {"group": group, "through": through or 2**62, "most": _MOST_STREAMS})
        return [Stream(row[0], row[1], kept.decode(row[2]), *row[3:]) for row in cursor.fetchall()]


def every_s(some: list[Stream]) -> float | None:
    """What the task says, or else the round interval nearest to the usual gap. Runs slip, so gaps vary."""
    if said := [one.sample.repeat_s for one in some if one.sample.repeat_s and one.sample.test_type != "latencybg"]:
        return min(max(round(median(said)), _ROUND_S[0]), _ROUND_S[-1])
    if not (gaps := [one.gap_s for one in some if one.gap_s for _ in range(min(one.results - 1, 10))]):
        return None
    usual = median(gaps)
    return min(_ROUND_S, key=lambda choice: max(choice / usual, usual / choice))


def _group(some: list[Stream], catalog: Catalog) -> Group:
    sample, counts, newest = some[0].sample, Counter[tuple[str, str]](), {}
    ends = [traits.ends_of(one.sample) for one in some]
    for one, (source, dest) in sorted(zip(some, ends, strict=True), key=lambda item: item[0].last):
        counts[source[0], dest[0]] += one.results
        newest[source[0], dest[0]] = one
    settings = traits.traits_of(sample)._asdict() | {"ip_version": traits.family_asked(sample)}
    interval_s = every_s(some)
    return Group(
        id=some[0].group,
        through=some[0].newest_id,
        kind=sample.result.kind or "",
        task=sample.task,
        settings={key: str(value) for key, value in settings.items() if value},
        every=format_seconds(interval_s) if interval_s else None,
        results=counts.total(),
        first=min(one.first for one in some),
        last=max(one.last for one in some),
        unknown=sorted({end[0] for pair in ends for end in pair if not hosts_at(end, catalog)})[:_MOST_SHOWN],
        paths_in_all=len(counts),
        paths=[Path(*key, counts[key], newest[key].last, newest[key].why) for key in sorted(counts)[:_MOST_SHOWN]],
    )


def groups(catalog: Catalog) -> list[Group]:
    """The largest first."""
    by_group = defaultdict(list)
    for stream in streams():
        by_group[stream.group].append(stream)
    largest = sorted(by_group.values(), key=lambda some: -sum(one.results for one in some))
    return [_group(some, catalog) for some in largest[:_MOST_GROUPS]]
