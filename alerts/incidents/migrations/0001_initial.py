import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        ("probes", "0003_own_test_mark"),
    ]

    operations = [
        migrations.CreateModel(
            name="Pass",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("time", models.DateTimeField()),
                ("running_since", models.DateTimeField()),
                ("blind_until", models.DateTimeField(null=True)),
            ],
        ),
        migrations.CreateModel(
            name="Incident",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                (
                    "state",
                    models.TextField(
                        choices=[("open", "Open"), ("resolved", "Resolved"), ("merged", "Merged")], default="open"
                    ),
                ),
                ("scope", models.TextField()),
                ("cause_grids", models.JSONField(default=list)),
                (
                    "severity",
                    models.TextField(
                        choices=[("unknown", "Unknown"), ("warning", "Warning"), ("critical", "Critical")]
                    ),
                ),
                ("summary", models.TextField()),
                ("since", models.DateTimeField()),
                ("opened", models.DateTimeField()),
                ("closed", models.DateTimeField(db_index=True, null=True)),
                ("hosts", models.JSONField(default=list)),
                ("sites", models.JSONField(default=list)),
                ("grids", models.JSONField(default=list)),
                ("paths", models.IntegerField(default=0)),
                ("most_paths", models.IntegerField(default=0)),
                ("worst", models.JSONField(default=list)),
                ("flapping", models.BooleanField(default=False)),
                ("in_maintenance", models.BooleanField(default=False)),
                ("owner", models.TextField(default="")),
                ("ticket", models.TextField(default="")),
                ("acknowledged", models.DateTimeField(null=True)),
                ("acknowledged_by", models.TextField(default="")),
                ("acknowledgement_note", models.TextField(default="")),
                ("announced", models.DateTimeField(null=True)),
                ("known_severity", models.TextField(default="")),
                ("known_paths", models.IntegerField(default=0)),
                ("known_hosts", models.IntegerField(default=0)),
                ("unsettled", models.DateTimeField(null=True)),
                ("grew", models.DateTimeField(null=True)),
                ("lapsed", models.DateTimeField(null=True)),
                ("clear_since", models.DateTimeField(null=True)),
                ("peak", models.JSONField(default=dict)),
                (
                    "merged_into",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="+",
                        to="incidents.incident",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Event",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("time", models.DateTimeField()),
                (
                    "kind",
                    models.TextField(
                        choices=[
                            ("detected", "Detected"),
                            ("opened", "Opened"),
                            ("changed", "Changed"),
                            ("worsened", "Worsened"),
                            ("resumed", "Resumed"),
                            ("resolved", "Resolved"),
                            ("merged", "Merged"),
                            ("acknowledged", "Acknowledged"),
                            ("unacknowledged", "Unacknowledged"),
                            ("assigned", "Assigned"),
                            ("ticket", "Ticket"),
                            ("note", "Note"),
                        ]
                    ),
                ),
                ("text", models.TextField(default="")),
                ("by", models.TextField(default="")),
                ("to_deliver", models.BooleanField(default=False)),
                (
                    "incident",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="events", to="incidents.incident"
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Member",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("grid", models.TextField()),
                ("joined", models.DateTimeField()),
                ("left", models.DateTimeField(null=True)),
                (
                    "incident",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="members",
                        to="incidents.incident",
                    ),
                ),
                ("series", models.ForeignKey(on_delete=django.db.models.deletion.PROTECT, to="probes.series")),
            ],
        ),
        migrations.AddIndex(
            model_name="incident",
            index=models.Index(condition=models.Q(("state", "open")), fields=["id"], name="incident_open"),
        ),
        migrations.AddIndex(
            model_name="event",
            index=models.Index(condition=models.Q(("to_deliver", True)), fields=["id"], name="event_to_deliver"),
        ),
        migrations.AddConstraint(
            model_name="member",
            constraint=models.UniqueConstraint(fields=("incident", "series", "grid"), name="one_stay_a_cell"),
        ),
        migrations.AddConstraint(
            model_name="member",
            constraint=models.UniqueConstraint(
                condition=models.Q(("left__isnull", True)), fields=("series", "grid"), name="one_incident_a_cell"
            ),
        ),
    ]
