"""Single sign-on: a proxy that we trust names the user in each request. There is no session to outlive the proxy's."""

from datetime import timedelta

from django.conf import settings
from django.contrib.auth.hashers import make_password
from django.db import transaction
from django.http import HttpRequest
from django.utils import timezone
from django.utils.crypto import constant_time_compare

from dashboard.accounts import audit_log, users
from dashboard.accounts.addresses import is_listed_proxy
from dashboard.accounts.permissions import ROLES, Caller, Denied
from dashboard.models import User
from probes.text import decode

_SECRET_HEADER = "X-Meshglass-Proxy-Secret"
_LOGIN_NOTED_EVERY = timedelta(hours=8)


def _is_trusted(request: HttpRequest) -> bool:
    proofs = []
    if settings.PROXY_ADDRESSES:
        proofs.append(is_listed_proxy(request.META.get("REMOTE_ADDR", "")))
    if settings.PROXY_SECRET:
        proofs.append(constant_time_compare(request.headers.get(_SECRET_HEADER, ""), settings.PROXY_SECRET))
    return bool(proofs) and all(proofs)


def _header(request: HttpRequest, name: str) -> str:
    return decode(request.headers.get(name, "").encode("latin-1", errors="replace"))  # WSGI's reading of the bytes


def _role(request: HttpRequest) -> str | None:
    listed = _header(request, settings.PROXY_GROUPS_HEADER).split(settings.PROXY_GROUP_SEPARATOR)
    groups = {"*", *(group.strip() for group in listed)}
    return next((role for role in reversed(ROLES) if groups & settings.PROXY_GROUPS[role]), None)


def _note(request: HttpRequest, caller: Caller) -> None:
    """A local user of the same name keeps the role that goes with its password."""
    with transaction.atomic():
        new = {"role": caller.role, "from_proxy": True, "password": make_password(None)}
        user, _ = User.objects.select_for_update().get_or_create(name=caller.name, defaults=new)
        if _is_news(user, caller):
            user.role, user.last_login = caller.role if user.from_proxy else user.role, timezone.now()
            user.save()
            audit_log.record(request, caller, "login.succeed", caller.name, f"as {caller.role}")


def _is_news(user: User, caller: Caller) -> bool:
    lately = user.last_login is not None and timezone.now() - user.last_login < _LOGIN_NOTED_EVERY
    return not lately or (user.from_proxy and user.role != caller.role)


def from_proxy(request: HttpRequest) -> Caller | None:
    name = settings.PROXY_USER_HEADER and users.folded(_header(request, settings.PROXY_USER_HEADER))
    if not name or not _is_trusted(request):
        return None
    # A comma is how a header sent twice arrives: once from the proxy, and once from the client.
    if "," in name or not users.could_be_name(name):
        raise Denied(403, f"the proxy's {settings.PROXY_USER_HEADER} header must hold one user name")
    if (role := _role(request)) is None:
        raise Denied(403, f"the user {name} is in no group that has a role here")
    caller, user = Caller(role, name, ROLES[role], "proxy"), users.named(name)
    if user is not None and not user.is_active:
        raise Denied(403, f"the user {name} is disabled")
    if user is None or _is_news(user, caller):
        _note(request, caller)
    return caller
