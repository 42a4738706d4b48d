"""Experiments. docs/experiments.md describes the routes."""

from typing import Literal

import msgspec
from django.db import transaction
from django.http import HttpRequest, HttpResponse
from django.utils import timezone
from ninja import Router

from alerts.grids.cells import NotFound
from dashboard.accounts import access
from dashboard.accounts.permissions import Denied
from dashboard.api.simulated import labelled
from dashboard.api.wire import reply
from dashboard.spreadsheet import as_csv
from probes.centre.catalog import current_catalog
from probes.errors import MeshglassError
from probes.experiments import limits, planning, reports, running, tables
from probes.experiments.models import Experiment, StoredTrial
from probes.experiments.shapes import EXPORTS, UNDER_WAY
from probes.text import decode, one_line

router = Router(tags=["experiments"])

_MOST_LISTED = 200


def _find(number: int) -> Experiment:
    experiment = Experiment.objects.filter(pk=number).first()
    if experiment is None:
        raise NotFound(f"there is no experiment {number}")
    return experiment


def _text(request: HttpRequest) -> str:
    if len(request.body) > limits.MOST_FILE_BYTES:
        raise Denied(413, f"the experiment is larger than the limit of {limits.MOST_FILE_BYTES:,} bytes")
    return decode(request.body)


def _audit(request: HttpRequest, action: str, experiment: Experiment, *detail: str) -> None:
    words = "; ".join([experiment.design.name, *detail])
    access.audit(request, f"experiment.{action}", f"experiment {experiment.id}", words)


@router.post("experiments")
def start_experiment(request: HttpRequest, dry_run: bool = False, file: str = "") -> HttpResponse:
    """Start the experiment in the body, YAML or JSON. A dry run gives its plan. `file` names it in errors."""
    caller = access.require(request, "operate")
    text, name = _text(request), one_line(file, 200) or None
    if dry_run:
        plan = planning.plan(text, name, current_catalog(), timezone.now())
        return reply(labelled(msgspec.structs.asdict(plan)))
    with transaction.atomic():
        experiment = running.start(text, name, caller.name, timezone.now())
        paths = ", ".join(f"{source} → {dest}" for source, dest in experiment.design.paths)
        _audit(request, "start", experiment, paths, experiment.cost["summary"])
    return reply(reports.report(experiment))


@router.get("experiments")
def list_experiments(
    request: HttpRequest, source: str = "", dest: str = "", before: int | None = None, limit: int = 50
) -> HttpResponse:
    """Experiments, newest first, a page at a time. `source` and `dest` keep those with such a path."""
    if not 1 <= limit <= _MOST_LISTED:
        raise MeshglassError(f"limit must be from 1 to {_MOST_LISTED}")
    found = Experiment.objects.defer("file").order_by("-id")
    if before is not None:
        found = found.filter(id__lt=before)
    if ends := {end: one_line(name, 300) for end, name in (("source", source), ("dest", dest)) if name}:
        found = found.filter(id__in=StoredTrial.objects.filter(round=1, variant=0, **ends).values("experiment"))
    page, older = list(found[: limit + 1]), None
    if len(page) > limit:
        query = request.GET.copy()
        query["before"] = str(page[limit - 1].id)
        older = f"{request.path}?{query.urlencode()}"
    return reply({"experiments": reports.summaries(page[:limit]), "next": older})


@router.get("experiments/{int:number}")
def get_experiment(request: HttpRequest, number: int, brief: bool = False) -> HttpResponse:
    """An experiment with its runs and verdict. `brief` gives only its status and progress."""
    experiment = _find(number)
    return reply(reports.summaries([experiment])[0] if brief else reports.report(experiment))


@router.post("experiments/{int:number}/stop")
def stop_experiment(request: HttpRequest, number: int) -> HttpResponse:
    """Book no more of its runs. Those already sent to the agents finish, and count."""
    caller = access.require(request, "operate")
    with transaction.atomic():
        running.lock()
        experiment = _find(number)
        if experiment.status not in UNDER_WAY:
            raise Denied(409, f"experiment {number} has already ended: its status is {experiment.status}")
        running.stop(experiment, f"stopped by {caller.name}", timezone.now())
        _audit(request, "stop", experiment)
    return reply(reports.summaries([experiment])[0])


@router.delete("experiments/{int:number}")
def delete_experiment(request: HttpRequest, number: int) -> HttpResponse:
    """Remove an experiment that has ended, with its runs."""
    access.require(request, "operate")
    with transaction.atomic():
        running.lock()
        experiment = _find(number)
        if experiment.status in UNDER_WAY:
            raise Denied(409, f"experiment {number} is under way; stop it first")
        _audit(request, "delete", experiment)
        experiment.delete()
    return reply({"deleted": number})


@router.get("experiments/{int:number}/export")
def export_experiment(
    request: HttpRequest, number: int, format: Literal["runs", "seconds", "summary", "json", "file"] = "runs"
) -> HttpResponse:
    """A download: CSV with a row for each run, second or variant; the whole report as JSON; or the file."""
    experiment = _find(number)
    content: str | bytes
    if format == "file":
        content = experiment.file
    elif format == "json":
        content = msgspec.json.encode(reports.report(experiment))
    else:
        content = as_csv(tables.rows(reports.report(experiment), format))
    kind, ending = EXPORTS[format]
    saved_as = f'attachment; filename="experiment-{number}{ending}"'
    return HttpResponse(content, kind, headers={"Content-Disposition": saved_as})
