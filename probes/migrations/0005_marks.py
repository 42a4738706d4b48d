"""What graphs are marked with, kept apart so that no view has to scan results for it."""

from django.db import migrations

TABLES = """
CREATE TABLE mishap (
  ts timestamptz NOT NULL, first timestamptz NOT NULL, last timestamptz NOT NULL, amount bigint NOT NULL,
  series_id int NOT NULL, likeness int NOT NULL, kind text NOT NULL, detail text NOT NULL,
  PRIMARY KEY (series_id, ts, kind, likeness)) WITH (fillfactor = 90);
CREATE TABLE path_change (
  ts timestamptz NOT NULL, series_id int NOT NULL, kind text NOT NULL, summary text NOT NULL,
  before jsonb NOT NULL, after jsonb NOT NULL, PRIMARY KEY (series_id, ts, kind));
CREATE TABLE path_state (
  ts timestamptz NOT NULL, series_id int PRIMARY KEY, memory bytea NOT NULL, addresses text[] NOT NULL)
  WITH (fillfactor = 70);
CREATE TABLE trace_due (since timestamptz NOT NULL, series_id int NOT NULL);
CREATE INDEX ON trace_due (series_id);

INSERT INTO trace_due SELECT '2000-01-01T00:00Z', id FROM probes_series WHERE kind = 'trace';
INSERT INTO mishap
  SELECT date_bin('1 hour', ts, 'epoch'), min(ts), max(ts), sum(amount), series_id,
         hashtext(CASE kind WHEN 'failed' THEN translate(detail, '0123456789', '') ELSE detail END),
         kind, max(detail)
  FROM (SELECT ts, series_id, CASE WHEN error IS NULL THEN 'own_test' ELSE 'failed' END AS kind,
               coalesce(error, own_test_host) AS detail, CASE WHEN error IS NULL THEN lost ELSE 1 END AS amount
        FROM latency WHERE error IS NOT NULL OR own_test_host IS NOT NULL
        UNION ALL SELECT ts, series_id, 'failed', body ->> 'error', 1 FROM throughput WHERE bps IS NULL
        UNION ALL SELECT ts, series_id, 'failed', body ->> 'error', 1 FROM trace WHERE body ->> 'outcome' = 'failed'
        UNION ALL SELECT ts, series_id, 'failed', body ->> 'error', 1 FROM service WHERE body ->> 'outcome' = 'failed'
  ) found WHERE detail IS NOT NULL AND amount IS NOT NULL GROUP BY 1, 5, 6, 7;
"""


class Migration(migrations.Migration):
    dependencies = [("probes", "0004_revision_author")]
    operations = [migrations.RunSQL(TABLES, "DROP TABLE mishap, path_change, path_state, trace_due")]
