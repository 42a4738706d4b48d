import time
from collections.abc import Sequence
from datetime import UTC, datetime
from functools import lru_cache
from typing import Annotated

from django.db import transaction
from django.http import HttpRequest, HttpResponse
from msgspec import Meta, Struct
from ninja import Router

from alerts.grids import preview, state
from alerts.grids.cells import NotFound, find_grid, select
from dashboard.accounts import access
from dashboard.api.wire import body_as, reply, time_range
from probes.centre.catalog import Catalog, SeriesInfo, current_catalog
from probes.centre.locks import Lock, hold
from probes.errors import MeshglassError
from probes.mesh.draft import draft
from probes.mesh.metrics import METRICS
from probes.mesh.model import Grid, Mesh
from probes.mesh.reader import MAX_FILE_BYTES, parse_mesh
from probes.models import MeshRevision
from probes.text import plural, unknown
from probes.units import UnitError

router = Router(tags=["grids"])

Short = Annotated[str, Meta(max_length=253)]
MeshText = Annotated[str, Meta(max_length=MAX_FILE_BYTES)]


class Paths(Struct, kw_only=True, forbid_unknown_fields=True):
    source: Short | None = None
    dest: Short | None = None
    host: Short | None = None  # at either end

    def of(self, catalog: Catalog, grid: Grid) -> Sequence[SeriesInfo]:
        series = select(catalog, grid, self.source, self.dest)
        if self.host is None:
            return series
        if self.host not in catalog.mesh.hosts:
            raise NotFound(unknown("host", self.host, catalog.mesh.hosts))
        if not (touching := [info for info in series if self.host in (info.source, info.dest)]):
            raise NotFound(f"grid {grid.name} has no such path at {self.host}")
        return touching


class Trial(Paths):
    settings: Annotated[dict[Short, Short | int | float | None], Meta(max_length=20)] = {}
    mesh: MeshText | None = None
    days: Annotated[int, Meta(ge=1, le=31)] = 7
    end: datetime | None = None
    offset: Annotated[int, Meta(ge=0, le=10**7)] = 0


class Proposal(Struct, forbid_unknown_fields=True):
    mesh: MeshText


class NewNormal(Paths):
    value: Short | None = None


def mesh_text(catalog: Catalog) -> str:
    return MeshRevision.objects.values_list("text", flat=True).get(pk=catalog.revision[0] if catalog.revision else 0)


@lru_cache(maxsize=1)
def _parsed(text: str) -> Mesh:
    return parse_mesh(text).mesh


def _is_measured(catalog: Catalog, mesh: Mesh, grid: Grid) -> bool:
    test = catalog.mesh.tests.get(grid.test)
    return test is not None and test.kind == mesh.tests[grid.test].kind


@router.post("preview")
def grids_to_preview(request: HttpRequest) -> HttpResponse:
    """Of the mesh file in {"mesh"}, the grids that are `changed`, and those `unmeasured`: their test is new."""
    access.require(request, "operate")
    catalog, mesh = current_catalog(), _parsed(body_as(request, Proposal).mesh)
    grids = [grid for grid in mesh.grids.values() if not state.judged_alike(grid, catalog.mesh, mesh)]
    changed = [grid.name for grid in grids if _is_measured(catalog, mesh, grid)]
    return reply({"changed": changed, "unmeasured": [grid.name for grid in grids if grid.name not in changed]})


@router.post("grids/{name}/preview")
def preview_grid(request: HttpRequest, name: str) -> HttpResponse:
    """The alarms that {"settings"} or {"mesh"} would have raised, beside the present ones. Follow `next` for more."""
    access.require(request, "operate")
    catalog, trial, lines = current_catalog(), body_as(request, Trial), None
    end, _ = time_range(trial.end or datetime.fromtimestamp(time.time(), UTC), datetime(2200, 1, 1, tzinfo=UTC))
    if trial.mesh is None:
        grid = find_grid(catalog, name)
        series = trial.of(catalog, grid)
        settings = {key: None if value is None else str(value).strip() for key, value in trial.settings.items()}
        ends = {key: end for key, end in (("from", trial.source), ("to", trial.dest), ("host", trial.host)) if end}
        drafted = draft(mesh_text(catalog), catalog.mesh, grid, settings, ends)
        mesh, grid, lines = drafted.mesh, drafted.grid, drafted.lines
    elif trial.settings:
        raise MeshglassError("give either settings or a mesh file, not both")
    else:
        mesh = _parsed(trial.mesh)
        if name not in mesh.grids:
            raise NotFound(unknown("grid", name, mesh.grids))
        if not _is_measured(catalog, mesh, grid := mesh.grids[name]):
            raise MeshglassError(f"test {grid.test} is new, so there are no results to replay")
        kept = set(mesh.tests[grid.test].pairs())
        series = [info for info in trial.of(catalog, grid) if (info.source, info.dest) in kept]
    part = preview.preview(catalog, mesh, grid, series, end, trial.days, trial.offset)
    part.lines = lines
    return reply(part)


@router.post("grids/{name}/baseline")
def accept_baseline(request: HttpRequest, name: str) -> HttpResponse:
    """Accept the present value, or {"value"}, as normal: for {"source", "dest", "host"}, or else every path."""
    access.require(request, "operate")
    wanted = body_as(request, NewNormal)
    with transaction.atomic():
        hold(Lock.MESH, shared=True)
        catalog = current_catalog()
        grid = find_grid(catalog, name)
        metric = METRICS[grid.metric]
        if "baseline" not in grid.references:
            raise MeshglassError(f"grid {grid.name} has no limit that is relative to a baseline")
        try:
            value = None if wanted.value is None else metric.parse(wanted.value)
        except UnitError as error:
            raise MeshglassError(f"value: {error}") from error
        accepted = state.accept_baselines(catalog, grid, wanted.of(catalog, grid), value, time.time())
        if not accepted:
            raise MeshglassError("none of these paths has both a baseline limit and a value that could be its normal")
        each = [
            f"{info.source} -> {info.dest}: {'none' if old is None else metric.show(old)} to {metric.show(new)}"
            for info, old, new in accepted[:10]
        ]
        access.audit(request, "baseline.accept", grid.name, f"{plural(len(accepted), 'path')}; {'; '.join(each)}")
    paths = [{"source": info.source, "dest": info.dest, "was": old, "baseline": new} for info, old, new in accepted]
    return reply({"unit": metric.unit, "accepted": paths})
