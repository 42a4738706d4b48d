from typing import Any

from django.db import migrations, models

TABLES = """
CREATE TABLE interface_count (
  ts timestamptz NOT NULL, interface_id bigint NOT NULL, in_bytes bigint NOT NULL, out_bytes bigint NOT NULL,
  in_packets bigint, out_packets bigint, in_errors bigint, out_errors bigint, in_discards bigint, out_discards bigint,
  seconds real NOT NULL,
  PRIMARY KEY (interface_id, ts));
CREATE TABLE interface_count_hourly (
  LIKE interface_count INCLUDING INDEXES, in_peak_bps real NOT NULL, out_peak_bps real NOT NULL) WITH (fillfactor = 80);
"""


def make_hypertables(apps: Any, editor: Any) -> None:
    with editor.connection.cursor() as cursor:
        cursor.execute("SELECT 1 FROM pg_extension WHERE extname = 'timescaledb'")
        if cursor.fetchone() is None:
            return
        for table, interval in (("interface_count", "1 day"), ("interface_count_hourly", "30 days")):
            cursor.execute(
                f"SELECT create_hypertable('{table}', 'ts', chunk_time_interval => interval '{interval}',"
                " create_default_indexes => false)"
            )


class Migration(migrations.Migration):
    initial = True

    dependencies = [("probes", "0002_result_tables")]

    operations = [
        migrations.CreateModel(
            name="LastPoll",
            fields=[
                ("router", models.TextField(primary_key=True, serialize=False)),
                ("time", models.DateTimeField()),
                ("error", models.TextField(default="")),
                ("answered", models.DateTimeField(null=True)),
                ("rewired", models.DateTimeField(null=True)),
            ],
        ),
        migrations.CreateModel(
            name="FlowSum",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("source", models.TextField()),
                ("span", models.IntegerField(choices=[(0, "Period"), (3600, "Hour"), (86400, "Day")])),
                ("time", models.DateTimeField()),
                ("seconds", models.FloatField()),
                ("error", models.TextField(default="")),
                ("traffic", models.JSONField()),
            ],
            options={
                "constraints": [models.UniqueConstraint(fields=("source", "span", "time"), name="one_flow_sum")],
            },
        ),
        migrations.CreateModel(
            name="Interface",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("router", models.TextField()),
                ("name", models.TextField()),
                ("seen", models.DateTimeField()),
                ("index", models.IntegerField()),
                ("alias", models.TextField(default="")),
                ("speed_bps", models.FloatField(null=True)),
                ("up", models.BooleanField()),
                ("was_up", models.BooleanField()),
                ("addresses", models.JSONField(default=list)),
                ("under", models.JSONField(default=list)),
                ("gap", models.TextField(default="")),
            ],
            options={
                "constraints": [models.UniqueConstraint(fields=("router", "name"), name="one_interface")],
            },
        ),
        migrations.RunSQL(TABLES, "DROP TABLE interface_count, interface_count_hourly"),
        migrations.RunPython(make_hypertables, migrations.RunPython.noop),
    ]
