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


class DiskSample(models.Model):
    """The database's size by table, for its forecast."""

    time = models.DateTimeField(primary_key=True)
    stored = models.JSONField()  # bytes
    expected = models.JSONField()  # bytes a day, by the mesh then in force
