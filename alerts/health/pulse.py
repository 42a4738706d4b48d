"""Whether scheduled work is being done."""

from datetime import datetime, timedelta

from django.db.models import Max

from alerts.health.models import Heartbeat

_FORGET_AFTER = timedelta(days=1)


def note_heartbeat(worker: str, sent: datetime | None, now: datetime) -> None:
    delay_s = None if sent is None else max(0.0, (now - sent).total_seconds())
    Heartbeat.objects.bulk_create(
        [Heartbeat(worker, now, delay_s)],
        update_conflicts=True,
        unique_fields=["worker"],
        update_fields=["time", "queue_delay_s"],
    )
    Heartbeat.objects.filter(time__lt=now - _FORGET_AFTER).delete()


def scheduler_age_s(now: datetime) -> float | None:
    """Since a worker last ran a task from the beat, which sends one every 5 s. None if none ever has."""
    newest = Heartbeat.objects.aggregate(at=Max("time"))["at"]
    return None if newest is None else max(0.0, (now - newest).total_seconds())
