"""The routes below /maddash/admin."""

import time

import msgspec
from django.db import transaction
from django.http import HttpRequest, HttpResponse
from django.utils import timezone
from django.views.decorators.http import require_http_methods, require_POST

from alerts.maintenance.models import Version
from dashboard.accounts import access
from dashboard.api.wire import body_as, reply
from dashboard.compat.maddash import events, rescheduling
from dashboard.compat.maddash.callers import require_operator
from dashboard.compat.maddash.layout import ROOT, layout_of
from probes.centre.catalog import current_catalog
from probes.centre.locks import Lock, hold


@require_POST
def schedule(request: HttpRequest) -> HttpResponse:
    caller = require_operator(request)
    asked = body_as(request, rescheduling.Rescheduling)
    with transaction.atomic():
        hold(Lock.MESH, shared=True)
        answer = rescheduling.reschedule(asked, caller.name, layout_of(current_catalog()), timezone.now())
        access.audit(request, "run.reschedule", msgspec.json.encode(asked.check_filters).decode(), answer["message"])
    return reply(answer)


def _audit(request: HttpRequest, action: str, number: int, name: str, windows: list[Version]) -> None:
    access.audit(request, action, f"event {number}", name)
    for one in windows:
        detail = f"{one.selection}; {one.schedule}; {one.reason}"
        access.audit(request, f"maintenance.{one.action}", f"window {one.window_id}", detail)


@require_POST
def create_event(request: HttpRequest) -> HttpResponse:
    caller = require_operator(request)
    new = body_as(request, events.NewEvent)
    with transaction.atomic():
        event, windows = events.create(new, caller.name, layout_of(current_catalog()), time.time())
        _audit(request, "event.create", event.id, event.name, windows)
    return reply({"uri": f"{ROOT}/admin/events/{event.id}"})


@require_http_methods(["DELETE"])
def delete_event(request: HttpRequest, number: str) -> HttpResponse:
    caller = require_operator(request)
    with transaction.atomic():
        event = events.find(int(number), time.time())
        _audit(request, "event.delete", event.id, event.name, events.delete(event, caller.name))
    return reply({"status": 0, "message": "Successfully deleted event"})
