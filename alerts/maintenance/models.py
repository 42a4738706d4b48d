from functools import cached_property

import msgspec
from django.db import models

from alerts.maintenance.schedule import Schedule
from alerts.maintenance.selection import Selection


class Window(models.Model):
    """Planned work. What it says is in its versions."""

    finishes = models.DateTimeField(db_index=True)  # when its last occurrence ends, or it was cancelled


class Version(models.Model):
    """What a window said from `made` until its next version. Never changed, so the past stays as it was."""

    class Action(models.TextChoices):
        CREATE = "create"
        EDIT = "edit"
        EXTEND = "extend"
        END = "end"
        SKIP = "skip"
        CANCEL = "cancel"

    window = models.ForeignKey(Window, models.CASCADE, related_name="versions")
    made = models.DateTimeField()
    by = models.TextField()
    action = models.TextField(choices=Action)
    reason = models.TextField()
    selection_json = models.JSONField()
    schedule_json = models.JSONField()

    @cached_property
    def selection(self) -> Selection:
        return msgspec.convert(self.selection_json, Selection)

    @cached_property
    def schedule(self) -> Schedule:
        return msgspec.convert(self.schedule_json, Schedule)
