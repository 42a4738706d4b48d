import time

from celery import shared_task
from django.utils import timezone

from alerts.incidents import correlate as correlator

_REST_FACTOR, _LONGEST_REST_S = 3, 20
_TWO_TURNS_S = 7
_rest_until = _took_s = 0.0


@shared_task(name="meshglass.correlate")
def correlate() -> None:
    """When much of a large mesh is bad a pass takes seconds, and must leave the worker time to deliver."""
    global _rest_until, _took_s
    if (start := time.monotonic()) < _rest_until:
        return
    correlator.correlate(timezone.now(), due_s=_TWO_TURNS_S + (1 + _REST_FACTOR) * _took_s)
    _took_s = time.monotonic() - start
    _rest_until = start + _took_s + min(_REST_FACTOR * _took_s, _LONGEST_REST_S)


@shared_task(name="meshglass.expire_incidents")
def expire() -> None:
    correlator.expire(timezone.now())
