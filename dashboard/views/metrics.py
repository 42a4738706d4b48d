import gzip
import time
from typing import cast, get_args

from django.http import HttpRequest, HttpResponse
from django.urls import URLPattern, path
from django.views.decorators.http import require_safe
from prometheus_client import generate_latest

from alerts.monitoring.exposition import Exposition, Paths
from alerts.monitoring.question import Question, choice, once_each
from probes.centre.catalog import current_catalog
from probes.errors import MeshglassError
from probes.text import unknown

_PARAMETERS = ("paths", "grid", "source", "dest", "host", "site", "direction")


def _exposition(request: HttpRequest) -> Exposition:
    query = once_each((key, values) for key, values in request.GET.lists() if key != "grid")
    for key in query.keys() - _PARAMETERS:
        raise MeshglassError(unknown("parameter", key, _PARAMETERS))
    paths = cast(Paths, choice("choice of paths", query.pop("paths", "auto"), get_args(Paths)))
    queries = [query | {"grid": grid} for grid in dict.fromkeys(request.GET.getlist("grid"))] or [query]
    return Exposition(
        current_catalog(), paths, [Question.parse(one | {"check": "paths"}) for one in queries if one], time.time()
    )


@require_safe
def metrics(request: HttpRequest) -> HttpResponse:
    body = generate_latest(_exposition(request))
    headers = {"Vary": "Accept-Encoding"}
    if "gzip" in request.headers.get("Accept-Encoding", ""):
        body, headers["Content-Encoding"] = gzip.compress(body, 1), "gzip"
    return HttpResponse(body, "text/plain; version=0.0.4; charset=utf-8", headers=headers)


routes: list[URLPattern] = [path("metrics", metrics)]
