"""Users, API tokens and the audit log."""

import re
from datetime import UTC, datetime, timedelta
from typing import Annotated, Any, Literal

from django.contrib import auth
from django.db import transaction
from django.http import HttpRequest, HttpResponse
from django.utils import timezone
from msgspec import Meta, Struct
from ninja import Field, Query, Router, Schema

from alerts.grids.cells import NotFound
from dashboard.accounts import access, audit_log, logins, tokens, users
from dashboard.accounts.permissions import TOKEN_ROLES, Caller, Denied, Permission, token_role
from dashboard.api.wire import body_as, csv_download, reply, time_range
from dashboard.models import ApiToken, User, new_login_key
from dashboard.spreadsheet import as_csv
from probes.errors import MeshglassError
from probes.text import unknown
from probes.units import UnitError, parse_seconds

router = Router(tags=["access"])

Role = Literal["viewer", "operator", "administrator"]

_AUDIT_FIELDS = ("id", "time", "actor", "via", "address", "action", "target", "detail")
_LONGEST_LIFE_S = 36500 * 86400


class NewUser(Struct, forbid_unknown_fields=True):
    name: str
    password: str
    role: Role = "viewer"


class UserChange(Struct, forbid_unknown_fields=True):
    role: Role | None = None
    enabled: bool | None = None
    password: str | None = None


class PasswordChange(Struct, forbid_unknown_fields=True):
    old_password: str
    password: str


class NewToken(Struct):
    name: str
    role: Literal["admin", "read"] | None = None
    expires_in: Annotated[str, Meta(max_length=50)] | None = None


class ScopedToken(NewToken, forbid_unknown_fields=True):
    """A mistyped key must not give a token that never expires."""

    scopes: list[Permission] = []
    replace: bool = False


class AuditQuery(Schema):
    actor: str = ""
    action: str = ""
    text: str = ""
    start: datetime | Literal[""] = ""
    end: datetime | Literal[""] = ""
    before: int | None = Field(None, ge=1, lt=2**63)
    limit: int = Field(100, ge=1, le=10_000)


@router.get("me")
def get_me(request: HttpRequest) -> HttpResponse:
    """Who the caller is, and what they may do."""
    return reply(access.identify(request) or access.require(request, "read"))


@router.post("me/password")
def change_password(request: HttpRequest) -> HttpResponse:
    """Change one's own password, from {"old_password", "password"}. One's other sessions end."""
    caller = access.require(request, "read")
    if caller.via != "login":
        raise Denied(403, "only someone who logged in with a password can change it here")
    change = body_as(request, PasswordChange)
    if (user := logins.check_password(request, caller.name, change.old_password)) is None:
        raise Denied(403, "the present password is wrong")
    users.set_password(user, change.password)
    with transaction.atomic():
        user.save(update_fields=["password"])
        access.audit(request, "user.password", user.name, "changed by the user")
    auth.login(request, user)
    return reply(_user(user))


def _user(user: User) -> dict[str, Any]:
    state = {"enabled": user.is_active, "single_sign_on": user.from_proxy}
    return {"name": user.name, "role": user.role, **state, "created": user.created, "last_login": user.last_login}


def all_users() -> list[dict[str, Any]]:
    return [_user(user) for user in User.objects.order_by("name")]


@router.get("users")
def list_users(request: HttpRequest) -> HttpResponse:
    """Every user, those who came by single sign-on included."""
    access.require(request, "administer")
    return reply({"users": all_users()})


@router.post("users")
def add_user(request: HttpRequest) -> HttpResponse:
    """A new user, from {"name", "password", "role"}."""
    access.require(request, "administer")
    wanted = body_as(request, NewUser)
    with transaction.atomic():
        user = users.add(wanted.name, wanted.role, wanted.password)
        access.audit(request, "user.add", user.name, user.role)
    logins.forgive(user.name)
    return reply(_user(user))


def _refuse_own(caller: Caller, user: User, deed: str) -> None:
    if caller.is_person and caller.name == user.name:
        raise MeshglassError(f"you cannot {deed}; another administrator can")


@router.patch("users/{path:name}")
def change_user(request: HttpRequest, name: str) -> HttpResponse:
    """Set any of {"role", "enabled", "password"}. It holds for the user's open sessions at once."""
    caller = access.require(request, "administer")
    change = body_as(request, UserChange)
    with transaction.atomic():
        user = users.locked(name)
        if change.role is not None and change.role != user.role:
            _refuse_own(caller, user, "change your own role")
            if user.from_proxy:
                raise MeshglassError(f"the role of {user.name} comes from single sign-on groups; change it there")
            access.audit(request, "user.role", user.name, f"from {user.role} to {change.role}")
            user.role = change.role
        if change.enabled is not None and change.enabled != user.is_active:
            _refuse_own(caller, user, "disable yourself")
            access.audit(request, "user.enable" if change.enabled else "user.disable", user.name)
            user.is_active, user.login_key = change.enabled, new_login_key()
        if change.password is not None:
            users.set_password(user, change.password)
            logins.forgive(user.name)
            access.audit(request, "user.password", user.name, "set by an administrator")
        user.save()
    return reply(_user(user))


@router.delete("users/{path:name}")
def remove_user(request: HttpRequest, name: str) -> HttpResponse:
    """Remove a user. Their entries in the audit log stay, as do tokens that they made."""
    caller = access.require(request, "administer")
    with transaction.atomic():
        user = users.locked(name)
        _refuse_own(caller, user, "remove yourself")
        user.delete()
        access.audit(request, "user.remove", user.name)
    return reply({"removed": user.name})


def _token(token: ApiToken) -> dict[str, Any]:
    fields = {
        name: getattr(token, name) for name in ("name", "scopes", "created", "created_by", "expires", "last_used")
    }
    return fields | {"expired": token.expires is not None and token.expires <= timezone.now()}


def all_tokens() -> list[dict[str, Any]]:
    return [_token(token) for token in ApiToken.objects.order_by("name")]


@router.get("tokens")
def list_tokens(request: HttpRequest) -> HttpResponse:
    """Every API token, without its secret. `last_used` may be five minutes behind."""
    access.require(request, "administer")
    return reply({"tokens": all_tokens()})


def _expiry(life: str | None) -> datetime | None:
    try:
        life_s = None if life is None else parse_seconds(life)
    except UnitError as error:
        raise MeshglassError(f"expires_in: {error}") from error
    if life_s is not None and not 1 <= life_s <= _LONGEST_LIFE_S:
        raise MeshglassError("expires_in must be from 1s to 100y; leave it out for a token that does not expire")
    return None if life_s is None else timezone.now() + timedelta(seconds=life_s)


def _scopes_to_issue(request: HttpRequest, wanted: NewToken) -> tuple[Permission, ...]:
    old = ApiToken.objects.filter(name=wanted.name).first()
    if wanted.role is not None:
        if "scopes" in body_as(request, dict[str, Any]):
            raise MeshglassError("give a role or scopes, not both")
        if old and token_role(old.scopes) != wanted.role:
            raise MeshglassError(f"a token named {wanted.name} has another role; choose another name")
        return TOKEN_ROLES[wanted.role]
    scoped = body_as(request, ScopedToken)
    if not scoped.scopes:
        raise MeshglassError("a token needs at least one scope: read, operate, ingest or administer")
    if old and not scoped.replace:
        raise MeshglassError(f"there is already a token named {wanted.name}; choose another name, or replace it")
    _refuse_first_token(wanted.name)
    return tuple(scoped.scopes)


def _refuse_first_token(name: str) -> None:
    if name == tokens.FIRST_TOKEN:
        raise MeshglassError(
            f"the token {name} is set at every start; to end it, delete admin.token in the data directory "
            "or change MESHGLASS_ADMIN_TOKEN, and restart"
        )


@router.post("tokens")
def issue_api_token(request: HttpRequest) -> HttpResponse:
    """A new token, shown only now, from {"name", "scopes", "expires_in", "replace"}.

    With {"name", "role"}, any token of that name and role stops working.
    """
    caller = access.require(request, "administer")
    wanted = body_as(request, NewToken)
    if not re.fullmatch(r"(?!\.\.?\Z)[\w.@-]{1,100}", wanted.name):  # no URL could name . or .. to revoke it
        raise MeshglassError("a token's name has up to 100 letters, digits and . @ - _, and is not . or ..")
    scopes, expires = _scopes_to_issue(request, wanted), _expiry(wanted.expires_in)
    with transaction.atomic():
        secret = tokens.issue_scoped_token(wanted.name, scopes, expires=expires, by=caller.name)
        token = ApiToken.objects.get(name=wanted.name)
        life = f"expires {expires:%Y-%m-%d %H:%M} UTC" if expires else "does not expire"
        access.audit(request, "token.create", token.name, f"{', '.join(token.scopes)}; {life}")
    return reply({"token": secret} | _token(token))


@router.delete("tokens/{name}")
def revoke_token(request: HttpRequest, name: str) -> HttpResponse:
    """End a token at once, and any wall that it opened."""
    access.require(request, "administer")
    if name not in (names := list(ApiToken.objects.values_list("name", flat=True))):
        raise NotFound(unknown("token", name, names))
    _refuse_first_token(name)
    with transaction.atomic():
        ApiToken.objects.filter(name=name).delete()
        access.audit(request, "token.revoke", name)
    return reply({"revoked": name})


def audit_page(request: HttpRequest, query: AuditQuery) -> tuple[list[Any], str | None]:
    """The entries, and the query string that gives the older ones."""
    start, end = time_range(
        query.start or datetime.fromtimestamp(0, UTC), query.end or datetime(2200, 1, 1, tzinfo=UTC)
    )
    found = audit_log.search(query.actor, query.action, query.text).filter(time__gte=start, time__lt=end)
    if query.before:
        found = found.filter(id__lt=query.before)
    entries = list(found.values(*_AUDIT_FIELDS)[: query.limit + 1])
    if len(entries) <= query.limit:
        return entries, None
    older = request.GET.copy()
    older["before"] = str(entries[query.limit - 1]["id"])
    return entries[: query.limit], f"?{older.urlencode()}"


@router.get("audit")
def get_audit(request: HttpRequest, query: Query[AuditQuery], format: Literal["json", "csv"] = "json") -> HttpResponse:
    """The audit log, newest first, a page at a time."""
    access.require(request, "administer")
    entries, older = audit_page(request, query)
    following = older and request.build_absolute_uri(older)
    if format == "json":
        return reply({"entries": entries, "next": following})
    rows = [_AUDIT_FIELDS, *(entry.values() for entry in entries)]
    return csv_download("audit", as_csv(rows), following)
