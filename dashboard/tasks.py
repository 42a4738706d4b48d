from celery import shared_task
from django.contrib.sessions.backends.db import SessionStore
from django.utils import timezone

from dashboard import audit_log


@shared_task(name="meshglass.expire_access")  # type: ignore[untyped-decorator]
def expire_access() -> None:
    audit_log.expire(timezone.now())
    SessionStore.clear_expired()
