"""Set-up: the mesh file as forms, as text, and through time."""

from typing import Any

from django.http import HttpRequest, HttpResponse
from django.urls import URLPattern, path, re_path
from django.utils import timezone
from django.views.decorators.http import require_safe

from alerts.apply import in_force
from alerts.grids.cells import NotFound
from alerts.health import disk
from alerts.imports import following
from dashboard.accounts import access
from dashboard.api import setup as api
from dashboard.views.pages import page
from dashboard.views.setup_forms import fields_for
from probes.centre.catalog import current_catalog
from probes.mesh.edits import Section
from probes.mesh.preview import plan_of
from probes.mesh.warnings import warnings_for
from probes.models import Host
from probes.text import unknown

_TABS = {"Overview": "/setup", "File": "/setup/file", "History": "/setup/history", "perfSONAR": "/unmatched"}


def _page(request: HttpRequest, template: str, tab: str, **context: Any) -> HttpResponse:
    return page(request, f"setup/{template}.html", current_catalog(), tabs=_TABS.items(), tab=tab, **context)


@require_safe
def overview(request: HttpRequest) -> HttpResponse:
    access.require(request, "administer")
    file = api.file_of(newest := in_force())
    mesh, plan = file.mesh, plan_of(file.mesh)
    joined = set(Host.objects.filter(last_seen__isnull=False).values_list("name", flat=True))
    written = file.section("tests")
    return _page(
        request,
        "overview",
        "Overview",
        newest=newest,
        following=following.state(),
        hosts=[(host, host.name in joined) for host in mesh.hosts.values()],
        waiting=[host.name for host in mesh.hosts.values() if host.agent and host.name not in joined],
        tests=[(row[0] if row[0] in written else row[0].rpartition("-")[0], row) for row in plan.tests[1:]],
        grid_rows=[(file.grid_entry(row[0]), row) for row in plan.grids[1:]],
        warnings=[*warnings_for(mesh), *disk.misfit(mesh, timezone.now())] if mesh.tests else [],
        disk=plan.disk,
        forecast=disk.summary(timezone.now()),
        boards=list(mesh.dashboards.values()),
    )


@require_safe
def entry(request: HttpRequest, section: Section) -> HttpResponse:
    access.require(request, "administer")
    file, name = api.file_of(newest := in_force()), request.GET.get("name")
    if name is not None and name not in file.names(section):
        raise NotFound(unknown(section[:-1], name, file.names(section)))
    fields = fields_for(file, section, name)
    needs = {
        "tests": len(file.mesh.hosts) < 2 and "hosts",
        "grids": not file.mesh.tests and "tests",
        "dashboards": not file.mesh.tests and "tests",
    }
    return _page(
        request,
        "entry",
        "Overview",
        newest=newest,
        part=section,
        noun=section[:-1],
        name=name,
        needs=needs.get(section),
        fields=[field for field in fields if not field.more],
        more=[field for field in fields if field.more],
        unfolded=any(field.more and field.value for field in fields),
    )


@require_safe
def text(request: HttpRequest) -> HttpResponse:
    access.require(request, "administer")
    return _page(request, "file", "File", newest=in_force())


@require_safe
def download(request: HttpRequest, number: int | None = None) -> HttpResponse:
    access.require(request, "administer")
    revision = in_force() if number is None else api.find_revision(number)
    if revision is None:
        raise NotFound("no mesh has been applied yet")
    headers = {"Content-Disposition": f'attachment; filename="mesh{f"-{number}" if number else ""}.yaml"'}
    return HttpResponse(revision.text, "application/yaml; charset=utf-8", headers=headers)


@require_safe
def history(request: HttpRequest, before: int | None = None) -> HttpResponse:
    access.require(request, "administer")
    revisions = api.revisions_before(before)
    older = revisions[-1]["id"] if len(revisions) == api.PAGE else None
    return _page(request, "history", "History", newest=in_force(), revisions=revisions, older=older)


@require_safe
def revision(request: HttpRequest, number: int) -> HttpResponse:
    access.require(request, "administer")
    return _page(request, "revision", "History", newest=in_force(), revision=api.revision_in_full(number))


routes: list[URLPattern] = [
    path("setup", overview, name="setup"),
    re_path(r"^setup/(?P<section>hosts|tests|grids|dashboards)\Z", entry),
    path("setup/file", text),
    path("setup/mesh.yaml", download),
    path("setup/history", history),
    path("setup/history/before/<int:before>", history),
    path("setup/history/<int:number>", revision),
    path("setup/history/<int:number>/mesh.yaml", download),
]
