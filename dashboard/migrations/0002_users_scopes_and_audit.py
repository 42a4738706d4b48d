import django.contrib.postgres.fields
import django.utils.timezone
from django.db import migrations, models

import dashboard.models

_SCOPES_FROM_ROLES = """UPDATE dashboard_apitoken
    SET scopes = CASE role WHEN 'admin' THEN '{read,operate,ingest,administer}' ELSE '{read}' END::text[]"""
# Going back must give no token more rights, or a longer life, than it had.
_ROLES_FROM_SCOPES = (
    "DELETE FROM dashboard_apitoken WHERE expires IS NOT NULL OR NOT 'read' = ANY(scopes)",
    "UPDATE dashboard_apitoken SET role = 'admin' WHERE scopes @> '{read,operate,ingest,administer}'",
)


class Migration(migrations.Migration):
    dependencies = [
        ("dashboard", "0001_initial"),
    ]

    operations = [
        migrations.CreateModel(
            name="User",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("password", models.CharField(max_length=128, verbose_name="password")),
                ("last_login", models.DateTimeField(blank=True, null=True, verbose_name="last login")),
                ("name", models.TextField(unique=True)),
                (
                    "role",
                    models.TextField(
                        choices=[("viewer", "viewer"), ("operator", "operator"), ("administrator", "administrator")]
                    ),
                ),
                ("is_active", models.BooleanField(default=True)),
                ("from_proxy", models.BooleanField(default=False)),
                ("login_key", models.TextField(default=dashboard.models.new_login_key)),
                ("last_address", models.TextField(default="")),
                ("created", models.DateTimeField(default=django.utils.timezone.now)),
            ],
            options={
                "abstract": False,
            },
        ),
        migrations.CreateModel(
            name="AuditEntry",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("time", models.DateTimeField(db_index=True)),
                ("actor", models.TextField()),
                ("via", models.TextField()),
                ("address", models.TextField()),
                ("action", models.TextField(db_index=True)),
                ("target", models.TextField()),
                ("detail", models.TextField()),
            ],
        ),
        migrations.CreateModel(
            name="LoginAttempt",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("time", models.DateTimeField(db_index=True)),
                ("name_digest", models.TextField()),
                ("network", models.TextField()),
            ],
        ),
        migrations.AddField(
            model_name="apitoken",
            name="created_by",
            field=models.TextField(default=""),
        ),
        migrations.AddField(
            model_name="apitoken",
            name="expires",
            field=models.DateTimeField(null=True),
        ),
        migrations.AddField(
            model_name="apitoken",
            name="last_used",
            field=models.DateTimeField(null=True),
        ),
        migrations.AddField(
            model_name="apitoken",
            name="scopes",
            field=django.contrib.postgres.fields.ArrayField(base_field=models.TextField(), default=list, size=None),
        ),
        migrations.AlterField(
            model_name="apitoken",
            name="created",
            field=models.DateTimeField(default=django.utils.timezone.now),
        ),
        migrations.AlterField(model_name="apitoken", name="role", field=models.TextField(default="read")),
        migrations.RunSQL(_SCOPES_FROM_ROLES, _ROLES_FROM_SCOPES),
        migrations.RemoveField(
            model_name="apitoken",
            name="role",
        ),
    ]
