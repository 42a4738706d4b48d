from celery import shared_task
from django.utils import timezone

from probes.experiments import running


@shared_task(name="meshglass.advance_experiments")
def advance() -> None:
    running.advance(timezone.now())


@shared_task(name="meshglass.expire_experiments")
def expire() -> None:
    running.expire(timezone.now())
