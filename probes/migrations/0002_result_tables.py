"""The result tables. Django cannot make them: it has no 4-byte float, and knows no hypertables."""

from typing import Any

from django.db import migrations

# No foreign keys: with one, dropping a chunk blocks readers of the series table.
TABLES = """
CREATE TABLE latency (
  ts timestamptz NOT NULL, series_id int NOT NULL,
  sent int, lost int, duplicates int, reordered int, host_dropped int,
  d_min real, d_p25 real, d_median real, d_mean real, d_p75 real, d_p95 real, d_max real,
  jitter real, ipdv real, conditional_loss real, clock_error real, hops smallint, clock_trusted bool, histogram bytea,
  error text, error_code text, warning text,
  PRIMARY KEY (series_id, ts));
CREATE INDEX ON latency USING brin (ts) WITH (pages_per_range = 32, autosummarize = on);

CREATE TABLE latency_hourly (
  ts timestamptz NOT NULL, sent bigint, lost bigint, duplicates bigint, reordered bigint, worst_loss float8,
  series_id int NOT NULL, results int NOT NULL, failed int NOT NULL, timed int NOT NULL,
  d_min real, d_p25 real, d_median real, d_p75 real, d_p95 real, d_max real, jitter real,
  PRIMARY KEY (series_id, ts)) WITH (fillfactor = 90);
CREATE TABLE latency_daily (LIKE latency_hourly INCLUDING INDEXES);
CREATE INDEX ON latency_hourly USING brin (ts) WITH (pages_per_range = 32, autosummarize = on);
CREATE TABLE rollup_due (hour timestamptz NOT NULL, series int[] NOT NULL);
CREATE INDEX ON rollup_due (hour);

CREATE TABLE throughput (
  ts timestamptz NOT NULL, bps float8, series_id int NOT NULL, retransmits int, body jsonb NOT NULL,
  PRIMARY KEY (series_id, ts));
CREATE TABLE trace (
  ts timestamptz NOT NULL, series_id int NOT NULL, body jsonb NOT NULL, PRIMARY KEY (series_id, ts));
CREATE TABLE service (LIKE trace INCLUDING INDEXES);
CREATE TABLE raw_output (
  ts timestamptz NOT NULL, series_id int NOT NULL, command jsonb, output text, PRIMARY KEY (series_id, ts));
"""

CHUNKS = {
    "latency": "6 hours",
    "latency_hourly": "7 days",
    "latency_daily": "90 days",
    "throughput": "30 days",
    "trace": "7 days",
    "service": "7 days",
    "raw_output": "1 day",
}


def make_hypertables(apps: Any, editor: Any) -> None:
    """On plain PostgreSQL they stay ordinary tables, and retention deletes rows instead."""
    with editor.connection.cursor() as cursor:
        cursor.execute("SELECT 1 FROM pg_settings WHERE name = 'timescaledb.disable_load'")
        if cursor.fetchone() is None:  # the library is not loaded
            return
        cursor.execute("CREATE EXTENSION IF NOT EXISTS timescaledb")
        for table, interval in CHUNKS.items():
            cursor.execute(
                f"SELECT create_hypertable('{table}', 'ts', chunk_time_interval => interval '{interval}',"
                " create_default_indexes => false)"
            )


class Migration(migrations.Migration):
    dependencies = [("probes", "0001_initial")]
    operations = [
        migrations.RunSQL(
            TABLES,
            "DROP TABLE latency, latency_hourly, latency_daily, rollup_due, throughput, trace, service, raw_output",
        ),
        migrations.RunPython(make_hypertables, migrations.RunPython.noop),
    ]
