"""Who may send results, and when each sender was last heard."""

import base64
from collections import Counter
from collections.abc import Iterable
from datetime import datetime, timedelta
from typing import Literal, NamedTuple

from django.db import connection
from django.http import HttpRequest
from msgspec import Struct

from dashboard.accounts import tokens
from dashboard.accounts.permissions import Denied
from dashboard.compat.archivers.models import Heard
from probes.text import one_line

Outcome = Literal["stored", "duplicate", "unmatched", "rejected", "ignored"]

_KEEP, _MOST_ROWS = timedelta(days=90), 10_000


class Word(NamedTuple):
    sender: str
    outcome: Outcome
    test_type: str = ""
    detail: str = ""


class Sender(Struct):
    name: str
    last_heard: datetime
    counts: dict[str, int] = {}
    ignored_types: dict[str, int] = {}
    last_rejection: str | None = None


def require_sender(request: HttpRequest) -> str | None:
    """The host to whose paths the token is limited, or None if it may report any. A login is not enough."""
    scheme, _, token = request.META.get("HTTP_AUTHORIZATION", "").strip().partition(" ")
    if scheme.lower() == "basic":
        # A browser repeats a Basic password unasked, on behalf of any site. An archiver names no origin.
        if "Origin" in request.headers:
            raise Denied(403, "a browser may not send results with a Basic password")
        try:
            token = base64.b64decode(token).decode().partition(":")[2]
        except ValueError:
            token = ""
    elif scheme.lower() not in ("bearer", "token"):
        raise Denied(401, tokens.NEEDED)
    caller = tokens.holder(token.strip(), "token")
    if caller.role == "agent":
        return caller.name
    if "ingest" not in caller.permissions:
        raise Denied(403, "this needs a token with the scope ingest, or a host's own")
    return None


def note(words: Iterable[Word], now: datetime) -> None:
    counts: Counter[tuple[str, str, str]] = Counter()
    details: dict[tuple[str, str, str], str] = {}
    for word in words:
        key = one_line(word.sender, 255), word.outcome, word.test_type
        counts[key] += 1
        details[key] = one_line(word.detail, 300)
    with connection.cursor() as cursor:
        cursor.executemany(
            """INSERT INTO archivers_heard AS old (sender, outcome, test_type, count, last, detail)
               VALUES (%s, %s, %s, %s, %s, %s) ON CONFLICT (sender, outcome, test_type)
               DO UPDATE SET count = old.count + excluded.count, last = excluded.last, detail = excluded.detail""",
            [(*key, counts[key], now, details[key]) for key in sorted(counts)],
        )


def heard() -> list[Sender]:
    senders: dict[str, Sender] = {}
    for row in Heard.objects.order_by("-last", "id")[:_MOST_ROWS]:
        sender = senders.setdefault(row.sender, Sender(row.sender, row.last))
        sender.counts[row.outcome] = sender.counts.get(row.outcome, 0) + row.count
        if row.outcome == "ignored":
            sender.ignored_types[row.test_type] = row.count
        if row.outcome == "rejected":
            sender.last_rejection = f"{row.last:%Y-%m-%d %H:%M} UTC: {row.detail}"
    return sorted(senders.values(), key=lambda sender: sender.name)


def expire(now: datetime) -> None:
    Heard.objects.filter(last__lt=now - _KEEP).delete()
    Heard.objects.filter(id__in=Heard.objects.order_by("-last").values("id")[_MOST_ROWS:]).delete()
