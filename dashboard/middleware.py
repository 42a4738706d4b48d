from collections.abc import Callable
from typing import Any

from django.conf import settings
from django.contrib.sessions.middleware import SessionMiddleware
from django.core.exceptions import DisallowedHost, RequestDataTooBig
from django.db import InterfaceError, OperationalError
from django.http import HttpRequest, HttpResponse
from django.middleware.csrf import CsrfViewMiddleware

from dashboard.accounts import access, wall_login
from dashboard.views.errors import respond_to
from probes.errors import MeshglassError

_CONTENT_SECURITY_POLICY = (
    "default-src 'self'; img-src 'self' data:; object-src 'none'; base-uri 'none'; form-action 'self'"
)
_EXPECTED = (MeshglassError, OperationalError, InterfaceError, RequestDataTooBig)
_ALWAYS_OPEN = ("/healthz", "/login", "/directory.json")
_ANY_METHOD_READS = ("/api/v1/openapi.json",)


class Cookies:
    """Django's session and CSRF cookies, for requests that could have a use for them.

    Called from here, the CSRF middleware checks no view: access.require does, once it knows that a browser is calling.
    """

    def __init__(self, get_response: Callable[[HttpRequest], HttpResponse]) -> None:
        self._without = get_response
        self._with: Callable[[HttpRequest], Any] = SessionMiddleware(CsrfViewMiddleware(get_response))

    def __call__(self, request: HttpRequest) -> HttpResponse:
        wanted = "HTTP_COOKIE" in request.META or request.path == "/login" or settings.PROXY_USER_HEADER
        response: HttpResponse = self._with(request) if wanted else self._without(request)
        if response.cookies and request.is_secure():
            for cookie in response.cookies.values():
                cookie["secure"] = True
        return response


class FrontDoor:
    """Decides who may read, and turns expected errors into answers in each route's own format."""

    def __init__(self, get_response: Callable[[HttpRequest], HttpResponse]) -> None:
        self._get_response = get_response

    def __call__(self, request: HttpRequest) -> HttpResponse:
        try:
            response = self._admit(request) or self._get_response(request)
        except _EXPECTED as error:
            response = respond_to(request, error)
        if wall_login.is_offered(request):
            response["Referrer-Policy"] = "no-referrer"
        elif (caller := access.identified(request)) and caller.is_person and request.path != wall_login.PATH:
            response["X-Frame-Options"] = "SAMEORIGIN"  # the page has buttons that act in that person's name
        response.headers.setdefault("Content-Security-Policy", _CONTENT_SECURITY_POLICY)
        response.headers.setdefault("Cache-Control", "no-store")
        response.headers.setdefault("Content-Length", str(len(response.content)))
        return response

    @staticmethod
    def _admit(request: HttpRequest) -> HttpResponse | None:
        try:
            request.get_host()
        except DisallowedHost as error:
            raise MeshglassError("this server's name is not in MESHGLASS_ALLOWED_HOSTS") from error
        if wall_login.is_offered(request):
            return wall_login.exchange(request)
        # Every other method is a write, whose view asks for the permission that it needs.
        reads = request.method in ("GET", "HEAD") or request.path in _ANY_METHOD_READS
        if settings.PRIVATE and reads and request.path not in _ALWAYS_OPEN:
            access.require(request, "read")
        return None

    def process_exception(self, request: HttpRequest, error: Exception) -> HttpResponse | None:
        return respond_to(request, error) if isinstance(error, _EXPECTED) else None
