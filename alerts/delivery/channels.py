"""Adding, changing and showing channels. The caller opens the transaction, and finds a channel `to_change` in it."""

from datetime import datetime, timedelta
from typing import Any

import msgspec
from django.db.models import Count, Q

from alerts.delivery import chat
from alerts.delivery.models import Channel, Notice, NoticeQuerySet, Told
from alerts.delivery.spec import SECRETS, Apprise, Email, Spec, origin, read_spec
from alerts.grids.cells import NotFound
from probes.centre.locks import Lock, hold
from probes.errors import MeshglassError
from probes.mesh.model import Mesh
from probes.text import unknown

MOST_CHANNELS = 50  # each holds a connection to the database while it sends
_ROUTE = {"severities", "grids", "sites", "remind_every", "recoveries", "acknowledgements", "max_per_hour"}
_PUBLIC = {"kind", "name", "enabled", *_ROUTE}


def find(name: str, *, to_change: bool = False) -> Channel:
    if to_change:
        hold(Lock.DELIVERY)
    channels = {channel.name: channel for channel in Channel.objects.all()}
    if name not in channels:
        raise NotFound(unknown("channel", name, channels))
    return channels[name]


def sites_of(mesh: Mesh) -> list[str]:
    """A host with no site is one by itself, as it is in incidents."""
    return sorted({host.site or host.name for host in mesh.hosts.values()})


def add(fields: dict[str, Any], mesh: Mesh) -> Channel:
    channel = Channel()
    _take(channel, read_spec(fields), None, mesh)
    hold(Lock.DELIVERY)
    if Channel.objects.count() >= MOST_CHANNELS:
        raise MeshglassError(f"there are already {MOST_CHANNELS} channels, which is the limit")
    _check_name_is_free(channel)
    channel.save()
    return channel


def change(channel: Channel, fields: dict[str, Any], mesh: Mesh, now: datetime) -> list[str]:
    """Gives the names of the settings that changed."""
    old, before = channel.spec, msgspec.to_builtins(channel.spec)
    if fields.get("kind", channel.kind) != channel.kind:
        raise MeshglassError("a channel's kind cannot change; add another channel")
    if isinstance(old, Email) and fields.get("username", old.username) in ("", None):
        fields = {"password": ""} | fields
    spec = read_spec(before | fields)
    for secret in ("password", "bearer_token"):
        # Otherwise a secret could be read by having it sent to a server of one's own.
        if before.get(secret) and secret not in fields and _server(spec) != _server(old):
            raise MeshglassError(f"the server has changed, so give the {secret} again")
    _take(channel, spec, old, mesh)
    _check_name_is_free(channel)
    changed = [name for name, value in msgspec.to_builtins(spec).items() if value != before[name]]
    mended = not set(changed) <= _PUBLIC
    columns = {name: getattr(channel, name) for name in ("name", "enabled", "settings", "service", "resolves")}
    fresh = {"error": ""} if mended else {}
    Channel.objects.filter(id=channel.id).update(**columns, **fresh, paused_until=None)
    Notice.objects.filter(channel=channel).exclude(channel_name=channel.name).update(channel_name=channel.name)
    if not spec.enabled:
        _drop_waiting(channel, now)
    elif mended:
        retry(unsent(channel, now), now)
    return changed


def remove(channel: Channel, now: datetime) -> None:
    _drop_waiting(channel, now)
    channel.delete()


def unsent(channel: Channel, now: datetime) -> NoticeQuerySet:
    lately = Q(status=Notice.Status.GIVEN_UP, finished__gt=now - timedelta(days=1))
    return Notice.objects.filter(lately | Q(status=Notice.Status.WAITING), channel=channel, incident__isnull=False)


def retry(notices: NoticeQuerySet, now: datetime) -> int:
    """Gives how many will be tried. Bad news is not, once its incident has closed."""
    hold(Lock.DELIVERY)
    count = 0
    for notice in notices.filter(status__in=[Notice.Status.WAITING, Notice.Status.GIVEN_UP]).select_related("incident"):
        closed_since = notice.incident and notice.incident.closed and notice.report and not notice.report["closed"]
        if notice.status == Notice.Status.GIVEN_UP and closed_since:
            notice.status = Notice.Status.SUPERSEDED
        else:
            notice.status, notice.due, notice.finished = Notice.Status.WAITING, now, None
            notice.failures, notice.failing_since = 0, None
            Channel.objects.filter(id=notice.channel_id or 0).update(paused_until=None)
            count += 1
        notice.save()
    return count


def describe(mesh: Mesh, now: datetime, *, addresses: bool, only: str | None = None) -> list[dict[str, Any]]:
    """Never with a secret."""
    lately = Q(status=Notice.Status.GIVEN_UP, finished__gt=now - timedelta(days=1), incident__isnull=False)
    undelivered = Notice.objects.filter(lately | Q(status=Notice.Status.WAITING)).values_list("channel", "status")
    counts = {(channel, status): count for channel, status, count in undelivered.annotate(Count("id"))}
    known, shown = {"grids": list(mesh.grids), "sites": sites_of(mesh)}, []
    for channel in Channel.objects.filter(Q(name=only) if only else Q()).order_by("name"):
        fields = msgspec.to_builtins(channel.spec)
        one = {name: value for name, value in fields.items() if name in _PUBLIC or (addresses and name not in SECRETS)}
        one |= {
            "state": "off" if not channel.enabled else "failing" if channel.error else "on",
            "last_sent": channel.last_sent,
            "waiting": counts.get((channel.id, "waiting"), 0),
            "given_up": counts.get((channel.id, "given-up"), 0),
            "not_in_mesh": [name for key, names in known.items() for name in fields[key] if name not in names],
        }
        if addresses:
            secrets = [name for name in SECRETS if fields.get(name)]
            one |= {"destination": _destination(channel), "secrets": secrets, "error": channel.error}
        shown.append(one)
    return shown


def _destination(channel: Channel) -> str:
    spec = channel.spec
    return ", ".join(spec.to) if isinstance(spec, Email) else channel.service or origin(spec.url)


def _server(spec: Spec) -> object:
    if isinstance(spec, Email):
        return spec.smtp_host, spec.port, spec.security
    return None if isinstance(spec, Apprise) else origin(spec.url)


def _take(channel: Channel, spec: Spec, old: Spec | None, mesh: Mesh) -> None:
    # A mistyped name would match nothing, and say nothing. One that has since left the mesh may stay.
    for what, names, kept, known in (
        ("grid", spec.grids, old.grids if old else [], list(mesh.grids)),
        ("site", spec.sites, old.sites if old else [], sites_of(mesh)),
    ):
        if odd := [name for name in names if name not in known and name not in kept]:
            raise MeshglassError(unknown(what, odd[0], known))
    if isinstance(spec, Apprise) and not (isinstance(old, Apprise) and old.url == spec.url):
        found = chat.inspect(spec)
        channel.service, channel.resolves = found.service, found.resolves
    fields = msgspec.to_builtins(spec)
    channel.name, channel.kind, channel.enabled = (fields.pop(name) for name in ("name", "kind", "enabled"))
    channel.settings, channel.spec = fields, spec


def _check_name_is_free(channel: Channel) -> None:
    if Channel.objects.filter(name=channel.name).exclude(id=channel.id or 0).exists():
        raise MeshglassError(f"there is already a channel named {channel.name}")


def _drop_waiting(channel: Channel, now: datetime) -> None:
    Notice.objects.waiting().filter(channel=channel).update(status=Notice.Status.DROPPED, finished=now)
    # So that it hears of them if it is switched on again.
    Told.objects.filter(channel=channel, first_message=None).delete()
