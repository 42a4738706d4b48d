"""When each series was up and down, kept for ever as spans of Unix seconds in its daily rollups.

A result speaks for the time since the one before it, or after a gap for one `every`. An hour's results replace only the
time that they speak for, so they may come late and in any order.
"""

from collections import defaultdict
from collections.abc import Collection, Sequence
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from django.db import connection

from probes.centre.catalog import Catalog, SeriesInfo
from probes.storage.arrays import array_parameter, binary_cursor

LATE_SHARE = 1.75  # of `every`: a result this long after the last is after a gap, not just late
# A result in which packets were really put to the test.
PROBED = "sent > 0 AND coalesce(host_dropped, 0) <= sent"
SPAN_COLUMNS = ("up", "down")
# For an UPDATE of `old` from `new`, whose word holds for the time that it has `spoken` for.
UPDATE_SPANS = ", ".join(
    f"{name} = nullif(coalesce(old.{name} - new.spoken, '{{}}') + coalesce(new.{name}, '{{}}'), '{{}}')"
    for name in SPAN_COLUMNS
)

_USUAL_S, _LONGEST_S = 60, 6 * 3600
_HOUR, _DAY = timedelta(hours=1), timedelta(days=1)

Span = tuple[float, float]  # the start is in it and the end is not


class Uptime(NamedTuple):
    up: list[Span]
    down: list[Span]  # where the two overlap, this holds


def speaks_for_s(catalog: Catalog, series: SeriesInfo | None) -> int:
    test = catalog.mesh.tests.get(series.test) if series else None
    return min(_LONGEST_S, round(test.every_s)) if test else _USUAL_S


def extend(catalog: Catalog, hour: datetime, day: datetime, series: Collection[int]) -> None:
    """Add an hour's results to their day's rows, which must exist."""
    by_every = defaultdict(list)
    for number in sorted(series):
        by_every[speaks_for_s(catalog, catalog.series.get(number))].append(number)
    with connection.cursor() as cursor:
        for every_s, numbers in by_every.items():
            # The next hour's first result is read too: a late one here changes the time that it speaks for.
            reach = timedelta(seconds=LATE_SHARE * every_s + 1)
            cursor.execute(
                f"""UPDATE latency_daily old SET {UPDATE_SPANS}
                    FROM unnest(%s::int[]) due(id), LATERAL (
                      SELECT range_agg(span) AS spoken,
                             range_agg(span) FILTER (WHERE {PROBED} AND lost <= sent / 2) AS up,
                             range_agg(span) FILTER (WHERE {PROBED} AND lost > sent / 2) AS down
                      FROM (SELECT *, int8range(CASE WHEN at - lag(at) OVER past <= {int(LATE_SHARE * every_s)}
                                                THEN lag(at) OVER past ELSE at - {every_s} END, at) AS span
                            FROM (SELECT *, floor(date_part('epoch', ts))::int8 AS at FROM latency
                                  WHERE series_id = due.id AND ts >= '{hour - reach}' AND ts < '{hour + _HOUR + reach}'
                            ) near WINDOW past AS (ORDER BY ts)) spans
                      WHERE ts >= '{hour}') new
                    WHERE old.series_id = due.id AND old.ts = '{day}' AND new.spoken IS NOT NULL""",
                [array_parameter(numbers, "int")],
            )


def between(series: Sequence[int], start: float, end: float) -> dict[int, Uptime]:
    """Cut to the range, and in order. A series that has none is left out."""
    found: dict[int, Uptime] = defaultdict(lambda: Uptime([], []))
    # A day's spans may reach into the days on either side.
    first, last = datetime.fromtimestamp(start, UTC) - 2 * _DAY, datetime.fromtimestamp(end, UTC) + _DAY
    with binary_cursor() as cursor:
        cursor.execute(
            f"""SELECT id, is_down, lower(span), upper(span) FROM unnest(%s::int[]) id, LATERAL (
                  SELECT range_agg(up) AS up, range_agg(down) AS down FROM latency_daily
                  WHERE series_id = id AND ts > '{first}' AND ts < '{last}') merged,
                LATERAL (VALUES (false, up), (true, down)) side(is_down, spans),
                unnest(spans * int8multirange(int8range({int(start)}, {int(end)}))) span ORDER BY 1, 3""",
            [array_parameter(series, "int")],
        )
        for number, is_down, since, until in cursor.fetchall():
            found[number][is_down].append((since, until))
    return dict(found)
