"""What the central worker does, on the beat's schedule in meshglass/schedule.py."""

from celery import shared_task
from django.utils import timezone

from alerts.grids import state
from alerts.routers import ingest as readings
from probes.centre import booking, broker
from probes.centre.catalog import current_catalog
from probes.storage import retention, rollups


@shared_task(name="meshglass.book")
def book() -> None:
    booking.tick(timezone.now(), broker.send_order)


@shared_task(name="meshglass.sweep")
def sweep() -> None:
    state.sweep(timezone.now())
    booking.close_runs(timezone.now())
    broker.sync_users([name for name, host in current_catalog().mesh.hosts.items() if host.agent])


@shared_task(name="meshglass.roll_up")
def roll_up() -> None:
    rollups.roll_up(before=rollups.settled(current_catalog(), timezone.now()))


@shared_task(name="meshglass.expire")
def expire() -> None:
    retention.expire(timezone.now())
    state.expire_transitions(timezone.now())
    readings.expire(timezone.now())
