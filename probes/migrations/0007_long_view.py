"""What reports need of the rollups. Older rows keep NULL, which reads as not measured."""

from django.db import migrations

COUNTS = {
    "probed": "int",
    "answered": "int",
    "ipdv_results": "int",
    "ipdv_sum": "float8",
    "burst_lost": "bigint",
    "burst_again": "float8",
}
COLUMNS = {"latency_hourly": COUNTS, "latency_daily": COUNTS | {"up": "int8multirange", "down": "int8multirange"}}


class Migration(migrations.Migration):
    dependencies = [("probes", "0006_retention_pause")]
    operations = [
        migrations.RunSQL(
            f"ALTER TABLE {table} {', '.join(f'ADD COLUMN {name} {kind}' for name, kind in columns.items())}",
            f"ALTER TABLE {table} {', '.join(f'DROP COLUMN {name}' for name in columns)}",
        )
        for table, columns in COLUMNS.items()
    ]
