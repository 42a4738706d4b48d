"""The `hosts` part of a mesh file, and the names and host lists that the other parts share."""

import unicodedata
from typing import Any

from probes.addresses import ip_version_of, is_host_name, literal
from probes.mesh.document import Value
from probes.mesh.locations import Location, parse_location
from probes.mesh.model import Host
from probes.mesh.services import USUAL_PORTS, Service, by_port_key
from probes.text import unknown
from probes.units import UnitError, parse_bps

MAX_HOSTS = 1000
MAX_COMMUNITIES = 30
_PORTS = ("owamp_port", "twamp_port", "iperf3_port")
_LABELS = ("label", "site", "region", "machine")
_FLAGS = ("local", "agent", "guest")
_KEYS = ["address", "address6", "aliases", *_LABELS, *_FLAGS, "capacity", *_PORTS]
_KEYS += ["location", "communities", "services"]


def named_entries(section: Value, limit: int) -> dict[str, Value]:
    entries = section.entries()
    if len(entries) > limit:
        section.fail(f"there are {len(entries):,} entries, and the limit is {limit:,}. Split the mesh.")
    for name, value in entries.items():
        if len(name) > 100 or "/" in name or name in (".", "..") or not name.isprintable():
            value.fail("a name is part of a URL. Use up to 100 printable characters, with no '/'.")
    return entries


def read_label(value: Value) -> str:
    label = " ".join(value.text(100).split())
    if any(unicodedata.category(character) in ("Cc", "Cs") for character in label):
        value.fail("this holds a control character. Remove it.")
    return label


def read_capacity(value: Value) -> float:
    if not 1e3 <= (capacity_bps := value.parsed(parse_bps)) <= 1e13:
        value.fail("this is out of range. Use 1kbps to 10Tbps.")
    return capacity_bps


def read_hosts(section: Value) -> dict[str, Host]:
    hosts = {name: _read_host(name, value) for name, value in named_entries(section, MAX_HOSTS).items()}
    if not hosts:
        section.fail("there are no hosts. List them like `ams: 192.0.2.10`.")
    return hosts


def read_members(value: Value, hosts: dict[str, Host]) -> tuple[str, ...]:
    """`all`, one host or a list of hosts. A test's `all` leaves out guests, so that none gets traffic unasked."""
    items = value.items()
    if not items:
        value.fail("the list is empty. Name some hosts, or write `all`.")
    named = [item for item in items if (word := item.text()).lower() != "all" or word in hosts]
    members = [item.choice("host", hosts) for item in named]
    if len(named) < len(items):
        is_test = value.key.lower().startswith("tests.")
        members = [name for name, host in hosts.items() if not (is_test and host.guest)] + members
    return tuple(dict.fromkeys(members))


def _read_host(name: str, value: Value) -> Host:
    settings = value.settings(_KEYS) if value.is_mapping else {"address": value}
    fields: dict[str, Any] = {"label": name} | _read_addresses(value, settings)
    fields |= {key: read_label(settings[key]) for key in _LABELS if key in settings}
    if "agent" in settings and settings["agent"].text().lower() == "perfsonar":
        fields |= {"agent": False, "perfsonar": True}
    fields |= {key: settings[key].flag() for key in _FLAGS if key in settings and key not in fields}
    fields.setdefault("agent", not fields.get("guest"))
    if "aliases" in settings:
        fields["aliases"] = tuple(dict.fromkeys(map(_read_address, settings["aliases"].items())))
    fields |= {key: settings[key].count(1, 65535) for key in _PORTS if key in settings}
    if "capacity" in settings:
        fields["capacity_bps"] = read_capacity(settings["capacity"])
    if "location" in settings:
        fields["location"] = _read_location(settings["location"])
    if "communities" in settings:
        fields["communities"] = _read_communities(settings["communities"])
    if "services" in settings:
        services = _read_services(settings["services"])
        fields |= {"services": services} if fields["agent"] else _with_ports(services, fields, settings["services"])
    host = Host(name=name, **fields)
    if host.local and "agent" not in settings and host.guest:
        settings["local"].fail("a guest is another site's host, so it cannot be local. Remove one of them.")
    if host.local and not host.agent:
        settings["local"].fail(
            "`local: true` starts an agent, but `agent` says that there is none. Remove one of them."
        )
    return host


def _read_location(value: Value) -> Location:
    parts = value.items()
    if value.is_mapping:
        named = value.settings(["latitude", "longitude"])
        parts = [named[key] for key in ("latitude", "longitude") if key in named]
    try:
        return parse_location(", ".join(part.text() for part in parts))
    except UnitError as error:
        value.fail(str(error))


def _read_communities(value: Value) -> tuple[str, ...]:
    """A list, or one line with commas."""
    words = (" ".join(word.split()) for item in value.items() for word in item.text(4000).split(","))
    communities = tuple(dict.fromkeys(filter(None, words)))
    if len(communities) > MAX_COMMUNITIES or any(len(word) > 100 or not word.isprintable() for word in communities):
        value.fail(f"give at most {MAX_COMMUNITIES} communities, each of up to 100 printable characters.")
    return communities


def _read_services(value: Value) -> tuple[Service, ...]:
    """With a space after its colon, `owamp: 8861` is a mapping to YAML."""
    words = []
    for item in value.items():
        if item.is_mapping:
            words += [f"{kind}:{'' if port.is_empty else port.text()}" for kind, port in item.entries().items()]
        else:
            words += item.text().split(",")
    services: dict[str, Service] = {}
    for word in filter(str.strip, words):
        kind, _, port = (part.strip() for part in word.lower().partition(":"))
        if kind not in USUAL_PORTS:
            value.fail(unknown("service", kind, USUAL_PORTS))
        if port and not (port.isascii() and port.isdecimal() and 0 < int(port) < 65536):
            value.fail(f"'{port}' is not a port. Write it like {kind}:8861.")
        if not port and USUAL_PORTS[kind] is None:
            value.fail(f"{kind} has no usual port. Write it like {kind}:8080.")
        if kind in services:
            value.fail(f"{kind} is given twice. Remove one.")
        services[kind] = Service(kind, int(port) if port else None)
    return tuple(services.values())


def _with_ports(services: tuple[Service, ...], fields: dict[str, Any], value: Value) -> dict[str, Any]:
    """With no agent, tests use a host's services, so a port that is given in either way serves for both."""
    leading = by_port_key(services)
    for key, service in leading.items():
        if service.port and fields.get(key, service.port) != service.port:
            value.fail(f"{service} is not at the port that `{key}` gives. Remove one of the two ports.")
    ports = {key: service.port or fields.get(key) for key, service in leading.items()}
    placed = {service: Service(service.kind, ports[key]) for key, service in leading.items()}
    return ports | {"services": tuple(placed.get(service, service) for service in services)}


def _read_addresses(host: Value, settings: dict[str, Value]) -> dict[str, str]:
    found: dict[str, str] = {}
    name = None
    for key in ("address6", "address"):
        for item in settings[key].items() if key in settings else []:
            address = _read_address(item)
            version = ip_version_of(address)
            if key == "address6" and version == 4:
                item.fail(f"{address} is an IPv4 address. Put it under `address`.")
            if version is None and key == "address" and name is None:
                name = address
                continue
            field = "ipv6" if key == "address6" or version == 6 else "ipv4"
            if field in found or (version is None and key == "address"):
                item.fail(f"{address} is one address too many. A host has one for IPv4 and one for IPv6.")
            found[field] = address
    if name:
        found = {"ipv4": name, "ipv6": name} | found
    if not found:
        host.fail("the key 'address' is missing. Add it, like `address: 192.0.2.10`.")
    return found


def _read_address(value: Value) -> str:
    address = value.text()
    parsed = literal(address)
    if parsed is None and not is_host_name(address):
        value.fail(
            f"'{address}' is not an IP address or a host name. "
            "Write it like 192.0.2.10, 2001:db8::10 or ps.example.net, with no port or prefix length."
        )
    if parsed and (parsed.is_unspecified or parsed.is_multicast or "%" in address):
        value.fail(f"{address} does not name one host everywhere. Use the host's own unicast address.")
    if parsed and parsed.version == 6 and parsed.ipv4_mapped:
        value.fail(f"{address} is IPv4 in disguise. Write {parsed.ipv4_mapped}.")
    return address
