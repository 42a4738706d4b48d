import msgspec
from django.db import models

from alerts.diagnosis.finding import Finding
from probes.models import Run


class StoredFindingQuerySet(models.QuerySet["StoredFinding"]):
    def open(self) -> "StoredFindingQuerySet":
        return self.filter(closed__isnull=True)


class StoredFinding(models.Model):
    """One fault, which keeps its number from pass to pass while what is known of it improves."""

    opened = models.DateTimeField()
    changed = models.DateTimeField()  # of `shown`
    closed = models.DateTimeField(null=True, db_index=True)
    merged_into = models.ForeignKey("self", models.SET_NULL, null=True, related_name="+")
    diagnosed = models.JSONField()  # a Finding, from scheduled results alone
    shown = models.JSONField()  # the same, with what its confirming tests added
    seen = models.DateTimeField(null=True)  # the last pass that found it
    worded = models.DateTimeField(null=True)  # the pass that `diagnosed` is from
    spells = models.JSONField(default=list, db_default=[])  # [since, until], each time that it was seen to end
    talkers = models.JSONField(null=True)  # alerts.routers.evidence.Talkers; apart, as not all readers may see flows

    objects = StoredFindingQuerySet.as_manager()

    @property
    def finding(self) -> Finding:
        return msgspec.convert(self.shown, Finding)


class DiagnosisPass(models.Model):
    """The latest pass. No findings means nothing unless something is looking for them."""

    time = models.DateTimeField()
    paths = models.IntegerField(null=True)  # that had fresh results


class ConfirmingTest(models.Model):
    """One trial of a round. A round's trials run one after another."""

    class Status(models.TextChoices):
        WAITING = "waiting"
        BOOKED = "booked"
        DONE = "done"
        UNTESTED = "untested"  # refused, missed or failed
        SKIPPED = "skipped"

    finding = models.ForeignKey(StoredFinding, models.CASCADE, related_name="tests")
    round = models.IntegerField(default=1)
    position = models.IntegerField(default=0)
    asked = models.DateTimeField()
    asked_by = models.TextField()
    automatic = models.BooleanField(default=False)
    basis = models.JSONField(default=dict)  # what the finding said then
    trial = models.JSONField()  # what is run, and why
    status = models.TextField(choices=Status, default=Status.WAITING, db_index=True)
    run = models.ForeignKey(Run, models.SET_NULL, null=True, related_name="+")
    result = models.JSONField(null=True)  # copied from the run, which expires sooner
    problem = models.TextField(default="")  # why it gave no result

    class Meta:
        constraints = [models.UniqueConstraint(fields=["finding", "round", "position"], name="one_trial")]


class Name(models.Model):
    """What people call a hop, or with an end, a link."""

    start = models.TextField()
    end = models.TextField(default="")
    name = models.TextField()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["start", "end"], name="one_name")]
