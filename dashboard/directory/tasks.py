from celery import shared_task
from django.utils import timezone

from dashboard.directory import sources


@shared_task(name="meshglass.read_directories")
def read_directories() -> None:
    sources.read_due(timezone.now())
