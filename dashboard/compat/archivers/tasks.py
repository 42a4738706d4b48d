from celery import shared_task
from django.utils import timezone

from dashboard.compat.archivers import importing, kept, senders


@shared_task(name="meshglass.adopt_unmatched")
def adopt_unmatched() -> None:
    kept.adopt(timezone.now(), budget_s=3)


@shared_task(name="meshglass.expire_archivers")
def expire_archivers() -> None:
    for expire in (kept.trim, senders.expire, importing.expire):
        expire(timezone.now())
