from django.http import HttpRequest, JsonResponse
from django.views.decorators.http import require_safe

from probes.storage.retention import timescaledb_version
from probes.version import __version__


@require_safe
def healthz(request: HttpRequest) -> JsonResponse:
    return JsonResponse({"status": "ok", "version": __version__, "timescaledb": timescaledb_version()})
