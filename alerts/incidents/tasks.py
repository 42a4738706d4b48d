from celery import shared_task
from django.utils import timezone

from alerts.incidents import correlate as correlator


@shared_task(name="meshglass.correlate")
def correlate() -> None:
    correlator.correlate(timezone.now())


@shared_task(name="meshglass.expire_incidents")
def expire() -> None:
    correlator.expire(timezone.now())
