"""The calendar of throughput runs. The database refuses two that overlap on a machine."""

import logging
from collections.abc import Callable
from datetime import UTC, datetime, timedelta

from django.db import connection, transaction
from django.db.models import QuerySet

from probes.agent.messages import Order
from probes.catalog import Catalog, current_catalog
from probes.fleet import ready_hosts
from probes.locks import Lock, hold
from probes.mesh.calendar import Calendar, timetables
from probes.mesh.model import Mesh, Path, ThroughputSpec
from probes.models import Host, Reservation, Run, Series

log = logging.getLogger(__name__)

TICK_S = 2

_NOTICE = timedelta(seconds=1)  # the least that an agent gets
_DISPATCH_AHEAD = timedelta(seconds=2 * TICK_S + 1)
_RESULT_GRACE = timedelta(minutes=2)
_WORTH_A_RETRY = timedelta(minutes=10)  # until the next run
_BOOKINGS_PER_TICK = 2000


def reschedule(old: Mesh, catalog: Catalog, now: datetime) -> None:
    """After an apply: start new and changed tests at once, in rounds, and leave the others' rhythm alone."""
    _make_due(booked := Run.objects.filter(status=Run.Status.BOOKED), now)
    booked.delete()
    was_due = dict(Series.objects.filter(due__isnull=False).values_list("id", "due"))
    due: dict[int, datetime | None] = dict.fromkeys(was_due)
    moved = catalog.mesh.moved_since(old)
    for test, spec, timetable in timetables(catalog.mesh):
        before = old.tests.get(test.name)
        unchanged = before is not None and (before.spec, before.every_s) == (spec, test.every_s)
        for info in catalog.active_by_test[test.name]:
            round_number = timetable.get(Path(info.source, info.dest, info.ip_version))
            if round_number is not None:
                kept = was_due.get(info.id) if unchanged and not info.touches(moved) else None
                due[info.id] = kept or now + timedelta(seconds=round_number * spec.slot_s)
    _set_due({key: when for key, when in due.items() if when != was_due.get(key)})


def _make_due(runs: QuerySet[Run], now: datetime) -> None:
    Series.objects.filter(id__in=runs.values("series_id"), due__isnull=False).update(due=now)


def _set_due(due: dict[int, datetime | None]) -> None:
    with connection.cursor() as cursor:
        cursor.execute(
            "UPDATE probes_series s SET due = u.due FROM unnest(%s::int[], %s::timestamptz[]) u(id, due)"
            " WHERE s.id = u.id",
            [list(due), list(due.values())],
        )


def tick(now: datetime, send: Callable[[Host, Order], None]) -> None:
    """Book what is due and send out what is about to start."""
    with transaction.atomic():
        hold(Lock.MESH, shared=True)
        hold(Lock.BOOKING)
        catalog = current_catalog()
        ready = ready_hosts(catalog, now)
        absent = [name for name, host in catalog.mesh.hosts.items() if host.agent and name not in ready]
        _book(catalog, absent, now)
        orders = _take_starting(absent, now)
    # Sent only once committed: a run may be lost, and is then a recorded miss, but never runs twice.
    for order in orders:
        for name in (order.dest, order.source):
            if name in ready:
                try:
                    send(ready[name], order)
                except Exception:  # one failure must not cost the other runs
                    log.exception("could not send run %d to %s", order.run, name)


def _book(catalog: Catalog, absent: list[str], now: datetime) -> None:
    due = Series.objects.filter(due__lte=now + _DISPATCH_AHEAD).exclude(source__in=absent).exclude(dest__in=absent)
    waiting = list(due.order_by("due", "id").values_list("id", "due")[:_BOOKINGS_PER_TICK])
    if not waiting:
        return
    calendar = Calendar()
    held = Reservation.objects.filter(run__end__gt=now)
    for machine, series_id, start, end in held.values_list("machine", "run__series_id", "run__start", "run__end"):
        # An apply may have regrouped the hosts of a run that is already under way.
        info = catalog.series[series_id]
        for name in {machine, *(catalog.machines.get(host, machine) for host in (info.source, info.dest))}:
            calendar.take(name, start.timestamp(), end.timestamp())

    runs, reservations = [], []
    next_due: dict[int, datetime | None] = {}
    for series_id, when in waiting:
        info = catalog.series[series_id]
        test = catalog.mesh.tests[info.test]
        assert when is not None and isinstance(test.spec, ThroughputSpec)
        machines = {catalog.machines[info.source], catalog.machines[info.dest]}
        earliest = int(max(when, now + _NOTICE).timestamp()) + 1
        start = datetime.fromtimestamp(calendar.book(machines, earliest, test.spec.slot_s), UTC)
        run = Run(series_id=series_id, start=start, end=start + timedelta(seconds=test.spec.slot_s))
        runs.append(run)
        reservations += [Reservation(run=run, machine=name, during=(run.start, run.end)) for name in machines]
        # A run that is well behind sets a new rhythm, so that an outage is not followed by a burst.
        every = timedelta(seconds=test.every_s)
        next_due[series_id] = (when if start - when < every / 2 else start) + every
    Run.objects.bulk_create(runs)
    Reservation.objects.bulk_create(reservations)
    _set_due(next_due)


def _take_starting(absent: list[str], now: datetime) -> list[Order]:
    booked = Run.objects.filter(status=Run.Status.BOOKED)
    too_late = booked.filter(start__lt=now)
    _make_due(too_late, now)
    Reservation.objects.filter(run__in=too_late).delete()
    too_late.update(status=Run.Status.MISSED)

    starting = booked.filter(start__lte=now + _DISPATCH_AHEAD)
    runs = list(starting.exclude(series__source__in=absent).exclude(series__dest__in=absent).select_related("series"))
    Run.objects.filter(id__in=[run.id for run in runs]).update(status=Run.Status.DISPATCHED)
    return [
        Order(run.id, run.series.test, run.series.source, run.series.dest, run.start.timestamp(), run.end.timestamp())
        for run in runs
    ]


def close_runs(now: datetime) -> None:
    """Record whether each finished run gave a result, and book a missed one again."""
    with transaction.atomic(), connection.cursor() as cursor:
        hold(Lock.MESH, shared=True)
        hold(Lock.BOOKING)
        cursor.execute(
            """WITH closed AS (
                 UPDATE probes_run r SET status = CASE WHEN EXISTS (
                   SELECT FROM throughput t WHERE t.series_id = r.series_id
                   AND t.ts BETWEEN r.start - interval '10 s' AND r."end") THEN 'done' ELSE 'missed' END
                 WHERE status = 'dispatched' AND "end" < %s RETURNING series_id, status)
               UPDATE probes_series SET due = %s
               WHERE due > %s AND id IN (SELECT series_id FROM closed WHERE status = 'missed')""",
            [now - _RESULT_GRACE, now, now + _WORTH_A_RETRY],
        )
