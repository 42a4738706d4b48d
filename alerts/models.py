from django.db import models

from probes.models import Series


class SeriesState(models.Model):
    """Every check on one active series. One row serves all its grids, so that a result costs one update."""

    series = models.OneToOneField(Series, models.PROTECT, primary_key=True)
    test = models.TextField(db_index=True)
    newest = models.FloatField(null=True)  # Unix time of the newest result judged
    not_before = models.FloatField(null=True)  # when an end last moved; earlier results are of another path
    states = models.JSONField(default=dict)  # grid -> state, as of its last Transition
    memory = models.BinaryField(null=True)  # grid -> alerts.grids.judge.Memory, as MessagePack


class Transition(models.Model):
    """A cell's change of state, written in the transaction that caused it."""

    series = models.ForeignKey(Series, models.PROTECT, db_constraint=False, db_index=False)
    grid = models.TextField()
    time = models.DateTimeField()
    old = models.TextField()
    new = models.TextField()

    class Meta:
        indexes = [
            models.Index(fields=["grid", "id"], name="transition_newest"),
            models.Index(fields=["series", "grid", "time", "id"], name="transition_replay"),
        ]
