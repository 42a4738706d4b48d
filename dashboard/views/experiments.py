"""The list of experiments, the form for a new one, and each one's report."""

from datetime import datetime
from functools import lru_cache
from typing import Any

import yaml
from django.conf import settings
from django.http import HttpRequest, HttpResponse
from django.urls import URLPattern, path
from django.views.decorators.http import require_safe

from alerts.grids.cells import NotFound
from dashboard.api.wire import reply
from dashboard.views.pages import page
from probes.centre.catalog import current_catalog
from probes.experiments import limits, reports
from probes.experiments.analysed import Verdict
from probes.experiments.models import Experiment
from probes.experiments.reader import USUAL_REPEATS
from probes.text import unknown

_EXPORTS = {
    "runs": "Runs, CSV",
    "seconds": "Seconds, CSV",
    "summary": "Variants, CSV",
    "json": "Everything, JSON",
    "file": "The file, YAML",
}
_MOST_DIGITS = 18


def _find(number: int | str) -> Experiment:
    text = str(number)
    valid = text.isascii() and text.isdigit() and len(text) <= _MOST_DIGITS
    if not valid or (experiment := Experiment.objects.filter(pk=int(text)).first()) is None:
        raise NotFound(f"there is no experiment {text[:40]}")
    return experiment


def _like(experiment: Experiment) -> dict[str, Any]:
    """Without its seed, so that a repeat runs in an order of its own."""
    document = yaml.safe_load(experiment.file)
    document.pop("seed", None)
    file = yaml.safe_dump(document, sort_keys=False, default_flow_style=None, allow_unicode=True)
    return {"document": document, "file": file}


@require_safe
def experiments(request: HttpRequest) -> HttpResponse:
    return page(request, "experiments/list.html", current_catalog())


@require_safe
def new(request: HttpRequest) -> HttpResponse:
    catalog = current_catalog()
    hosts = catalog.mesh.hosts
    ends = {end: request.GET.get(end) or None for end in ("source", "dest")}
    for name in filter(None, ends.values()):
        if name not in hosts:
            raise NotFound(unknown("host", name, hosts))
    first = ends | {
        "hosts": [{"name": host.name, "label": host.label} for host in hosts.values()],
        "like": _like(_find(request.GET["like"])) if request.GET.get("like") else None,
        "largest_file_bytes": limits.MOST_FILE_BYTES,
    }
    return page(
        request, "experiments/new.html", catalog, first=first, ready=len(hosts) > 1, usual_repeats=USUAL_REPEATS
    )


@require_safe
def report(request: HttpRequest, number: int) -> HttpResponse:
    name, api = _find(number).design.name, f"/api/v1/experiments/{number}"
    first = {"api": api, "keep_s": {"output": settings.KEEP_OUTPUT.total_seconds()}}
    context = {"number": number, "name": name, "api": api, "exports": _EXPORTS.items(), "first": first}
    return page(request, "experiments/report.html", current_catalog(), **context)


@lru_cache(maxsize=limits.MOST_KEPT)
def _verdict(number: int, created: datetime, version: int) -> Verdict:
    verdict: Verdict = reports.report(_find(number)).analysis.verdict
    return verdict


@require_safe
def verdict(request: HttpRequest, number: int) -> HttpResponse:
    """For the list, which would otherwise fetch every run of every experiment."""
    experiment = _find(number)
    return reply({"verdict": _verdict(number, experiment.created, experiment.version)})


routes: list[URLPattern] = [
    path("experiments", experiments, name="experiments"),
    path("experiments/new", new, name="new-experiment"),
    path("experiments/<int:number>", report, name="experiment"),
    path("experiments/<int:number>/verdict", verdict),
]
