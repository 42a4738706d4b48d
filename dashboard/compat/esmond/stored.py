"""What the esmond API reads from storage. A test's results are in a series, or else wait among the unmatched."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from datetime import UTC, datetime, timedelta
from typing import Any, Literal, NamedTuple

from django.conf import settings
from django.db import connection
from django.db.models import Max
from msgspec.structs import replace

from dashboard.compat.archivers import kept
from dashboard.compat.archivers.models import Unmatched
from probes.centre.catalog import SeriesInfo
from probes.errors import MeshglassError
from probes.esmond.query import Span
from probes.esmond.summaries import Rollup
from probes.results import Result
from probes.storage import read, rollups
from probes.storage.arrays import array_parameter
from probes.storage.tables import LATENCY, TABLE_OF

Runs = Literal["any", "measured", "failed"]

MOST_READ = 200_000
_AT_ONCE = 2000
_FAILED = "(body ->> 'outcome' = 'failed' OR body @> '{\"status\": \"critical\"}')"
_CONDITIONS: dict[str, dict[Runs, str]] = {
    "latency": {"measured": "error IS NULL", "failed": "error IS NOT NULL"},
    "throughput": {"measured": "bps IS NOT NULL", "failed": "bps IS NULL"},
    # check_traceroute counts no paths in a test that is listed but has no hops, and calls that OK.
    "trace": {"measured": "jsonb_path_exists(body, '$.hops[*][*]')", "failed": _FAILED},
    "service": {"measured": f"NOT {_FAILED}", "failed": _FAILED},
}
# Storing the fuller result tallies its loss again.
_UNTALLY = """WITH gone AS ({} RETURNING series_id, ts, own_test_host, lost)
    UPDATE mishap SET amount = amount - lost FROM gone WHERE mishap.series_id = gone.series_id AND kind = 'own_test'
      AND mishap.ts = date_bin('1 hour', gone.ts, 'epoch') AND detail = own_test_host"""
_ROLLED_UP: dict[Runs, str] = {"any": "true", "measured": "results > failed", "failed": "failed > 0"}


class Newest(NamedTuple):
    time: float
    figures: int  # a hash, alike where one result went into several series


def _bounds(span: Span) -> tuple[datetime, datetime]:
    """Our times have fractions, so the last second counts up to the next."""
    start = datetime.fromtimestamp(span.start, UTC)
    return start, datetime.fromtimestamp(span.end, UTC) + timedelta(microseconds=999_999)


def _rows(query: str, parameters: Sequence[Any]) -> list[Any]:
    with connection.cursor() as cursor:
        cursor.execute(query, parameters)
        return list(cursor.fetchall())


def results(series: SeriesInfo | None, streams: Sequence[str], span: Span) -> Iterator[Result]:
    """Oldest first, and read only as far as they are wanted."""
    start, end = _bounds(span)
    after = start - timedelta(microseconds=1)
    for _ in range(MOST_READ // _AT_ONCE):
        if series:
            until = end + timedelta(microseconds=1) if end < datetime.max.replace(tzinfo=UTC) else end
            page = [entry.result for entry in read.page([series], after, until, (series.id, after), _AT_ONCE)]
        else:
            rows = Unmatched.objects.filter(stream__in=streams, time__gt=after, time__lte=end).order_by("time")
            page = [kept.decode(blob).result for blob in rows.values_list("arrival", flat=True)[:_AT_ONCE]]
        yield from page
        if len(page) < _AT_ONCE:
            return
        after = page[-1].time or end
    raise MeshglassError(f"that needs more than the limit of {MOST_READ:,} results; ask for a shorter time")


def at(series: SeriesInfo | None, streams: Sequence[str], times: Sequence[int]) -> dict[int, Result]:
    moments = [datetime.fromtimestamp(time, UTC) for time in times]
    if not moments:
        return {}
    if series is None:
        rows = Unmatched.objects.filter(stream__in=streams, time__in=moments)
        return {int(row.time.timestamp()): kept.decode(row.arrival).result for row in rows}
    table = TABLE_OF[series.kind]
    query = f"""SELECT ts, {", ".join(table.columns)} FROM {table.name}
        WHERE series_id = %s AND ts >= %s AND ts <= %s AND ts = ANY(%s::timestamptz[])"""
    found = _rows(query, [series.id, min(moments), max(moments), moments])
    return {int(time.timestamp()): replace(table.from_row(row), kind=series.kind) for time, *row in found}


def withdraw(series: Sequence[SeriesInfo], streams: Sequence[str], time: int) -> None:
    """Make way for a fuller result of the same run. That takes its place in the history, and is not judged again."""
    moment = datetime.fromtimestamp(time, UTC)
    Unmatched.objects.filter(stream__in=streams, time=moment).delete()
    with connection.cursor() as cursor:
        for info in series:
            query = f"DELETE FROM {TABLE_OF[info.kind].name} WHERE series_id = %s AND ts = %s"
            cursor.execute(_UNTALLY.format(query) if TABLE_OF[info.kind] is LATENCY else query, [info.id, moment])


def newest(series: Iterable[SeriesInfo], runs: Runs, span: Span, now: datetime) -> dict[int, Newest]:
    """Of each series that has such a run in that time."""
    by_table: dict[str, list[int]] = defaultdict(list)
    for info in series:
        by_table[TABLE_OF[info.kind].name].append(info.id)
    start, end = _bounds(span)
    found: dict[int, Newest] = {}
    for table, ids in by_table.items():
        figures = "concat(sent, ' ', lost, d_min, d_median, d_max, error)" if table == "latency" else "body::text"
        found |= _newest(table, ids, _CONDITIONS[table].get(runs, "true"), figures, start, end)
        expired = now - settings.KEEP_RAW
        if table == "latency" and start < expired and (rest := [one for one in ids if one not in found]):
            day = start.replace(hour=0, minute=0, second=0)
            figures = "concat(sent, ' ', lost, d_min, d_median, d_max)"
            found |= _newest(rollups.DAILY, rest, _ROLLED_UP[runs], figures, day, min(end, expired))
    return found


def _newest(table: str, ids: list[int], which: str, figures: str, start: datetime, end: datetime) -> dict[int, Newest]:
    query = f"""SELECT id, ts, hashtext(figures) FROM unnest(%s::int[]) AS wanted(id), LATERAL (
        SELECT ts, {figures} AS figures FROM {table} WHERE series_id = wanted.id AND ts >= %s AND ts <= %s AND {which}
        ORDER BY ts DESC LIMIT 1) found"""
    rows = _rows(query, [array_parameter(ids, "int"), start, end])
    return {series_id: Newest(time.timestamp(), hashed) for series_id, time, hashed in rows}


def last_failures(series: Iterable[SeriesInfo]) -> dict[int, float]:
    """From the tally, since a healthy series would have to be read to its beginning."""
    query = """SELECT id, last FROM unnest(%s::int[]) AS wanted(id), LATERAL (
        SELECT last FROM mishap WHERE series_id = wanted.id AND kind = 'failed'
        ORDER BY ts DESC, last DESC LIMIT 1) found"""
    rows = _rows(query, [array_parameter([info.id for info in series], "int")])
    return {series_id: time.timestamp() for series_id, time in rows}


def newest_unmatched(streams: Sequence[str], runs: Runs, span: Span) -> dict[str, float]:
    if not streams:
        return {}
    rows = Unmatched.objects.filter(stream__in=streams, time__range=_bounds(span))
    if runs != "any":
        rows = rows.extra(where=["position(%s::bytea in arrival) > 0"], params=[f'"outcome":"{runs}"'.encode()])
    return {stream: time.timestamp() for stream, time in rows.values_list("stream").annotate(Max("time"))}


def rolled_up(series: SeriesInfo, window_s: int, span: Span, now: datetime) -> list[Rollup]:
    """The windows whose results may have expired. Rollups serve only windows of whole hours."""
    start, end = _bounds(span)
    expired = now - settings.KEEP_RAW
    if TABLE_OF[series.kind].name != "latency" or not window_s or window_s % 3600 or start >= expired:
        return []
    table = rollups.HOURLY if window_s % 86400 else rollups.DAILY
    window = f"date_bin('{window_s:d} s', ts, 'epoch')"
    query = f"""SELECT date_part('epoch', start)::bigint, {", ".join(Rollup._fields[1:])} FROM (
        SELECT {window} AS start, {rollups.AGGREGATES} FROM {table}
        WHERE series_id = %s AND ts >= %s AND ts <= %s AND {window} < %s GROUP BY 1) merged ORDER BY 1 LIMIT %s"""
    return list(map(Rollup._make, _rows(query, [series.id, start, end, expired, MOST_READ])))
