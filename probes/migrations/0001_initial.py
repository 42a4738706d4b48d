import django.contrib.postgres.constraints
import django.contrib.postgres.fields.ranges
import django.db.models.deletion
from django.contrib.postgres.operations import BtreeGistExtension
from django.db import migrations, models


class Migration(migrations.Migration):
    initial = True

    dependencies = []

    operations = [
        BtreeGistExtension(),
        migrations.CreateModel(
            name="Host",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("name", models.TextField(unique=True)),
                ("token_digest", models.TextField(null=True, unique=True)),
                ("last_seen", models.DateTimeField(null=True)),
                ("agent_version", models.TextField(default="")),
                ("plan_version", models.TextField(default="")),
                ("clock_id", models.TextField(default="")),
                ("takes_commands", models.BooleanField(default=False)),
                ("owamp_port", models.IntegerField(null=True)),
                ("twamp_port", models.IntegerField(null=True)),
                ("iperf3_port", models.IntegerField(null=True)),
                ("problem", models.TextField(default="")),
                ("facts", models.JSONField(null=True)),
                ("contact_changed", models.DateTimeField(null=True)),
            ],
        ),
        migrations.CreateModel(
            name="MeshRevision",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("applied", models.DateTimeField()),
                ("text", models.TextField()),
                ("mesh_json", models.TextField()),
            ],
        ),
        migrations.CreateModel(
            name="HostEvent",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("time", models.DateTimeField()),
                ("fact", models.TextField()),
                ("old", models.JSONField(null=True)),
                ("new", models.JSONField(null=True)),
                ("host", models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, to="probes.host")),
            ],
        ),
        migrations.CreateModel(
            name="Series",
            fields=[
                ("id", models.AutoField(primary_key=True, serialize=False)),
                ("test", models.TextField()),
                ("kind", models.TextField()),
                ("source", models.TextField()),
                ("dest", models.TextField()),
                ("ip_version", models.SmallIntegerField()),
                ("active", models.BooleanField(default=True)),
                ("due", models.DateTimeField(null=True)),
            ],
            options={
                "indexes": [
                    models.Index(condition=models.Q(("due__isnull", False)), fields=["due"], name="series_due")
                ],
                "constraints": [
                    models.UniqueConstraint(fields=("source", "dest", "test", "kind", "ip_version"), name="one_series")
                ],
            },
        ),
        migrations.CreateModel(
            name="Run",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("source", models.TextField()),
                ("dest", models.TextField()),
                ("ip_version", models.SmallIntegerField()),
                ("start", models.DateTimeField()),
                ("end", models.DateTimeField(db_index=True)),
                (
                    "status",
                    models.TextField(
                        choices=[
                            ("booked", "Booked"),
                            ("dispatched", "Dispatched"),
                            ("done", "Done"),
                            ("missed", "Missed"),
                        ],
                        default="booked",
                    ),
                ),
                ("asked_by", models.TextField(null=True)),
                ("spec", models.JSONField(null=True)),
                ("result", models.JSONField(null=True)),
                (
                    "series",
                    models.ForeignKey(null=True, on_delete=django.db.models.deletion.PROTECT, to="probes.series"),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Reservation",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("machine", models.TextField()),
                ("during", django.contrib.postgres.fields.ranges.DateTimeRangeField()),
                ("run", models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, to="probes.run")),
            ],
            options={
                "constraints": [
                    django.contrib.postgres.constraints.ExclusionConstraint(
                        expressions=[("machine", "="), ("during", "&&")], name="one_run_at_a_time"
                    )
                ],
            },
        ),
        migrations.AddIndex(
            model_name="run",
            index=models.Index(fields=["status", "start"], name="run_status"),
        ),
    ]
