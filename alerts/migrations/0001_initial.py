import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    initial = True

    dependencies = [("probes", "0001_initial")]

    operations = [
        migrations.CreateModel(
            name="SeriesState",
            fields=[
                (
                    "series",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.PROTECT,
                        primary_key=True,
                        serialize=False,
                        to="probes.series",
                    ),
                ),
                ("test", models.TextField(db_index=True)),
                ("newest", models.FloatField(null=True)),
                ("not_before", models.FloatField(null=True)),
                ("states", models.JSONField(default=dict)),
                ("memory", models.BinaryField(null=True)),
            ],
        ),
        migrations.CreateModel(
            name="Transition",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("grid", models.TextField()),
                ("time", models.DateTimeField()),
                ("old", models.TextField()),
                ("new", models.TextField()),
                (
                    "series",
                    models.ForeignKey(
                        db_constraint=False, on_delete=django.db.models.deletion.PROTECT, to="probes.series"
                    ),
                ),
            ],
            options={"indexes": [models.Index(fields=["grid", "id"], name="transition_newest")]},
        ),
        # Every row is rewritten with each result; spare room keeps those updates on their page.
        migrations.RunSQL("ALTER TABLE alerts_seriesstate SET (fillfactor = 45)", migrations.RunSQL.noop),
    ]
