"""Incidents. docs/incidents.md describes the routes."""

from collections.abc import Callable
from datetime import datetime
from typing import Any

import msgspec
from django.http import HttpRequest, HttpResponse
from django.utils import timezone
from msgspec import Struct
from ninja import Router

from alerts.delivery.channels import sites_of
from alerts.delivery.log import notices_of
from alerts.findings.report import find as find_finding
from alerts.grids import explain
from alerts.grids.cells import NotFound, find_grid
from alerts.health.pulse import scheduler_age_s
from alerts.incidents import actions, search
from alerts.incidents.models import Incident, Pass, Severity
from alerts.incidents.report import report
from dashboard.accounts import access
from dashboard.api.simulated import labelled
from dashboard.api.wire import body_as, reply, time_range
from probes.centre.catalog import Catalog, current_catalog
from probes.errors import MeshglassError
from probes.storage.read import BEGINNING
from probes.text import unknown

router = Router(tags=["incidents"])

_MOST_LISTED, _MOST_CELLS, _MOST_EVENTS = 1000, 200, 500


class Note(Struct, forbid_unknown_fields=True):
    note: str = ""


class Change(Struct, forbid_unknown_fields=True):
    owner: str | None = None
    ticket: str | None = None


def freshness(now: datetime) -> dict[str, float | None]:
    """No incidents means nothing unless something is looking for them."""
    checked = Pass.objects.values_list("time", flat=True).first()
    checked_s = None if checked is None else (now - checked).total_seconds()
    ages = {"checked_ago_s": checked_s, "scheduler_ago_s": scheduler_age_s(now)}
    return {name: None if age is None else round(max(age, 0), 1) for name, age in ages.items()}


def _hosts_at(catalog: Catalog, host: str | None, site: str | None) -> list[list[str]]:
    hosts = catalog.mesh.hosts
    if host is not None and host not in hosts and host not in catalog.by_host:
        raise NotFound(unknown("host", host, hosts))
    if site is not None and site not in sites_of(catalog.mesh):
        raise NotFound(unknown("site", site, sites_of(catalog.mesh)))
    at_site = [one.name for one in hosts.values() if site == (one.site or one.name)]
    return [names for names in ([host] if host else [], at_site) if names]


@router.get("incidents")
def list_incidents(
    request: HttpRequest,
    state: search.Which = "open",
    severity: Severity | None = None,
    host: str | None = None,
    site: str | None = None,
    grid: str | None = None,
    finding: int | None = None,
    start: datetime | None = None,
    end: datetime | None = None,
    before: int | None = None,
    limit: int = 200,
) -> HttpResponse:
    """Open incidents, or those of another `state`, newest first. `start` and `end` keep those going on between."""
    if not 1 <= limit <= _MOST_LISTED:
        raise MeshglassError(f"limit must be from 1 to {_MOST_LISTED:,}")
    catalog, now, found = current_catalog(), timezone.now(), search.in_state(state)
    for hosts in _hosts_at(catalog, host, site):
        found = search.touching(found, hosts)
    if grid is not None:
        found = found.filter(grids__contains=[find_grid(catalog, grid).name])
    if finding is not None:
        found = found.filter(findings__contains=[find_finding(finding).id])
    if severity:
        found = found.filter(severity=severity)
    if start or end:
        found = search.overlapping(found, *time_range(start or BEGINNING, end or now))
    rows = list((found if before is None else found.filter(id__lt=before)).order_by("-id")[: limit + 1])
    following = None
    if len(rows) > limit:
        query = request.GET.copy()
        query["before"] = str(rows[limit - 1].id)
        following = f"{request.path}?{query.urlencode()}"
    total = found.count() if following or before else len(rows)
    listed = {"incidents": list(map(report, rows[:limit])), "total": total, "next": following}
    return reply(labelled(listed | freshness(now)))


def in_full(incident: Incident, catalog: Catalog) -> dict[str, Any]:
    now = timezone.now()
    members = search.members_of(incident, catalog, _MOST_CELLS, now.timestamp())
    reasons = iter(explain.reasons([cell for _, cell in members if cell], catalog, now.timestamp()))
    cells = [
        {name: getattr(catalog.series[member.series_id], name) for name in ("source", "dest")}
        | {"grid": member.grid, "joined": member.joined, "left": member.left}
        | {"state": cell and cell.state, "reason": cell and next(reasons)}
        for member, cell in members
    ]
    events = incident.events.order_by("-id").values("time", "kind", "text", "by")[:_MOST_EVENTS]
    return msgspec.structs.asdict(report(incident)) | {
        "timeline": list(events)[::-1],
        "notices": notices_of(incident.id)[-_MOST_EVENTS:],
        "cells": cells,
        "cell_count": incident.members.count(),
    }


@router.get("incidents/{int:number}")
def get_incident(request: HttpRequest, number: int) -> HttpResponse:
    """One incident, with its timeline, its notices and its worst cells."""
    return reply(labelled(in_full(actions.find(number), current_catalog()) | freshness(timezone.now())))


def _act(request: HttpRequest, number: int, action: str, do: Callable[[Incident, str, datetime], str]) -> HttpResponse:
    caller = access.require(request, "operate")
    with actions.changing(number) as incident:
        access.audit(request, f"incident.{action}", str(number), do(incident, caller.name, timezone.now()))
    return reply(labelled(in_full(incident, current_catalog())))


@router.post("incidents/{int:number}/acknowledge")
def acknowledge(request: HttpRequest, number: int) -> HttpResponse:
    """Take it, with an optional {"note"}. Reminders stop until it worsens or clears."""

    def do(incident: Incident, by: str, now: datetime) -> str:
        actions.acknowledge(incident, body_as(request, Note).note if request.body else "", by, now)
        return incident.acknowledgement_note

    return _act(request, number, "acknowledge", do)


@router.post("incidents/{int:number}/unacknowledge")
def unacknowledge(request: HttpRequest, number: int) -> HttpResponse:
    """Take the acknowledgement back."""

    def do(incident: Incident, by: str, now: datetime) -> str:
        actions.unacknowledge(incident, by, now)
        return ""

    return _act(request, number, "unacknowledge", do)


@router.post("incidents/{int:number}/notes")
def add_note(request: HttpRequest, number: int) -> HttpResponse:
    """Add {"note"} to the timeline."""

    def do(incident: Incident, by: str, now: datetime) -> str:
        actions.add_note(incident, text := body_as(request, Note).note, by, now)
        return text

    return _act(request, number, "note", do)


@router.patch("incidents/{int:number}")
def change(request: HttpRequest, number: int) -> HttpResponse:
    """Set {"owner"}, {"ticket"} or both. An empty text clears one."""

    def do(incident: Incident, by: str, now: datetime) -> str:
        wanted = body_as(request, Change)
        if wanted == Change():
            raise MeshglassError("give owner, ticket or both")
        if wanted.owner is not None:
            actions.assign(incident, wanted.owner, by, now)
        if wanted.ticket is not None:
            actions.link_ticket(incident, wanted.ticket, by, now)
        return f"owner: {incident.owner or 'none'}; ticket: {incident.ticket or 'none'}"

    return _act(request, number, "change", do)
