import logging

from django.http import HttpRequest, HttpResponse, JsonResponse
from django.shortcuts import render

from alerts import nagios
from alerts.cells import NotFound
from alerts.ingest import TooManyResults
from dashboard.tokens import Denied
from probes.errors import MeshglassError

log = logging.getLogger(__name__)


def error_response(request: HttpRequest, status: int, message: str) -> HttpResponse:
    response: HttpResponse
    if request.path.startswith("/nagios"):
        # check_http reads 5xx as CRITICAL, and a fault of ours is not the network's.
        text = nagios.unknown(message).text
        response = HttpResponse(text, "text/plain; charset=utf-8", 424 if status >= 500 else status)
    elif request.path.startswith(("/api/", "/healthz")):
        response = JsonResponse({"error": message}, status=status)
    else:
        response = render(request, "error.html", {"message": message, "status": status}, status=status)
    if status == 401:
        response["WWW-Authenticate"] = 'Basic realm="Meshglass: any user name, and a token as the password"'
    return response


def respond_to(request: HttpRequest, error: Exception) -> HttpResponse:
    if not isinstance(error, MeshglassError):
        log.warning("the database is unavailable: %s", error)
        return error_response(request, 503, "Meshglass cannot reach its database")
    status = {NotFound: 404, TooManyResults: 413}.get(type(error), 400)
    return error_response(request, error.status if isinstance(error, Denied) else status, str(error))


def not_found(request: HttpRequest, exception: Exception) -> HttpResponse:
    return error_response(request, 404, "there is nothing at this address")
