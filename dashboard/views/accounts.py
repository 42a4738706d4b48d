"""Logging in and out, and the pages about users, tokens and the audit log."""

from typing import Any

from django.conf import settings
from django.contrib import auth
from django.http import HttpRequest, HttpResponse, HttpResponseRedirect
from django.shortcuts import render
from django.urls import URLPattern, path
from django.utils.http import url_has_allowed_host_and_scheme
from django.views.decorators.http import require_http_methods, require_POST, require_safe
from pydantic import ValidationError

from dashboard.accounts import access, audit_log, logins, tokens
from dashboard.accounts.permissions import ROLES, Denied, Throttled
from dashboard.api.accounts import AuditQuery, all_tokens, all_users, audit_page
from dashboard.models import AuditEntry, User
from probes.errors import MeshglassError

_SCOPES = {
    "read": "see pages, results and checks",
    "operate": "acknowledge, take maintenance, run tests",
    "ingest": "send results for any host",
    "administer": "manage the mesh, channels, users and tokens",
}
_LONGEST_NEXT = 2000


def _destination(wanted: str) -> str:
    is_ours = wanted.startswith("/") and wanted.isprintable() and url_has_allowed_host_and_scheme(wanted, None)
    usable = is_ours and len(wanted) <= _LONGEST_NEXT and not wanted.startswith(("/login", "/logout"))
    return wanted if usable else "/"


@require_http_methods(["GET", "HEAD", "POST"])
def login(request: HttpRequest) -> HttpResponse:
    destination = _destination(request.GET.get("next", ""))
    context: dict[str, Any] = {"next": destination}
    status, headers = 200, {}
    if request.method == "POST":
        try:
            access.check_csrf(request)
            logins.log_in(request, request.POST.get("username", ""), request.POST.get("password", ""))
            return HttpResponseRedirect(_destination(request.POST.get("next", destination)))
        except Denied as error:
            context |= {"problem": str(error), "name": request.POST.get("username", "")[:200]}
            status = error.status
            headers = {"Retry-After": str(error.wait_s)} if isinstance(error, Throttled) else {}
    context |= {"no_users": not User.objects.filter(from_proxy=False).exists(), "sign_on": settings.PROXY_USER_HEADER}
    response = render(request, "account/login.html", context, status=status)
    for name, value in {"X-Frame-Options": "SAMEORIGIN", **headers}.items():
        response[name] = value
    return response


@require_POST
def logout(request: HttpRequest) -> HttpResponse:
    if caller := logins.from_session(request):
        access.check_csrf(request)
        audit_log.record(request, caller, "login.end", caller.name)
        auth.logout(request)
    return HttpResponseRedirect("/login" if settings.PRIVATE else "/")


@require_safe
def account(request: HttpRequest) -> HttpResponse:
    access.require(request, "read")
    return render(request, "account/account.html")


@require_safe
def users(request: HttpRequest) -> HttpResponse:
    access.require(request, "administer")
    return render(request, "account/users.html", {"users": all_users(), "roles": list(ROLES)})


@require_safe
def api_tokens(request: HttpRequest) -> HttpResponse:
    access.require(request, "administer")
    context = {"tokens": all_tokens(), "scopes": _SCOPES.items(), "first_token": tokens.FIRST_TOKEN}
    return render(request, "account/tokens.html", context | {"private": settings.PRIVATE})


@require_safe
def audit(request: HttpRequest) -> HttpResponse:
    access.require(request, "administer")
    try:
        query = AuditQuery.model_validate(request.GET.dict())
    except ValidationError as error:
        raise MeshglassError("{loc[0]}: {msg}".format_map(error.errors()[0])) from error
    entries, older = audit_page(request, query)
    actions = set(AuditEntry.objects.values_list("action", flat=True).distinct())
    choices = sorted(actions | {action.partition(".")[0] for action in actions})
    context = {"entries": entries, "older": older, "actions": choices, "keep_days": settings.KEEP_AUDIT.days}
    return render(request, "account/audit.html", context)


routes: list[URLPattern] = [
    path("login", login, name="login"),
    path("logout", logout, name="logout"),
    path("account", account, name="account"),
    path("users", users, name="users"),
    path("tokens", api_tokens, name="tokens"),
    path("audit", audit, name="audit"),
]
