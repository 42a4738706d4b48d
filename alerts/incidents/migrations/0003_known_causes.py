from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("incidents", "0002_findings_as_causes")]

    operations = [
        migrations.RemoveField(model_name="incident", name="knows_cause"),
        migrations.AddField(model_name="incident", name="known_causes", field=models.JSONField(default=list)),
    ]
