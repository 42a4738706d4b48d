import uuid
from functools import cached_property

import msgspec
from django.db import models

from alerts.delivery.spec import KINDS, Spec
from alerts.incidents.models import Incident


class Channel(models.Model):
    name = models.TextField(unique=True)
    kind = models.TextField()
    enabled = models.BooleanField(default=True)
    settings = models.JSONField()  # the rest of its Spec, secrets included
    uid = models.UUIDField(default=uuid.uuid4)  # keeps apart the incident numbers of two centres
    service = models.TextField(default="")  # what Apprise made of the URL
    resolves = models.BooleanField(default=False)  # that service keeps an alert for each incident, and can close it

    error = models.TextField(default="")  # of the last attempt
    last_sent = models.DateTimeField(null=True)
    paused_until = models.DateTimeField(null=True)
    spent_until = models.DateTimeField(null=True)  # see pacing.allowance

    @cached_property
    def spec(self) -> Spec:
        return msgspec.convert(self.settings | {"name": self.name, "enabled": self.enabled}, KINDS[self.kind])

    @property
    def for_people(self) -> bool:
        return self.kind in ("email", "apprise")


class Told(models.Model):
    """The channel has been given this incident, or one that was merged into it, and is owed its end."""

    channel = models.ForeignKey(Channel, models.CASCADE)
    incident = models.ForeignKey(Incident, models.CASCADE, related_name="+")
    last = models.DateTimeField()  # reminders count from here
    first_message = models.UUIDField(null=True)  # null until one has gone out
    absorbed = models.JSONField(default=list)  # ids of the incidents merged into this one
    labels = models.JSONField(default=list)  # the label sets that Alertmanager may hold
    ended = models.BooleanField(default=False)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["channel", "incident"], name="told_once")]
        indexes = [models.Index(fields=["channel"], condition=models.Q(ended=False), name="told_live")]


class NoticeQuerySet(models.QuerySet["Notice"]):
    def waiting(self) -> "NoticeQuerySet":
        return self.filter(status=Notice.Status.WAITING)

    def given_up(self) -> "NoticeQuerySet":
        return self.filter(status=Notice.Status.GIVEN_UP).exclude(kind=Notice.Kind.TEST)


class Notice(models.Model):
    """A row of the outbox, and afterwards of the delivery log."""

    class Kind(models.TextChoices):
        OPENED = "opened"
        WORSENED = "worsened"
        EXPLAINED = "explained"
        RESUMED = "resumed"
        ACKNOWLEDGED = "acknowledged"
        REMINDER = "reminder"
        RESOLVED = "resolved"
        MERGED = "merged"
        TEST = "test"

    class Status(models.TextChoices):
        WAITING = "waiting"
        SENT = "sent"
        SUPERSEDED = "superseded"  # a later notice says it all
        DROPPED = "dropped"  # no longer wanted
        GIVEN_UP = "given-up"

    uid = models.UUIDField(default=uuid.uuid4)
    channel = models.ForeignKey(Channel, models.SET_NULL, null=True)
    channel_name = models.TextField()  # the log outlives the channel
    incident = models.ForeignKey(Incident, models.CASCADE, null=True, related_name="+")
    time = models.DateTimeField(db_index=True)
    kind = models.TextField(choices=Kind)
    text = models.TextField(default="")
    by = models.TextField(default="")
    report = models.JSONField(null=True)  # the incident at `time`, so that every attempt says the same

    status = models.TextField(choices=Status, default=Status.WAITING)
    due = models.DateTimeField()
    failures = models.IntegerField(default=0)
    failing_since = models.DateTimeField(null=True)
    finished = models.DateTimeField(null=True)

    objects = NoticeQuerySet.as_manager()

    class Meta:
        indexes = [
            models.Index(
                fields=["status", "channel"],
                condition=models.Q(status__in=["waiting", "given-up"]),
                name="notice_undelivered",
            )
        ]


class Attempt(models.Model):
    class Outcome(models.TextChoices):
        SENT = "sent"
        FAILED = "failed"  # may pass
        REFUSED = "refused"  # will not

    notice = models.ForeignKey(Notice, models.CASCADE, related_name="attempts")
    time = models.DateTimeField()
    outcome = models.TextField(choices=Outcome)
    detail = models.TextField(default="")
