"""Other sites' directories, a page for each of their hosts, and our own as it is published."""

from django.http import HttpRequest, HttpResponse, JsonResponse
from django.urls import URLPattern, path
from django.views.decorators.http import require_safe

from dashboard.api import directory as api
from dashboard.api.wire import reply
from dashboard.directory import own
from dashboard.directory.search import find_far_host
from dashboard.directory.sources import PUBLISHED_AT
from dashboard.views.pages import page
from probes.centre.catalog import current_catalog


@require_safe
def directories(request: HttpRequest) -> HttpResponse:
    catalog, publishing = current_catalog(), api.publishing(request)
    hosts = [catalog.mesh.hosts[name] for name in own.publishable(catalog.mesh)]
    chosen = publishing["hosts"] or ([] if publishing["enabled"] else [host.name for host in hosts if host.agent])
    choices = [(host, host.name in chosen) for host in hosts]
    sources = api.sources_in_full(request)
    return page(request, "hosts/directories.html", catalog, sources=sources, publishing=publishing, choices=choices)


@require_safe
def far_host(request: HttpRequest, number: int) -> HttpResponse:
    about = api.far_in_full(request, host := find_far_host(number))
    offers = about.get("offers", [])
    first = {"offers": [{"edit": one.edit, "sources": one.sources} for one in offers]}
    return page(request, "hosts/far.html", current_catalog(), host=about, entry=host.entry, first=first)


@require_safe
def published(request: HttpRequest) -> HttpResponse:
    if not (chosen := own.publication()).enabled:
        return JsonResponse({"error": "this site publishes no directory"}, status=404)
    return reply(own.document(current_catalog().mesh, chosen))


routes: list[URLPattern] = [
    path("directory", directories, name="directories"),
    path("directory/hosts/<int:number>", far_host, name="far-host"),
    path(PUBLISHED_AT.lstrip("/"), published),
]
