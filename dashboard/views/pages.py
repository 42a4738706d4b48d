"""Each page is a frame; its script draws it from the API and keeps it fresh."""

from typing import Any

from django.http import HttpRequest, HttpResponse
from django.shortcuts import render

from probes.centre.catalog import Catalog


def page(request: HttpRequest, template: str, catalog: Catalog, **context: Any) -> HttpResponse:
    return render(request, template, {"mesh": catalog.mesh, "grids": list(catalog.mesh.grids.values()), **context})
