"""Who may do what, and the record of what they did."""

from contextlib import suppress

from django.conf import settings
from django.db import InterfaceError, OperationalError
from django.http import HttpRequest, HttpResponse
from django.middleware.csrf import CsrfViewMiddleware

from dashboard.accounts import audit_log, logins, proxy_login, tokens, wall_login
from dashboard.accounts.permissions import PERMISSIONS, ROLES, Caller, Denied
from dashboard.accounts.permissions import Permission as Permission

_CALLER = "meshglass.caller"  # in request.META, where no header can put a dot or lower case
_CSRF = CsrfViewMiddleware(lambda request: HttpResponse())


def identify(request: HttpRequest) -> Caller | None:
    """The first credential offered decides. Basic comes after the proxy, which may use it for its own login."""
    if _CALLER not in request.META:
        request.META[_CALLER] = None  # so that the page which reports a failure here does not try again
        request.META[_CALLER] = (
            tokens.from_bearer(request)
            or proxy_login.from_proxy(request)
            or logins.from_session(request)
            or tokens.from_basic(request)
            or wall_login.from_cookie(request)
        )
    return identified(request)


def identify_as(request: HttpRequest, caller: Caller) -> None:
    """For a route that has checked credentials of its own."""
    request.META[_CALLER] = caller


def identified(request: HttpRequest) -> Caller | None:
    """Whoever `identify` found, if anything has asked."""
    caller: Caller | None = request.META.get(_CALLER)
    return caller


def stop_identifying(request: HttpRequest) -> None:
    request.META.setdefault(_CALLER, None)


def check_csrf(request: HttpRequest) -> None:
    _ = request.body  # Django's check would use up a multipart body that had not been read
    if _CSRF.process_view(request, lambda request: HttpResponse(), (), {}) is not None:
        raise Denied(
            403,
            "the CSRF check failed: reload the page, with cookies allowed, and try again. "
            "Behind a proxy, pass on the Host header and set MESHGLASS_BEHIND_PROXY",
        )


def require(request: HttpRequest, permission: Permission) -> Caller:
    """Agents pass for `ingest` alone, and the route must then keep them to their own series."""
    caller = identify(request)
    if caller is None:
        raise Denied(401, f"{tokens.NEEDED}, or a login")
    if permission not in caller.permissions and (caller.role, permission) != ("agent", "ingest"):
        raise Denied(403, _lacking(caller, permission))
    if caller.is_person and request.method not in ("GET", "HEAD"):
        check_csrf(request)
    return caller


def _lacking(caller: Caller, permission: Permission) -> str:
    if caller.is_person:
        roles = " or ".join(role for role, given in ROLES.items() if permission in given)
        return f"this needs the role {roles}, and {caller.name} has the role {caller.role}"
    held = "is an agent's" if caller.role == "agent" else f"has only {', '.join(caller.permissions)}"
    return f"this needs a token with the scope {permission}, and this one {held}"


def audit(request: HttpRequest, action: str, target: str, detail: str = "") -> None:
    """Call it in the transaction that makes the change, after `require`."""
    audit_log.record(request, identify(request), action, target, detail)


def visitor(request: HttpRequest) -> dict[str, object]:
    """For templates: `visitor` is a Caller or None, and `may.operate` and `may.administer` say what to offer."""
    with suppress(Denied, OperationalError, InterfaceError):
        identify(request)
    caller = identified(request)
    held = caller.permissions if caller and caller.via != "basic" else ()
    may = {permission: permission in held for permission in PERMISSIONS}
    return {"visitor": caller, "may": may, "proxy_logout_url": settings.PROXY_LOGOUT_URL}
