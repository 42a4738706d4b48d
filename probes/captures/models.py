from django.db import models

from probes.models import Run


class Capture(models.Model):
    """The packet headers of one run. With neither `gzipped` nor `problem`, the agent has yet to send them."""

    run = models.OneToOneField(Run, models.CASCADE, primary_key=True)
    host = models.TextField()  # where it was taken
    gzipped = models.BinaryField(null=True)
    problem = models.TextField(null=True)  # why there is no file
    cut_short = models.BooleanField(default=False)
    dropped = models.IntegerField(null=True)
    reading = models.BinaryField(null=True)  # made when first asked for
    stored_bytes = models.IntegerField(default=0)
