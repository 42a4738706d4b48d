import time

from celery import shared_task
from django.utils import timezone

from alerts.incidents import correlate as correlator

_REST_FACTOR, _LONGEST_REST_S = 3, 20
_rest_until = 0.0


@shared_task(name="meshglass.correlate")
def correlate() -> None:
    """When much of a large mesh is bad a pass takes seconds, and must leave the worker time to deliver."""
    global _rest_until
    if (start := time.monotonic()) < _rest_until:
        return
    correlator.correlate(timezone.now())
    end = time.monotonic()
    _rest_until = end + min(_REST_FACTOR * (end - start), _LONGEST_REST_S)


@shared_task(name="meshglass.expire_incidents")
def expire() -> None:
    correlator.expire(timezone.now())
