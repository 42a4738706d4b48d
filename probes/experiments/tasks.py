from celery import shared_task
from django.utils import timezone

from probes.experiments import running


@shared_task(name="meshglass.advance_experiments")  # type: ignore[untyped-decorator]
def advance() -> None:
    running.advance(timezone.now())


@shared_task(name="meshglass.expire_experiments")  # type: ignore[untyped-decorator]
def expire() -> None:
    running.expire(timezone.now())
