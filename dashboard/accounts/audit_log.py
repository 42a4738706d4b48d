"""The record of who changed what."""

import re
from datetime import datetime

from django.conf import settings
from django.db.models import Q, QuerySet
from django.http import HttpRequest
from django.utils import timezone

from dashboard.accounts.addresses import client_address
from dashboard.accounts.permissions import Caller
from dashboard.models import AuditEntry

FAILED_LOGIN = "login.fail"
MOST_FAILED_LOGINS = 10_000

_LONGEST_NAME = 300
_LONGEST_DETAIL = 4000
# Callers pass no secrets, but people paste them into notes: our tokens, and the password in a URL.
_SECRET = re.compile(r"mg_[\w-]{40,}|(?<=://)[^\s/@]+(?=@)")


def _plain(text: str, longest: int) -> str:
    """On one line, so that no entry can pass for two, and with nothing that PostgreSQL refuses."""
    text = _SECRET.sub("[hidden]", text[: 2 * longest])
    text = "".join(letter if letter.isprintable() else repr(letter)[1:-1] for letter in text)
    return text if len(text) <= longest else text[: longest - 1] + "…"


def record(request: HttpRequest | None, caller: Caller | None, action: str, target: str, detail: str = "") -> None:
    """With no request, it was done on the server itself."""
    AuditEntry.objects.create(
        time=timezone.now(),
        actor=caller.name if caller else "",
        via=caller.via if caller else "" if request else "server",
        address=client_address(request) if request else "",
        action=_plain(action, _LONGEST_NAME),
        target=_plain(target, _LONGEST_NAME),
        detail=_plain(detail, _LONGEST_DETAIL),
    )


def search(actor: str, action: str, text: str) -> QuerySet[AuditEntry]:
    """Newest first. `action` is a whole one, such as user.add, or its noun."""
    actor, action, text = (_plain(word.strip(), _LONGEST_NAME) for word in (actor, action, text))
    entries = AuditEntry.objects.order_by("-id")
    if actor:
        entries = entries.filter(actor__iexact=actor)
    if action:
        entries = entries.filter(Q(action=action.lower()) | Q(action__startswith=f"{action.lower()}."))
    if text:
        entries = entries.filter(Q(target__icontains=text) | Q(detail__icontains=text) | Q(address=text))
    return entries


def trim_failed_logins() -> None:
    """Anyone can cause these, so they have a limit of their own and push out nothing else."""
    failures = AuditEntry.objects.filter(action=FAILED_LOGIN)
    AuditEntry.objects.filter(pk__in=failures.order_by("-id").values("pk")[MOST_FAILED_LOGINS:]).delete()


def expire(now: datetime) -> None:
    AuditEntry.objects.filter(time__lt=now - settings.KEEP_AUDIT).delete()
