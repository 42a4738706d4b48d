"""How long each report takes on a year's history, on a real TimescaleDB. The rows are generated.

python -m benchmarks.reports [HOSTS]
"""

import resource
import statistics
import time
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from functools import partial

import click
from django.db import connection

from benchmarks.diagnosis_pass import database

_DAYS, _RUNS = 365, 3
# A day at a time, as the rollup job leaves them. One path-day in a hundred has an outage of ten minutes.
_DAY = """INSERT INTO latency_daily (ts, series_id, results, failed, timed, probed, answered, sent, lost, duplicates,
      reordered, d_min, d_median, d_max, ipdv_results, ipdv_sum, up, down)
    SELECT to_timestamp(%(at)s), id, 1440, 0, 1440, 1440, 1440, 864000, (random() * 20)::int, 0, 0, 5,
      5 + id %% 80 + random(), 99, 1440, 144, int8multirange(int8range(%(at)s, %(at)s::int8 + 86400)),
      CASE WHEN random() < 0.01 THEN int8multirange(int8range(%(at)s, %(at)s::int8 + 600)) END
    FROM probes_series ORDER BY id"""
_BY_HAND = """SELECT percentile_disc(ARRAY[0.5, 0.9]) WITHIN GROUP (ORDER BY 100.0::float8 * lost / sent)
    FROM latency_daily"""
_QUESTIONS = (
    ("matrix", "period=30d"),
    ("matrix", "period=30d by=site"),
    ("matrix", "period=365d measure=loss"),
    ("trend", "period=365d"),
    ("distance", "period=30d"),
    ("changes", "period=30d"),
    ("availability", "period=30d"),
    ("availability", "period=365d by=path"),
)


def _show(what: str, work: Callable[[], object]) -> None:
    times = []
    for _ in range(_RUNS):
        began = time.monotonic()
        work()
        times.append(time.monotonic() - began)
    click.echo(f"{what:58}{statistics.median(times):6.2f} s")


def _measure(hosts: int, now: datetime) -> None:
    from alerts.apply import apply_mesh
    from dashboard.reports.build import build
    from dashboard.reports.question import read_question
    from probes.centre.catalog import current_catalog

    lines = "".join(
        f"  h{n}: {{address: 10.0.{n // 250}.{n % 250 + 1}, region: r{n % 10}, location: [{n % 60}, {n % 170}]}}\n"
        for n in range(hosts)
    )
    mesh = f"simulated: true\nhosts:\n{lines}tests:\n  owamp: {{kind: latency, mesh: all}}\n"
    apply_mesh(mesh, "benchmark.yaml", now - timedelta(days=_DAYS))
    catalog, cursor = current_catalog(), connection.cursor()
    for ago in reversed(range(_DAYS)):
        cursor.execute(_DAY, {"at": (int(now.timestamp()) // 86400 - ago) * 86400})
    cursor.execute("VACUUM ANALYZE latency_daily")
    click.echo(f"{hosts} hosts, {len(catalog.series) * _DAYS:,} daily rollups (generated)")

    def answer(report: str, options: str) -> str:
        return build(read_question(report, dict(x.split("=") for x in options.split())), catalog, now).as_csv()

    _show("Baseline: one bare sum over the year", partial(cursor.execute, "SELECT sum(lost) FROM latency_daily"))
    _show("Baseline: the year's median and p90 of loss, in SQL", partial(cursor.execute, _BY_HAND))
    for report, options in _QUESTIONS:
        _show(f"{report} {options}", partial(answer, report, options))
    click.echo(f"Most memory of this process: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024:.0f} MB")

    cursor.execute(_BY_HAND)
    totals = build(read_question("matrix", {"period": "365d", "measure": "loss"}), catalog, now).totals
    ours, theirs = [totals["median"], totals["p90"]], cursor.fetchall()[0][0]
    if any(abs(one / other - 1) > 1e-5 for one, other in zip(ours, theirs, strict=True)):
        raise click.ClickException(f"the report gives {ours}, and SQL gives {theirs}")


@click.command(help=__doc__)
@click.argument("hosts", type=click.IntRange(2, 230), default=100)
def main(hosts: int) -> None:
    with database():
        _measure(hosts, datetime.now(UTC))


if __name__ == "__main__":
    main()
