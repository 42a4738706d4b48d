from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("findings", "0003_confirming_rounds")]
    operations = [migrations.AddField("storedfinding", "talkers", models.JSONField(null=True))]
