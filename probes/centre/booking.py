"""The calendar. The database refuses two throughput runs that overlap on a machine."""

import logging
from collections.abc import Callable, Collection
from datetime import UTC, datetime, timedelta

import msgspec
from django.db import connection, transaction
from django.db.models import QuerySet

from probes.agent.messages import Order
from probes.centre.catalog import Catalog, current_catalog
from probes.centre.fleet import ready_hosts, task_for
from probes.centre.locks import Lock, hold
from probes.mesh.calendar import Calendar, timetables
from probes.mesh.model import Mesh, Path, Spec, ThroughputSpec
from probes.models import Host, Reservation, Run, Series

log = logging.getLogger(__name__)

TICK_S = 2

_NOTICE = timedelta(seconds=1)  # the least that an agent gets
_DISPATCH_AHEAD = timedelta(seconds=2 * TICK_S + 1)
_RESULT_GRACE = timedelta(minutes=2)
_WORTH_A_RETRY = timedelta(minutes=10)  # until the next run
_BUSY_PAUSE = timedelta(minutes=2)
_BOOKINGS_PER_TICK = 2000


def reschedule(old: Mesh, catalog: Catalog, now: datetime) -> None:
    """After an apply: start new and changed tests at once, in rounds, and leave the others' rhythm alone."""
    # What was booked under the old mesh may no longer make sense.
    booked = Run.objects.filter(status=Run.Status.BOOKED)
    _make_due(booked.scheduled(), now)
    Reservation.objects.filter(run__in=booked).delete()
    booked.scheduled().delete()
    booked.update(status=Run.Status.MISSED)
    was_due = dict(Series.objects.filter(due__isnull=False).values_list("id", "due"))
    due: dict[int, datetime | None] = dict.fromkeys(was_due)
    moved = catalog.mesh.moved_since(old)
    for test, spec, timetable in timetables(catalog.mesh):
        before = old.tests.get(test.name)
        unchanged = before is not None and (before.spec, before.every_s) == (spec, test.every_s)
        for info in catalog.active_by_test[test.name]:
            round_number = timetable.get(info.path)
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
        orders = _take_starting(catalog, ready, now)
    # Sent only once committed: a run may be lost, and is then a recorded miss, but never runs twice.
    for host, order in orders:
        try:
            send(host, order)
        except Exception:  # one failure must not cost the other runs
            log.exception("could not send run %d to %s", order.run, host.name)


def _calendar(catalog: Catalog, now: datetime) -> Calendar:
    calendar = Calendar()
    held = Reservation.objects.filter(run__end__gt=now)
    for machine, *hosts, start, end in held.values_list(
        "machine", "run__source", "run__dest", "run__start", "run__end"
    ):
        # An apply may have regrouped the hosts of a run that is already under way.
        for name in {machine, *(catalog.machines.get(host, machine) for host in hosts)}:
            calendar.take(name, start.timestamp(), end.timestamp())
    return calendar


def _place(run: Run, machines: set[str], calendar: Calendar, earliest: datetime, length_s: float) -> list[Reservation]:
    run.start = datetime.fromtimestamp(calendar.book(machines, int(earliest.timestamp()) + 1, length_s), UTC)
    run.end = run.start + timedelta(seconds=length_s)
    return [Reservation(run=run, machine=name, during=(run.start, run.end)) for name in machines]


def book_soon(catalog: Catalog, run: Run, length: timedelta, now: datetime, bystanders: Collection[str] = ()) -> None:
    """Save a run on demand in the first free slot. Hold Lock.BOOKING.

    Only throughput needs its hosts to itself, and then it holds those of `bystanders` too.
    """
    exclusive = run.spec is not None and run.spec["kind"] == "throughput"
    hosts = {run.source, run.dest, *bystanders} & catalog.machines.keys() if exclusive else set()
    machines = {catalog.machines[name] for name in hosts}
    earliest = now + _NOTICE + timedelta(seconds=TICK_S)  # the next tick sends it out
    reservations = _place(run, machines, _calendar(catalog, now), earliest, length.total_seconds())
    run.save()
    Reservation.objects.bulk_create(reservations)


def postpone(catalog: Catalog, run: Run, not_before: datetime, now: datetime) -> None:
    """Move a throughput run that has just been booked, if it starts too soon. Hold Lock.BOOKING."""
    if run.start >= not_before:
        return
    held = Reservation.objects.filter(run=run)
    machines = set(held.values_list("machine", flat=True))
    held.delete()
    earliest = not_before - timedelta(microseconds=1)  # a slot starts on the next whole second
    reservations = _place(run, machines, _calendar(catalog, now), earliest, (run.end - run.start).total_seconds())
    run.save()
    Reservation.objects.bulk_create(reservations)


def cancel(run_ids: Collection[int]) -> list[int]:
    """Free the slots of those runs that have not been sent out, and return them. Hold Lock.MESH."""
    hold(Lock.BOOKING)
    unsent = list(Run.objects.filter(id__in=run_ids, status=Run.Status.BOOKED).values_list("id", flat=True))
    Run.objects.filter(id__in=unsent).delete()
    return unsent


def never_sent(run_ids: Collection[int]) -> set[int]:
    """Of these throughput runs, those that were dropped before any agent heard of them. Only they lose their slots."""
    dropped = Run.objects.filter(id__in=run_ids, status=Run.Status.MISSED, reservation__isnull=True)
    return set(dropped.values_list("id", flat=True))


def make_due(series_ids: list[int], when: datetime) -> set[int]:
    """Move the next run of those throughput series that the centre books, and return them. Hold Lock.MESH."""
    hold(Lock.BOOKING)
    moved = set(Series.objects.filter(id__in=series_ids, due__isnull=False).values_list("id", flat=True))
    _set_due(dict.fromkeys(moved, when))
    return moved


def retry_soon(series_ids: list[int], now: datetime) -> None:
    """A busy server is worth another try long before the next interval."""
    if series_ids:
        waiting = Series.objects.filter(id__in=series_ids, due__gt=now + _BUSY_PAUSE)
        # Skipping is harmless, and waiting for the booker's locks could deadlock.
        Series.objects.filter(
            id__in=list(waiting.select_for_update(skip_locked=True, no_key=True).values_list("id", flat=True))
        ).update(due=now + _BUSY_PAUSE)


def _book(catalog: Catalog, absent: list[str], now: datetime) -> None:
    due = Series.objects.filter(due__lte=now + _DISPATCH_AHEAD).exclude(source__in=absent).exclude(dest__in=absent)
    waiting = list(due.order_by("due", "id").values_list("id", "due")[:_BOOKINGS_PER_TICK])
    if not waiting:
        return
    calendar = _calendar(catalog, now)
    runs, reservations = [], []
    next_due: dict[int, datetime | None] = {}
    for series_id, when in waiting:
        info = catalog.series[series_id]
        test = catalog.mesh.tests[info.test]
        assert when is not None and isinstance(test.spec, ThroughputSpec)
        machines = {catalog.machines[info.source], catalog.machines[info.dest]}
        run = Run(series_id=series_id, source=info.source, dest=info.dest, ip_version=info.ip_version)
        reservations += _place(run, machines, calendar, max(when, now + _NOTICE), test.spec.slot_s)
        runs.append(run)
        # A run that is well behind sets a new rhythm, so that an outage is not followed by a burst.
        every = timedelta(seconds=test.every_s)
        next_due[series_id] = (when if run.start - when < every / 2 else run.start) + every
    Run.objects.bulk_create(runs)
    Reservation.objects.bulk_create(reservations)
    _set_due(next_due)


def _take_starting(catalog: Catalog, ready: dict[str, Host], now: datetime) -> list[tuple[Host, Order]]:
    booked = Run.objects.filter(status=Run.Status.BOOKED)
    too_late = booked.filter(start__lt=now)
    _make_due(too_late.scheduled(), now)
    Reservation.objects.filter(run__in=too_late).delete()
    too_late.update(status=Run.Status.MISSED)

    starting = list(booked.filter(start__lte=now + _DISPATCH_AHEAD))
    agents = {host.name: host for host in Host.objects.all()} if starting else {}
    orders = [_orders(run, catalog, agents) for run in starting]
    sendable = [
        (ready[name], order) for parts in orders if parts.keys() <= ready.keys() for name, order in parts.items()
    ]
    Run.objects.filter(id__in={order.run for _, order in sendable}).update(status=Run.Status.DISPATCHED)
    return sendable


def _orders(run: Run, catalog: Catalog, agents: dict[str, Host]) -> dict[str, Order]:
    """For each host that has a part in the run, the receiver first."""
    mesh, test = catalog.mesh, catalog.series[run.series_id].test if run.series_id else ""
    path = Path(run.source, run.dest, 6 if run.ip_version == 6 else 4)
    order = Order(run.id, test, run.source, run.dest, run.start.timestamp(), run.end.timestamp())
    ends = [name for name in (run.dest, run.source) if mesh.hosts[name].agent]
    if run.spec is None:
        # Its plan may not yet have the port of a peer that has just joined or restarted.
        peers = {run.source: agents[run.dest], run.dest: agents[run.source]}
        ports = {name: peers[name].iperf3_port if mesh.hosts[peers[name].name].agent else None for name in ends}
        return {name: msgspec.structs.replace(order, peer_port=port) for name, port in ports.items()}
    spec: Spec = msgspec.convert(run.spec, Spec)
    tasks = {name: task_for(name, test, spec, max(5, order.end - order.start), path, mesh, agents) for name in ends}
    return {name: msgspec.structs.replace(order, task=task) for name, task in tasks.items() if task}


def close_runs(now: datetime) -> None:
    """Record whether each finished run gave a result, and book a missed one again, but only once."""
    with transaction.atomic(), connection.cursor() as cursor:
        hold(Lock.MESH, shared=True)
        hold(Lock.BOOKING)
        cursor.execute(
            """WITH ended AS (
                 SELECT id, "end", asked_by IS NULL AND EXISTS (
                   SELECT FROM throughput t WHERE t.series_id = r.series_id
                   AND t.ts BETWEEN r.start - interval '10 s' AND r."end") AS answered
                 FROM probes_run r WHERE status = 'dispatched' AND "end" < %(now)s FOR NO KEY UPDATE SKIP LOCKED),
               closed AS (
                 UPDATE probes_run r SET status = CASE WHEN answered THEN 'done' ELSE 'missed' END FROM ended
                 WHERE r.id = ended.id AND status = 'dispatched' AND (answered OR ended."end" < %(overdue)s)
                 RETURNING series_id, status, asked_by, start)
               UPDATE probes_series SET due = %(now)s WHERE due > %(far_off)s
                 AND id IN (SELECT series_id FROM closed c WHERE status = 'missed' AND asked_by IS NULL
                   AND (SELECT status FROM probes_run WHERE series_id = c.series_id AND start < c.start
                        ORDER BY start DESC LIMIT 1) IS DISTINCT FROM 'missed')""",
            {"now": now, "overdue": now - _RESULT_GRACE, "far_off": now + _WORTH_A_RETRY},
        )
