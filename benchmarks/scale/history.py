"""What is stored: the size of a row, reads with more history, and whether rollups and retention keep up."""

import statistics
import time
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from functools import partial
from typing import Any

import psycopg
from celery import Celery

from benchmarks.connection import Http, timed
from benchmarks.running import Running
from benchmarks.scale.readers import CHECKS, WALL
from probes.storage.tables import LATENCY, TRACE, Table

Database = psycopg.Connection[Any]

ROLLED_MINUTES = 3

_READS = {
    "wall": WALL,
    **{kind: path.format(1, 2) for kind, path in CHECKS.items()},
    "pair graphs": "/api/v1/pairs/h1/h2?range=1h",
}
_ROUNDS = 100
_PATIENCE_S = 30
_CHUNK_MINUTES, _CHUNK_SERIES = 360, 870


def _number(database: Database, query: str) -> float:
    return float(database.execute(query).fetchall()[0][0] or 0)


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


def _copy_back(database: Database, table: Table, shifts: list[timedelta], start: datetime, end: datetime) -> int:
    names = ", ".join(table.columns)
    copied = database.execute(
        f"""INSERT INTO {table.name} (ts, series_id, {names})
            SELECT ts - shift, series_id, {names} FROM unnest(%s::interval[]) shift,
              (SELECT * FROM {table.name} WHERE ts >= %s AND ts < %s) recent ORDER BY shift""",
        [shifts, start, end],
    ).rowcount
    if not copied:
        raise RuntimeError(f"{table.name} has no results from {start}")
    return copied


def _relative_reads(stack: Running) -> dict[str, float]:
    """Each as a multiple of /healthz, asked in turn, so that a change in the machine's load cancels."""
    http, paths = Http(stack.url), ["/healthz", *_READS.values()]
    rounds = [[timed(partial(http.get, path)) for path in paths] for _ in range(_ROUNDS)]
    baseline, *medians = map(statistics.median, zip(*rounds, strict=True))
    return {name: median / baseline for name, median in zip(_READS, medians, strict=True)}


def slowdown_with_tenfold(stack: Running, database: Database) -> dict[str, float]:
    """Nine copies of all the results go into the chunks of the days before."""
    before, now = _relative_reads(stack), datetime.now(UTC)
    for table in (LATENCY, TRACE):
        _copy_back(database, table, [timedelta(hours=12 * n) for n in range(1, 10)], now - timedelta(days=1), now)
    return {name: after / before[name] for name, after in _relative_reads(stack).items()}


def _time_task(stack: Running, task: str, done: Callable[[], bool]) -> float | None:
    """From asking the centre's worker, as the beat would. None if it is not done in time."""
    start = time.monotonic()
    with Celery(broker=stack.data.environment()["MESHGLASS_REDIS_URL"], set_as_current=False) as celery:
        celery.send_task(task, queue="centre")
    while not done():
        if time.monotonic() > start + _PATIENCE_S:
            return None
        time.sleep(0.2)
    return time.monotonic() - start


def rollup_s(stack: Running, database: Database, first: float) -> float | None:
    """How long ROLLED_MINUTES of results, copied from `first` into an hour long over, take to be in both rollups."""
    day = datetime.fromtimestamp(first // 86400 * 86400, UTC) - timedelta(days=6)
    start = datetime.fromtimestamp(first - 1, UTC)
    rows = _copy_back(database, LATENCY, [start - day], start, start + timedelta(minutes=ROLLED_MINUTES))
    database.execute("INSERT INTO rollup_due SELECT %s, array_agg(id) FROM probes_series WHERE kind = 'latency'", [day])
    counted = f"SELECT sum(results) FROM latency_daily WHERE ts = '{day.isoformat()}'"
    return _time_task(stack, "meshglass.roll_up", lambda: _number(database, counted) == rows)


def expiry_s(stack: Running, database: Database, first: float) -> float | None:
    """How long a chunk that has outlived its time takes to be dropped."""
    start = datetime.fromtimestamp(first - 1, UTC)
    _copy_back(database, LATENCY, [timedelta(days=10)], start, start + timedelta(minutes=1))
    expired = "SELECT count(*) FROM show_chunks('latency', older_than => interval '9 days')"
    return _time_task(stack, "meshglass.expire", lambda: not _number(database, expired))
