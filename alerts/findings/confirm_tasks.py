from celery import shared_task
from django.utils import timezone

from alerts.findings import confirming


@shared_task(name="meshglass.confirm")  # type: ignore[untyped-decorator]
def confirm() -> None:
    confirming.advance(timezone.now())
