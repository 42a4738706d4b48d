"""Passwords and sessions, and the limits on guessing."""

import math
import re
from datetime import timedelta

from django.conf import settings
from django.contrib import auth
from django.contrib.auth.hashers import make_password
from django.db import connection, transaction
from django.db.models import Q
from django.http import HttpRequest
from django.utils import timezone
from django.utils.crypto import salted_hmac

from dashboard.accounts import audit_log, users
from dashboard.accounts.addresses import client_address, network_of
from dashboard.accounts.permissions import ROLES, Caller, Denied, Throttled
from dashboard.models import LoginAttempt, User
from probes.text import plural

WINDOW = timedelta(minutes=15)
MOST_FOR_NAME_FROM_NETWORK = 5
MOST_FROM_NETWORK = 20
MOST_FOR_NAME = 50
MOST_IN_ALL = 300  # a hash takes a third of a second, from the processes that also take results


def as_caller(user: User) -> Caller:
    return Caller(user.role, user.name, ROLES[user.role], "login")


def from_session(request: HttpRequest) -> Caller | None:
    """The user is read afresh, so a change counts from the next request. With no cookie, nothing is read."""
    if not re.fullmatch(r"[a-z0-9]{32}", request.COOKIES.get(settings.SESSION_COOKIE_NAME, "")):
        return None
    user = auth.get_user(request)
    return as_caller(user) if isinstance(user, User) else None


def _name_digest(name: str) -> str:
    return salted_hmac("login attempt", users.folded(name).encode(errors="replace"), algorithm="sha256").hexdigest()


def _count_attempt(name: str, network: str, *, familiar: bool) -> LoginAttempt:
    """Counted before the password is checked, so that guesses sent together get no further than guesses in turn."""
    now, attempt = timezone.now(), LoginAttempt(name_digest=_name_digest(name), network=network)
    this_name, this_network = Q(name_digest=attempt.name_digest), Q(network=network)
    limits = [(this_name & this_network, MOST_FOR_NAME_FROM_NETWORK), (this_network, MOST_FROM_NETWORK)]
    if not familiar:  # strangers elsewhere must not be able to lock an operator out of the usual desk
        limits += [(this_name, MOST_FOR_NAME), (Q(), MOST_IN_ALL)]
    with transaction.atomic(), connection.cursor() as cursor:
        cursor.execute("LOCK TABLE dashboard_loginattempt IN SHARE ROW EXCLUSIVE MODE")
        LoginAttempt.objects.filter(time__lte=now - WINDOW).delete()
        times = LoginAttempt.objects.order_by("-time").values_list("time", flat=True)
        if blocking := [time for which, most in limits for time in times.filter(which)[most - 1 : most]]:
            wait = max(blocking) + WINDOW - now
            minutes = plural(math.ceil(wait.total_seconds() / 60), "minute")
            raise Throttled(wait, f"too many wrong passwords; try again in {minutes}")
        attempt.time = now
        attempt.save()
    return attempt


def forgive(name: str) -> None:
    LoginAttempt.objects.filter(name_digest=_name_digest(name)).delete()


def check_password(request: HttpRequest, name: str, password: str) -> User | None:
    """Call it outside any transaction, or the failure is rolled back with the error that follows."""
    user, network = users.named(name), network_of(client_address(request))
    attempt = _count_attempt(name, network, familiar=user is not None and network_of(user.last_address) == network)
    password = password[: users.LONGEST_PASSWORD + 1]
    if user is None or not user.has_usable_password():
        make_password(password)  # so that the time taken does not tell which names exist
        why = "no such user" if user is None else "the user has no password"
    elif not user.check_password(password):
        why = "wrong password"
    elif not user.is_active:
        why = "the user is disabled"
    else:
        LoginAttempt.objects.filter(name_digest=attempt.name_digest, network=network).delete()
        return user
    # An unknown name is left out, as it may be a password.
    audit_log.record(request, None, audit_log.FAILED_LOGIN, user.name if user else "", why)
    audit_log.trim_failed_logins()
    return None


def log_in(request: HttpRequest, name: str, password: str) -> None:
    user = check_password(request, name, password)
    if user is None:
        raise Denied(403, "wrong name or password")
    request.session.flush()
    auth.login(request, user)
    User.objects.filter(pk=user.pk).update(last_address=client_address(request))
    audit_log.record(request, as_caller(user), "login.succeed", user.name)
