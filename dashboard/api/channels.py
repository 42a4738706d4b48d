"""Channels and the delivery log. docs/notifications.md describes them."""

from typing import Any
from urllib.parse import urlencode

from django.db import transaction
from django.http import HttpRequest, HttpResponse
from django.utils import timezone
from ninja import Router

from alerts.delivery import channels, courier, log
from alerts.delivery.models import Notice
from alerts.grids.cells import NotFound
from dashboard.accounts import access
from dashboard.api.wire import body_as, reply
from probes.centre.catalog import current_catalog
from probes.errors import MeshglassError

router = Router(tags=["notifications"])


def may(request: HttpRequest, permission: access.Permission) -> bool:
    caller = access.identify(request)
    return caller is not None and permission in caller.permissions


def _describe(request: HttpRequest, only: str | None = None) -> list[dict[str, Any]]:
    addresses = may(request, "operate") or may(request, "administer")
    return channels.describe(current_catalog().mesh, timezone.now(), addresses=addresses, only=only)


@router.get("channels")
def list_channels(request: HttpRequest) -> HttpResponse:
    """Operators also see addresses and errors. Nobody sees a secret."""
    return reply({"channels": _describe(request)})


@router.post("channels")
def add_channel(request: HttpRequest) -> HttpResponse:
    """Add a channel, from {"name", "kind"} and that kind's settings."""
    access.require(request, "administer")
    with transaction.atomic():
        channel = channels.add(body_as(request, dict[str, Any]), current_catalog().mesh)
        access.audit(request, "channel.add", channel.name, channel.kind)
    return get_channel(request, channel.name)


@router.get("channels/{name}")
def get_channel(request: HttpRequest, name: str) -> HttpResponse:
    return reply(_describe(request, channels.find(name).name)[0])


@router.patch("channels/{name}")
def change_channel(request: HttpRequest, name: str) -> HttpResponse:
    """Change the settings given, and keep the others. A null restores the default."""
    access.require(request, "administer")
    with transaction.atomic():
        channel = channels.find(name, to_change=True)
        changed = channels.change(channel, body_as(request, dict[str, Any]), current_catalog().mesh, timezone.now())
        said = {"enabled": f"switched {'on' if channel.enabled else 'off'}", "name": f"renamed to {channel.name}"}
        access.audit(request, "channel.change", name, ", ".join(said.get(one, one) for one in changed))
    return get_channel(request, channel.name)


@router.delete("channels/{name}")
def remove_channel(request: HttpRequest, name: str) -> HttpResponse:
    """Its waiting notices are dropped; its log stays."""
    access.require(request, "administer")
    with transaction.atomic():
        channels.remove(channels.find(name, to_change=True), timezone.now())
        access.audit(request, "channel.remove", name)
    return reply({"removed": name})


@router.post("channels/{name}/test")
def test_channel(request: HttpRequest, name: str) -> HttpResponse:
    """Send a test message now. Answers {"sent", "detail"} once the far end has."""
    caller = access.require(request, "operate")
    channel = channels.find(name)
    access.audit(request, "channel.test", name)
    attempt = courier.send_test(channel, caller.name).attempts.get()
    return reply({"sent": attempt.outcome == "sent", "detail": attempt.detail})


@router.post("channels/{name}/retry")
def retry_channel(request: HttpRequest, name: str) -> HttpResponse:
    """Try now all that is waiting, or was given up in the last day."""
    access.require(request, "operate")
    now = timezone.now()
    with transaction.atomic():
        channel = channels.find(name)
        if not channel.enabled:
            raise MeshglassError(f"{name} is switched off")
        count = channels.retry(channels.unsent(channel, now), now)
        access.audit(request, "channel.retry", name)
    return reply({"retried": count})


@router.get("notices")
def list_notices(
    request: HttpRequest,
    channel: str | None = None,
    incident: int | None = None,
    status: str | None = None,
    before: int | None = None,
    limit: int = 50,
) -> HttpResponse:
    """The delivery log, newest first."""
    access.require(request, "operate")
    notices, older = log.search(channel, incident, status, before, limit)
    following = urlencode(request.GET.dict() | {"before": older})
    return reply({"notices": notices, "next": older and f"{request.path}?{following}"})


@router.post("notices/{int:number}/retry")
def retry_notice(request: HttpRequest, number: int) -> HttpResponse:
    """Try now a notice that is waiting or was given up. Bad news of a closed incident becomes superseded."""
    access.require(request, "operate")
    chosen = Notice.objects.filter(pk=number)
    with transaction.atomic():
        notice = chosen.first()
        if notice is None:
            raise NotFound(f"there is no notice {number}")
        if notice.kind == Notice.Kind.TEST:
            raise MeshglassError("a test is not retried; send another")
        if notice.status not in (Notice.Status.WAITING, Notice.Status.GIVEN_UP):
            raise MeshglassError(f"notice {number} was {notice.status}, so there is nothing to retry")
        if notice.channel is None or not notice.channel.enabled:
            raise MeshglassError(f"{notice.channel_name} has been switched off or removed")
        channels.retry(chosen, timezone.now())
        access.audit(request, "notice.retry", str(number), notice.channel_name)
    return reply(log.entries(chosen, 1)[0])
