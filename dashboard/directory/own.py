"""The mesh's own hosts as entries, and those of them that this site publishes."""

from collections.abc import Sequence
from typing import Any

from msgspec.structs import replace

from dashboard.directory.entries import Entry, Hardware
from dashboard.directory.listing import FORMAT_KEY, VERSION
from dashboard.directory.models import Publication
from probes.errors import MeshglassError
from probes.mesh import model
from probes.mesh.services import PORT_KEYS, Service
from probes.models import Host
from probes.text import unknown


def shadowed(host: model.Host, agent: Host) -> list[Service]:
    """Services that cannot be open, because the host's agent has their port, and it answers only the mesh."""
    taken = {kind: getattr(agent, key) for kind, key in PORT_KEYS.items()} if host.agent else {}
    return [service for service in host.services if service.port_in_use == taken.get(service.kind)]


def entry_of(host: model.Host, agent: Host) -> Entry:
    facts = (agent.facts or {}) if host.agent else {}
    interfaces = facts.get("interfaces", ())
    return Entry(
        **{key: getattr(host, key) for key in ("name", "label", "ipv4", "ipv6", "site", "region", "location")},
        communities=host.communities,
        services=tuple(service for service in host.services if service not in shadowed(host, agent)),
        hardware=Hardware(
            cpus=facts.get("cpus"),
            processor=facts.get("processor"),
            memory_bytes=facts.get("memory_bytes"),
            speed_bps=max((one["speed_bps"] or 0 for one in interfaces), default=0) or host.capacity_bps,
            mtu=min((one["mtu"] for one in interfaces if one["mtu"]), default=None),
        ),
    )


def publication() -> Publication:
    return Publication.objects.first() or Publication(pk=1)


def publishable(mesh: model.Mesh) -> list[str]:
    return [name for name, host in mesh.hosts.items() if not host.guest]


def check_choice(mesh: model.Mesh, names: Sequence[str]) -> None:
    if not names:
        raise MeshglassError("choose one host at least to publish")
    for name in names:
        if name not in mesh.hosts:
            raise MeshglassError(unknown("host", name, mesh.hosts))
        if mesh.hosts[name].guest:
            raise MeshglassError(f"{name} is another site's host, so it cannot be published")


def document(mesh: model.Mesh, chosen: Publication) -> dict[str, Any]:
    """No state, result, alias or version of anything."""
    names = [name for name in publishable(mesh) if name in chosen.hosts]
    agents = Host.objects.in_bulk(names, field_name="name")
    entries = [entry_of(mesh.hosts[name], agents[name]) for name in names]
    about = {"simulated": mesh.simulated, "contact": chosen.contact}
    return {
        FORMAT_KEY: VERSION,
        "name": mesh.name,
        **{key: value for key, value in about.items() if value},
        "hosts": entries if chosen.hardware else [replace(entry, hardware=Hardware()) for entry in entries],
    }
