"""Hourly and daily summaries of latency results. They keep packet counts and peaks; quantiles become means."""

import time
from datetime import UTC, datetime, timedelta
from itertools import groupby

from django.db import connection, transaction

from probes.centre.catalog import Catalog, current_catalog
from probes.centre.locks import Lock, hold
from probes.storage import paths, uptime
from probes.storage.arrays import array_parameter

_MEANS = ("d_p25", "d_median", "d_p75", "d_p95", "jitter")
# Rounded, because a mean too small for a 4-byte float would fail the whole statement.
_MEAN = "round(1e6 * sum({0} * timed) / nullif(sum(timed) FILTER (WHERE {0} IS NOT NULL), 0)) / 1e6"
# A result that lost everything tells of reachability, and would swamp all the others.
_PARTLY_LOST = "conditional_loss IS NOT NULL AND lost < sent"

# Column -> its value for one raw row. `timed` counts results that have a delay, to weigh the means.
_FROM_RAW = {
    "results": "1",
    "failed": "(error IS NOT NULL)::int",
    "timed": "(coalesce(d_median, d_mean, d_min) IS NOT NULL)::int",
    "sent": "sent",
    "lost": "lost",
    "duplicates": "duplicates",
    "reordered": "reordered",
    "worst_loss": "100.0 * lost / nullif(sent, 0)",
    "d_min": "d_min",
    "d_max": "d_max",
    **{name: name for name in _MEANS},
    "d_median": "coalesce(d_median, d_mean, d_min)",
    # Each pair is a whole and its part. Rows from before these were kept have neither.
    "probed": f"({uptime.PROBED})::int",
    "answered": f"({uptime.PROBED} AND lost < sent)::int",
    "ipdv_results": "(ipdv IS NOT NULL)::int",
    "ipdv_sum": "ipdv::float8",
    "burst_lost": f"CASE WHEN {_PARTLY_LOST} THEN lost END",
    "burst_again": f"CASE WHEN {_PARTLY_LOST} THEN lost * least(conditional_loss::float8, 100) / 100 END",
}
_MERGED = (
    {name: f"sum({name})::bigint" for name in _FROM_RAW}
    | {"worst_loss": "max(worst_loss)::float8", "d_min": "min(d_min)", "d_max": "max(d_max)"}
    | {name: f"sum({name})" for name in ("ipdv_sum", "burst_again")}
    | {name: _MEAN.format(name) for name in _MEANS}
)

# One shape at every resolution, so that one set of aggregates serves the rollups and the graphs.
RAW = f"(SELECT ts, series_id, {', '.join(f'{sql} AS {name}' for name, sql in _FROM_RAW.items())} FROM latency) raw"
HOURLY, DAILY = "latency_hourly", "latency_daily"
AGGREGATES = ", ".join(f"{sql} AS {name}" for name, sql in _MERGED.items())

_HOUR, _DAY = timedelta(hours=1), timedelta(days=1)
_EPOCH = datetime.fromtimestamp(0, UTC)
_MOST_REDONE = 100_000  # results an hour, up to which the hour in progress is recomputed on every pass
_GRACE = timedelta(minutes=3)  # after an hour's end, for its last results to arrive


def _floor(moment: datetime, length: timedelta) -> datetime:
    return moment - (moment - _EPOCH) % length


def up_to_date(table: str, now: datetime) -> str:
    """A rollup table to select from, with finer rows standing in for the recent hours that are still due."""
    with connection.cursor() as cursor:
        cursor.execute("SELECT min(hour) FROM rollup_due WHERE hour > %s", [now - _DAY])
        ((hour,),) = cursor.fetchall()
    if hour is None:
        return table
    length = _DAY if table == DAILY else _HOUR
    edge, columns = _floor(hour, length), f"series_id, {', '.join(_MERGED)}"
    binned = f"SELECT date_bin('{length.total_seconds():.0f} s', ts, 'epoch'), {columns}"
    parts = [f"SELECT ts, {columns} FROM {table} WHERE ts < '{edge}'", f"{binned} FROM {RAW} WHERE ts >= '{hour}'"]
    if edge < hour:
        parts.append(f"{binned} FROM {HOURLY} WHERE ts >= '{edge}' AND ts < '{hour}'")
    return f"({' UNION ALL '.join(parts)}) joined"


def _recompute(target: str, source: str, start: datetime, length: timedelta, series: set[int]) -> None:
    # A series at a time, through the index, so that nothing is sorted or hashed however large the mesh. In order,
    # since neighbours share pages. A row is never replaced by one made from fewer results: those have expired since.
    with connection.cursor() as cursor:
        cursor.execute(
            f"""INSERT INTO {target} AS old (ts, series_id, {", ".join(_MERGED)})
                SELECT '{start}'::timestamptz, due.id, merged.* FROM unnest(%s::int[]) due(id), LATERAL (
                  SELECT {AGGREGATES} FROM {source}
                  WHERE series_id = due.id AND ts >= '{start}' AND ts < '{start + length}') merged
                WHERE merged.results > 0
                ON CONFLICT (series_id, ts) DO UPDATE
                SET {", ".join(f"{name} = excluded.{name}" for name in _MERGED)}
                WHERE excluded.results >= old.results""",
            [array_parameter(sorted(series), "int")],
        )


def settled(catalog: Catalog, now: datetime) -> datetime | None:
    """The hour from which a large mesh's rollups can wait, so that each is computed once and not 120 times."""
    tests = [test for test in catalog.mesh.tests.values() if test.kind in ("latency", "rtt")]
    results = sum(len(catalog.active_by_test[test.name]) * 3600 / test.every_s for test in tests)
    return _floor(now - _GRACE, _HOUR) if results > _MOST_REDONE else None


def roll_up(budget_s: float = 40, before: datetime | None = None) -> None:
    """Recompute the hours and days that have received results, a day at a time, newest first. Then follow traces."""
    _roll_up_latency(time.monotonic() + budget_s, before)
    paths.catch_up(budget_s=budget_s / 4)


def _roll_up_latency(deadline: float, before: datetime | None) -> None:
    with connection.cursor() as cursor:
        cursor.execute(
            "SELECT DISTINCT hour FROM rollup_due WHERE hour < coalesce(%s::timestamptz, 'infinity') ORDER BY 1 DESC",
            [before],
        )
        due = [hour for (hour,) in cursor.fetchall()]
    for day, hours in groupby(due, lambda hour: _floor(hour, _DAY)):
        with transaction.atomic(), connection.cursor() as cursor:
            hold(Lock.ROLLUP)
            # A new chunk has no statistics, and to scan its hour for each series would take days.
            cursor.execute("SET LOCAL enable_seqscan = off")
            cursor.execute("SET LOCAL enable_bitmapscan = off")
            changed: dict[datetime, set[int]] = {}
            for hour in hours:
                cursor.execute(
                    """WITH taken AS (DELETE FROM rollup_due WHERE hour = %s RETURNING series)
                       SELECT DISTINCT id FROM taken, unnest(series) id""",
                    [hour],
                )
                changed[hour] = {series_id for (series_id,) in cursor.fetchall()}
                _recompute(HOURLY, RAW, hour, _HOUR, changed[hour])
                if time.monotonic() > deadline:
                    break
            _recompute(DAILY, HOURLY, day, _DAY, set().union(*changed.values()))
            for hour, series in changed.items():
                uptime.extend(current_catalog(), hour, day, series)
        if time.monotonic() > deadline:
            return
