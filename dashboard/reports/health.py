"""Whether mailed reports are going out."""

from alerts.health.parts import Part
from dashboard.reports.models import Mailing, Schedule
from probes.text import plural


def is_failing(schedule: Schedule) -> bool:
    """A mail that was given up counts until a later one goes."""
    if not schedule.enabled:
        return False
    tried = schedule.mailings.exclude(status=Mailing.Status.SKIPPED).exclude(status=Mailing.Status.WAITING, failures=0)
    newest = tried.order_by("-id").values_list("status", flat=True).first()
    retrying = tried.filter(status=Mailing.Status.WAITING).exists()
    return schedule.channel_id is None or retrying or newest == Mailing.Status.GIVEN_UP


def count_failing() -> int:
    return sum(map(is_failing, Schedule.objects.all()))


def mailed_reports() -> list[Part]:
    if not Schedule.objects.filter(enabled=True).exists():
        return []
    # Which and why is on the page, since not every reader may see schedules.
    if failing := count_failing():
        return [Part("reports", "WARNING", f"{plural(failing, 'mailed report')} did not go out; see /reports/mail")]
    return [Part("reports", "OK", "no mailed report is failing")]
