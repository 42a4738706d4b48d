"""Experiments and their runs. Results are copied here, since the calendar forgets its own."""

from functools import cached_property

import msgspec
from django.db import models

from probes.experiments.design import Design, Trial
from probes.experiments.shapes import UNDER_WAY


class ExperimentQuerySet(models.QuerySet["Experiment"]):
    def under_way(self) -> "ExperimentQuerySet":
        return self.filter(status__in=UNDER_WAY)


class Experiment(models.Model):
    design_json = models.TextField()  # not jsonb, which would forget the order of the factors
    file = models.TextField()
    cost = models.JSONField()  # shapes.Cost
    asked_by = models.TextField()
    simulated = models.BooleanField(default=False)
    created = models.DateTimeField()
    ended = models.DateTimeField(null=True)
    status = models.TextField(default="running")  # shapes.State
    reason = models.TextField(null=True)
    version = models.IntegerField(default=1)
    sent_bytes = models.BigIntegerField(default=0)
    paused_s = models.FloatField(default=0)  # of this pause, not counting time for which the centre was away
    stepped = models.DateTimeField(null=True)  # when it was last advanced

    objects = ExperimentQuerySet.as_manager()

    @cached_property
    def design(self) -> Design:
        return msgspec.json.decode(self.design_json, type=Design)


class StoredTrial(models.Model):
    experiment = models.ForeignKey(Experiment, models.CASCADE, related_name="trials", db_index=False)
    number = models.IntegerField()
    round = models.IntegerField()
    source = models.TextField()
    dest = models.TextField()
    variant = models.IntegerField()
    status = models.TextField(default="waiting")
    start = models.DateTimeField(null=True)
    end = models.DateTimeField(null=True)
    run = models.BigIntegerField(null=True)  # no foreign key: the run expires long before this does
    tries = models.SmallIntegerField(default=0)
    awaited_s = models.FloatField(default=0)  # outcome.Seen
    earlier = models.JSONField(default=list)
    result = models.JSONField(null=True)
    problem = models.TextField(null=True)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["experiment", "number"], name="one_trial_of_a_number")]
        indexes = [models.Index(fields=["experiment"], condition=models.Q(status="booked"), name="trial_booked")]

    def as_trial(self) -> Trial:
        return msgspec.convert(self, Trial, from_attributes=True)
