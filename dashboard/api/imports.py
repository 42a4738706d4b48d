"""Files of perfSONAR and MaDDash, and following them at their URLs."""

from django.db import transaction
from django.http import HttpRequest, HttpResponse
from django.utils import timezone
from ninja import Router

from alerts.apply import Conflict
from alerts.imports import following
from alerts.imports.applying import apply_files
from dashboard.accounts import access
from dashboard.api.wire import body_as, reply
from dashboard.views.errors import error_response
from probes.errors import MeshglassError
from probes.mesh.foreign.translate import Files

router = Router(tags=["mesh"])


def applied(request: HttpRequest, files: Files, author: str, **how: bool) -> HttpResponse:
    with transaction.atomic():
        try:
            outcome = apply_files(files, timezone.now(), author, **how)
        except Conflict as error:
            return error_response(request, 409, str(error))
        if outcome.applied:
            access.audit(request, "mesh.apply", files.name, "; ".join(outcome.changes))
    return reply(outcome)


@router.put("mesh/files")
def put_files(request: HttpRequest, dry_run: bool = False, force: bool = False, follow: bool = False) -> HttpResponse:
    """Apply {"files": [{"name", "text"}], "includes", "agents"}. With follow, names that are URLs are fetched anew."""
    caller = access.require(request, "administer")
    return applied(request, body_as(request, Files), caller.name, dry_run=dry_run, force=force, follow=follow)


@router.get("mesh/following")
def get_following(request: HttpRequest) -> HttpResponse:
    """The URLs that the mesh follows, and what came of the last fetch."""
    access.require(request, "administer")
    return reply(following.state())


@router.post("mesh/following")
def fetch_now(request: HttpRequest) -> HttpResponse:
    """Fetch the followed URLs now."""
    access.require(request, "administer")
    if not (urls := following.state().urls):
        raise MeshglassError("the mesh follows no URL")
    if changes := following.check(timezone.now()):
        access.audit(request, "mesh.apply", ", ".join(urls), "; ".join(changes))
    return reply({"changes": changes, "following": following.state()})


@router.delete("mesh/following")
def stop_following(request: HttpRequest) -> HttpResponse:
    """The mesh stays as it is."""
    access.require(request, "administer")
    with transaction.atomic():
        if urls := following.stop():
            access.audit(request, "mesh.unfollow", ", ".join(urls))
    return reply({"stopped": urls})
