"""Applying a mesh: whole, or not at all."""

from datetime import datetime

from django.db import transaction
from msgspec import Struct

from alerts.state import follow_mesh
from probes import registry
from probes.catalog import current_catalog
from probes.locks import Lock, hold
from probes.mesh.preview import differences
from probes.mesh.reader import parse_mesh


class Applied(Struct):
    applied: bool
    changes: list[str]
    warnings: list[str]


def apply_mesh(text: str, file: str, now: datetime, *, dry_run: bool = False) -> Applied:
    reading = parse_mesh(text, file)
    with transaction.atomic():
        hold(Lock.MESH, shared=dry_run)
        old = current_catalog()
        changes = differences(old.mesh, reading.mesh)
        if changes and not dry_run:
            follow_mesh(old, registry.install(old, reading.mesh, text, now), now.timestamp())
    return Applied(bool(changes) and not dry_run, changes, reading.warnings)
