import os
import socket

from celery import current_task, shared_task
from django.utils import timezone

from alerts.health.pulse import note_heartbeat
from alerts.health.queue import sent_at


@shared_task(name="meshglass.heartbeat")
def heartbeat() -> None:
    sent = sent_at(current_task.name, current_task.request.expires)
    note_heartbeat(f"{socket.gethostname()}:{os.getpid()}", sent, timezone.now())
