"""Stored results, as they were given."""

from collections.abc import Iterator, Sequence
from datetime import UTC, datetime, timedelta
from itertools import chain
from typing import Any

from django.db import connection
from msgspec.structs import replace

from probes.centre.catalog import SeriesInfo
from probes.results import Result
from probes.storage.tables import RAW_OUTPUT, TABLE_OF, TABLES, Table
from probes.storage.write import Entry

Key = tuple[int, datetime]  # a series and a time
BEGINNING = datetime(2000, 1, 1, tzinfo=UTC)


def _select(
    table: Table, series: Sequence[SeriesInfo], query: str, parameters: list[Any], without: str = ""
) -> Iterator[Entry]:
    by_id = {info.id: info for info in series if TABLE_OF[info.kind] is table}
    if not by_id:
        return
    with connection.cursor() as cursor:
        columns = ", ".join("NULL" if name == without else name for name in table.columns)
        rows = f"SELECT series_id, ts, {columns} FROM {table.name}"
        cursor.execute(query.format(rows=rows), [list(by_id), *parameters])
        for series_id, time, *row in cursor.fetchall():
            info = by_id[series_id]
            names = {"test": info.test, "source": info.source, "dest": info.dest, "ip_version": info.ip_version}
            yield Entry(info, time.timestamp(), replace(table.from_row(row), time=time, kind=info.kind, **names))


def page(series: Sequence[SeriesInfo], start: datetime, end: datetime, after: Key, limit: int) -> list[Entry]:
    """By series and then time, which is the order of the primary key."""
    query = """{rows} WHERE series_id = ANY(%s::int[]) AND ts >= %s AND ts < %s AND (series_id, ts) > (%s, %s)
        ORDER BY series_id, ts LIMIT %s"""
    remaining = [info for info in series if info.id >= after[0]]
    entries = chain.from_iterable(_select(table, remaining, query, [start, end, *after, limit]) for table in TABLES)
    return sorted(entries, key=lambda entry: (entry.series.id, entry.time))[:limit]


def latest(series: Sequence[SeriesInfo], since: datetime, each: int = 1) -> list[Entry]:
    """Up to `each` of every series' newest results, oldest first."""
    query = """SELECT r.* FROM unnest(%s::int[]) AS wanted(id),
        LATERAL ({rows} WHERE series_id = wanted.id AND ts >= %s ORDER BY ts DESC LIMIT %s) r
        ORDER BY series_id, ts"""
    return list(chain.from_iterable(_select(table, series, query, [since, each]) for table in TABLES))


def between(series: Sequence[SeriesInfo], start: datetime, end: datetime, each: int) -> list[Entry]:
    """Up to `each` of every series' last results in that time, oldest first."""
    query = """SELECT r.* FROM unnest(%s::int[]) AS wanted(id),
        LATERAL ({rows} WHERE series_id = wanted.id AND ts >= %s AND ts <= %s ORDER BY ts DESC LIMIT %s) r
        ORDER BY series_id, ts"""
    return list(chain.from_iterable(_select(table, series, query, [start, end, each]) for table in TABLES))


def during(series: Sequence[SeriesInfo], start: datetime, end: datetime) -> list[Entry]:
    """Every result in that time, without histograms."""
    query = """SELECT r.* FROM unnest(%s::int[]) AS wanted(id),
        LATERAL ({rows} WHERE series_id = wanted.id AND ts >= %s AND ts < %s ORDER BY ts) r"""
    return list(chain.from_iterable(_select(table, series, query, [start, end], "histogram") for table in TABLES))


def daily_sample(series: Sequence[SeriesInfo], start: datetime, days: int, each: int) -> list[Entry]:
    """Every series' first `each` results of each day from `start`."""
    query = """SELECT r.* FROM unnest(%s::int[]) AS wanted(id), unnest(%s::timestamptz[]) AS days(day),
        LATERAL ({rows} WHERE series_id = wanted.id AND ts > %s AND ts > day AND ts <= day + interval '24 h'
                 ORDER BY ts LIMIT %s) r
        ORDER BY series_id, ts"""
    parameters = [[start + timedelta(days=n) for n in range(days)], start, each]
    return list(chain.from_iterable(_select(table, series, query, parameters) for table in TABLES))


def with_raw_output(entries: Sequence[Entry]) -> list[Result]:
    """With the command and what it printed, where those are still kept."""
    keys = [(entry.series.id, entry.result.time) for entry in entries]
    with connection.cursor() as cursor:
        cursor.execute(
            "SELECT series_id, ts, command, output FROM raw_output"
            " WHERE (series_id, ts) IN (SELECT * FROM unnest(%s::int[], %s::timestamptz[]))",
            [[key[0] for key in keys], [key[1] for key in keys]],
        )
        kept = {(series_id, time): RAW_OUTPUT.from_row(row) for series_id, time, *row in cursor.fetchall()}
    return [
        replace(entry.result, command=raw.command, output=raw.output) if (raw := kept.get(key)) else entry.result
        for entry, key in zip(entries, keys, strict=True)
    ]


def count(series: Sequence[SeriesInfo], start: datetime, end: datetime) -> int:
    rows = "(SELECT count(*) FROM {} WHERE series_id = ANY(%(ids)s::int[]) AND ts >= %(start)s AND ts < %(end)s)"
    with connection.cursor() as cursor:
        cursor.execute(
            f"SELECT {' + '.join(rows.format(table.name) for table in TABLES)}",
            {"ids": [info.id for info in series], "start": start, "end": end},
        )
        return int(cursor.fetchall()[0][0])
