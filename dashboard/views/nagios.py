import time

from django.http import HttpRequest, HttpResponse
from django.views.decorators.http import require_safe

from alerts import nagios
from alerts.ranges import Range
from probes.catalog import current_catalog
from probes.errors import MeshglassError
from probes.text import suggest

# check_http reads 4xx as WARNING and 5xx as CRITICAL. No status gives UNKNOWN, so that is a 4xx too.
_STATUS: dict[nagios.Word, int] = {"OK": 200, "WARNING": 409, "CRITICAL": 503, "UNKNOWN": 424}
_MISSING: dict[str, nagios.Word] = {"unknown": "UNKNOWN", "warning": "WARNING", "critical": "CRITICAL"}
_PARAMETERS = ("source", "dest", "warning", "critical", "missing")


def _question(request: HttpRequest, selection: str) -> nagios.Question:
    names = selection.removesuffix("/").split("/")
    if len(names) > 3 or not all(names):
        raise MeshglassError("ask for /nagios/GRID, /nagios/GRID/SOURCE or /nagios/GRID/SOURCE/DEST")
    query = request.GET.dict()
    for key in query.keys() - _PARAMETERS:
        raise MeshglassError(f"unknown parameter '{key[:50]}'. {suggest(key, _PARAMETERS)}")
    query |= dict(zip(("grid", "source", "dest"), names, strict=False))
    if (missing := query.get("missing", "unknown").lower()) not in _MISSING:
        raise MeshglassError(f"'{missing[:50]}' is no state for missing data. {suggest(missing, _MISSING)}")
    warning, critical = (Range.parse(query[key]) if key in query else None for key in ("warning", "critical"))
    return nagios.Question(query["grid"], query.get("source"), query.get("dest"), warning, critical, _MISSING[missing])


@require_safe
def check(request: HttpRequest, selection: str = "") -> HttpResponse:
    answer = nagios.check(current_catalog(), _question(request, selection), time.time())
    return HttpResponse(answer.text, "text/plain; charset=utf-8", _STATUS[answer.word])
