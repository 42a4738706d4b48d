"""Dropping what has outlived its time. Daily rollups and throughput results are kept for ever."""

import logging
from datetime import datetime, timedelta

from django.conf import settings
from django.db import OperationalError, connection, transaction
from psycopg.errors import LockNotAvailable

from probes.centre.locks import Lock, hold
from probes.models import RetentionPause, Run
from probes.storage.rollups import HOURLY

log = logging.getLogger(__name__)

_SLACK_DAYS = {"latency": 1, "raw_output": 1}  # the others have chunks of a week
_KEEP_RUNS = timedelta(days=30)
_KEEP_PATH_CHANGES = timedelta(days=400)


def timescaledb_version() -> str | None:
    with connection.cursor() as cursor:
        cursor.execute("SELECT extversion FROM pg_extension WHERE extname = 'timescaledb'")
        row = cursor.fetchone()
    return str(row[0]) if row else None


def _is_hypertable(table: str) -> bool:
    if timescaledb_version() is None:
        return False
    with connection.cursor() as cursor:
        cursor.execute("SELECT 1 FROM timescaledb_information.hypertables WHERE hypertable_name = %s", [table])
        return cursor.fetchone() is not None


def pause_retention(name: str, until: datetime) -> None:
    """Of latency results and their hourly rollups. Call it in the transaction that stores a batch, or before."""
    pause = RetentionPause(name, until)
    RetentionPause.objects.bulk_create([pause], update_conflicts=True, update_fields=["until"], unique_fields=["name"])


def resume_retention(name: str) -> bool:
    """Whether it had been paused under that name."""
    return bool(RetentionPause.objects.filter(name=name).delete()[0])


def _drop(table: str, cutoff: datetime) -> None:
    with transaction.atomic(), connection.cursor() as cursor:
        hold(Lock.ROLLUP)
        # Give way to ingest and readers rather than queue them behind us; the next run tries again.
        cursor.execute("SET LOCAL lock_timeout = '500ms'")
        cursor.execute("LOCK TABLE rollup_due IN SHARE MODE")
        if table in ("latency", HOURLY) and RetentionPause.objects.exists():
            return
        if table == "trace":  # none that is still to be searched for changes
            cursor.execute("LOCK TABLE trace_due IN SHARE MODE")
            cursor.execute("SELECT least(%s, min(since)) FROM trace_due", [cutoff])
            (cutoff,) = cursor.fetchall()[0]
        # Whole days only, and none that the rollups have yet to see.
        cursor.execute("SELECT date_bin('1 day', least(%s, min(hour)), 'epoch') FROM rollup_due", [cutoff])
        (cutoff,) = cursor.fetchall()[0]
        if _is_hypertable(table):
            cursor.execute(f"SELECT drop_chunks('{table}', older_than => %s::timestamptz)", [cutoff])
        else:
            cursor.execute(f"DELETE FROM {table} WHERE ts < %s", [cutoff])


def drop_before(table: str, cutoff: datetime) -> None:
    try:
        _drop(table, cutoff)
    except OperationalError as error:
        if not isinstance(error.__cause__, LockNotAvailable):
            raise
        log.warning("Table %s was busy, so its old rows stay until the next run", table)


def _kept_for() -> dict[str, timedelta]:
    return {
        "latency": settings.KEEP_RAW,
        HOURLY: settings.KEEP_HOURLY,
        "trace": settings.KEEP_TRACES,
        "service": settings.KEEP_TRACES,
        "raw_output": settings.KEEP_OUTPUT,
    }


def longest_days() -> dict[str, float]:
    """The most that each table holds: rows go in whole days and whole chunks."""
    return {table: keep / timedelta(days=1) + _SLACK_DAYS.get(table, 7) for table, keep in _kept_for().items()}


def expire(now: datetime) -> None:
    RetentionPause.objects.filter(until__lt=now).delete()
    for table, keep in _kept_for().items():
        drop_before(table, now - keep)
    with connection.cursor() as cursor:
        cursor.execute("DELETE FROM mishap WHERE ts < %s", [now - settings.KEEP_HOURLY])
        cursor.execute("DELETE FROM path_change WHERE ts < %s", [now - _KEEP_PATH_CHANGES])
    Run.objects.filter(end__lt=now - _KEEP_RUNS).delete()
