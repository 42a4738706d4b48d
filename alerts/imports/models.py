from django.db import models


class Import(models.Model):
    """The files from which the mesh in force was made. There is one row at most."""

    files = models.BinaryField()  # Files, as JSON; a text column would refuse a NUL
    text = models.TextField()  # the mesh file that they gave, before any edit
    revision = models.BigIntegerField()  # the newest when they were applied
    channels = models.JSONField(default=list)  # names of those already added, so that a removed one stays away
    followed = models.JSONField(default=list)  # URLs, fit to show
    checked = models.DateTimeField(null=True)
    failing_since = models.DateTimeField(null=True)
    problem = models.TextField(default="")
