"""/wall?token=...: one URL that opens a private wall for as long as its token lasts."""

from datetime import timedelta

from django.conf import settings
from django.http import HttpRequest, HttpResponse, HttpResponseRedirect

from dashboard.accounts import tokens
from dashboard.accounts.permissions import Caller, Denied

PATH = "/wall"

_COOKIE_LASTS = timedelta(days=400)  # the most that browsers allow; opening the URL renews it


def _reader(token: str) -> Caller:
    caller = tokens.holder(token, "wall")
    if caller.permissions != ("read",):
        raise Denied(403, "a wall's address takes only a token whose sole scope is read")
    return caller


def from_cookie(request: HttpRequest) -> Caller | None:
    token = request.COOKIES.get(settings.WALL_COOKIE_NAME)
    return _reader(token) if token and settings.PRIVATE and request.method in ("GET", "HEAD") else None


def is_offered(request: HttpRequest) -> bool:
    return request.path == PATH and request.method in ("GET", "HEAD") and "token" in request.GET


def exchange(request: HttpRequest) -> HttpResponse:
    """Move the token from the address, which is on show, to a cookie that scripts cannot read."""
    query = request.GET.copy()
    token = query.pop("token")[-1].strip()
    response = HttpResponseRedirect(f"{PATH}?{query.urlencode()}" if query else PATH)
    if settings.PRIVATE:
        _reader(token)
        response.set_cookie(settings.WALL_COOKIE_NAME, token, _COOKIE_LASTS, httponly=True, samesite="Lax")
    return response
