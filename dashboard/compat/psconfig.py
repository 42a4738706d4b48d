"""The mesh in force, for perfSONAR hosts to follow. It is for whoever may read, so it holds no token."""

from functools import lru_cache

import msgspec
from django.http import HttpRequest, HttpResponse
from django.urls import URLPattern, path
from django.views.decorators.http import require_safe

from probes.centre.catalog import Catalog, current_catalog
from probes.mesh.foreign.psconfig.publish import as_template


@lru_cache(maxsize=1)
def _body(catalog: Catalog) -> bytes:
    return msgspec.json.encode(as_template(catalog.mesh))


@require_safe
def template(request: HttpRequest) -> HttpResponse:
    return HttpResponse(_body(current_catalog()), "application/json")


routes: list[URLPattern] = [path("psconfig/mesh.json", template)]
