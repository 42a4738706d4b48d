from celery import shared_task
from django.utils import timezone

from dashboard.reports import mailing


@shared_task(name="meshglass.mail_reports")
def mail_reports() -> None:
    mailing.queue_due(timezone.now())
    mailing.send_due()
