"""Unmatched results, and history going in and out."""

from typing import Annotated

from django.db import transaction
from django.http import HttpRequest, HttpResponse
from django.utils import timezone
from msgspec import Meta, Struct
from msgspec.structs import asdict
from ninja import Router

from alerts.apply import apply_reading, by_whom, in_force
from alerts.grids.cells import NotFound
from dashboard.accounts import access
from dashboard.api.schema import BODIES
from dashboard.api.setup import Number, Short, file_of
from dashboard.api.wire import body_as, reply
from dashboard.compat.archivers import exporting, groups, importing, kept, senders
from dashboard.compat.archivers.models import Unmatched
from dashboard.compat.archivers.offer import Offer
from dashboard.views.errors import error_response
from probes.centre.catalog import current_catalog
from probes.centre.locks import Lock, hold
from probes.centre.registry import Source
from probes.history.records import Batch
from probes.mesh.preview import changed_lines, plan_of
from probes.mesh.reader import parse_mesh

router = Router(tags=["perfSONAR"])


class Wish(Struct, forbid_unknown_fields=True):
    dry_run: bool = False
    base: Number | None = None  # the revision that the preview gave
    through: Annotated[int, Meta(ge=1, le=2**62)] | None = None
    name: Short | None = None
    every: Short | None = None
    same_as: Annotated[dict[Short, Short], Meta(max_length=1000)] = {}
    probe: bool = False


def _word(text: str) -> str:
    if not (text.isascii() and text.isalnum() and len(text) <= 64):
        raise NotFound("there is nothing with that id")
    return text


@router.get("unmatched")
def list_unmatched(request: HttpRequest) -> HttpResponse:
    """Results from perfSONAR that match no test, by the test that they would make; and who has sent any."""
    found = groups.groups(current_catalog())
    return reply({"results": Unmatched.objects.count(), "groups": found, "senders": senders.heard()})


@router.post("unmatched/{group}/grid")
def make_grid(request: HttpRequest, group: str) -> HttpResponse:
    """Preview or apply the edit that gives these results a place, and take them in."""
    caller, now = access.require(request, "administer"), timezone.now()
    wish = body_as(request, Wish)
    with transaction.atomic():
        hold(Lock.MESH, shared=wish.dry_run)
        newest = in_force()
        if newest and not wish.dry_run and wish.base not in (None, newest.id):
            return error_response(request, 409, f"the mesh was changed meanwhile, {by_whom(newest)}; review it again")
        if not (streams := groups.streams(_word(group), wish.through)):
            raise NotFound("no unmatched results are in that group; they may have been taken in already")
        offer = Offer(file_of(newest), streams)
        offer.add_aliases(wish.same_as)
        offer.add_test(wish.name and wish.name.strip(), wish.every, probe=wish.probe)
        reading, note = parse_mesh(offer.text), "make a grid of unmatched results"
        outcome = apply_reading(reading, offer.text, now, Source(caller.name, "browser", note), dry_run=wish.dry_run)
        if outcome.applied:
            access.audit(request, "mesh.apply", note, "; ".join(outcome.changes))
        after = in_force()
    outcome.warnings += offer.warnings
    shown = {"diff": changed_lines(newest.text if newest else "", offer.text), "plan": plan_of(reading.mesh)}
    taken = 0 if wish.dry_run else kept.adopt(now)
    return reply(asdict(outcome) | shown | {"revision": after.id if after else 0, "taken": taken})


@router.delete("unmatched/{group}")
def discard(request: HttpRequest, group: str) -> HttpResponse:
    """Drop a group's results. More may come."""
    access.require(request, "administer")
    with transaction.atomic():
        if not (count := Unmatched.objects.filter(group=_word(group)).delete()[0]):
            raise NotFound("no unmatched results are in that group")
        access.audit(request, "unmatched.discard", group, f"{count:,} results")
    return reply({"discarded": count})


@router.get("history")
def export_page(request: HttpRequest, after: str = "") -> HttpResponse:
    """One page of everything stored, as `meshglass export` writes it."""
    access.require(request, "administer")
    records, following = exporting.page(after)
    return reply({"records": records, "next": following})


@router.get("history/imports/{job}")
def import_bookmarks(request: HttpRequest, job: str) -> HttpResponse:
    """How far an unfinished import has come."""
    access.require(request, "administer")
    return reply({"positions": importing.positions(_word(job), timezone.now())})


@router.post("history/imports/{job}")
def import_batch(request: HttpRequest, job: str) -> HttpResponse:
    """Store a batch of history without judging it, and move the import's bookmarks, in one transaction."""
    caller = access.require(request, "administer")
    return reply(importing.take(_word(job), body_as(request, Batch), caller.name, timezone.now()))


@router.delete("history/imports/{job}")
def end_import(request: HttpRequest, job: str) -> HttpResponse:
    """Forget its bookmarks, and let retention go on."""
    access.require(request, "administer")
    with transaction.atomic():
        if ended := importing.end(_word(job)):
            access.audit(request, "history.import", job)
    return reply({"ended": ended})


BODIES.update(make_grid=Wish, import_batch=Batch)
