"""What rollups, following traces, and retention cost, on a real TimescaleDB. The rows are generated.

python -m benchmarks.rollups [HOSTS]
"""

import time
from collections.abc import Callable
from datetime import UTC, datetime, timedelta

import click
import psutil
from django.db import connection

from benchmarks.diagnosis_pass import database

_TESTS = "tests:\n  owamp: {kind: latency, mesh: all, every: 60s}\n  path: {kind: trace, mesh: all, every: 10m}\n"
_HOUR = timedelta(hours=1)
_TRACED = 9000  # series: a minute's traces at 300 hosts

# A minute at a time and marked for each host, as ingest leaves them.
_MINUTE = """WITH new AS (
      INSERT INTO latency (ts, series_id, sent, lost, duplicates, reordered, d_min, d_p25, d_median, d_p75, d_p95,
                           d_max, jitter, histogram)
      SELECT %(at)s::timestamptz + id %% 60 * interval '1 s', id, 600, (random() < 0.02)::int, 0, 0, 10, 10.1,
             10.2 + random(), 11.3, 11.4, 12, 0.2, repeat('x', 24)::bytea
      FROM probes_series WHERE kind = 'latency' AND id %% %(nth)s = 0 ORDER BY id RETURNING ts, series_id)
    INSERT INTO rollup_due SELECT date_bin('1 hour', ts, 'epoch'), array_agg(series_id) FROM new
    GROUP BY 1, series_id / 300"""
_EARLIER_HOURS = """INSERT INTO latency_hourly
    SELECT ts - n * interval '1 hour', sent, lost, duplicates, reordered, worst_loss, series_id, results, failed, timed,
           d_min, d_p25, d_median, d_p75, d_p95, d_max, jitter
    FROM generate_series(1, 11) n, LATERAL (SELECT * FROM latency_hourly WHERE n > 0 OFFSET 0) hour"""
_TRACES = """WITH new AS (
      INSERT INTO trace SELECT %s, id, jsonb_build_object('outcome', 'measured', 'reached', true, 'hops',
        (SELECT jsonb_agg(jsonb_build_array('10.' || n || '.0.' || id %% 250)) FROM generate_series(1, 10) n))
      FROM probes_series WHERE kind = 'trace' ORDER BY id LIMIT %s RETURNING ts, series_id)
    INSERT INTO trace_due SELECT * FROM new"""
_TOTALS = "SELECT (SELECT (count(*), sum(lost)::int) FROM latency), (sum(results), sum(lost)::int) FROM latency_hourly"


def _cpu_s(work: Callable[[], object]) -> float:
    """Of this process and its connection."""
    backend = psutil.Process(connection.connection.info.backend_pid)
    began = time.process_time() + sum(backend.cpu_times()[:2])
    work()
    return time.process_time() + sum(backend.cpu_times()[:2]) - began


def _measure(hosts: int, hour: datetime) -> None:
    from alerts.apply import apply_mesh
    from probes.centre.catalog import current_catalog
    from probes.storage import paths, retention, rollups

    lines = "".join(f"  h{n}: 10.0.{n // 250}.{n % 250 + 1}\n" for n in range(hosts))
    apply_mesh(f"simulated: true\nhosts:\n{lines}{_TESTS}", "benchmark.yaml", hour)
    catalog, cursor = current_catalog(), connection.cursor()
    cursor.execute("SET max_parallel_workers_per_gather = 0")

    def show(what: str, work: Callable[[], object]) -> None:
        click.echo(f"{what:52}{_cpu_s(work):7.2f} CPU s")

    def a_pass(now: datetime) -> Callable[[], None]:
        return lambda: rollups.roll_up(3600, rollups.settled(catalog, now))

    for minute in range(60):
        cursor.execute(_MINUTE, {"at": hour + timedelta(minutes=minute), "nth": 1})
    show("A pass within the hour", a_pass(hour + 0.99 * _HOUR))
    show("The first pass after it", a_pass(hour + 1.1 * _HOUR))
    cursor.execute(_MINUTE, {"at": hour + timedelta(seconds=0.5), "nth": hosts})
    show("A pass after late results on one host's share of paths", a_pass(hour + 1.2 * _HOUR))
    cursor.execute(_TOTALS)
    raw, rolled = cursor.fetchall()[0]
    if raw != rolled:
        raise click.ClickException(f"the rollups have {rolled} results and lost packets, and the raw rows {raw}")
    show("Baseline: one bare sum over the hour's rows", lambda: cursor.execute("SELECT sum(lost) FROM latency"))

    cursor.execute(_EARLIER_HOURS)
    cursor.execute("INSERT INTO rollup_due SELECT %s, array_agg(id) FROM probes_series WHERE kind = 'latency'", [hour])
    show("The hour again, with a day of 12 hours", a_pass(hour + 1.3 * _HOUR))
    traced = min(_TRACED, hosts * (hosts - 1))
    for what, minutes in (("first", 0), ("later", 10)):
        cursor.execute(_TRACES, [hour + timedelta(minutes=minutes), traced])
        show(f"Following {traced:,} {what} traces", lambda: paths.catch_up(budget_s=3600))
    show("Retention, dropping it all", lambda: retention.expire(hour + timedelta(days=200)))


@click.command(help=__doc__)
@click.argument("hosts", type=click.IntRange(2, 1000), default=300)
def main(hosts: int) -> None:
    with database():
        click.echo(f"{hosts} hosts (generated)")
        _measure(hosts, datetime.now(UTC).replace(hour=11, minute=0, second=0, microsecond=0) - timedelta(days=1))


if __name__ == "__main__":
    main()
