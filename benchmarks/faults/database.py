"""What the centre kept, read by plain SQL rather than through its own code."""

import time
from typing import Any

import psycopg

from benchmarks.faults.record import Incident, Key, Record, Row, Span, Totals, Value

_SERIES = "s.test, s.source, s.dest, ts"
_JOIN = "JOIN probes_series s ON s.id = series_id"


def query(url: str, sql: str) -> list[tuple[Any, ...]]:
    with psycopg.connect(url, connect_timeout=5, options="-c timezone=UTC") as connection:
        return connection.execute(sql).fetchall()


def read_into(record: Record, url: str) -> None:
    ahead_s = time.time() - time.monotonic()
    raw = f"""SELECT {_SERIES}, error IS NULL, sent, lost, NULL, d_min, d_max FROM latency {_JOIN} UNION ALL
              SELECT {_SERIES}, bps IS NOT NULL, NULL, NULL, bps, NULL, NULL FROM throughput {_JOIN}"""
    record.stored = [Row(Key(*row[:4]), Value(*row[4:8]), *row[8:]) for row in query(url, raw)]
    totals = f"SELECT {_SERIES}, results, failed, coalesce(sent, 0), coalesce(lost, 0), d_min, d_max"
    record.hourly, record.daily = (
        [(Key(*row[:4]), Totals(*row[4:])) for row in query(url, f"{totals} FROM {table} {_JOIN}")]
        for table in ("latency_hourly", "latency_daily")
    )
    record.slots = [
        Span(source, dest, start.timestamp() - ahead_s, end.timestamp() - ahead_s)
        for source, dest, start, end in query(url, 'SELECT source, dest, start, "end" FROM probes_run')
    ]
    incidents = "SELECT id, opened, scope, summary, announced IS NOT NULL FROM incidents_incident ORDER BY id"
    record.incidents = [Incident(row[0], row[1].timestamp() - ahead_s, *row[2:]) for row in query(url, incidents)]
