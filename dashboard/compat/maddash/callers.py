"""Who may make the admin calls. MaDDash's clients send HTTP Basic, which the other routes never take for a write."""

import base64
import re

from django.http import HttpRequest

from dashboard.accounts import access, logins, tokens
from dashboard.accounts.permissions import ROLES, Caller, Denied

_TOKEN = re.compile(r"mg_[\w-]{43}")


def require_operator(request: HttpRequest) -> Caller:
    scheme, _, value = request.headers.get("Authorization", "").partition(" ")
    if access.identify(request) is None and scheme.lower() == "basic":
        _refuse_browsers(request)
        access.identify_as(request, _from_basic(request, value))
    return access.require(request, "operate")


def _refuse_browsers(request: HttpRequest) -> None:
    """A browser repeats Basic credentials to any page that asks.

    Today's name the page's origin. An older one still cannot send JSON or a DELETE to another site without asking it.
    """
    if "Origin" in request.headers or "Sec-Fetch-Site" in request.headers:
        raise Denied(403, "a browser cannot make admin calls with HTTP Basic; send `Authorization: Bearer TOKEN`")
    if request.method == "POST" and request.content_type != "application/json":
        raise Denied(415, "send the body with `Content-Type: application/json`")


def _from_basic(request: HttpRequest, value: str) -> Caller:
    try:
        name, _, secret = base64.b64decode(value).decode().partition(":")
    except ValueError as error:
        raise Denied(401, "the Basic credentials are not UTF-8 text in base64") from error
    try:
        return tokens.holder(secret, "basic")
    except Denied:
        if _TOKEN.fullmatch(secret):
            raise
    if (user := logins.check_password(request, name, secret)) is None:
        raise Denied(401, "wrong name or password")
    return Caller(user.role, user.name, ROLES[user.role], "basic")
