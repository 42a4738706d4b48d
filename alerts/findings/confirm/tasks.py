from celery import shared_task
from django.utils import timezone

from alerts.findings.confirm import confirming


@shared_task(name="meshglass.confirm")
def confirm() -> None:
    confirming.advance(timezone.now())
