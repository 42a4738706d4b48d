"""The pair page."""

import time

from django.http import HttpRequest, HttpResponse
from django.urls import URLPattern, path
from django.views.decorators.http import require_safe

from dashboard.pair.ends import pair_cells, pair_ends
from dashboard.views.pages import page
from probes.catalog import current_catalog


@require_safe
def pair(request: HttpRequest, source: str, dest: str) -> HttpResponse:
    catalog = current_catalog()
    ends = pair_ends(catalog, source, dest)
    verdicts = pair_cells(catalog, source, dest, time.time())
    first = {"source": source, "dest": dest, "cells": verdicts}
    return page(request, "pair.html", catalog, source=ends[0], dest=ends[1], first=first)


routes: list[URLPattern] = [path("pairs/<source>/<dest>", pair, name="pair")]
