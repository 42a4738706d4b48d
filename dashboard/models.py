from django.db import models


class ApiToken(models.Model):
    """A person's or a program's token. Agents' tokens are on probes.models.Host."""

    class Role(models.TextChoices):
        ADMIN = "admin"
        READ = "read"

    name = models.TextField(unique=True)
    role = models.TextField(choices=Role)
    digest = models.TextField(unique=True)
    created = models.DateTimeField(auto_now=True)
