import uuid

import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        ("delivery", "0002_findings_as_causes"),
    ]

    operations = [
        migrations.CreateModel(
            name="Schedule",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("name", models.TextField(unique=True)),
                ("report", models.TextField()),
                ("options", models.JSONField(default=dict)),
                ("every", models.TextField()),
                ("to", models.JSONField(default=list)),
                ("enabled", models.BooleanField(default=True)),
                ("next_start", models.DateField()),
                (
                    "channel",
                    models.ForeignKey(
                        null=True, on_delete=django.db.models.deletion.SET_NULL, related_name="+", to="delivery.channel"
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Mailing",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("uid", models.UUIDField(default=uuid.uuid4)),
                ("start", models.DateField()),
                ("end", models.DateField()),
                ("by", models.TextField(default="")),
                (
                    "status",
                    models.TextField(
                        choices=[
                            ("waiting", "Waiting"),
                            ("sent", "Sent"),
                            ("given-up", "Given Up"),
                            ("skipped", "Skipped"),
                        ],
                        default="waiting",
                    ),
                ),
                ("due", models.DateTimeField()),
                ("failures", models.IntegerField(default=0)),
                ("failing_since", models.DateTimeField(null=True)),
                ("finished", models.DateTimeField(null=True)),
                ("detail", models.TextField(default="")),
                (
                    "schedule",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="mailings", to="reports.schedule"
                    ),
                ),
            ],
            options={
                "constraints": [
                    models.UniqueConstraint(
                        condition=models.Q(("by", "")), fields=("schedule", "start", "end"), name="one_mailing_a_period"
                    )
                ],
            },
        ),
    ]
