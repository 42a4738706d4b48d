"""The delivery log."""

from collections import defaultdict
from datetime import datetime, timedelta

from django.db.models import Count, Window
from django.db.models.functions import RowNumber
from msgspec import Struct

from alerts.delivery import channels
from alerts.delivery.models import Attempt, Notice, NoticeQuerySet, Told
from probes.errors import MeshglassError
from probes.text import unknown

KEEP = timedelta(days=90)
_MOST_LISTED, _ATTEMPTS_SHOWN = 500, 20


class Line(Struct, frozen=True):
    """Fit for anyone to read: it holds no address."""

    time: datetime
    channel: str
    kind: str
    status: str


class Try(Struct, frozen=True):
    time: datetime
    outcome: str
    detail: str


class Entry(Line, frozen=True):
    id: int
    incident: int | None
    summary: str
    next_attempt: datetime | None
    attempt_count: int
    attempts: list[Try]  # the latest, newest first


def notices_of(incident_id: int) -> list[Line]:
    rows = Notice.objects.filter(incident_id=incident_id).order_by("id")
    return [Line(*row) for row in rows.values_list("time", "channel_name", "kind", "status")]


def search(
    channel: str | None, incident: int | None, status: str | None, before: int | None, limit: int
) -> tuple[list[Entry], int | None]:
    """A page of the log, and the `before` that gives the next."""
    if not 1 <= limit <= _MOST_LISTED:
        raise MeshglassError(f"limit must be from 1 to {_MOST_LISTED}")
    if channel and not (channel.isprintable() and Notice.objects.filter(channel_name=channel).exists()):
        channels.find(channel)
    if status and status not in Notice.Status.values:
        raise MeshglassError(unknown("status", status, Notice.Status.values))
    if any(number is not None and not 0 < number < 2**63 for number in (incident, before)):
        raise MeshglassError("incident and before must be ids")
    wanted = {"channel_name": channel, "incident_id": incident, "status": status, "id__lt": before}
    found = entries(Notice.objects.filter(**{key: value for key, value in wanted.items() if value}), limit + 1)
    return found[:limit], found[limit - 1].id if len(found) > limit else None


def entries(notices: NoticeQuerySet, limit: int) -> list[Entry]:
    """Newest first."""
    chosen = list(notices.order_by("-id")[:limit])
    theirs = Attempt.objects.filter(notice__in=chosen)
    counts = dict(theirs.values_list("notice").annotate(Count("id")))
    ranked = theirs.annotate(place=Window(RowNumber(), partition_by="notice", order_by="-id"))
    latest = defaultdict(list)
    for one in ranked.filter(place__lte=_ATTEMPTS_SHOWN).order_by("-id"):
        latest[one.notice_id].append(Try(one.time, one.outcome, one.detail))
    return [
        Entry(
            *(notice.time, notice.channel_name, notice.kind, notice.status),
            id=notice.id,
            incident=notice.incident_id,
            summary=notice.report["summary"] if notice.report else notice.text,
            next_attempt=notice.due if notice.status == Notice.Status.WAITING else None,
            attempt_count=counts.get(notice.id, 0),
            attempts=latest[notice.id],
        )
        for notice in chosen
    ]


def expire(now: datetime) -> None:
    Notice.objects.filter(time__lt=now - KEEP).exclude(status=Notice.Status.WAITING).delete()
    Told.objects.filter(ended=True, last__lt=now - KEEP).delete()
