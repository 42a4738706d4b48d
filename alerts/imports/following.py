"""Fetching followed files again. Whatever goes wrong, the last good mesh stays in force."""

from datetime import datetime, timedelta

from django.db import transaction
from msgspec import Struct
from msgspec.structs import replace

from alerts.imports.applying import files_of, keep, update
from alerts.imports.models import Import
from probes.centre.locks import Lock, hold
from probes.centre.registry import Source
from probes.errors import MeshglassError
from probes.mesh.foreign.fetch import fetch, is_url
from probes.mesh.foreign.formats import MAX_FOREIGN_BYTES
from probes.mesh.foreign.translate import File, Files, Translated, translate
from probes.text import one_line

EVERY = timedelta(minutes=5)


class Following(Struct):
    urls: list[str] = []
    checked: datetime | None = None
    failing_since: datetime | None = None
    problem: str = ""


def state() -> Following:
    row = Import.objects.exclude(followed=[]).values_list("followed", "checked", "failing_since", "problem").first()
    return Following(*row) if row else Following()


def stop() -> list[str]:
    """Call it in a transaction."""
    hold(Lock.MESH)
    urls = state().urls
    Import.objects.update(followed=[], failing_since=None, problem="")
    return urls


def check(now: datetime, *, only_if_due: bool = False) -> list[str]:
    """Gives what changed."""
    followed = Import.objects.exclude(followed=[])
    # Taking the turn first keeps two workers from fetching at once.
    if not (followed.filter(checked__lte=now - EVERY) if only_if_due else followed).update(checked=now):
        return []
    if (stored := followed.first()) is None:
        return []
    old = files_of(stored)
    try:
        new = replace(old, files=_fresh(old.files), includes=_fresh(old.includes))
        changes = _apply(old, new, translate(new), now) if new != old else []
    except MeshglassError as error:
        followed.update(failing_since=stored.failing_since or now, problem=one_line(str(error), 600))
        return []
    followed.update(failing_since=None, problem="")
    return changes


def _fresh(files: list[File]) -> list[File]:
    return [replace(one, text=fetch(one.name, MAX_FOREIGN_BYTES)) if is_url(one.name) else one for one in files]


def _apply(old: Files, new: Files, made: Translated, now: datetime) -> list[str]:
    if made.reading is None or not made.reading.mesh.tests:
        raise MeshglassError(f"{new.name} now has no test")
    with transaction.atomic():
        hold(Lock.MESH)
        stored = Import.objects.exclude(followed=[]).first()
        if stored is None or files_of(stored) != old:
            return []  # somebody applied other files during the fetch
        changes = update(stored, made, now, Source("", "file", new.name)).changes
        keep(stored, new, made, now)
    return changes
