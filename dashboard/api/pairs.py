"""Two hosts, in both directions. With join=true, other hosts of their sites fill in the kinds that they lack."""

from datetime import UTC, datetime, timedelta
from typing import Annotated, Literal
from urllib.parse import urlencode

from django.db import transaction
from django.http import HttpRequest, HttpResponse
from django.urls import reverse
from django.utils import timezone
from msgspec import Meta, Struct
from ninja import Router

from alerts.grids.cells import NotFound
from dashboard.accounts import access
from dashboard.api.wire import asked_seconds, asked_span, body_as, checked_moment, csv_download, reply
from dashboard.models import Note
from dashboard.pair import export
from dashboard.pair.ends import find_pair, pair_cells
from dashboard.pair.graphs import histories
from dashboard.pair.marks import marks
from dashboard.pair.neighbours import neighbours
from dashboard.pair.notes import add_note
from dashboard.pair.routes import hop_names, routes_at, trace_at
from dashboard.pair.status import findings, status
from dashboard.pair.summary import summary
from dashboard.topology.briefs import during
from probes.centre.catalog import current_catalog
from probes.errors import MeshglassError
from probes.storage.history import MAX_POINTS

router = Router(tags=["pairs"])


class NewNote(Struct, forbid_unknown_fields=True):
    text: str
    time: Annotated[datetime, Meta(tz=True)] | None = None


@router.get("pairs/{source}/{dest}")
def get_pair(
    request: HttpRequest,
    source: str,
    dest: str,
    range: str = "1h",
    start: datetime | None = None,
    end: datetime | None = None,
    bucket: str | None = None,
    join: bool = False,
) -> HttpResponse:
    """Each grid's cell, each series' history, what happened in the range, and the newest routes."""
    pair, now = find_pair(current_catalog(), source, dest, join), timezone.now()
    start, end = asked_span(range, start, end, now)
    bucket_s = asked_seconds("bucket", bucket) if bucket else None
    if bucket_s and (end - start).total_seconds() / bucket_s > MAX_POINTS:
        raise MeshglassError(f"that is more than {MAX_POINTS:,} buckets; use a larger one")
    found, cut = marks(pair, start, end)
    newest = (trace_at(info, now + timedelta(minutes=1)) for info in pair.traces if info.active)
    return reply(
        {
            "simulated": pair.catalog.mesh.simulated,
            "start": start,
            "end": end,
            "cells": pair_cells(pair, now.timestamp()),
            "series": histories(pair, start, end, now, bucket_s),
            "marks": found,
            "marks_cut": cut,
            "findings": findings(pair, during(start.timestamp(), end.timestamp())),
            "routes": [trace for trace in newest if trace],
        }
    )


@router.get("pairs/{source}/{dest}/status")
def get_pair_status(request: HttpRequest, source: str, dest: str, join: bool = False) -> HttpResponse:
    """The cells, their open incidents, and the hosts' speed, MTU, clock and last contact."""
    return reply(status(find_pair(current_catalog(), source, dest, join), timezone.now()))


@router.get("pairs/{source}/{dest}/routes")
def get_pair_routes(
    request: HttpRequest, source: str, dest: str, at: datetime | None = None, change: bool = False, join: bool = False
) -> HttpResponse:
    """The routes at a time. With change=true, those that changed then come with the route before."""
    pair = find_pair(current_catalog(), source, dest, join)
    routes = routes_at(pair, checked_moment("at", at or timezone.now()), change)
    return reply({"routes": routes, "names": hop_names(pair, routes)})


@router.get("pairs/{source}/{dest}/neighbours")
def get_pair_neighbours(request: HttpRequest, source: str, dest: str, grid: str, join: bool = False) -> HttpResponse:
    """For each host and hop of the path, and each link both ways, the grid's other bad and good pairs that share it."""
    return reply(neighbours(find_pair(current_catalog(), source, dest, join), grid, timezone.now()))


@router.get("pairs/{source}/{dest}/export")
def export_pair(
    request: HttpRequest,
    source: str,
    dest: str,
    what: Literal["points", "results", "summary"] = "points",
    range: str = "1h",
    start: datetime | None = None,
    end: datetime | None = None,
    join: bool = False,
) -> HttpResponse:
    """The graphs' points or every stored result as CSV, or a summary as text."""
    pair, now = find_pair(current_catalog(), source, dest, join), timezone.now()
    start, end = asked_span(range, start, end, now)
    if what == "summary":
        fixed = {"start": f"{start.astimezone(UTC):%FT%TZ}", "end": f"{end.astimezone(UTC):%FT%TZ}"}
        link = request.build_absolute_uri(f"{reverse('pair', args=[source, dest])}?{urlencode(fixed, safe=':')}")
        return HttpResponse(summary(pair, start, end, now, link), "text/plain; charset=utf-8")
    simulated = pair.catalog.mesh.simulated
    if what == "points":
        text = export.points_csv(histories(pair, start, end, now), simulated)
    else:
        text = export.results_csv(export.all_results(pair, start, end), simulated)
    return csv_download(f"{source} {dest} {what}", text)


@router.post("pairs/{source}/{dest}/notes")
def post_note(request: HttpRequest, source: str, dest: str) -> HttpResponse:
    """Leave a note on the graphs, from {"text", "time"}. With no time, it is at the present."""
    caller = access.require(request, "operate")
    find_pair(current_catalog(), source, dest, join=True)
    wish = body_as(request, NewNote)
    with transaction.atomic():
        note = add_note(source, dest, checked_moment("time", wish.time or timezone.now()), wish.text, caller.name)
        access.audit(request, "note.add", f"{source} → {dest}", note.text)
    return reply({name: getattr(note, name) for name in ("id", "source", "dest", "time", "text", "by")})


@router.delete("notes/{int:number}")
def delete_note(request: HttpRequest, number: int) -> HttpResponse:
    """Remove a note. The audit log keeps its text."""
    access.require(request, "operate")
    with transaction.atomic():
        note = Note.objects.select_for_update().filter(pk=number).first()
        if note is None:
            raise NotFound(f"there is no note {number}")
        note.delete()
        access.audit(request, "note.remove", f"{note.source} → {note.dest}", f"{note.text} ({note.by})")
    return reply({"removed": number})
