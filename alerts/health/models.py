from django.db import models


class Heartbeat(models.Model):
    """The newest heartbeat that went from the beat, through Redis, to this worker."""

    worker = models.TextField(primary_key=True)
    time = models.DateTimeField()
    queue_delay_s = models.FloatField(null=True)


class Push(models.Model):
    """How the centre's passive results to one receiver are faring."""

    receiver = models.TextField(primary_key=True)
    claimed_until = models.DateTimeField(null=True)  # so that only one worker pushes at a time
    tried = models.DateTimeField(null=True)
    error = models.TextField(default="")
    sent = models.JSONField(default=dict)  # alerts.monitoring.passive.Sent
