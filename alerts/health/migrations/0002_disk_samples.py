from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("health", "0001_initial")]
    operations = [
        migrations.CreateModel(
            name="DiskSample",
            fields=[
                ("time", models.DateTimeField(primary_key=True, serialize=False)),
                ("stored", models.JSONField()),
                ("expected", models.JSONField()),
            ],
        )
    ]
