"""Editing the mesh file that the centre holds, and its history."""

from typing import Annotated, Any

import msgspec
from django.db import transaction
from django.http import HttpRequest, HttpResponse, JsonResponse
from django.utils import timezone
from msgspec import Meta, Struct
from ninja import Router

from alerts.apply import Conflict, apply_reading, by_whom, in_force
from alerts.grids.cells import NotFound, find_grid
from dashboard.accounts import access
from dashboard.api.wire import body_as, reply
from dashboard.views.errors import error_response
from probes.centre.catalog import current_catalog
from probes.centre.locks import Lock, hold
from probes.centre.registry import Source
from probes.errors import MeshglassError
from probes.mesh.document import MeshError
from probes.mesh.draft import draft
from probes.mesh.edits import MeshFile, Section
from probes.mesh.foreign.formats import recognise
from probes.mesh.foreign.translate import File, Files, translate
from probes.mesh.hostreader import MAX_HOSTS
from probes.mesh.model import Mesh
from probes.mesh.preview import changed_lines, differences, plan_of
from probes.mesh.reader import MAX_FILE_BYTES, parse_mesh
from probes.models import MeshRevision
from probes.text import decode

router = Router(tags=["administration"])

PAGE = 50
_LAST_ID = 2**31 - 1
_LISTED = ("id", "applied", "author", "origin", "note")

Short = Annotated[str, Meta(max_length=253)]
Long = Annotated[str, Meta(max_length=MAX_FILE_BYTES)]
Number = Annotated[int, Meta(ge=0, le=_LAST_ID)]
Setting = Long | bool | int | Annotated[list[Short], Meta(max_length=MAX_HOSTS)] | None


class Entry(Struct, forbid_unknown_fields=True):
    section: Section
    name: Short
    settings: Annotated[dict[Short, Setting], Meta(max_length=50)] = {}


class Thresholds(Struct, forbid_unknown_fields=True):
    grid: Short
    settings: Annotated[dict[Short, Short | None], Meta(max_length=20)]
    source: Short | None = None
    dest: Short | None = None


class Edit(Struct, forbid_unknown_fields=True):
    base: Number  # the revision that its author saw; 0 before the first
    dry_run: bool = False
    add: Entry | None = None
    change: Entry | None = None
    remove: Entry | None = None
    thresholds: Thresholds | None = None
    text: Long | None = None
    restore: Number | None = None

    def __post_init__(self) -> None:
        ways = self.__struct_fields__[2:]
        if sum(getattr(self, way) is not None for way in ways) != 1:
            raise ValueError(f"give exactly one of {', '.join(ways)}")

    @property
    def entry(self) -> Entry | None:
        return self.add or self.change or self.remove


def find_revision(number: int) -> MeshRevision:
    if not 0 < number <= _LAST_ID or (revision := MeshRevision.objects.filter(pk=number).first()) is None:
        raise NotFound(f"there is no revision {number}")
    return revision


def _mesh_of(revision: MeshRevision | None) -> Mesh:
    return msgspec.json.decode(revision.mesh_json, type=Mesh) if revision else Mesh()


def file_of(revision: MeshRevision | None) -> MeshFile:
    return MeshFile(revision.text if revision else "", _mesh_of(revision))


def revisions_before(number: int | None) -> list[dict[str, Any]]:
    earlier = MeshRevision.objects.filter(id__lt=max(0, min(number or _LAST_ID, _LAST_ID)))
    return list(earlier.order_by("-id").values(*_LISTED)[:PAGE])


def revision_in_full(number: int) -> dict[str, Any]:
    revision = find_revision(number)
    before = MeshRevision.objects.filter(id__lt=number).order_by("id").last()
    return {field: getattr(revision, field) for field in (*_LISTED, "text")} | {
        "changes": differences(_mesh_of(before), _mesh_of(revision)),
        "diff": changed_lines(before.text if before else "", revision.text),
    }


def _refuse_if_overtaken(edit: Edit, newest: MeshRevision | None) -> None:
    """A preview may pass changes to other entries, and says which revision it used. Nothing is applied past any."""
    if edit.base == (newest.id if newest else 0):
        return
    if newest is None:
        raise Conflict(f"there is no revision {edit.base}; give a base of 0")
    if edit.dry_run and edit.text is None:
        files = [file_of(one) for one in (MeshRevision.objects.filter(pk=edit.base).first(), newest)]
        if edit.thresholds:
            seen = [file.section("grids").get(file.grid_entry(edit.thresholds.grid)) for file in files]
        else:
            seen = [edit.entry and file.section(edit.entry.section).get(edit.entry.name) for file in files]
        if seen[0] == seen[1]:
            return
    raise Conflict(
        f"the mesh was changed meanwhile, {by_whom(newest)} ({newest.note or 'a file'}), so nothing was saved. "
        "Keep a copy of your changes, and reload"
    )


def _edited(edit: Edit, newest: MeshRevision | None) -> tuple[str, list[str], str]:
    """The new text, warnings about it, and what was done."""
    if edit.text is not None:
        text = decode(edit.text.encode())
        if not recognise(text, "the text"):
            return text, [], "edit the text"
        made = translate(Files([File("the text", text)]))
        if made.reading is None or made.translation is None:
            raise MeshglassError("this names no hosts. Give it to `meshglass apply`, with the template that it is for")
        notices = ["its notices become channels only through `meshglass apply`"] * bool(made.translation.channels)
        return made.text, made.translation.warnings + notices, "import a pasted file"
    if edit.restore is not None:
        return find_revision(edit.restore).text, [], f"restore revision {edit.restore}"
    file = file_of(newest)
    if tried := edit.thresholds:
        ends = {key: end for key, end in (("from", tried.source), ("to", tried.dest)) if end}
        grid = find_grid(current_catalog(), tried.grid)
        file.put("grids", draft(file.text, file.mesh, grid, tried.settings, ends).entries)
        return *file.written(), f"set thresholds of grid {grid.name}"
    assert edit.entry is not None
    section, name = edit.entry.section, edit.entry.name.strip()
    if not name:
        raise MeshError("mesh", 1, f"{section}.", "give it a name.")
    if edit.remove:
        file.remove(section, name)
    else:
        given = {key: str(one).lower() if isinstance(one, int) else one for key, one in edit.entry.settings.items()}
        file.change(section, name, given, new=edit.add is not None)
    return *file.written(), f"{'add' if edit.add else 'remove' if edit.remove else 'change'} {section[:-1]} {name}"


def _refusal(edit: Edit, error: MeshError) -> HttpResponse:
    """With the line of a text, or the field of a form, that it is about."""
    if edit.text is not None or edit.restore is not None:
        return JsonResponse({"error": f"line {str(error).removeprefix('mesh:')}", "line": error.line}, status=400)
    own = f"{edit.entry.section}.{edit.entry.name.strip()}" if edit.entry else ""
    field = None
    if own and error.key.startswith(f"{own}."):
        field = error.key.removeprefix(f"{own}.").partition(".")[0]
    elif error.key == own and error.problem.startswith(("a name ", "there is already", "give it a name")):
        field = "name"
    elif error.key == own and error.problem.startswith("the key '"):
        field = error.problem.split("'")[1]
    elif error.key == own and edit.entry:
        field = {"hosts": "address", "dashboards": "grids"}.get(edit.entry.section)  # written in its short form
    message = error.problem if field or error.key == own else f"{error.key}: {error.problem}"
    return JsonResponse({"error": message, "field": field}, status=400)


@router.post("mesh/edits")
def edit_mesh(request: HttpRequest) -> HttpResponse:
    """Preview or apply one of {"add", "change", "remove", "thresholds", "text", "restore"} on revision {"base"}."""
    caller = access.require(request, "administer")
    edit = body_as(request, Edit)
    try:
        with transaction.atomic():
            hold(Lock.MESH, shared=edit.dry_run)
            newest = in_force()
            _refuse_if_overtaken(edit, newest)
            text, warnings, note = _edited(edit, newest)
            if len(text.encode()) > MAX_FILE_BYTES:
                raise MeshglassError(f"the file would be larger than the limit of {MAX_FILE_BYTES:,} bytes")
            reading = parse_mesh(text)
            source = Source(caller.name, "browser" if edit.restore is None else "restore", note)
            outcome = apply_reading(reading, text, timezone.now(), source, dry_run=edit.dry_run)
            if outcome.applied:
                access.audit(request, "mesh.apply", note, "; ".join(outcome.changes))
            after = in_force()
    except Conflict as error:
        return error_response(request, 409, str(error))
    except MeshError as error:
        return _refusal(edit, error)
    outcome.warnings += warnings
    shown = {"diff": changed_lines(newest.text if newest else "", text), "plan": plan_of(reading.mesh)}
    return reply(msgspec.structs.asdict(outcome) | shown | {"revision": after.id if after else 0})


@router.get("mesh/revisions")
def list_revisions(request: HttpRequest, before: int | None = None) -> HttpResponse:
    """Who changed the mesh and when: the newest 50, or those before a number."""
    access.require(request, "administer")
    return reply({"revisions": revisions_before(before)})


@router.get("mesh/revisions/{number}")
def get_revision(request: HttpRequest, number: int) -> HttpResponse:
    """One revision's text, and how it differs from the one before."""
    access.require(request, "administer")
    return reply(revision_in_full(number))
