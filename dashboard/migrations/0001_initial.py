from django.db import migrations, models


class Migration(migrations.Migration):
    initial = True

    dependencies = []

    operations = [
        migrations.CreateModel(
            name="ApiToken",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("name", models.TextField(unique=True)),
                ("role", models.TextField(choices=[("admin", "Admin"), ("read", "Read")])),
                ("digest", models.TextField(unique=True)),
                ("created", models.DateTimeField(auto_now=True)),
            ],
        )
    ]
