"""perfSONAR's lookup-service records, as hosts in the form that Meshglass publishes.

The usual records are flat, hold lists of strings, and refer to each other by `uri`. The newer service has one record
for each interface, with its host inside.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from itertools import chain
from typing import Any
from urllib.parse import urlsplit

from dashboard.directory.entries import MOST_ITEMS, as_address, as_list, as_mapping, as_text
from probes.addresses import ip_version_of, literal
from probes.mesh.services import USUAL_PORTS
from probes.units import UnitError, parse_bytes, parse_number

Record = Mapping[str, Any]
Host = dict[str, Any]

# The newer records list no servers, but a host that offers these tools runs them.
_SERVER_OF_TOOL = {"owping": "owamp", "powstream": "owamp", "twping": "twamp"}


def _all(record: Record, key: str) -> list[str]:
    given = (str(one) if isinstance(one, int | float) else one for one in as_list(record.get(key)))
    return [text for one in given if (text := as_text(one, 300))]


def _first(record: Record, key: str) -> str:
    return next(iter(_all(record, key)), "")


def _number(text: str) -> float | None:
    try:
        return parse_number(text)
    except UnitError:
        return None


def _size(text: str) -> int | None:
    try:
        return parse_bytes(text)
    except UnitError:
        return None


def _joined(parts: Iterable[str], between: str = ", ") -> str:
    return between.join(dict.fromkeys(filter(None, parts)))


def _endpoints(locators: Iterable[str]) -> list[tuple[str, int | None]]:
    """Each is a URL, like tcp://ps.example.net:861, or a bare address."""
    found: list[tuple[str, int | None]] = []
    for locator in locators:
        with suppress(ValueError):
            parts = urlsplit(
                locator
                if "://" in locator
                else f"//[{locator}]"
                if ":" in locator and literal(locator)
                else f"//{locator}"
            )
            if address := as_address(parts.hostname, loopback=True):
                found.append((address, parts.port))
    return found


def _host(name: str, addresses: list[str], locators: Mapping[str, list[str]], *, loopback: bool) -> Host:
    """Its addresses and services. Where a service says that it listens is surer than the host's own name."""
    endpoints = {
        kind: [one for one in _endpoints(given) if as_address(one[0], loopback=loopback)]
        for kind, given in locators.items()
    }
    served = [address for kind in (*USUAL_PORTS, *endpoints) for address, _ in endpoints.get(kind, ())]
    known = list(dict.fromkeys(filter(None, (as_address(one, loopback=loopback) for one in (*served, *addresses)))))
    versions = {address: ip_version_of(address) for address in known}
    best = [address for address in known if address in served] or known
    chosen: dict[str, str | None]
    if dns_name := next((address for address in best if not versions[address] and "." in address), None):
        families = set(versions.values()) - {None} or {4, 6}
        chosen = {f"ipv{version}": dns_name for version in families}
    else:
        chosen = {f"ipv{version}": next((one for one in best if versions[one] == version), None) for version in (4, 6)}
    services = []
    for kind, places in endpoints.items():
        if places:
            address, port = next((one for one in places if one[0] in chosen.values()), places[0])
            services.append({"kind": kind, "port": port, "address": None if address in chosen.values() else address})
    return chosen | {"name": dns_name or as_address(name, loopback=loopback), "aliases": known, "services": services}


def _from_flat(host: Record, services: list[Record], by_uri: Mapping[str, Record], *, loopback: bool) -> Host:
    def told(key: str) -> list[str]:
        return next(filter(None, (_all(record, key) for record in (host, *services))), [])

    def one(key: str) -> str:
        return next(iter(told(key)), "")

    interfaces = [by_uri[uri] for uri in _all(host, "host-net-interfaces") if uri in by_uri]
    people = [by_uri[uri] for uri in told("host-administrators") or told("service-administrators") if uri in by_uri]
    locators: dict[str, list[str]] = {}
    for service in services:
        locators.setdefault(_first(service, "service-type").lower(), _all(service, "service-locator"))
    addresses = [*_all(host, "host-name"), *(a for each in interfaces for a in _all(each, "interface-addresses"))]
    fastest = max(interfaces, key=lambda each: _number(_first(each, "interface-capacity")) or 0, default={})
    version = one("pshost-bundle-version") or one("pshost-toolkitversion")
    system = _joined([one("host-os-name"), one("host-os-version")], " ")
    return _host(one("host-name"), addresses[:MOST_ITEMS], locators, loopback=loopback) | {
        "site": one("location-sitename"),
        "region": _joined(one(f"location-{part}") for part in ("city", "state", "country")),
        "location": [one("location-latitude"), one("location-longitude")],
        "communities": told("group-communities"),
        "hardware": {
            "cpus": _number(one("host-hardware-processorcore")),
            "processor": one("host-hardware-cpuid") or one("host-hardware-processorspeed"),
            "memory_bytes": _size(one("host-hardware-memory")),
            "speed_bps": _number(_first(fastest, "interface-capacity")),
            "mtu": _number(_first(fastest, "interface-mtu")),
            "system": _joined([system, version and f"perfSONAR {version}"]),
        },
        "access": _joined([one("pshost-access-policy"), one("pshost-access-notes")], ": "),
        "contact": _joined(_joined([_first(p, "person-name"), *_all(p, "person-emails")], " ") for p in people),
        "expires": one("expires"),
    }


def _from_interfaces(interfaces: list[Record], *, loopback: bool) -> Host:
    host = as_mapping(interfaces[0]["host"])
    place, scheduler = as_mapping(host.get("location")), as_mapping(host.get("pscheduler_service"))
    locators = {"pscheduler": _all(scheduler, "urls")}
    for tool in _SERVER_OF_TOOL.keys() & _all(scheduler, "tools"):
        locators[_SERVER_OF_TOOL[tool]] = [address for address, _ in _endpoints(locators["pscheduler"])]
    addresses = [*_all(host, "name"), *(address for each in interfaces for address in _all(each, "addresses"))]
    fastest = max(interfaces, key=lambda each: _number(_first(each, "capacity")) or 0)
    system, version = (
        _joined([_first(host, "os_name"), _first(host, "os_version")], " "),
        _first(host, "perfsonar_version"),
    )
    people = map(as_mapping, as_list(host.get("administrators")))
    return _host(_first(host, "name"), addresses[:MOST_ITEMS], locators, loopback=loopback) | {
        "site": _first(place, "sitename"),
        "region": _joined(_first(place, part) for part in ("city", "state_province_region", "country")),
        "location": [place.get("latitude"), place.get("longitude")],
        "communities": _all(host, "group_communities"),
        "hardware": {
            "cpus": host.get("processor_core_count"),
            "processor": _first(host, "processor_speed"),
            "memory_bytes": host.get("memory_bytes"),
            "speed_bps": fastest.get("capacity"),
            "mtu": fastest.get("mtu"),
            "system": _joined([system, version and f"perfSONAR {version}"]),
        },
        "access": _joined([_first(host, "access_policy"), _first(host, "access_notes")], ": "),
        "contact": _joined(email for person in people for email in _all(person, "emails")),
        "expires": interfaces[0].get("expires"),
    }


def hosts_in(records: list[Record], *, loopback: bool) -> tuple[int, Iterator[Host]]:
    """How many there are, and the hosts. Services whose host's record is missing make a host by themselves."""
    by_uri = {uri: record for record in records if (uri := _first(record, "uri"))}
    hosts: dict[str, Record] = {}
    services: dict[str, list[Record]] = defaultdict(list)
    interfaces: dict[str, list[Record]] = defaultdict(list)
    for number, record in enumerate(records):
        kind = _first(record, "type").lower()
        if host := as_mapping(record.get("host")):
            interfaces[_first(host, "client_uuid") or _first(host, "name")].append(record)
        elif kind == "host":
            hosts[_first(record, "uri") or str(number)] = record
        elif kind == "service":
            located = (address for address, _ in _endpoints(_all(record, "service-locator")))
            services[_first(record, "service-host") or next(located, "")].append(record)
    keys = hosts | services
    flat = (_from_flat(hosts.get(key, {}), services[key][:MOST_ITEMS], by_uri, loopback=loopback) for key in keys)
    nested = (_from_interfaces(own[:MOST_ITEMS], loopback=loopback) for own in interfaces.values())
    return len(keys) + len(interfaces), chain(flat, nested)
