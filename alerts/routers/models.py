"""The counts themselves are in the tables `interface_count` and `interface_count_hourly`: see counts.py."""

from django.db import models


class LastPoll(models.Model):
    router = models.TextField(primary_key=True)
    time = models.DateTimeField()
    error = models.TextField(default="")
    answered = models.DateTimeField(null=True)  # the newest poll with no error
    rewired = models.DateTimeField(null=True)  # when a poll last changed what is known of its interfaces


class Interface(models.Model):
    """As the newest poll that listed it had it."""

    router = models.TextField()
    name = models.TextField()
    seen = models.DateTimeField()
    index = models.IntegerField()
    alias = models.TextField(default="")
    speed_bps = models.FloatField(null=True)
    up = models.BooleanField()
    was_up = models.BooleanField()  # a port that nobody ever plugged in is no fault
    addresses = models.JSONField(default=list)
    under = models.JSONField(default=list)
    gap = models.TextField(default="")

    class Meta:
        constraints = [models.UniqueConstraint(fields=["router", "name"], name="one_interface")]

    def __str__(self) -> str:
        return f"{self.router} {self.name}"


class FlowSum(models.Model):
    """A period as its agent sent it, or all those that ended in an hour or a day."""

    class Span(models.IntegerChoices):
        PERIOD = 0
        HOUR = 3600
        DAY = 86400

    source = models.TextField()  # a router, or for the packets that were of none, "/" and the collector's host
    span = models.IntegerField(choices=Span)
    time = models.DateTimeField()  # a period's end; an hour's or a day's start
    seconds = models.FloatField()  # of the periods that had flows
    error = models.TextField(default="")
    traffic = models.JSONField()  # probes.routers.readings.Traffic

    class Meta:
        constraints = [models.UniqueConstraint(fields=["source", "span", "time"], name="one_flow_sum")]
