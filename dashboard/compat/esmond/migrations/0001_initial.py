import django.contrib.postgres.fields
import django.contrib.postgres.indexes
import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    initial = True

    dependencies = []

    operations = [
        migrations.CreateModel(
            name="Registration",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("key", models.TextField(unique=True)),
                ("content", models.BinaryField()),
                ("sources", django.contrib.postgres.fields.ArrayField(base_field=models.TextField(), size=None)),
                ("dests", django.contrib.postgres.fields.ArrayField(base_field=models.TextField(), size=None)),
                ("reporter", models.TextField(null=True)),
                ("used", models.DateTimeField(db_index=True)),
                (
                    "streams",
                    django.contrib.postgres.fields.ArrayField(base_field=models.TextField(), default=list, size=None),
                ),
            ],
            options={
                "indexes": [
                    django.contrib.postgres.indexes.GinIndex(
                        fastupdate=False, fields=["sources"], name="registration_sources"
                    ),
                    django.contrib.postgres.indexes.GinIndex(
                        fastupdate=False, fields=["dests"], name="registration_dests"
                    ),
                ],
            },
        ),
        migrations.CreateModel(
            name="PartRun",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("reporter", models.TextField()),
                ("time", models.BigIntegerField()),
                ("values", models.BinaryField()),
                ("changed", models.DateTimeField(db_index=True)),
                ("is_stored", models.BooleanField()),
                ("due", models.DateTimeField(db_index=True, null=True)),
                (
                    "registration",
                    models.ForeignKey(
                        db_index=False, on_delete=django.db.models.deletion.CASCADE, to="esmond.registration"
                    ),
                ),
            ],
            options={
                "constraints": [
                    models.UniqueConstraint(fields=("registration", "time", "reporter"), name="one_part_run")
                ],
            },
        ),
    ]
