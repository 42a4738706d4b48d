"""What has not reached people yet, for the health check and /metrics."""

from datetime import datetime, timedelta

from django.db.models import Count, Min
from msgspec import Struct

from alerts.delivery.models import Channel, Notice
from alerts.incidents.models import Event


class Backlog(Struct, frozen=True):
    waiting: int  # notices, and events not yet made into notices
    oldest_s: float
    given_up: int  # in the last day, and not retried since
    failing_channels: list[str]


def undelivered(now: datetime) -> Backlog:
    queues = [
        rows.aggregate(count=Count("id"), oldest=Min("time"))
        for rows in (Notice.objects.waiting(), Event.objects.filter(to_deliver=True))
    ]
    oldest = min([now, *(queue["oldest"] for queue in queues if queue["count"])])
    failing = Channel.objects.filter(enabled=True).exclude(error="").order_by("name")
    return Backlog(
        waiting=sum(queue["count"] for queue in queues),
        oldest_s=(now - oldest).total_seconds(),
        given_up=Notice.objects.given_up().filter(finished__gt=now - timedelta(days=1), channel__enabled=True).count(),
        failing_channels=list(failing.values_list("name", flat=True)),
    )
