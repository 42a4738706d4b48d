import time

from django.http import HttpRequest, HttpResponse
from django.utils import timezone
from django.views.decorators.http import require_safe

from alerts.health.check import check_self
from alerts.monitoring import nagios
from alerts.monitoring.question import once_each
from probes.centre.catalog import current_catalog
from probes.errors import MeshglassError

# check_http reads 4xx as WARNING and 5xx as CRITICAL. No status gives UNKNOWN, so that is a 4xx too.
_STATUS: dict[nagios.Word, int] = {"OK": 200, "WARNING": 409, "CRITICAL": 503, "UNKNOWN": 424}


def _question(request: HttpRequest, selection: str) -> nagios.Question:
    """Every path below /nagios is a grid's, so the other checks are chosen by the query."""
    names = selection.removesuffix("/").split("/") if selection else []
    if len(names) > 3 or not all(names):
        raise MeshglassError("ask for /nagios/GRID, /nagios/GRID/SOURCE or /nagios/GRID/SOURCE/DEST")
    return nagios.Question.parse(
        once_each(request.GET.lists()) | dict(zip(("grid", "source", "dest"), names, strict=False))
    )


@require_safe
def check(request: HttpRequest, selection: str = "") -> HttpResponse:
    question = _question(request, selection)
    if question.check == "self":  # which must answer without the database
        answer = check_self(timezone.now())
    else:
        answer = nagios.check(current_catalog(), question, time.time())
    return HttpResponse(answer.text, "text/plain; charset=utf-8", _STATUS[answer.word])
