from celery import shared_task
from django.contrib.sessions.backends.db import SessionStore
from django.db import transaction
from django.utils import timezone

from alerts.diagnosis.trials import words
from alerts.findings.confirm import policy
from alerts.imports import following
from dashboard.accounts import audit_log


@shared_task(name="meshglass.expire_access")
def expire_access() -> None:
    audit_log.expire(timezone.now())
    SessionStore.clear_expired()


@shared_task(name="meshglass.confirm_by_policy")
def confirm_by_policy() -> None:
    with transaction.atomic():
        if begun := policy.start_due(timezone.now()):
            detail = f"by {policy.ASKER}: {words.for_audit(begun[1])}"
            audit_log.record(None, None, "finding.confirm", f"finding {begun[0]}", detail)


@shared_task(name="meshglass.follow")
def follow() -> None:
    if changes := following.check(timezone.now(), only_if_due=True):
        audit_log.record(None, None, "mesh.apply", ", ".join(following.state().urls), "; ".join(changes))
