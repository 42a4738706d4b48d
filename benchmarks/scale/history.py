"""What is stored: the size of a row, reads with more history, and whether rollups and retention keep up."""

import statistics
import time
from collections.abc import Callable
from datetime import timedelta
from functools import partial
from typing import Any

import psycopg
from celery import Celery

from benchmarks.connection import Http, timed
from benchmarks.running import Running
from benchmarks.scale.readers import WALL
from probes.storage.tables import LATENCY, TRACE, Table

Database = psycopg.Connection[Any]

_READS = {
    "wall": WALL,
    "pair check": "/nagios/loss/h1/h2",
    "host check": "/nagios/loss/h1",
    "grid check": "/nagios/loss",
    "pair graphs": "/api/v1/pairs/h1/h2?range=1h",
}
_ROUNDS = 100
_PATIENCE_S = 30
_CHUNK_MINUTES, _CHUNK_SERIES = 360, 870


def _number(database: Database, query: str) -> float:
    return float(database.execute(query).fetchall()[0][0] or 0)


def _wait(done: Callable[[], bool]) -> bool:
    deadline = time.monotonic() + _PATIENCE_S
    while not done():
        if time.monotonic() > deadline:
            return False
        time.sleep(0.2)
    return True


def rollup_lag(database: Database, hosts: int) -> float:
    """How many minutes of the mesh's results are stored, but not yet in both the hourly and the daily rollups."""
    counted = "least((SELECT sum(results) FROM latency_hourly), (SELECT sum(results) FROM latency_daily))"
    return _number(database, f"SELECT count(*) - coalesce({counted}, 0) FROM latency") / (hosts * (hosts - 1))


def row_bytes(database: Database) -> float:
    """With indexes, in a whole six-hour chunk filled minute by minute, since an index of a few minutes packs better."""
    names = ", ".join(LATENCY.columns)
    database.execute("CREATE TABLE whole_chunk (LIKE latency INCLUDING ALL)")
    database.execute(
        f"""INSERT INTO whole_chunk (ts, series_id, {names})
            SELECT ts + minute * interval '1 minute', series_id, {names} FROM generate_series(1, %s) minute,
              (SELECT DISTINCT ON (series_id) * FROM latency ORDER BY series_id, ts LIMIT %s) one
            ORDER BY minute, series_id""",
        [_CHUNK_MINUTES, _CHUNK_SERIES],
    )
    size = _number(database, "SELECT pg_total_relation_size('whole_chunk')::float8 / count(*) FROM whole_chunk")
    database.execute("DROP TABLE whole_chunk")
    return size


def _copy_back(database: Database, table: Table, shifts: list[timedelta], newest: str = "1 day") -> None:
    names = ", ".join(table.columns)
    database.execute(
        f"""INSERT INTO {table.name} (ts, series_id, {names})
            SELECT ts - shift, series_id, {names} FROM unnest(%s::interval[]) shift,
              (SELECT * FROM {table.name} WHERE ts > now() - %s::interval) recent ORDER BY shift""",
        [shifts, newest],
    )


def _relative_reads(stack: Running) -> dict[str, float]:
    """Each as a multiple of /healthz, asked in turn, so that a change in the machine's load cancels."""
    http, paths = Http(stack.url), ["/healthz", *_READS.values()]
    rounds = [[timed(partial(http.get, path)) for path in paths] for _ in range(_ROUNDS)]
    baseline, *medians = map(statistics.median, zip(*rounds, strict=True))
    return {name: median / baseline for name, median in zip(_READS, medians, strict=True)}


def slowdown_with_tenfold(stack: Running, database: Database) -> dict[str, float]:
    """Nine copies of all the results go into the chunks of the days before."""
    before = _relative_reads(stack)
    for table in (LATENCY, TRACE):
        _copy_back(database, table, [timedelta(hours=12 * n) for n in range(1, 10)])
    return {name: after / before[name] for name, after in _relative_reads(stack).items()}


def expiry_s(stack: Running, database: Database) -> float | None:
    """How long the worker takes to drop a chunk that has outlived its time. None if it does not."""
    _copy_back(database, LATENCY, [timedelta(days=10)], newest="2 minutes")
    expired = "SELECT count(*) FROM show_chunks('latency', older_than => interval '9 days')"
    if not _number(database, expired):
        raise RuntimeError("there were no recent results to copy")
    with Celery(broker=stack.data.environment()["MESHGLASS_REDIS_URL"], set_as_current=False) as celery:
        celery.send_task("meshglass.expire", queue="centre")
    start = time.monotonic()
    dropped = _wait(lambda: not _number(database, expired))
    return time.monotonic() - start if dropped else None
