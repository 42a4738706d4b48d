"""Tests on demand, and the calendar that they share with scheduled ones."""

from datetime import datetime, timedelta
from typing import Any

from django.db import transaction
from django.db.models import Q
from django.http import HttpRequest, HttpResponse
from django.utils import timezone
from ninja import Router

from alerts.grids.cells import NotFound
from dashboard.accounts import access
from dashboard.api.simulated import labelled
from dashboard.api.wire import body_as, reply
from probes.captures import keeping
from probes.centre import ondemand
from probes.centre.catalog import Catalog, current_catalog
from probes.mesh.calendar import busy_share, runs_by_machine
from probes.models import Run, Series
from probes.text import unknown

router = Router(tags=["runs"])

_MOST_LISTED = 20_000


def describe(run: Run, catalog: Catalog, now: datetime) -> dict[str, Any]:
    status = run.status
    if status == Run.Status.DISPATCHED:
        status = "booked" if now < run.start else "running" if now < run.end else "reporting"
    series = catalog.series.get(run.series_id or 0)
    return {
        "id": run.id,
        "source": run.source,
        "dest": run.dest,
        "ip_version": run.ip_version,
        "test": series and series.test,
        "kind": run.spec["kind"] if run.spec else "throughput",
        "on_demand": run.asked_by is not None,
        "status": status,
        "start": run.start,
        "end": run.end,
    }


def _in_full(run: Run) -> HttpResponse:
    now = timezone.now()
    progress = 1 if run.status == Run.Status.DONE else min(1, max(0, (now - run.start) / (run.end - run.start)))
    timing = {"progress": round(progress, 2), "starts_in_s": max(0, round((run.start - now).total_seconds()))}
    answer = describe(run, current_catalog(), now) | timing | {"spec": run.spec, "result": run.result}
    if keeping.asks_for_one(run):
        answer["capture"] = keeping.standing(run, now)
    return reply(labelled(answer))


def find_run(number: int) -> Run:
    run = Run.objects.filter(pk=number).first()
    if run is None:
        raise NotFound(f"there is no run {number}")
    return run


@router.post("runs")
def request_run(request: HttpRequest) -> HttpResponse:
    """Book a test now, from {"test", "source", "dest", "ip_version", "settings"}."""
    caller = access.require(request, "operate")
    wish = body_as(request, ondemand.Wish)
    with transaction.atomic():
        run = ondemand.request_run(wish, caller.name, timezone.now())
        detail = [f"run {run.id}", wish.test, *(f"{key}={value}" for key, value in wish.settings.items())]
        access.audit(request, "run.request", f"{wish.source} → {wish.dest}", ", ".join(detail))
    return _in_full(run)


@router.get("runs/{int:number}")
def get_run(request: HttpRequest, number: int) -> HttpResponse:
    """A run's status and progress, and its result once there is one."""
    return _in_full(find_run(number))


def calendar_span(catalog: Catalog) -> timedelta:
    """How far to look each side of now: one round of the quickest throughput test, within reason."""
    rounds_s = [test.every_s for test in catalog.mesh.tests.values() if test.kind == "throughput"]
    return timedelta(seconds=min(max(min(rounds_s, default=1800), 120), 2 * 3600))


def calendars(catalog: Catalog, now: datetime, only: str | None = None) -> list[dict[str, Any]]:
    if only is not None and only not in catalog.mesh.hosts:
        raise NotFound(unknown("host", only, catalog.mesh.hosts))
    load, span = runs_by_machine(catalog.mesh), calendar_span(catalog)
    hosts: dict[str, dict[str, Any]] = {
        name: {
            "name": name,
            "machine": machine,
            "planned_share": busy_share(load.get(machine, [])),
            "runs": [],
            "due": [],
        }
        for name, machine in catalog.machines.items()
        if only in (None, name)
    }
    touching = Q(source=only) | Q(dest=only) if only else Q()
    near = Run.objects.filter(touching, end__gt=now - span, start__lt=now + span).defer("result")
    for run in reversed(near.order_by("-start")[:_MOST_LISTED]):
        for name in hosts.keys() & {run.source, run.dest}:
            hosts[name]["runs"].append(describe(run, catalog, now))
    due = Series.objects.filter(touching, due__range=(now, now + span)).order_by("due")
    for series in due.values("test", "source", "dest", "due")[:_MOST_LISTED]:
        for name in hosts.keys() & {series["source"], series["dest"]}:
            hosts[name]["due"].append(series)
    return list(hosts.values())


@router.get("calendar")
def get_calendar(request: HttpRequest, host: str | None = None) -> HttpResponse:
    """For each host: the share of its time that throughput tests take, and its runs each side of now."""
    return reply(labelled({"hosts": calendars(current_catalog(), timezone.now(), host)}))
