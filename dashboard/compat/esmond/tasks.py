from celery import shared_task
from django.utils import timezone

from dashboard.compat.esmond import registry, writing


@shared_task(name="meshglass.settle_esmond")
def settle_esmond() -> None:
    writing.settle(timezone.now())
    registry.expire(timezone.now())
