"""One series over time, in few enough points to draw, with its peaks and gaps intact."""

import math
from datetime import datetime, timedelta
from itertools import pairwise
from typing import Any

from django.conf import settings
from django.db import connection
from msgspec import Struct

from probes.centre.catalog import SeriesInfo
from probes.storage import rollups
from probes.storage.tables import TABLE_OF
from probes.storage.uptime import LATE_SHARE

MAX_POINTS = 5000
_WANTED_POINTS = 750
_HOUR_S, _DAY_S = 3600, 86400
_BUCKETS_S = (5, 10, 30, 60, 120, 300, 600, 1800, _HOUR_S, 3 * _HOUR_S, _DAY_S)

_LATENCY_POINT = """results, failed, sent, lost, 100.0::float8 * lost / nullif(sent, 0) AS loss_percent,
    worst_loss AS worst_loss_percent, d_min AS min_ms, d_p25 AS p25_ms, d_median AS median_ms,
    d_p75 AS p75_ms, d_max AS max_ms"""
_THROUGHPUT_POINT = """count(*) AS results, count(*) - count(bps) AS failed, avg(bps) AS throughput_bps,
    min(bps) AS min_bps, max(bps) AS max_bps, avg(retransmits)::float8 AS retransmits,
    min(retransmits) AS min_retransmits, max(retransmits) AS max_retransmits"""
_SERVICE_POINT = """count(*) AS results, count(body -> 'error') AS failed,
    count(*) FILTER (WHERE body ->> 'status' <> 'ok') AS bad, avg((body -> 'time_ms')::float8) AS time_ms,
    min((body -> 'time_ms')::float8) AS min_ms, max((body -> 'time_ms')::float8) AS max_ms"""


class History(Struct):
    bucket_s: int  # 0: every result is its own point
    points: list[dict[str, Any]]
    gaps: list[tuple[datetime, datetime]]  # between the points on either side


def _bucket_s(span_s: float, every_s: float) -> int:
    if span_s / every_s <= _WANTED_POINTS:
        return 0
    wanted = span_s / _WANTED_POINTS
    return next((size for size in _BUCKETS_S if size >= wanted), math.ceil(wanted / _DAY_S) * _DAY_S)


def _latency_source(start: datetime, bucket_s: int, now: datetime) -> tuple[str, int]:
    """The coarsest table that has the detail wanted, unless only a coarser one still has the data."""
    slack = timedelta(minutes=1)  # so that "the last 7 days" still counts as within 7 days
    if start + slack < now - settings.KEEP_HOURLY or bucket_s >= _DAY_S:
        return rollups.up_to_date(rollups.DAILY, now), max(1, math.ceil(bucket_s / _DAY_S)) * _DAY_S
    if start + slack < now - settings.KEEP_RAW or bucket_s >= 1800:
        return rollups.up_to_date(rollups.HOURLY, now), max(1, math.ceil(bucket_s / _HOUR_S)) * _HOUR_S
    return rollups.RAW, bucket_s


def _add_values(points: list[dict[str, Any]], time: str, parameters: list[Any]) -> None:
    """Each point's `values`: label -> [mean, least, greatest]."""
    values: dict[datetime, dict[str, list[float]]] = {point["time"]: point.setdefault("values", {}) for point in points}
    with connection.cursor() as cursor:
        cursor.execute(
            f"""SELECT {time}, key, avg(value::float8), min(value::float8), max(value::float8)
                FROM service, jsonb_each(body -> 'values')
                WHERE series_id = %s AND ts >= %s AND ts < %s GROUP BY 1, 2""",
            parameters,
        )
        for moment, label, *numbers in cursor.fetchall():
            values.get(moment, {})[label] = numbers


def history(
    series: SeriesInfo, every_s: float, start: datetime, end: datetime, now: datetime, bucket_s: int | None = None
) -> History:
    if bucket_s is None:
        bucket_s = _bucket_s((end - start).total_seconds(), every_s)
    source = TABLE_OF[series.kind].name
    if source == "latency":
        source, bucket_s = _latency_source(start, bucket_s, now)
    time = f"date_bin('{bucket_s:d} s', ts, 'epoch')" if bucket_s else "ts"
    if bucket_s:
        start -= timedelta(seconds=start.timestamp() % bucket_s)
    grouped = f"FROM {source} WHERE series_id = %s AND ts >= %s AND ts < %s GROUP BY 1"
    if series.kind == "throughput":
        query = f"SELECT {time} AS time, {_THROUGHPUT_POINT} {grouped}"
    elif source == "service":
        query = f"SELECT {time} AS time, {_SERVICE_POINT} {grouped}"
    else:
        query = f"SELECT time, {_LATENCY_POINT} FROM (SELECT {time} AS time, {rollups.AGGREGATES} {grouped}) merged"
    with connection.cursor() as cursor:
        cursor.execute(f"{query} ORDER BY 1 LIMIT {MAX_POINTS + 1}", [series.id, start, end])
        names = [column.name for column in cursor.description or ()]
        points = [dict(zip(names, row, strict=True)) for row in cursor.fetchall()]
    if len(points) > MAX_POINTS:  # results came faster than `every` now says
        return history(series, every_s, start, end, now, math.ceil((end - start).total_seconds() / _WANTED_POINTS))

    if source == "service":
        _add_values(points, time, [series.id, start, end])

    # Bucketing can push two results up to a bucket further apart than they were.
    longest = timedelta(seconds=LATE_SHARE * every_s + bucket_s)
    times = pairwise(point["time"] for point in points)
    return History(bucket_s, points, [(before, after) for before, after in times if after - before > longest])
