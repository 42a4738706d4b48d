"""The tests to which a far host could be added, each as an edit for POST /api/v1/mesh/edits."""

import re
from collections.abc import Iterator
from typing import Any

from msgspec import Struct

from dashboard.directory.entries import Entry
from probes.addresses import canonical, ip_version_of, is_loopback, literal
from probes.mesh.edits import MeshFile
from probes.mesh.foreign.names import as_name
from probes.mesh.locations import format_location
from probes.mesh.model import IPV6_SUFFIX, Host, Mesh, Test
from probes.mesh.services import PORT_KEYS, USUAL_PORTS, Service, by_port_key
from probes.mesh.specreader import KIND_OF_TOOL

_ALWAYS = ("ping", "traceroute", "tracepath")  # these need no server
_GENTLEST_FIRST = ("latency", "rtt", "trace", "throughput")


class Offer(Struct, frozen=True, kw_only=True):
    test: str | None  # None: a new test
    tool: str
    kind: str
    sources: list[str] = []
    edit: dict[str, Any] | None = None
    note: str = ""  # with no edit, why not


def by_address(mesh: Mesh) -> dict[str, Host]:
    return {canonical(address): host for host in reversed(mesh.hosts.values()) for address in host.addresses}


def _telling_aliases(entry: Entry) -> list[str]:
    """Many sites use the same private addresses, so those do not say which host it is."""
    return [one for one in entry.aliases if (parsed := literal(one)) is None or parsed.is_global]


def in_mesh(entry: Entry, known: dict[str, Host]) -> Host | None:
    addresses = (*entry.addresses, *(one.address for one in entry.services), *_telling_aliases(entry))
    return next((known[address] for address in addresses if address in known), None)


def _host_at(entry: Entry, service: Service, known: dict[str, Host]) -> Host | None:
    """The mesh's host, if it has one, at the address where that service listens."""
    apart = {one.address for one in entry.services}
    addresses = [service.address] if service.address else [*entry.addresses, *_telling_aliases(entry)]
    return next((known[one] for one in addresses if one in known and (service.address or one not in apart)), None)


def _new_host(entry: Entry, service: Service, mesh: Mesh) -> tuple[str, dict[str, Any], set[int]]:
    """Its name, settings and address families, at the address where that service listens."""
    ipv4, ipv6 = entry.ipv4, entry.ipv6
    if service.address:
        version = ip_version_of(service.address)
        ipv4, ipv6 = (service.address if version in (wanted, None) else None for wanted in (4, 6))
    wanted = re.sub(r"[^\w.-]+", "-", service.address or entry.name, flags=re.ASCII).strip("-.").lower()
    taken = {"all", *(name.lower() for name in mesh.hosts)}
    settings = {
        "address": ipv4 or ipv6,
        "address6": ipv6 if ipv4 and ipv6 != ipv4 else None,
        "label": entry.label if entry.label != wanted else None,
        # Hosts of one site are joined on graphs and blamed together, so it must not pass for one of ours.
        "site": entry.site if entry.site not in {host.site for host in mesh.hosts.values() if not host.guest} else None,
        "location": entry.location and format_location(entry.location),
        "communities": list(entry.communities),
        "services": [str(one) for one in entry.services if one.address == service.address],
        "guest": True,
    }
    families = {version for version, address in ((4, ipv4), (6, ipv6)) if address}
    return as_name(wanted or "guest", taken), {key: one for key, one in settings.items() if one}, families


def _offer(entry: Entry, mesh: Mesh, tool: str, test: Test | None) -> Offer:
    kind, needed = KIND_OF_TOOL[tool], "owamp" if tool == "owping" else tool

    def refused(why: str) -> Offer:
        return Offer(test=test.name if test else None, tool=tool, kind=kind, note=why)

    service = Service(tool) if tool in _ALWAYS else next((one for one in entry.services if one.kind == needed), None)
    if service is None:
        return refused(f"it lists no open {needed} server")
    host = _host_at(entry, service, by_address(mesh))
    name, settings, families = (host.name, {}, host.ip_versions) if host else _new_host(entry, service, mesh)
    if test and name in test.dests:
        return refused("it is in this test already")
    if (key := PORT_KEYS.get(needed)) and not (host and host.agent):
        leading = by_port_key(one for one in entry.services if one.address == service.address)[key]
        if ((getattr(host, key) if host else leading.port) or USUAL_PORTS[needed]) != service.port_in_use:
            return refused(f"its {needed} server is on port {service.port_in_use}, which `{key}` does not give")
    wanted = {test.ip_version} if test and test.ip_version else {4, 6}
    is_here = is_loopback(entry.address_of(service))
    sources = [
        one.name
        for one in (mesh.hosts[source] for source in (test.sources if test else mesh.hosts))
        if one.agent and one.name != name and one.ip_versions & families & wanted
        if any(map(is_loopback, one.addresses)) == is_here
    ]
    if not sources:
        return refused("no agent has an address from which to reach it")
    settings |= {"join": [test.name]} if test else {"new_test": tool, "new_test_from": sources[:1]}
    edit = {"change" if host else "add": {"section": "hosts", "name": name, "settings": settings}}
    lacks_ipv6 = test and test.name + IPV6_SUFFIX in mesh.tests and 6 not in families
    note = "it lists no IPv6 address, so the IPv6 half will fail or skip it" if lacks_ipv6 else ""
    return Offer(test=test.name if test else None, tool=tool, kind=kind, sources=sources, edit=edit, note=note)


def _all(entry: Entry, file: MeshFile) -> Iterator[Offer]:
    for name in file.names("tests"):
        if (test := file.mesh.tests[name]).kind in _GENTLEST_FIRST:
            yield _offer(entry, file.mesh, test.spec.tool, test)
    for tool in (*(one.kind for one in entry.services if one.kind in KIND_OF_TOOL), "ping", "traceroute"):
        yield _offer(entry, file.mesh, tool, None)


def offers_for(entry: Entry, file: MeshFile) -> list[Offer]:
    """The likeliest first: a test that exists before a new one, and throughput, which loads the far site, last."""

    def rank(offer: Offer) -> tuple[bool, bool, bool, int]:
        return offer.edit is None, offer.kind == "throughput", offer.test is None, _GENTLEST_FIRST.index(offer.kind)

    return sorted(_all(entry, file), key=rank)
