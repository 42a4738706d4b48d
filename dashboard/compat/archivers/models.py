from django.db import models


class Unmatched(models.Model):
    """A result that no series took."""

    stream = models.TextField()  # shared by results that match alike: the same ends, task and settings
    group = models.TextField(db_index=True)  # shared by streams that would make one test
    time = models.DateTimeField()
    received = models.DateTimeField()
    arrival = models.BinaryField()  # an Arrival, as JSON
    size = models.IntegerField()
    reporter = models.TextField(null=True)  # the host whose own token sent it
    is_history = models.BooleanField()  # it was imported, and is never judged
    why = models.TextField()
    tried = models.BigIntegerField(db_index=True)  # the revision of the mesh that `why` is about

    class Meta:
        constraints = [models.UniqueConstraint(fields=["stream", "time"], name="one_unmatched")]


class Heard(models.Model):
    """How many of a sender's results came to one end."""

    sender = models.TextField()
    outcome = models.TextField()  # stored, duplicate, unmatched, rejected or ignored
    test_type = models.TextField()  # of those ignored; else empty
    count = models.BigIntegerField()
    last = models.DateTimeField()
    detail = models.TextField()  # why the last was rejected

    class Meta:
        constraints = [models.UniqueConstraint(fields=["sender", "outcome", "test_type"], name="one_heard")]


class Bookmark(models.Model):
    """How far an unfinished import has come in one of its files, or in one test of an archive."""

    job = models.TextField()
    part = models.TextField()
    position = models.BigIntegerField()
    moved = models.DateTimeField()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["job", "part"], name="one_bookmark")]
