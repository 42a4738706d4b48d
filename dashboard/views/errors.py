import logging

from django.conf import settings
from django.core.exceptions import RequestDataTooBig
from django.http import HttpRequest, HttpResponse, HttpResponseRedirect, JsonResponse
from django.shortcuts import render
from psycopg.errors import QueryCanceled

from alerts.grids.cells import NotFound
from alerts.ingest import TooManyResults
from alerts.monitoring import nagios
from dashboard.accounts import access, wall_login
from dashboard.accounts.permissions import Denied, Throttled
from dashboard.navigation import login_url
from probes.errors import MeshglassError

log = logging.getLogger(__name__)


def _offers_basic(request: HttpRequest) -> bool:
    """A browser answers the offer with a dialogue, which is no way to learn that a login has ended."""
    if request.path == wall_login.PATH:  # http://any:TOKEN@host/wall sends its token only when asked
        return not wall_login.is_offered(request)
    return not request.COOKIES.keys() & {settings.CSRF_COOKIE_NAME, settings.WALL_COOKIE_NAME}


def _wants_login_page(request: HttpRequest) -> bool:
    browsing = "text/html" in request.headers.get("Accept", "") and "Authorization" not in request.headers
    return browsing and request.path != wall_login.PATH


def error_response(request: HttpRequest, status: int, message: str) -> HttpResponse:
    response: HttpResponse
    if request.path.startswith("/nagios"):
        # check_http reads 5xx as CRITICAL, and a fault of ours is not the network's.
        text = nagios.unknown(message).text
        response = HttpResponse(text, "text/plain; charset=utf-8", 424 if status >= 500 else status)
    elif request.path.startswith(("/api/", "/healthz", "/ingest/", "/logstash")):
        response = JsonResponse({"error": message}, status=status)
    elif request.path.startswith("/maddash/"):
        response = HttpResponse(f"{message}\n", "text/plain; charset=utf-8", status)
    elif request.path.startswith("/esmond/"):
        response = JsonResponse({"detail": message}, status=status)
    elif status == 401 and _wants_login_page(request):
        return HttpResponseRedirect(login_url(request))
    elif request.path == "/metrics":
        response = HttpResponse(f"{message}\n", "text/plain; charset=utf-8", status)
    else:
        response = render(request, "error.html", {"message": message, "status": status}, status=status)
    if status == 401 and _offers_basic(request):
        response["WWW-Authenticate"] = 'Basic realm="Meshglass: any user name, and a token as the password"'
    return response


def respond_to(request: HttpRequest, error: Exception) -> HttpResponse:
    if isinstance(error, RequestDataTooBig):
        return error_response(request, 413, f"the body is over {settings.DATA_UPLOAD_MAX_MEMORY_SIZE:,} bytes")
    if isinstance(error.__cause__, QueryCanceled):
        access.stop_identifying(request)
        return error_response(request, 503, "the database took too long; ask for less, or try again")
    if not isinstance(error, MeshglassError):
        log.warning("the database is unavailable: %s", error)
        access.stop_identifying(request)
        return error_response(request, 503, "Meshglass cannot reach its database")
    status = {NotFound: 404, TooManyResults: 413}.get(type(error), 400)
    response = error_response(request, error.status if isinstance(error, Denied) else status, str(error))
    if isinstance(error, Throttled):
        response["Retry-After"] = str(error.wait_s)
    return response


def not_found(request: HttpRequest, exception: Exception) -> HttpResponse:
    return error_response(request, 404, "there is nothing at this address")
