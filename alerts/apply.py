"""Applying a mesh: whole, or not at all."""

from datetime import datetime

from django.db import connection, transaction
from msgspec import Struct

from alerts.grids.state import follow_mesh
from alerts.health.disk import misfit
from probes.centre import registry
from probes.centre.catalog import current_catalog
from probes.centre.locks import Lock, hold
from probes.errors import MeshglassError
from probes.mesh.edits import overwritten
from probes.mesh.preview import differences
from probes.mesh.reader import Reading, parse_mesh
from probes.models import MeshRevision


class Conflict(MeshglassError):
    """Going on would undo somebody's change that its author has not seen."""


class Applied(Struct):
    applied: bool
    changes: list[str]
    warnings: list[str]


def in_force() -> MeshRevision | None:
    return MeshRevision.objects.defer("mesh_json").order_by("id").last()


def apply_mesh(
    text: str, file: str, now: datetime, *, dry_run: bool = False, author: str = "", force: bool = False
) -> Applied:
    """A file that lacks edits made in the browser is refused, unless forced."""
    reading = parse_mesh(text, file)
    with transaction.atomic():
        hold(Lock.MESH, shared=dry_run)
        loss = _edits_lost(text, file)
        if loss and not (force or dry_run):
            raise Conflict(
                f"{loss}. Start from `meshglass mesh export`, or overwrite them with `meshglass apply --force`"
            )
        outcome = apply_reading(reading, text, now, registry.Source(author, "file", file), dry_run=dry_run)
    outcome.warnings += [loss] if loss else []
    return outcome


def apply_reading(reading: Reading, text: str, now: datetime, source: registry.Source, *, dry_run: bool) -> Applied:
    """Call it in a transaction that holds Lock.MESH."""
    with connection.cursor() as cursor:  # a million pairs can outlast the web server's limit on a query
        cursor.execute("SET LOCAL statement_timeout = '10min'")
    old, newest = current_catalog(), in_force()
    changes = differences(old.mesh, reading.mesh)
    if not changes and newest and newest.text != text:
        changes = ["~ comments or layout only"]
    warnings = [*reading.warnings, *misfit(reading.mesh, now)]
    if changes and not dry_run:
        follow_mesh(old, registry.install(old, reading.mesh, text, now, source), now.timestamp())
    return Applied(bool(changes) and not dry_run, changes, warnings)


def _edits_lost(text: str, file: str) -> str | None:
    """Since this text was applied, or else a file of this name, or else any file."""
    revisions = MeshRevision.objects.defer("mesh_json").order_by("id")
    files = revisions.filter(origin="file")
    base = files.filter(text=text).last() or files.filter(note=registry.printable(file)).last() or files.last()
    edit, newest = revisions.exclude(origin="file").filter(id__gt=base.id if base else 0).last(), in_force()
    if not edit or not newest or not (lost := overwritten(base.text if base else "", newest.text, text)):
        return None
    names = ", ".join(lost[:6]) + (f" and {len(lost) - 6:,} more" if len(lost) > 6 else "")
    return f"{file} would undo edits made on the centre, the last {by_whom(edit)}: {names}"


def by_whom(revision: MeshRevision) -> str:
    return f"{f'by {revision.author} ' if revision.author else ''}on {revision.applied:%Y-%m-%d at %H:%M} UTC"
