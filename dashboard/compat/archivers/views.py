"""Where pScheduler's `http` archiver sends, and the page of what came."""

import json
from typing import Any

from django.http import HttpRequest, HttpResponse
from django.urls import path, re_path
from django.utils import timezone
from django.views.decorators.http import require_http_methods, require_safe
from msgspec.structs import asdict

from alerts.ingest import Rejection
from dashboard.accounts.allowance import sent_body
from dashboard.api.wire import reply
from dashboard.compat.archivers import groups, kept, senders
from dashboard.compat.archivers.receiving import CLOCK_SLACK_S, Counts, receive
from dashboard.directory.joining import archiver_config
from dashboard.views.pages import page
from probes.centre.catalog import current_catalog
from probes.errors import MeshglassError
from probes.pscheduler.arrival import lead_of, read_arrival
from probes.pscheduler.body import OtherTestType, is_body
from probes.text import decode, one_line

_RETRIED_FOR_S = 86400


def _body(sent: bytes) -> Any:
    """Whatever its Content-Type, which archivers often send twice."""
    try:
        body = json.loads(decode(sent))
    except (ValueError, RecursionError) as error:
        raise MeshglassError(f"the body is not JSON: {one_line(str(error))}") from error
    if not is_body(body):
        raise MeshglassError("the body is not one run as pScheduler's http archiver sends it, with no `transform`")
    return body


@require_http_methods(["PUT", "POST"])
def ingest(request: HttpRequest) -> HttpResponse:
    """A run that can never be used gets 200 all the same, or its sender would try again for a day."""
    reporter, now = senders.require_sender(request), timezone.now()
    body = _body(sent_body(request, reporter))
    observer = one_line(request.headers.get("X-Ps-Observer", ""), 255)
    sender = reporter or lead_of(body) or observer or "unknown"
    own = current_catalog().mesh.hosts.get(reporter) if reporter else None
    try:
        arrival = read_arrival(body, (*filter(None, [observer]), *(own.addresses[:1] if own else ())))
    except OtherTestType as other:
        senders.note([senders.Word(sender, "ignored", other.name)], now)
        return reply(asdict(Counts()) | {"ignored": str(other)})
    except MeshglassError as error:
        senders.note([senders.Word(sender, "rejected", detail=str(error))], now)
        return reply(Counts(rejected=[Rejection(0, str(error))]))
    response = reply(receive([arrival], now, reporter))
    if CLOCK_SLACK_S < ((arrival.result.time or now) - now).total_seconds() < _RETRIED_FOR_S:
        response.status_code = 425  # Too Early: a retry will come when its time has
    return response


@require_safe
def unmatched(request: HttpRequest) -> HttpResponse:
    catalog = current_catalog()
    return page(
        request,
        "setup/unmatched.html",
        catalog,
        groups=groups.groups(catalog),
        senders=senders.heard(),
        archiver=archiver_config(request, "TOKEN"),
        bounds=f"{kept.KEEP.days} days, up to {kept.MOST_ROWS:,} results or {kept.MOST_BYTES // 10**6} MB",
    )


routes = [re_path(r"^(?:ingest/pscheduler|logstash)/?\Z", ingest), path("unmatched", unmatched, name="unmatched")]
