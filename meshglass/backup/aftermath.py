"""What was about to happen when a backup was made may have happened since, and must not happen again."""

from datetime import datetime

from alerts.delivery import outbox
from alerts.delivery.models import Notice
from alerts.findings.confirm.rounds import UNDER_WAY
from alerts.findings.models import ConfirmingTest
from dashboard.reports import mailing
from probes.experiments import running
from probes.models import Reservation, Run, Series


def settle(now: datetime) -> None:
    """Cells need nothing: each read compares a cell's newest result with the time."""
    running.stop_all("the centre was restored from a backup", now)
    booked = Run.objects.filter(status=Run.Status.BOOKED)
    Series.objects.filter(id__in=booked.scheduled().values("series_id"), due__isnull=False).update(due=now)
    Reservation.objects.filter(run__in=booked).delete()
    booked.update(status=Run.Status.MISSED)
    ConfirmingTest.objects.filter(status__in=UNDER_WAY).update(
        status=ConfirmingTest.Status.SKIPPED, problem="the centre was restored from a backup"
    )
    # Through the outbox, so that each channel counts as told and still hears of the incident's end.
    outbox.fill(now)
    Notice.objects.waiting().update(status=Notice.Status.DROPPED, finished=now)
    mailing.skip_after_restore(now)
