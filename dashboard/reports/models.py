import uuid

from django.db import models

from alerts.delivery.models import Channel
from dashboard.reports.periods import Period


class Schedule(models.Model):
    """A report that is mailed after each period."""

    name = models.TextField(unique=True)
    report = models.TextField()
    options = models.JSONField(default=dict)
    every = models.TextField()  # dashboard.reports.periods.Unit
    channel = models.ForeignKey(Channel, models.SET_NULL, null=True, related_name="+")  # its server and sender
    to = models.JSONField(default=list)  # none: the channel's own
    enabled = models.BooleanField(default=True)
    next_start = models.DateField()  # of the first period that has no mailing yet


class Mailing(models.Model):
    """One period's mail: a row of the outbox, and afterwards of the log."""

    class Status(models.TextChoices):
        WAITING = "waiting"
        SENT = "sent"
        GIVEN_UP = "given-up"
        SKIPPED = "skipped"

    uid = models.UUIDField(default=uuid.uuid4)  # the Message-ID of every attempt
    schedule = models.ForeignKey(Schedule, models.CASCADE, related_name="mailings")
    start = models.DateField()
    end = models.DateField()
    by = models.TextField(default="")  # empty: the schedule itself
    status = models.TextField(choices=Status, default=Status.WAITING)
    due = models.DateTimeField()
    failures = models.IntegerField(default=0)
    failing_since = models.DateTimeField(null=True)
    finished = models.DateTimeField(null=True)
    detail = models.TextField(default="")  # of the last attempt

    class Meta:
        constraints = [
            models.UniqueConstraint(
                fields=["schedule", "start", "end"], condition=models.Q(by=""), name="one_mailing_a_period"
            )
        ]

    @property
    def period(self) -> Period:
        return Period(self.start, self.end)
