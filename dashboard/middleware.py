from collections.abc import Callable

from django.conf import settings
from django.core.exceptions import DisallowedHost
from django.db import InterfaceError, OperationalError
from django.http import HttpRequest, HttpResponse

from dashboard import tokens
from dashboard.views.errors import respond_to
from probes.errors import MeshglassError

_CONTENT_SECURITY_POLICY = "default-src 'self'; img-src 'self' data:; base-uri 'none'; form-action 'self'"
_EXPECTED = (MeshglassError, OperationalError, InterfaceError)


class FrontDoor:
    """Decides who may read, and turns expected errors into answers in each route's own format."""

    def __init__(self, get_response: Callable[[HttpRequest], HttpResponse]) -> None:
        self._get_response = get_response

    def __call__(self, request: HttpRequest) -> HttpResponse:
        try:
            self._admit(request)
        except _EXPECTED as error:
            response = respond_to(request, error)
        else:
            response = self._get_response(request)
        response.headers.setdefault("Content-Security-Policy", _CONTENT_SECURITY_POLICY)
        response.headers.setdefault("Cache-Control", "no-store")
        response.headers.setdefault("Content-Length", str(len(response.content)))
        return response

    @staticmethod
    def _admit(request: HttpRequest) -> None:
        try:
            request.get_host()
        except DisallowedHost as error:
            raise MeshglassError("this server's name is not in MESHGLASS_ALLOWED_HOSTS") from error
        # Every other method is a write, whose view asks for the role that it needs.
        if settings.PRIVATE and request.method in ("GET", "HEAD") and request.path != "/healthz":
            tokens.require(request, "read", "admin")

    def process_exception(self, request: HttpRequest, error: Exception) -> HttpResponse | None:
        return respond_to(request, error) if isinstance(error, _EXPECTED) else None
