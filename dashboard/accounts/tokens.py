"""API and agent tokens. They are long and random, so a plain hash is enough to store."""

import base64
import binascii
import hashlib
import secrets
from collections.abc import Collection
from datetime import datetime, timedelta

from django.db import connection
from django.http import HttpRequest
from django.utils import timezone

from dashboard.accounts.permissions import PERMISSIONS, TOKEN_ROLES, Via, token_role
from dashboard.accounts.permissions import Caller as Caller
from dashboard.accounts.permissions import Denied as Denied
from dashboard.models import ApiToken
from probes.centre import broker
from probes.models import Host

FIRST_TOKEN = "admin"  # `prepare` makes it, at every start
NEEDED = "this needs a token, as `Authorization: Bearer TOKEN`"

_USE_NOTED_EVERY = timedelta(minutes=5)
# One round trip. The update nearly always matches no row, and then nothing is written.
_FIND = """
    WITH noted AS (
        UPDATE dashboard_apitoken SET last_used = %(now)s
        WHERE digest = %(digest)s AND (last_used IS NULL OR last_used <= %(lately)s)
          AND (expires IS NULL OR expires > %(now)s))
    SELECT name, scopes, expires FROM dashboard_apitoken WHERE digest = %(digest)s
    UNION ALL SELECT name, NULL, NULL FROM probes_host WHERE token_digest = %(digest)s"""


def digest(token: str) -> str:
    return hashlib.sha256(token.encode(errors="replace")).hexdigest()


def _new_token() -> str:
    return f"mg_{secrets.token_urlsafe(32)}"


def issue_scoped_token(
    name: str, scopes: Collection[str], *, expires: datetime | None = None, by: str = "", token: str | None = None
) -> str:
    """Replaces any token of that name."""
    token = token or _new_token()
    fields = {"scopes": [scope for scope in PERMISSIONS if scope in scopes], "digest": digest(token)}
    history = {"created": timezone.now(), "created_by": by, "expires": expires, "last_used": None}
    ApiToken.objects.update_or_create(name=name, defaults=fields | history)
    return token


def issue_api_token(name: str, role: str, token: str | None = None) -> str:
    """Replaces any token of that name."""
    return issue_scoped_token(name, TOKEN_ROLES[role], token=token)


def issue_agent_token(host: Host) -> str:
    token = _new_token()
    Host.objects.filter(pk=host.pk).update(token_digest=digest(token), takes_commands=False)
    broker.revoke(host)
    return token


def holder(token: str, via: Via) -> Caller:
    now = timezone.now()
    with connection.cursor() as cursor:
        cursor.execute(_FIND, {"digest": digest(token), "now": now, "lately": now - _USE_NOTED_EVERY})
        row = cursor.fetchone()
    if row is None:
        raise Denied(401, "the token is not valid; it may have been replaced or revoked")
    name, scopes, expires = row
    if expires is not None and expires <= now:
        raise Denied(401, f"the token expired on {expires:%Y-%m-%d at %H:%M} UTC")
    return Caller("agent", name, (), via) if scopes is None else Caller(token_role(scopes), name, tuple(scopes), via)


def from_bearer(request: HttpRequest) -> Caller | None:
    """esmond's clients write `Token` for `Bearer`."""
    scheme, _, value = request.META.get("HTTP_AUTHORIZATION", "").partition(" ")
    return holder(value.strip(), "token") if scheme.lower() in ("bearer", "token") else None


def from_basic(request: HttpRequest) -> Caller | None:
    """For browsers and `check_http -a`. Never for writing, because a browser repeats it unasked."""
    scheme, _, value = request.META.get("HTTP_AUTHORIZATION", "").partition(" ")
    if scheme.lower() != "basic" or request.method not in ("GET", "HEAD"):
        return None
    try:
        token = base64.b64decode(value).decode().partition(":")[2]
    except (binascii.Error, ValueError):
        token = ""
    return holder(token, "basic")


def require(request: HttpRequest, *roles: str) -> Caller:
    """For routes that take tokens alone, by role. The others use access.require."""
    caller = from_bearer(request) or from_basic(request)
    if caller is None:
        raise Denied(401, NEEDED)
    if caller.role not in roles:
        raise Denied(403, f"this needs a token of role {' or '.join(roles)}, not {caller.role}")
    return caller
