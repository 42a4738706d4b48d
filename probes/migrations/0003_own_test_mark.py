from django.db import migrations


class Migration(migrations.Migration):
    dependencies = [("probes", "0002_result_tables")]
    operations = [
        migrations.RunSQL(
            "ALTER TABLE latency ADD COLUMN own_test_host text, ADD COLUMN own_test_share real",
            "ALTER TABLE latency DROP COLUMN own_test_host, DROP COLUMN own_test_share",
        )
    ]
