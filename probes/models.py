"""Hosts, series and the calendar. Results live in hypertables; see probes/storage."""

from datetime import datetime, timedelta

from django.contrib.postgres.constraints import ExclusionConstraint
from django.contrib.postgres.fields import DateTimeRangeField, RangeOperators
from django.db import models


class MeshRevision(models.Model):
    """Each applied mesh; the newest is in force."""

    applied = models.DateTimeField()
    text = models.TextField()
    mesh_json = models.TextField()  # not jsonb, which would forget the order of hosts and grids
    author = models.TextField(default="", db_default="")
    origin = models.TextField(default="file", db_default="file")  # "file", "browser" or "restore"
    note = models.TextField(default="", db_default="")  # the file's name, or what was done


class Host(models.Model):
    """What is known of a host's agent. The host's settings are in the mesh."""

    name = models.TextField(unique=True)
    token_digest = models.TextField(null=True, unique=True)
    last_seen = models.DateTimeField(null=True)
    agent_version = models.TextField(default="")
    plan_version = models.TextField(default="")
    clock_id = models.TextField(default="")
    takes_commands = models.BooleanField(default=False)
    owamp_port = models.IntegerField(null=True)
    twamp_port = models.IntegerField(null=True)
    iperf3_port = models.IntegerField(null=True)
    problem = models.TextField(default="")
    facts = models.JSONField(null=True)  # probes.facts.Facts
    # When something last changed that other hosts' plans depend on.
    contact_changed = models.DateTimeField(null=True)

    def is_silent(self, now: datetime, check_in_s: float) -> bool:
        """It used to check in, and has now missed three."""
        return self.last_seen is not None and now - self.last_seen > timedelta(seconds=3 * check_in_s + 1)


class HostEvent(models.Model):
    """A change in one of a host's facts."""

    host = models.ForeignKey(Host, models.CASCADE)
    time = models.DateTimeField()
    fact = models.TextField()
    old = models.JSONField(null=True)
    new = models.JSONField(null=True)


class Series(models.Model):
    """One test, one way between two hosts. Never deleted, so that history outlives the mesh."""

    id = models.AutoField(primary_key=True)
    test = models.TextField()
    kind = models.TextField()
    source = models.TextField()
    dest = models.TextField()
    ip_version = models.SmallIntegerField()
    active = models.BooleanField(default=True)
    due = models.DateTimeField(null=True)  # when a throughput run should next be booked

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["source", "dest", "test", "kind", "ip_version"], name="one_series")
        ]
        indexes = [models.Index(fields=["due"], condition=models.Q(due__isnull=False), name="series_due")]


class RunQuerySet(models.QuerySet["Run"]):
    def on_demand(self) -> "RunQuerySet":
        return self.filter(asked_by__isnull=False)

    def scheduled(self) -> "RunQuerySet":
        return self.filter(asked_by__isnull=True)


class Run(models.Model):
    """A slot in the calendar: a scheduled throughput test, or any test that someone asked for."""

    class Status(models.TextChoices):
        BOOKED = "booked"
        DISPATCHED = "dispatched"
        DONE = "done"
        MISSED = "missed"

    series = models.ForeignKey(Series, models.PROTECT, null=True)  # None: its result stays out of the history
    source = models.TextField()
    dest = models.TextField()
    ip_version = models.SmallIntegerField()
    start = models.DateTimeField()
    end = models.DateTimeField(db_index=True)
    status = models.TextField(choices=Status, default=Status.BOOKED)
    # Only for runs on demand.
    asked_by = models.TextField(null=True)
    spec = models.JSONField(null=True)
    result = models.JSONField(null=True)

    objects = RunQuerySet.as_manager()

    class Meta:
        indexes = [models.Index(fields=["status", "start"], name="run_status")]


class Reservation(models.Model):
    run = models.ForeignKey(Run, models.CASCADE)
    machine = models.TextField()
    during = DateTimeRangeField()

    class Meta:
        constraints = [
            ExclusionConstraint(
                name="one_run_at_a_time",
                expressions=[("machine", RangeOperators.EQUAL), ("during", RangeOperators.OVERLAPS)],
            )
        ]


class RetentionPause(models.Model):
    """While old results come in batches, an hour or day that was dropped half full would be rolled up short."""

    name = models.TextField(primary_key=True)
    until = models.DateTimeField()
