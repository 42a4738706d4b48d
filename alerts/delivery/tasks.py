import logging
import threading
import time

from celery import shared_task
from django.db import DatabaseError, InterfaceError, connection
from django.utils import timezone

from alerts.delivery import courier, log, outbox

_TURN_S = 2  # a courier starts no send after this, so that a worker can stop promptly
_next_expiry = 0.0


@shared_task(name="meshglass.deliver")
def deliver() -> None:
    global _next_expiry
    outbox.fill(timezone.now())
    start_couriers()
    if time.monotonic() >= _next_expiry:
        _next_expiry = time.monotonic() + 3600
        log.expire(timezone.now())


def start_couriers() -> list[threading.Thread]:
    """A thread for each channel, outside the worker's pool: one that hangs delays neither channels nor tasks."""
    busy = {thread.name for thread in threading.enumerate()}
    threads = [
        threading.Thread(target=_carry, args=[channel_id], name=name, daemon=False)
        for channel_id in courier.due_channels(timezone.now())
        if (name := f"courier-{channel_id}") not in busy
    ]
    for thread in threads:
        thread.start()
    return threads


def _carry(channel_id: int) -> None:
    try:
        courier.drain(channel_id, _TURN_S)
    except (DatabaseError, InterfaceError) as error:
        logging.getLogger(__name__).warning("delivery has lost the database: %s", error)
    finally:
        connection.close()
