"""Maintenance windows. docs/maintenance.md describes the routes."""

import time
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from functools import lru_cache
from itertools import islice
from typing import Any, Literal
from zoneinfo import ZoneInfo

import msgspec
from django.db import transaction
from django.http import HttpRequest, HttpResponse
from ninja import Router

from alerts.maintenance import changes
from alerts.maintenance.changes import History
from alerts.maintenance.history import Active, occurrences, occurrences_of, versions_of
from alerts.maintenance.models import Version, Window
from alerts.maintenance.schedule import Schedule
from alerts.maintenance.selection import Selection
from alerts.maintenance.wish import Wish
from dashboard.accounts import access
from dashboard.api.wire import body_as, reply, time_range
from probes.centre.catalog import Catalog, current_catalog
from probes.errors import MeshglassError

router = Router(tags=["maintenance"])

Status = Literal["open", "current", "upcoming", "past", "all"]

_OCCURRENCES_SHOWN = 5
_MOST_PAST = 1000
_LONGEST_RANGE = timedelta(days=400)


@lru_cache(maxsize=1)
def _cell_counts(catalog: Catalog) -> Callable[[Selection], int]:
    return lru_cache(maxsize=2 * changes.MOST_OPEN)(lambda selection: selection.cells(catalog))


def _names(selection: Selection) -> dict[str, Any]:
    return msgspec.structs.asdict(selection) | {"whole_mesh": selection.whole_mesh, "covers": str(selection)}


def _times(one: Active, zone: str | None = None) -> dict[str, datetime]:
    times = {"start": datetime.fromtimestamp(one.start, UTC), "end": datetime.fromtimestamp(one.end, UTC)}
    return times | {f"local_{name}": at.astimezone(ZoneInfo(zone)) for name, at in times.items() if zone}


def _as_asked(schedule: Schedule) -> dict[str, Any]:
    """In the form that an edit takes."""
    days, rest = divmod(schedule.duration_s, 86400)
    parts = {"d": days, "h": rest // 3600, "m": rest // 60 % 60, "s": rest % 60}
    duration = " ".join(f"{count}{unit}" for unit, count in parts.items() if count) or None
    fields = {name: getattr(schedule, name) for name in ("start", "end", "zone", "repeat", "on", "last_date")}
    return fields | {"duration": duration, "when": str(schedule)}


def _latest(versions: History) -> list[Active]:
    """The last occurrence of a window that is over, if it ever opened."""
    end = versions[-1].window.finishes.timestamp()
    for start in (end - 2 * 86400, end - 70 * 86400, 0):
        if found := list(occurrences_of(versions, start, end)):
            return found[-1:]
    return []


def describe(versions: History, catalog: Catalog, now: float) -> dict[str, Any]:
    first, last = versions[0], versions[-1]
    coming = list(islice(occurrences_of(versions, now), _OCCURRENCES_SHOWN))
    return {
        "id": last.window_id,
        "status": "past" if not coming else "current" if coming[0].start <= now else "upcoming",
        "cancelled": last.action == Version.Action.CANCEL,
        "reason": last.reason,
        "author": first.by,
        "created": first.made,
        **_names(last.selection),
        "cells": _cell_counts(catalog)(last.selection),
        **_as_asked(last.schedule),
        "occurrences": [_times(one, last.schedule.zone) for one in coming or _latest(versions)],
    }


def in_full(versions: History, catalog: Catalog) -> dict[str, Any]:
    record = [
        {"time": one.made, "by": one.by, "action": one.action, "reason": one.reason}
        | {"covers": str(one.selection), "when": str(one.schedule)}
        for one in versions
    ]
    return describe(versions, catalog, time.time()) | {"changes": record}


def listed(catalog: Catalog, status: Status, most_past: int) -> list[dict[str, Any]]:
    """Current and upcoming windows by their next start, then past ones, the latest first."""
    now, found = datetime.now(UTC), []
    if status != "past":
        found = [
            describe(versions, catalog, now.timestamp())
            for versions in versions_of(Window.objects.filter(finishes__gt=now))
        ]
        found.sort(key=lambda one: [times["start"] for times in one["occurrences"][:1]])
    if status in ("past", "all"):
        past = versions_of(Window.objects.filter(finishes__lte=now).order_by("-finishes", "-id")[:most_past])
        past.sort(key=lambda versions: (versions[0].window.finishes, versions[0].window_id), reverse=True)
        found += [describe(versions, catalog, now.timestamp()) for versions in past]
    return [one for one in found if status in ("open", "all", one["status"])]


def _write(request: HttpRequest, change: Callable[[str], History], dry_run: bool = False) -> HttpResponse:
    caller = access.require(request, "operate")
    with transaction.atomic():
        versions = change(caller.name)
        if not dry_run:
            changes.store(last := versions[-1])
            detail = f"{last.selection}; {last.schedule}; {last.reason}"
            access.audit(request, f"maintenance.{last.action}", f"window {last.window_id}", detail)
    return reply(in_full(versions, current_catalog()))


@router.get("maintenance")
def list_windows(request: HttpRequest, status: Status = "open", limit: int = 50) -> HttpResponse:
    """Windows: by default those that are current or upcoming. `limit` is for past ones."""
    if not 1 <= limit <= _MOST_PAST:
        raise MeshglassError(f"limit must be from 1 to {_MOST_PAST:,}")
    return reply({"windows": listed(current_catalog(), status, limit)})


@router.post("maintenance")
def create_window(request: HttpRequest, dry_run: bool = False) -> HttpResponse:
    """Make a window, from {"reason", "hosts", "duration", ...}. A dry run only shows what it would be."""
    return _write(request, lambda by: changes.create(body_as(request, Wish), by, current_catalog()), dry_run)


@router.get("maintenance/occurrences")
def list_occurrences(request: HttpRequest, start: datetime, end: datetime) -> HttpResponse:
    """Every occurrence that overlaps a range, past or future, as it was or will be in force."""
    start, end = time_range(start, end)
    if end - start > _LONGEST_RANGE:
        raise MeshglassError(f"ask for at most {_LONGEST_RANGE.days} days at a time")
    found = occurrences(max(0, start.timestamp()), end.timestamp())
    return reply(
        {
            "occurrences": [
                {"window": one.id, "reason": one.reason, **_times(one), **_names(one.selection)} for one in found
            ]
        }
    )


@router.get("maintenance/{int:number}")
def get_window(request: HttpRequest, number: int) -> HttpResponse:
    """A window, with every change made to it."""
    return reply(in_full(changes.find(number), current_catalog()))


@router.patch("maintenance/{int:number}")
def edit_window(request: HttpRequest, number: int, dry_run: bool = False) -> HttpResponse:
    """Change the fields that are given, from now on."""
    return _write(request, lambda by: changes.edit(number, body_as(request, Wish), by, current_catalog()), dry_run)


@router.delete("maintenance/{int:number}")
def cancel_window(request: HttpRequest, number: int) -> HttpResponse:
    """End a window for good. What has been in force stays on record."""
    return _write(request, lambda by: changes.cancel(number, by))


@router.post("maintenance/{int:number}/extend")
def extend_window(request: HttpRequest, number: int) -> HttpResponse:
    """Lengthen the occurrence in force, from {"by": "1h"} or {"end": "06:00"}."""
    return _write(request, lambda by: changes.extend(number, body_as(request, changes.Extension), by))


@router.post("maintenance/{int:number}/end")
def end_window(request: HttpRequest, number: int) -> HttpResponse:
    """End the occurrence in force now. Later ones stand."""
    return _write(request, lambda by: changes.end(number, by))


@router.post("maintenance/{int:number}/skip")
def skip_occurrence(request: HttpRequest, number: int) -> HttpResponse:
    """Leave out the next occurrence of a window that repeats."""
    return _write(request, lambda by: changes.skip(number, by))
