from django.db import models

from probes.models import Series


class Severity(models.TextChoices):
    """Mildest first."""

    UNKNOWN = "unknown"  # tests fail or results are missing, which says nothing about the network
    WARNING = "warning"
    CRITICAL = "critical"


def rank(severity: str) -> int:
    """Of a severity; the empty text is below them all."""
    return Severity.values.index(severity) if severity else -1


class IncidentQuerySet(models.QuerySet["Incident"]):
    def open(self) -> "IncidentQuerySet":
        return self.filter(state=Incident.State.OPEN)


class Incident(models.Model):
    """Cells that share a cause."""

    class State(models.TextChoices):
        OPEN = "open"
        RESOLVED = "resolved"
        MERGED = "merged"  # it proved to be part of another

    state = models.TextField(choices=State, default=State.OPEN)
    scope = models.TextField()  # alerts.incidents.troubles.Scope
    cause_grids = models.JSONField(default=list)  # those that showed its pattern
    severity = models.TextField(choices=Severity)
    summary = models.TextField()
    since = models.DateTimeField()  # when the trouble began
    opened = models.DateTimeField()
    closed = models.DateTimeField(null=True, db_index=True)
    merged_into = models.ForeignKey("self", models.SET_NULL, null=True, related_name="+")

    hosts = models.JSONField(default=list)  # those at the heart of it; none for a whole grid or the monitor
    sites = models.JSONField(default=list)  # of `hosts`, or else of every path's ends
    grids = models.JSONField(default=list)  # every grid that has had a cell in it
    paths = models.IntegerField(default=0)  # now affected; once closed, the most there were
    most_paths = models.IntegerField(default=0)
    worst = models.JSONField(default=list)  # alerts.incidents.report.Example
    findings = models.JSONField(default=list)  # ids of all that have borne on it
    cause = models.TextField(default="")  # as a finding names it
    diagnosis = models.JSONField(null=True)  # alerts.incidents.report.Diagnosis
    ends = models.JSONField(default=list)  # the hosts of its finding's paths, whose cells may all be well
    flapping = models.BooleanField(default=False)
    in_maintenance = models.BooleanField(default=False)  # all of its cells are

    owner = models.TextField(default="")
    ticket = models.TextField(default="")
    acknowledged = models.DateTimeField(null=True)
    acknowledged_by = models.TextField(default="")
    acknowledgement_note = models.TextField(default="")

    # What people were last told, or acknowledged. Getting worse is measured from there.
    announced = models.DateTimeField(null=True)
    known_severity = models.TextField(default="")
    known_paths = models.IntegerField(default=0)
    known_hosts = models.IntegerField(default=0)  # dead ones
    known_causes = models.JSONField(default=list)  # alerts.incidents.leads.Lead.blames

    unsettled = models.DateTimeField(null=True)  # since when there has been news that nobody was told
    grew = models.DateTimeField(null=True)
    lapsed = models.DateTimeField(null=True)  # when the cells stopped bearing out its scope
    clear_since = models.DateTimeField(null=True)
    peak = models.JSONField(default=dict)

    objects = IncidentQuerySet.as_manager()

    class Meta:
        indexes = [models.Index(fields=["id"], condition=models.Q(state="open"), name="incident_open")]

    def forget_acknowledgement(self) -> None:
        self.acknowledged, self.acknowledged_by, self.acknowledgement_note = None, "", ""


class Member(models.Model):
    """A cell's stay in an incident."""

    incident = models.ForeignKey(Incident, models.CASCADE, related_name="members", db_index=False)
    series = models.ForeignKey(Series, models.PROTECT)
    grid = models.TextField()
    joined = models.DateTimeField()  # when the cell went bad
    left = models.DateTimeField(null=True)

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["incident", "series", "grid"], name="one_stay_a_cell"),
            models.UniqueConstraint(
                fields=["series", "grid"], condition=models.Q(left__isnull=True), name="one_incident_a_cell"
            ),
        ]


class Event(models.Model):
    """A line of an incident's timeline."""

    class Kind(models.TextChoices):
        DETECTED = "detected"
        OPENED = "opened"  # the evidence has settled, and people are told
        CHANGED = "changed"
        WORSENED = "worsened"
        EXPLAINED = "explained"  # its cause was found, or proved to be another, after people were told of it
        RESUMED = "resumed"  # still bad after maintenance
        RESOLVED = "resolved"
        MERGED = "merged"
        ACKNOWLEDGED = "acknowledged"
        UNACKNOWLEDGED = "unacknowledged"
        ASSIGNED = "assigned"
        TICKET = "ticket"
        NOTE = "note"

    incident = models.ForeignKey(Incident, models.CASCADE, related_name="events")
    time = models.DateTimeField()
    kind = models.TextField(choices=Kind)
    text = models.TextField(default="")
    by = models.TextField(default="")  # empty: Meshglass itself
    to_deliver = models.BooleanField(default=False)  # cleared as it goes into the outbox

    class Meta:
        indexes = [models.Index(fields=["id"], condition=models.Q(to_deliver=True), name="event_to_deliver")]


class Pass(models.Model):
    """The one row that says when cells were last grouped."""

    time = models.DateTimeField()
    running_since = models.DateTimeField()
    blind_until = models.DateTimeField(null=True)  # the last pass at which no results were coming in
    deaf_until = models.DateTimeField(null=True)  # the same, but even if too briefly for an incident
