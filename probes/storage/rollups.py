"""Hourly and daily summaries of latency results. They keep packet counts and peaks; quantiles become means."""

import time
from collections import defaultdict
from datetime import datetime, timedelta

from django.db import connection, transaction

from probes.locks import Lock, hold
from probes.storage import paths

_MEANS = ("d_p25", "d_median", "d_p75", "d_p95", "jitter")
# Rounded, because a mean too small for a 4-byte float would fail the whole statement.
_MEAN = "round(1e6 * sum({0} * timed) / nullif(sum(timed) FILTER (WHERE {0} IS NOT NULL), 0)) / 1e6"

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
}
_MERGED = (
    {name: f"sum({name})::bigint" for name in _FROM_RAW}
    | {"worst_loss": "max(worst_loss)::float8", "d_min": "min(d_min)", "d_max": "max(d_max)"}
    | {name: _MEAN.format(name) for name in _MEANS}
)

# One shape at every resolution, so that one set of aggregates serves the rollups and the graphs.
RAW = f"(SELECT ts, series_id, {', '.join(f'{sql} AS {name}' for name, sql in _FROM_RAW.items())} FROM latency) raw"
HOURLY, DAILY = "latency_hourly", "latency_daily"
AGGREGATES = ", ".join(f"{sql} AS {name}" for name, sql in _MERGED.items())

_HOUR, _DAY = timedelta(hours=1), timedelta(days=1)


def _recompute(target: str, source: str, start: datetime, length: timedelta, series: set[int]) -> None:
    # A row is never replaced by one made from fewer results: its source rows have expired since.
    with connection.cursor() as cursor:
        cursor.execute(
            f"""INSERT INTO {target} AS old (ts, series_id, {", ".join(_MERGED)})
                SELECT %s::timestamptz, series_id, {AGGREGATES} FROM {source}
                WHERE ts >= %s AND ts < %s AND series_id IN (SELECT unnest(%s::int[])) GROUP BY series_id
                ON CONFLICT (series_id, ts) DO UPDATE
                SET {", ".join(f"{name} = excluded.{name}" for name in _MERGED)}
                WHERE excluded.results >= old.results""",
            [start, start, start + length, list(series)],
        )


def roll_up(budget_s: float = 40) -> None:
    """Recompute the hours and days that have received results, a day at a time, newest first. Then follow traces."""
    _roll_up_latency(time.monotonic() + budget_s)
    paths.catch_up(budget_s=budget_s / 4)


def _roll_up_latency(deadline: float) -> None:
    with connection.cursor() as cursor:
        cursor.execute("SELECT DISTINCT date_bin('1 day', hour, 'epoch') FROM rollup_due ORDER BY 1 DESC")
        days = [day for (day,) in cursor.fetchall()]
    for day in days:
        with transaction.atomic(), connection.cursor() as cursor:
            hold(Lock.ROLLUP)
            cursor.execute("DELETE FROM rollup_due WHERE hour >= %s AND hour < %s RETURNING *", [day, day + _DAY])
            hours: dict[datetime, set[int]] = defaultdict(set)
            for hour, series in cursor.fetchall():
                hours[hour].update(series)
            for hour, series in hours.items():
                _recompute(HOURLY, RAW, hour, _HOUR, series)
            _recompute(DAILY, HOURLY, day, _DAY, set().union(*hours.values()))
        if time.monotonic() > deadline:
            return
