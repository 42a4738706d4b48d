"""Hosts, and what their agents say of them."""

from datetime import datetime, timedelta
from typing import Any

from django.http import HttpRequest, HttpResponse
from django.utils import timezone
from ninja import Router

from alerts.grids.cells import NotFound
from dashboard.api.simulated import labelled
from dashboard.api.wire import reply
from dashboard.directory.commands import agent_ways, open_ways
from dashboard.directory.own import entry_of
from probes.centre.catalog import Catalog, current_catalog
from probes.mesh.model import Mesh
from probes.models import Host, HostEvent
from probes.storage import read
from probes.text import unknown

router = Router(tags=["hosts"])

_MOST_EVENTS = 100
_FROM_THE_MESH = ("name", "label", "site", "region", "ipv4", "ipv6", "agent", "location", "communities", "guest")


def _summary(agent: Host, mesh: Mesh, now: datetime) -> dict[str, Any]:
    host = mesh.hosts[agent.name]
    return {field: getattr(host, field) for field in _FROM_THE_MESH} | {
        "local": host.runs_beside_centre,
        "online": agent.last_seen is not None and not agent.is_silent(now, mesh.check_in_s),
        "last_seen": agent.last_seen,
        "agent_version": agent.agent_version or None,
        "problem": agent.problem or None,
    }


def _speed_bps(agent: Host) -> float | None:
    return max(
        (one["speed_bps"] for one in (agent.facts or {}).get("interfaces", ()) if one["speed_bps"]), default=None
    )


def _paths(catalog: Catalog, agents: dict[str, Host], name: str, now: datetime) -> list[dict[str, Any]]:
    """To each peer: the shortest recent round trip, and the slower of the two interfaces."""
    series = [info for info in catalog.by_host.get(name, ()) if info.active]
    rtts: dict[str, float] = {}
    one_way: dict[tuple[str, str], float] = {}
    for info, _, result in read.latest([s for s in series if s.kind in ("rtt", "latency")], now - timedelta(days=1)):
        if result.delay_ms and result.delay_ms.min is not None:
            if info.kind == "rtt":
                rtts[info.dest if info.source == name else info.source] = result.delay_ms.min
            else:
                one_way[info.source, info.dest] = result.delay_ms.min
    paths = []
    for peer in dict.fromkeys(info.dest if info.source == name else info.source for info in series):
        if peer not in rtts and (name, peer) in one_way and (peer, name) in one_way:
            rtts[peer] = round(one_way[name, peer] + one_way[peer, name], 4)  # any clock offset cancels
        speeds = [speed for end in (name, peer) if (speed := _speed_bps(agents[end]))]
        paths.append({"peer": peer, "rtt_ms": rtts.get(peer), "capacity_bps": min(speeds, default=None)})
    return paths


def host_in_full(catalog: Catalog, name: str, now: datetime) -> dict[str, Any]:
    if name not in catalog.mesh.hosts:
        raise NotFound(unknown("host", name, catalog.mesh.hosts))
    agents = Host.objects.in_bulk(catalog.mesh.hosts, field_name="name")
    events = HostEvent.objects.filter(host=agents[name]).order_by("-id").values("time", "fact", "old", "new")
    details: dict[str, Any] = {"facts": agents[name].facts, "events": list(events[:_MOST_EVENTS])}
    entry = entry_of(host := catalog.mesh.hosts[name], agents[name])
    details |= {"services": entry.services, "hardware": entry.hardware}
    details |= {"commands": open_ways(entry), "agent_commands": agent_ways(host, catalog.mesh)}
    return _summary(agents[name], catalog.mesh, now) | details | {"paths": _paths(catalog, agents, name, now)}


@router.get("hosts")
def list_hosts(request: HttpRequest) -> HttpResponse:
    """The mesh's hosts, and their agents' last contact."""
    mesh, now = current_catalog().mesh, timezone.now()
    agents = Host.objects.defer("facts").in_bulk(mesh.hosts, field_name="name")
    return reply(labelled({"hosts": [_summary(agents[name], mesh, now) for name in mesh.hosts]}))


@router.get("hosts/{name}")
def get_host(request: HttpRequest, name: str) -> HttpResponse:
    """One host, with its facts, their changes, commands to test to it, and each path's round trip and capacity."""
    return reply(labelled(host_in_full(current_catalog(), name, timezone.now())))
