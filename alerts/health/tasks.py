import os
import socket
from datetime import datetime, timedelta

from celery import current_app, current_task, shared_task
from django.utils import timezone

from alerts.health.disk import note_sizes
from alerts.health.pulse import note_heartbeat
from alerts.health.pushing import push_all


@shared_task(name="meshglass.heartbeat")
def heartbeat() -> None:
    # A message does not say when it was sent, but the beat's expire a fixed time later.
    sent = None
    if expires := current_task.request.expires:
        lifetime_s = current_app.conf.beat_schedule[current_task.name]["options"]["expires"]
        sent = datetime.fromisoformat(expires) - timedelta(seconds=lifetime_s)
    note_heartbeat(f"{socket.gethostname()}:{os.getpid()}", sent, timezone.now())


@shared_task(name="meshglass.push_passive")
def push_passive() -> None:
    push_all(timezone.now())


@shared_task(name="meshglass.measure_disk")
def measure_disk() -> None:
    note_sizes(timezone.now())
