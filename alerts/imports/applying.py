"""Applying files in any format. Those of perfSONAR and MaDDash are kept, so that a later version keeps edits."""

from datetime import datetime

import msgspec
from django.db import transaction
from msgspec.structs import replace

from alerts.apply import Applied, Conflict, apply_mesh, apply_reading, in_force
from alerts.delivery import channels
from alerts.delivery.models import Channel
from alerts.imports.models import Import
from probes.centre.catalog import current_catalog
from probes.centre.locks import Lock, hold
from probes.centre.registry import Source
from probes.errors import MeshglassError
from probes.mesh.document import MeshError
from probes.mesh.foreign.fetch import is_url, shown_name
from probes.mesh.foreign.translate import Files, Translated, translate
from probes.mesh.foreign.translation import Entry
from probes.mesh.merge import merged
from probes.mesh.reader import parse_mesh
from probes.models import MeshRevision


def files_of(stored: Import) -> Files:
    return msgspec.json.decode(stored.files, type=Files)


def urls_of(files: Files) -> list[str]:
    return [one.name for one in (*files.files, *files.includes) if is_url(one.name)]


def apply_files(
    files: Files, now: datetime, author: str, *, follow: bool = False, dry_run: bool = False, force: bool = False
) -> Applied:
    if follow and not urls_of(files):
        raise MeshglassError("only a URL can be followed, and none was given")
    made = translate(files)
    with transaction.atomic():
        hold(Lock.MESH, shared=dry_run)
        stored = Import.objects.first()
        if made.translation is None and not follow:
            outcome = apply_mesh(made.text, files.name, now, dry_run=dry_run, author=author, force=force)
            if stored and stored.followed:
                outcome.warnings.append(
                    f"the mesh still follows {', '.join(stored.followed)}; see `meshglass mesh follow`"
                )
            return outcome
        current = stored if stored and _is_current(stored) else None
        if made.reading is None:
            files, made = _over_earlier(files, current)
            follow = follow or bool(current and current.followed)
        if current and not force and _names(files_of(current)) & _names(files):
            outcome = update(current, made, now, Source(author, "file", files.name), dry_run=dry_run)
        else:
            outcome = apply_mesh(made.text, files.name, now, dry_run=dry_run, author=author, force=force)
            outcome.warnings = list(dict.fromkeys([*made.warnings, *outcome.warnings]))
        stored = stored or Import()
        was_followed, stored.followed = stored.followed, [shown_name(url) for url in urls_of(files) if follow]
        outcome.changes += [f"+ follow {url}" for url in stored.followed if url not in was_followed]
        outcome.changes += [f"- stop following {url}" for url in was_followed if url not in stored.followed]
        _add_channels(stored, made.translation.channels if made.translation else [], outcome, dry_run=dry_run)
        if not dry_run:
            keep(stored, files, made, now)
    outcome.applied = bool(outcome.changes) and not dry_run
    return outcome


def _names(files: Files) -> set[str]:
    return {one.name for one in files.files}


def _is_current(stored: Import) -> bool:
    """No mesh file has replaced what it gave."""
    return bool(stored.followed) or not MeshRevision.objects.filter(origin="file", id__gt=stored.revision).exists()


def _over_earlier(files: Files, stored: Import | None) -> tuple[Files, Translated]:
    """Thresholds, reports and notices that come by themselves are for the hosts imported before."""
    if stored is None:
        raise MeshglassError(f"{files.name} names no hosts. Give it together with the template that it is for")
    earlier = files_of(stored)
    kept = [one for one in earlier.files if one.name not in _names(files)]
    whole = replace(earlier, files=[*kept, *files.files], agents=files.agents or earlier.agents)
    if (made := translate(whole)).reading is None:
        raise MeshglassError(f"{files.name} no longer names any host")
    return whole, made


def update(stored: Import, made: Translated, now: datetime, source: Source, *, dry_run: bool = False) -> Applied:
    """To a new version of the same files. Call it in a transaction that holds Lock.MESH."""
    newest = in_force()
    text = merged(stored.text, newest.text if newest else stored.text, made.text)
    try:
        reading = made.reading if text == made.text and made.reading else parse_mesh(text)
    except MeshError as error:
        raise Conflict(
            f"{source.note} does not fit the edits made on the centre: {error.key}: {error.problem} "
            "Undo that edit, or overwrite all edits with `meshglass apply --force`"
        ) from error
    outcome = apply_reading(reading, text, now, source, dry_run=dry_run)
    outcome.warnings = list(
        dict.fromkeys([*(made.translation.warnings if made.translation else []), *outcome.warnings])
    )
    outcome.warnings += ["edits made on the centre are kept; --force drops them"] * (text != made.text)
    return outcome


def keep(stored: Import, files: Files, made: Translated, now: datetime) -> None:
    newest = in_force()
    stored.files, stored.text, stored.revision = msgspec.json.encode(files), made.text, newest.id if newest else 0
    stored.checked, stored.failing_since, stored.problem = now, None, ""
    stored.save()


def _add_channels(stored: Import, wanted: list[Entry], outcome: Applied, *, dry_run: bool) -> None:
    """Switched off, so that no file can make the centre send anything."""
    known = {*stored.channels, *Channel.objects.values_list("name", flat=True)}
    for fields in (one for one in wanted if one["name"] not in known):
        try:
            if not dry_run:
                channels.add(fields | {"enabled": False}, current_catalog().mesh)
        except MeshglassError as error:
            outcome.warnings.append(f"the notice {fields['name']} was left out: {error}")
        else:
            stored.channels = [*stored.channels, fields["name"]]
            outcome.changes.append(f"+ channel {fields['name']}, switched off")
