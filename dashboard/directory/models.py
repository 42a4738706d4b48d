from datetime import datetime, timedelta
from functools import cached_property

import msgspec
from django.contrib.postgres.fields import ArrayField
from django.db import models

from dashboard.directory.entries import Entry

STALE_AFTER = timedelta(hours=3)
FILE_STALE_AFTER = timedelta(days=7)


class Publication(models.Model):
    """What this site publishes. There is one row at most."""

    enabled = models.BooleanField(default=False)
    hosts = ArrayField(models.TextField(), default=list)
    contact = models.TextField(default="")
    hardware = models.BooleanField(default=False)


class Source(models.Model):
    """Another site's directory."""

    name = models.TextField(unique=True)
    url = models.TextField(default="")  # none: an imported file. It may hold a password
    format = models.TextField()
    simulated = models.BooleanField(default=False)
    read = models.DateTimeField()  # when it last could be
    due = models.DateTimeField(null=True)
    failing_since = models.DateTimeField(null=True)
    problem = models.TextField(default="")
    warnings = ArrayField(models.TextField(), default=list)

    def is_stale(self, now: datetime) -> bool:
        return now - self.read > (STALE_AFTER if self.url else FILE_STALE_AFTER)


class FarHost(models.Model):
    source = models.ForeignKey(Source, models.CASCADE, related_name="hosts")
    name = models.TextField()
    entry_json = models.TextField()
    listed = models.DateTimeField()  # when its directory last had it
    expired = models.BooleanField(default=False)  # its record had, by then
    # Copied from the entry, for searches and the map.
    words = models.TextField()
    communities = ArrayField(models.TextField())
    services = ArrayField(models.TextField())
    location = ArrayField(models.FloatField(), null=True)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["source", "name"], name="one_far_host_of_a_name")]

    @cached_property
    def entry(self) -> Entry:
        return msgspec.json.decode(self.entry_json, type=Entry)

    def why_stale(self, now: datetime) -> str | None:
        if self.listed < self.source.read:
            return f"Not listed since {self.listed:%Y-%m-%d %H:%M} UTC"
        if self.expired:
            return f"Its record expired on {self.entry.expires:%Y-%m-%d %H:%M} UTC"
        if self.source.is_stale(now):
            return f"Last {'read' if self.source.url else 'imported'} on {self.listed:%Y-%m-%d %H:%M} UTC"
        return None
