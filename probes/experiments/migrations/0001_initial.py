import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    initial = True

    dependencies = []

    operations = [
        migrations.CreateModel(
            name="Experiment",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("design_json", models.TextField()),
                ("file", models.TextField()),
                ("cost", models.JSONField()),
                ("asked_by", models.TextField()),
                ("simulated", models.BooleanField(default=False)),
                ("created", models.DateTimeField()),
                ("ended", models.DateTimeField(null=True)),
                ("status", models.TextField(default="running")),
                ("reason", models.TextField(null=True)),
                ("version", models.IntegerField(default=1)),
                ("sent_bytes", models.BigIntegerField(default=0)),
                ("paused_s", models.FloatField(default=0)),
                ("paused_seen", models.DateTimeField(null=True)),
            ],
        ),
        migrations.CreateModel(
            name="StoredTrial",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("number", models.IntegerField()),
                ("round", models.IntegerField()),
                ("source", models.TextField()),
                ("dest", models.TextField()),
                ("variant", models.IntegerField()),
                ("status", models.TextField(default="waiting")),
                ("start", models.DateTimeField(null=True)),
                ("end", models.DateTimeField(null=True)),
                ("run", models.BigIntegerField(null=True)),
                ("tries", models.SmallIntegerField(default=0)),
                ("result", models.JSONField(null=True)),
                ("problem", models.TextField(null=True)),
                (
                    "experiment",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="trials",
                        to="experiments.experiment",
                    ),
                ),
            ],
            options={
                "indexes": [
                    models.Index(condition=models.Q(("status", "booked")), fields=["experiment"], name="trial_booked")
                ],
                "constraints": [models.UniqueConstraint(fields=("experiment", "number"), name="one_trial_of_a_number")],
            },
        ),
    ]
