import msgspec
from django.contrib.postgres.fields import ArrayField
from django.contrib.postgres.indexes import GinIndex
from django.db import models

from probes.esmond.metadata import Metadata

_decode = msgspec.json.Decoder(Metadata).decode


class Registration(models.Model):
    """A metadata object that an archiver posted. Its results are in the series that it matches."""

    key = models.TextField(unique=True)
    content = models.BinaryField()  # a Metadata, as JSON
    sources = ArrayField(models.TextField())  # every spelling of each end
    dests = ArrayField(models.TextField())
    reporter = models.TextField(null=True)  # the host whose own token first posted it
    used = models.DateTimeField(db_index=True)  # to within an hour
    streams = ArrayField(models.TextField(), default=list)  # where its results wait if they match no series

    class Meta:
        indexes = [
            GinIndex(fields=["sources"], name="registration_sources", fastupdate=False),
            GinIndex(fields=["dests"], name="registration_dests", fastupdate=False),
        ]

    @property
    def metadata(self) -> Metadata:
        return _decode(self.content)


class PartRun(models.Model):
    """The values of a run to which more may yet be added."""

    registration = models.ForeignKey(Registration, models.CASCADE, db_index=False)
    reporter = models.TextField()  # empty for a token that is not a host's own
    time = models.BigIntegerField()
    values = models.BinaryField()  # by event type, as JSON
    changed = models.DateTimeField(db_index=True)
    is_stored = models.BooleanField()  # as a result, which a further part replaces
    due = models.DateTimeField(null=True, db_index=True)  # when to stop waiting for more

    class Meta:
        constraints = [models.UniqueConstraint(fields=["registration", "time", "reporter"], name="one_part_run")]
