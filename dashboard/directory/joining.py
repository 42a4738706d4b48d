"""What makes a host join: one line for an agent, or one file for perfSONAR."""

import hashlib
import json
import shlex

from django.conf import settings
from django.http import HttpRequest
from django.utils.text import slugify


def centre_url(request: HttpRequest) -> str:
    return settings.PUBLIC_URL or request.build_absolute_uri("/").rstrip("/")


def join_command(request: HttpRequest, host: str, token: str) -> str:
    """`echo` is built into the shell, so the token is in no process's arguments."""
    url = centre_url(request)
    # One machine may run agents for several hosts or centres.
    own = hashlib.sha256(f"{url} {host}".encode()).hexdigest()[:6]
    file = f"~/.meshglass-{slugify(host)[:30] or 'host'}-{own}.token"
    return f"(umask 077; echo {token} > {file}) && meshglass agent --server {shlex.quote(url)} --token-file {file}"


def archiver_config(request: HttpRequest, token: str) -> str:
    """Unless told, pScheduler sends no failed run, checks no certificate and never tries again."""
    data = {
        "schema": 3,
        "_url": f"{centre_url(request)}/ingest/pscheduler",
        "op": "put",
        "verify-ssl": True,
        "_headers": {"Authorization": f"Bearer {token}", "x-ps-observer": "{% scheduled_by_address %}"},
        "retry-policy": [{"attempts": 5, "wait": "PT1M"}, {"attempts": 24, "wait": "PT1H"}],
    }
    return json.dumps({"archiver": "http", "runs": "all", "data": data}, indent=2)
