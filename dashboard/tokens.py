"""Who is calling. Tokens are long and random, so a plain hash is enough to store."""

import base64
import binascii
import hashlib
import secrets
from dataclasses import dataclass

from django.db import connection
from django.http import HttpRequest

from dashboard.models import ApiToken
from probes import broker
from probes.errors import MeshglassError
from probes.models import Host


class Denied(MeshglassError):
    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


@dataclass(frozen=True)
class Caller:
    role: str  # admin, read or agent
    name: str


def _digest(token: str) -> str:
    return hashlib.sha256(token.encode(errors="replace")).hexdigest()


def _new_token() -> str:
    return f"mg_{secrets.token_urlsafe(32)}"


def issue_api_token(name: str, role: str, token: str | None = None) -> str:
    """Replaces any token of that name."""
    token = token or _new_token()
    ApiToken.objects.update_or_create(name=name, defaults={"role": role, "digest": _digest(token)})
    return token


def issue_agent_token(host: Host) -> str:
    token = _new_token()
    Host.objects.filter(pk=host.pk).update(token_digest=_digest(token), takes_commands=False)
    broker.revoke(host)
    return token


def _offered_token(request: HttpRequest) -> str | None:
    scheme, _, value = request.headers.get("Authorization", "").partition(" ")
    if scheme.lower() == "bearer":
        return value.strip()
    # For browsers and `check_http -a`. Never for writing, because a browser repeats it unasked.
    if scheme.lower() == "basic" and request.method in ("GET", "HEAD"):
        try:
            return base64.b64decode(value).decode().partition(":")[2]
        except (binascii.Error, ValueError):
            return ""
    return None


def require(request: HttpRequest, *roles: str) -> Caller:
    token = _offered_token(request)
    if token is None:
        raise Denied(401, "this needs a token, as `Authorization: Bearer TOKEN`")
    with connection.cursor() as cursor:
        cursor.execute(
            """SELECT 'agent', name FROM probes_host WHERE token_digest = %(digest)s
               UNION ALL SELECT role, name FROM dashboard_apitoken WHERE digest = %(digest)s""",
            {"digest": _digest(token)},
        )
        row = cursor.fetchone()
    if row is None:
        raise Denied(401, "the token is not valid; it may have been replaced or revoked")
    if (caller := Caller(*row)).role not in roles:
        raise Denied(403, f"this needs a token of role {' or '.join(roles)}, not {caller.role}")
    return caller
