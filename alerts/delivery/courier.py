"""Empties one channel's outbox. A notice is marked sent only after the far end has taken it."""

import logging
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import datetime, timedelta
from functools import partial
from uuid import uuid5

import msgspec
from django.db import connection, transaction
from django.db.models import Exists, OuterRef, Q
from django.utils import timezone

from alerts.delivery import alertmanager, chat, mail, pacing, webhook
from alerts.delivery.letter import Item, Letter, Undelivered
from alerts.delivery.models import Attempt, Channel, Notice, Told
from alerts.delivery.outbox import wants_recoveries
from alerts.delivery.spec import Alertmanager, Email, Webhook
from alerts.incidents.models import Incident
from alerts.incidents.report import Report, report
from probes.centre.catalog import current_catalog
from probes.centre.locks import Lock, hold
from probes.errors import MeshglassError

log = logging.getLogger(__name__)

Kind, Status = Notice.Kind, Notice.Status
Send = Callable[[], str]  # gives a remark for the log, or raises Undelivered

_TESTS_A_MINUTE = 6


class _Parcel(msgspec.Struct, frozen=True):
    notices: list[Notice]
    send: Send
    letter: Letter
    on_success: Callable[[], object] = lambda: None


def due_channels(now: datetime) -> list[int]:
    waiting = Notice.objects.waiting().filter(channel=OuterRef("id"))
    to_renew = Q(
        ~Exists(waiting),
        Exists(Told.objects.filter(channel=OuterRef("id"), ended=False)),
        Q(last_sent__isnull=True) | Q(last_sent__lte=now - alertmanager.RENEW),
        kind="alertmanager",
    )
    awake = Channel.objects.filter(enabled=True).exclude(paused_until__gt=now)
    return list(awake.filter(Q(Exists(waiting.filter(due__lte=now))) | to_renew).values_list("id", flat=True))


def drain(channel_id: int, start_within_s: float = float("inf")) -> None:
    """Sends what is due, unless another worker is doing so."""
    last_start = time.monotonic() + start_within_s
    with _sole_courier(channel_id) as ours:
        while ours and time.monotonic() < last_start:
            with transaction.atomic():
                hold(Lock.DELIVERY)
                now = timezone.now()
                if channel_id not in due_channels(now):
                    return
                channel = Channel.objects.get(id=channel_id)
                parcel = _pack(channel, now)
            if parcel:
                _dispatch(channel, parcel)


def send_test(channel: Channel, by: str) -> Notice:
    """Now, once, and past the queue, so that whoever asked sees the outcome."""
    now = timezone.now()
    with transaction.atomic():
        hold(Lock.DELIVERY)
        recent = Notice.objects.filter(channel=channel, kind=Kind.TEST, time__gt=now - timedelta(minutes=1))
        if recent.count() >= _TESTS_A_MINUTE:
            raise MeshglassError(f"{channel.name} has had {_TESTS_A_MINUTE} tests in the last minute; wait a little")
        # Given up until it proves otherwise, so that no courier takes it.
        notice = Notice.objects.create(
            **{"channel": channel, "channel_name": channel.name, "time": now, "due": now, "finished": now},
            **{"kind": Kind.TEST, "status": Status.GIVEN_UP, "text": f"A test by {by}", "by": by},
        )
    letter = Letter(notice.uid, [Item(kind=notice.kind, time=now, text=notice.text, by=by)])
    _dispatch(channel, _Parcel([notice], _sender(channel, letter), letter))
    return notice


@contextmanager
def _sole_courier(channel_id: int) -> Iterator[bool]:
    """The lock is the connection's, so it outlasts our transactions but not a crash."""
    key = f"{Lock.DELIVERY:d}, {channel_id % 2**31:d}"
    with connection.cursor() as cursor:
        cursor.execute(f"SELECT pg_try_advisory_lock({key})")
        ours = cursor.fetchone()[0]
        try:
            yield ours
        finally:
            if ours:
                cursor.execute(f"SELECT pg_advisory_unlock({key})")


def _sender(channel: Channel, letter: Letter) -> Send:
    spec = channel.spec
    if isinstance(spec, Email):
        return partial(mail.send, spec, letter, channel.uid)
    if isinstance(spec, Webhook):
        return partial(webhook.send, spec, letter)
    if isinstance(spec, Alertmanager):
        return partial(alertmanager.send, spec, [alertmanager.test_alert(spec, letter)])
    return partial(chat.send, spec, letter, channel.uid)


def _pack(channel: Channel, now: datetime) -> _Parcel | None:
    spec = channel.spec
    # Whatever keeps state needs each incident on its own.
    digests = channel.for_people and not channel.resolves
    queue = Notice.objects.waiting().filter(channel=channel)
    if not digests and not isinstance(spec, Alertmanager):
        queue = queue.filter(incident=queue.filter(due__lte=now).order_by("failures", "id").values("incident")[:1])
    waiting = list(queue.select_related("incident").defer("incident__worst").order_by("id"))
    follows = Told.objects.filter(channel=channel, incident__in={notice.incident_id for notice in waiting})
    told = {one.incident_id: one for one in follows}
    notices = _collapse(channel, waiting, told, now)
    if isinstance(spec, Alertmanager):
        return _pack_alerts(channel, spec, notices, now)
    due = [notice for notice in notices if notice.due <= now]
    if not due:
        return None
    allowed, next_at = pacing.allowance(spec.max_per_hour, channel.spent_until, now)
    if not allowed:
        Channel.objects.filter(id=channel.id).update(paused_until=next_at)
        return None
    if len(notices) < pacing.DIGEST_FROM and len(notices) <= allowed:
        # Fewest failures first, so that one which the far end chokes on holds up no other.
        notices = [min(due, key=lambda notice: notice.failures)]
    uid = notices[0].uid if len(notices) == 1 else uuid5(channel.uid, " ".join(str(one.uid) for one in notices))
    items = [_item(notice, told.get(notice.incident_id or 0)) for notice in notices]
    letter = Letter(uid, items, current_catalog().mesh.simulated)
    return _Parcel(notices, _sender(channel, letter), letter)


def _collapse(channel: Channel, waiting: list[Notice], told: dict[int, Told], now: datetime) -> list[Notice]:
    """Leaves at most one notice for each incident, which is also what keeps an incident's notices in order."""
    groups = defaultdict(list)
    for notice in waiting:
        groups[notice.incident].append(notice)
    kept = []
    ended: dict[str, list[Notice]] = defaultdict(list)
    for incident, (*earlier, notice) in groups.items():
        assert incident is not None
        heard = incident.id in told and told[incident.id].first_message is not None
        before = notice.kind
        if earlier:
            chief = [*earlier, notice][pacing.weightiest([one.kind for one in (*earlier, notice)])]
            notice.kind, notice.text, notice.by = chief.kind, chief.text, chief.by
            ended[Status.SUPERSEDED] += earlier
        if not heard and notice.kind not in (Kind.RESOLVED, Kind.MERGED, Kind.OPENED):
            notice.kind, notice.text, notice.by = Kind.OPENED, "", ""
        if earlier or notice.kind != before:
            notice.save(update_fields=["kind", "text", "by"])
        hushed = incident.acknowledged or incident.in_maintenance or incident.state != Incident.State.OPEN
        unwanted = heard and not wants_recoveries(channel.spec)
        if (notice.kind == Kind.REMINDER and hushed) or (notice.kind == Kind.RESOLVED and unwanted):
            ended[Status.DROPPED].append(notice)
        else:
            kept.append(notice)
    for status, notices in ended.items():
        Notice.objects.filter(id__in=[notice.id for notice in notices]).update(status=status, finished=now)
    return kept


def _item(notice: Notice, told: Told | None) -> Item:
    follows = told.first_message if told else None
    return Item(
        kind=notice.kind,
        time=notice.time,
        text=notice.text,
        by=notice.by,
        incident=msgspec.convert(notice.report, Report),
        missed=notice.kind == Kind.RESOLVED and follows is None,
        follows=follows,
        absorbed=told.absorbed if told else [],
    )


def _pack_alerts(channel: Channel, spec: Alertmanager, notices: list[Notice], now: datetime) -> _Parcel:
    """Alertmanager gets the whole present state every time, so nothing that it missed or forgot matters."""
    concerned = Q(ended=False) | ~Q(labels=[]) | Q(incident__in=[notice.incident_id for notice in notices])
    follows = list(Told.objects.filter(concerned, channel=channel).select_related("incident"))
    alerts, posted, firing = [], [], []
    simulated = current_catalog().mesh.simulated
    for told in follows:
        incident = report(told.incident)
        labels = alertmanager.labels(spec, incident)
        outdated = [one for one in told.labels if one != labels]
        alerts += alertmanager.alerts(incident, labels, outdated, now, simulated)
        # Noted before posting, since a post that seems to fail may have arrived.
        if labels not in told.labels:
            posted.append(Told(id=told.id, labels=[*outdated, labels]))
        if outdated or incident.closed:
            firing.append(Told(id=told.id, labels=[] if incident.closed else [labels]))
    Told.objects.bulk_update(posted, ["labels"], batch_size=200)

    def on_success() -> None:
        Told.objects.bulk_update(firing, ["labels"], batch_size=200)
        Notice.objects.given_up().filter(channel=channel).update(status=Status.SUPERSEDED)

    return _Parcel(notices, partial(alertmanager.send, spec, alerts), Letter(channel.uid, []), on_success)


def _dispatch(channel: Channel, parcel: _Parcel) -> None:
    detail, error = "", None
    try:
        detail = parcel.send()
    except Undelivered as undelivered:
        error = undelivered
    except Exception as fault:
        # Its text could quote an address with a token in it.
        error = Undelivered(f"a fault in Meshglass: {type(fault).__name__}")
    with transaction.atomic():
        hold(Lock.DELIVERY)
        now = timezone.now()
        if error:
            _record_failure(channel, parcel, error, now)
        else:
            _record_success(channel, parcel, now)
        outcome = "sent" if error is None else "refused" if error.permanent else "failed"
        if len(parcel.letter.items) > 1 and not error:
            detail = f"in a digest of {len(parcel.notices):,}. {detail}".strip()
        remaining = Notice.objects.filter(id__in=[notice.id for notice in parcel.notices]).values_list("id", flat=True)
        Attempt.objects.bulk_create(
            Attempt(notice_id=one, time=now, outcome=outcome, detail=str(error or detail)) for one in remaining
        )


def _record_success(channel: Channel, parcel: _Parcel, now: datetime) -> None:
    Notice.objects.filter(id__in=[notice.id for notice in parcel.notices]).update(status=Status.SENT, finished=now)
    about = {"channel": channel, "incident__in": [notice.incident_id for notice in parcel.notices]}
    Notice.objects.given_up().filter(**about).update(status=Status.SUPERSEDED)
    told = Told.objects.filter(**about)
    told.filter(first_message=None).update(first_message=parcel.letter.id)
    told.update(last=now)
    parcel.on_success()
    changes: dict[str, object] = {"error": "", "paused_until": None}
    if not any(notice.kind == Kind.TEST for notice in parcel.notices):
        changes["last_sent"] = now
        if not isinstance(channel.spec, Alertmanager):
            changes["spent_until"] = pacing.spend(channel.spec.max_per_hour, channel.spent_until, now)
    Channel.objects.filter(id=channel.id).update(**changes)
    if channel.error:
        Notice.objects.waiting().filter(channel=channel).update(due=now)


def _record_failure(channel: Channel, parcel: _Parcel, error: Undelivered, now: datetime) -> None:
    if str(error) != channel.error:
        log.warning("channel %s: %s", channel.name, error)
    # Settings that were mended during the attempt must get their own turn.
    unchanged = Channel.objects.filter(id=channel.id, settings=channel.settings)
    pause = max(pacing.PAUSE if parcel.notices else alertmanager.RENEW / 2, timedelta(seconds=error.retry_after_s))
    if not unchanged.update(error=str(error), paused_until=now + pause):
        return
    notices = list(Notice.objects.waiting().filter(id__in=[notice.id for notice in parcel.notices]))
    for notice in notices:
        notice.failures += 1
        notice.failing_since = notice.failing_since or now
        notice.due = now + max(pause, pacing.back_off(notice.failures))
        if error.permanent or now - notice.failing_since >= pacing.PATIENCE:
            notice.status, notice.finished = Status.GIVEN_UP, now
    Notice.objects.bulk_update(notices, ["failures", "failing_since", "due", "status", "finished"], batch_size=500)
