from django.contrib.postgres.fields import ArrayField
from django.db import models


class Event(models.Model):
    """What a client said of an event, beyond what its maintenance windows hold."""

    id = models.BigIntegerField(primary_key=True)  # from the windows' own numbers, since those are events too
    name = models.TextField()
    description = models.TextField()
    start = models.BigIntegerField()
    end = models.BigIntegerField(null=True)
    filters = models.TextField()  # JSON; jsonb would refuse some names
    windows = ArrayField(models.BigIntegerField())  # none: it is only a note, and changes no status
