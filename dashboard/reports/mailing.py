"""Mailing each schedule's report once a period, and trying again until it goes."""

import logging
import time
from datetime import datetime, timedelta
from typing import cast

from django.db import transaction
from django.utils import timezone
from msgspec.structs import replace

from alerts.delivery import mail, pacing
from alerts.delivery.letter import Undelivered
from alerts.delivery.spec import Email
from dashboard.reports.build import build
from dashboard.reports.letter import compose
from dashboard.reports.models import Mailing, Schedule
from dashboard.reports.periods import Period, Unit, holding, last_whole, midnight, read_period
from dashboard.reports.question import read_question
from probes.centre.catalog import current_catalog
from probes.errors import MeshglassError
from probes.text import one_line

log = logging.getLogger(__name__)

_SETTLING = timedelta(hours=2)  # after a period's end, for its last results to be rolled up
_MOST_OVERDUE = 7  # mails of one schedule, after a long stop
_SLOWER_THAN_NOTICES = 12  # so from a minute to an hour between attempts
_TURN_S = 30  # after which no send begins, so that a server that hangs does not tie up the worker
_KEEP = timedelta(days=400)


def due_at(period: Period) -> datetime:
    return midnight(period.end) + _SETTLING


@transaction.atomic
def queue_due(now: datetime) -> None:
    """A period gets its mailing in the transaction that moves the schedule past it."""
    for schedule in Schedule.objects.filter(enabled=True).select_for_update(skip_locked=True, no_key=True):
        over = []
        while due_at(period := holding(schedule.next_start, cast(Unit, schedule.every))) <= now:
            over.append(Mailing(schedule=schedule, start=period.start, end=period.end, due=now))
            schedule.next_start = period.end
        for one in over[:-_MOST_OVERDUE]:
            one.status, one.finished, one.detail = Mailing.Status.SKIPPED, now, "the centre was not running"
        if over:
            Mailing.objects.bulk_create(over, ignore_conflicts=True)
            schedule.save(update_fields=["next_start"])
            schedule.mailings.filter(finished__lt=now - _KEEP).delete()


def skip_after_restore(now: datetime) -> None:
    """Whatever has been due since the backup may have been sent since."""
    queue_due(now)
    Mailing.objects.filter(status=Mailing.Status.WAITING).update(
        status=Mailing.Status.SKIPPED, finished=now, detail="the centre was restored from a backup"
    )


def _send(mailing: Mailing, now: datetime) -> str:
    schedule, period, catalog = mailing.schedule, mailing.period, current_catalog()
    if schedule.channel is None or not isinstance(spec := schedule.channel.spec, Email):
        raise MeshglassError("its channel has been removed; choose another")
    options = dict(schedule.options)
    start = read_period(options.pop("period"), "", "", period.last_day).start if "period" in options else period.start
    question = read_question(schedule.report, options | {"first_day": start, "last_day": period.last_day})
    with transaction.atomic():  # so that a query which fails still leaves us able to say so
        report = build(question, catalog, now)
    spec = replace(spec, to=schedule.to or spec.to)
    return mail.submit(spec, compose(report, catalog.mesh.name, spec, mailing.uid))


def _attempt(mailing: Mailing, now: datetime) -> None:
    try:
        mailing.detail, mailing.status, mailing.finished = _send(mailing, now), Mailing.Status.SENT, now
    except Exception as error:  # one broken report must not hold up the others, nor fail unseen
        is_expected = isinstance(error, Undelivered | MeshglassError)
        log.warning("the report %s was not mailed: %s", mailing.schedule.name, error, exc_info=not is_expected)
        mailing.detail = one_line(str(error), 1000) if is_expected else "the report failed; see the worker's log"
        mailing.failures, mailing.failing_since = mailing.failures + 1, mailing.failing_since or now
        mailing.due = now + _SLOWER_THAN_NOTICES * pacing.back_off(mailing.failures)
        if (isinstance(error, Undelivered) and error.permanent) or now - mailing.failing_since >= pacing.PATIENCE:
            mailing.status, mailing.finished = Mailing.Status.GIVEN_UP, now
    mailing.save()


def send_due() -> None:
    """A mailing's row is locked while it is sent and marked only afterwards, so a crash cannot lose it."""
    deadline = time.monotonic() + _TURN_S
    while time.monotonic() < deadline:
        with transaction.atomic():
            due = Mailing.objects.filter(status=Mailing.Status.WAITING, due__lte=(now := timezone.now()))
            if (mailing := due.order_by("due", "id").select_for_update(skip_locked=True).first()) is None:
                return
            _attempt(mailing, now)


def send_now(schedule: Schedule, by: str, now: datetime) -> Mailing:
    """The last whole period's report, apart from the schedule's own. Call it in a transaction."""
    start, end = last_whole(cast(Unit, schedule.every), now.date())
    mailing = Mailing.objects.create(schedule=schedule, start=start, end=end, by=by, due=now)
    _attempt(mailing, now)
    return mailing


def retry(mailing: Mailing, now: datetime) -> None:
    """Call it while holding the mailing's row."""
    if mailing.status == Mailing.Status.SENT:
        raise MeshglassError(f"mailing {mailing.id} was sent, so there is nothing to retry")
    mailing.status, mailing.finished, mailing.failures, mailing.failing_since = Mailing.Status.WAITING, None, 0, None
    _attempt(mailing, now)
