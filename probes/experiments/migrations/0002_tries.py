from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("experiments", "0001_initial")]

    operations = [
        migrations.RenameField("experiment", "paused_seen", "stepped"),
        migrations.AddField("storedtrial", "awaited_s", models.FloatField(default=0)),
        migrations.AddField("storedtrial", "earlier", models.JSONField(default=list)),
    ]
