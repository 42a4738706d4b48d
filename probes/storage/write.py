"""Storing results: one statement per table, whatever the size of the batch."""

from collections.abc import Sequence
from functools import cache
from typing import Any, NamedTuple

from django.db import connection

from probes.centre.catalog import SeriesInfo
from probes.results import Result
from probes.storage import mishaps
from probes.storage.arrays import array_parameter
from probes.storage.tables import LATENCY, RAW_OUTPUT, TABLE_OF, TABLES, TRACE, Table


class Entry(NamedTuple):
    series: SeriesInfo
    time: float  # Unix seconds
    result: Result


def insert_statement(table: Table) -> str:
    arrays = ", ".join(f"%s::{'text' if kind == 'bytea' else kind}[]" for kind in table.columns.values())
    values = ", ".join(f"decode({name}, 'base64')" if kind == "bytea" else name for name, kind in table.columns.items())
    names = ", ".join(table.columns)
    return (
        f"INSERT INTO {table.name} (ts, series_id, {names}) SELECT to_timestamp(at), series_id, {values}"
        f" FROM unnest(%s::float8[], %s::int[], {arrays}) AS u(at, series_id, {names}) ON CONFLICT DO NOTHING"
    )


def insert_parameters(table: Table, entries: Sequence[Entry]) -> list[Any]:
    columns = zip(*[table.to_row(entry.result) for entry in entries], strict=True)
    return [
        array_parameter([entry.time for entry in entries], "float8"),
        array_parameter([entry.series.id for entry in entries], "int"),
        *map(array_parameter, columns, table.columns.values()),
    ]


# Appended, never merged: the rollup job then cannot take a mark whose rows it does not yet see.
_MARK_HOURS = """, marked AS (INSERT INTO rollup_due (hour, series)
    SELECT date_bin('1 hour', ts, 'epoch'), array_agg(series_id) FROM new GROUP BY 1)"""

_MARK_TRACES = ", marked AS (INSERT INTO trace_due SELECT min(ts), series_id FROM new GROUP BY 2)"


@cache
def _statement(name: str, with_mishaps: bool) -> str:
    """The keys come back only when some rows were already there."""
    table = next(table for table in TABLES if table.name == name)
    returned, further = "series_id, ts", {LATENCY.name: _MARK_HOURS, TRACE.name: _MARK_TRACES}.get(name, "")
    if with_mishaps:
        in_body = "body ->> 'error' AS error, NULL::text AS own_test_host, 0 AS lost"
        returned += ", error, own_test_host, lost" if table is LATENCY else f", {in_body}"
        further += mishaps.TALLY
    return f"""WITH new AS ({insert_statement(table)} RETURNING {returned}) {further}
        SELECT series_id, ts FROM new WHERE (SELECT count(*) FROM new) < %s
        UNION ALL SELECT count(*), NULL FROM new"""


def store(entries: Sequence[Entry]) -> list[Entry]:
    """The entries that were really new, by series and then time. Call inside a transaction."""
    # One order for everybody, so that two uploads of the same rows cannot deadlock.
    unique = {(entry.series.id, entry.time): entry for entry in reversed(entries)}
    ordered = [unique[key] for key in sorted(unique)]
    new: list[Entry] = []
    for table in TABLES:
        if mine := [entry for entry in ordered if TABLE_OF[entry.series.kind] is table]:
            with_mishaps = any(result.outcome == "failed" or result.during_throughput for _, _, result in mine)
            with connection.cursor() as cursor:
                cursor.execute(_statement(table.name, with_mishaps), [*insert_parameters(table, mine), len(mine)])
                rows = cursor.fetchall()
            if rows != [(len(mine), None)]:
                inserted = {(series_id, time.timestamp()) for series_id, time in rows if time}
                mine = [entry for entry in mine if (entry.series.id, entry.time) in inserted]
            new += mine
    if with_output := [entry for entry in new if entry.result.command or entry.result.output]:
        with connection.cursor() as cursor:
            cursor.execute(insert_statement(RAW_OUTPUT), insert_parameters(RAW_OUTPUT, with_output))
    return new
