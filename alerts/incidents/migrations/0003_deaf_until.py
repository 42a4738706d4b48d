from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("incidents", "0002_findings_as_causes")]

    operations = [migrations.AddField("pass", "deaf_until", models.DateTimeField(null=True))]
