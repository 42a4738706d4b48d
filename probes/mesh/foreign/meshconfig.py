"""MeshConfig, which came before pSConfig, as the template that says the same."""

from collections.abc import Callable, Iterator
from typing import Any

from probes.mesh.foreign.node import Derived, Node, Where, root
from probes.mesh.foreign.psconfig.template import MAX_ADDRESSES, ONLY_PERFSONAR, UNSHOWN, read_address, read_location
from probes.mesh.foreign.translation import Entry, Translation
from probes.mesh.locations import Location
from probes.units import plain

_CLASS, _MOST_TAGS = "host_class::", 100
_DESCRIPTIVE = ("administrators", "location")
_HOLDER_KEYS = ("description", "hosts", "tags", "measurement_archives", *_DESCRIPTIVE)


def _duration(node: Node) -> str:
    return f"PT{plain(node.number(), 9)}S"


_Parameters = dict[str, tuple[str, Callable[[Node], Any]]]  # theirs -> the spec's key, and how to read it
_TOS: _Parameters = {"tos_bits": ("ip-tos", Node.number)}
_TYPES: dict[str, tuple[str, str, _Parameters]] = {  # -> the test's type, the key of its interval, its parameters
    "perfsonarbuoy/bwctl": (
        "throughput",
        "interval",
        {
            "duration": ("duration", _duration),
            "omit_interval": ("omit", _duration),
            "protocol": ("udp", lambda node: node.text().lower() == "udp"),
            "window_size": ("window-size", Node.number),
            "streams": ("parallel", Node.number),
            "mss": ("mss", Node.number),
            "congestion": ("congestion", Node.text),
            **_TOS,
        },
    ),
    "perfsonarbuoy/owamp": (
        "latencybg",
        "",
        {
            "sample_count": ("packet-count", Node.number),
            "packet_interval": ("packet-interval", Node.number),
            "packet_padding": ("packet-padding", Node.number),
            **_TOS,
        },
    ),
    "pinger": (
        "rtt",
        "test_interval",
        {
            "packet_count": ("count", Node.number),
            "packet_size": ("length", Node.number),
            "packet_interval": ("interval", _duration),
            **_TOS,
        },
    ),
    "traceroute": ("trace", "test_interval", {"max_ttl": ("hops", Node.number)}),
}
_SIDES = {
    "mesh": {"addresses": "members"},
    "disjoint": {"a-addresses": "a_members", "b-addresses": "b_members"},
    "star": {"a-addresses": "center_address", "b-addresses": "members"},
}


def as_template(data: dict[str, Any], file: str, into: Translation) -> dict[str, Any]:
    top = root(data, file)
    top.expect_keys((*_HOLDER_KEYS, "organizations", "tests", "host_classes"))
    made = _Template()
    for host, tags, location in _hosts_in(top, [], None):
        made.add_host(host, tags, location)
    for host_class in top["host_classes"].items():
        made.add_class(host_class)
    for test in top["tests"].items():
        made.add_test(test)
    top.source.report(into)
    return Derived({"_meta": {"display-name": top["description"].text("")}, **made.sections}, made.origins)


def _listed(node: Node) -> list[Node]:
    return node.items() if isinstance(node.value, list | None) else [node]


def _described(holder: Node, inherited: list[str]) -> list[str]:
    """Its tags. The rest of what describes it gets a warning."""
    holder.note_keys(["administrators"], UNSHOWN)
    holder.note_keys(["measurement_archives"], "Meshglass reads no archive unasked, and sends nothing to one")
    if len(tags := [*inherited, *(tag.text() for tag in _listed(holder["tags"]))]) > _MOST_TAGS:
        holder["tags"].fail(f"this is past the limit of {_MOST_TAGS} tags to a host", "too_large")
    return tags


def _hosts_in(
    holder: Node, tags: list[str], location: Location | None
) -> Iterator[tuple[Node, list[str], Location | None]]:
    """At the top, in organizations and in sites, each with the tags of all that holds it, and the nearest location."""
    tags, location = _described(holder, tags), read_location(holder["location"]) or location
    yield from ((host, tags, read_location(host["location"]) or location) for host in holder["hosts"].items())
    for part in (*holder["organizations"].items(), *holder["sites"].items()):
        part.expect_keys((*_HOLDER_KEYS, "sites"))
        part.note_keys(["description"], UNSHOWN)
        yield from _hosts_in(part, tags, location)


class _Template:
    def __init__(self) -> None:
        names = ("addresses", "hosts", "address-classes", "groups", "tests", "schedules", "tasks")
        self.sections: dict[str, Entry] = {name: {} for name in names}
        self.origins: dict[Where, Where] = {("tasks",): ("tests",)}

    def _put(self, section: str, name: str, entry: Entry, origin: Node) -> None:
        if len(self.sections[section]) >= MAX_ADDRESSES:
            origin.fail(f"this takes the file past the limit of {MAX_ADDRESSES:,} {section}", "too_large")
        self.sections[section][name] = entry
        self.origins[section, name] = origin.path

    def add_host(self, host: Node, tags: list[str], location: Location | None) -> None:
        host.expect_keys((*_HOLDER_KEYS, "addresses", "no_agent", "toolkit_url"))
        meta = {"display-name": host["description"].text(""), "display-url": host["toolkit_url"].value}
        meta["location"] = location and {"latitude": location[0], "longitude": location[1]}
        tags = _described(host, tags)
        machine = None
        for one in _listed(host["addresses"]):
            detailed = isinstance(one.value, dict)
            name = read_address(one["address"] if detailed else one)
            if name in self.sections["addresses"]:
                one.note("an earlier host has this address, so this has no effect")
                continue
            if machine is None:
                self._put("hosts", machine := name, {"no-agent": host["no_agent"].flag(), "tags": tags}, host)
            entry = {"address": name, "host": machine, "_meta": meta}
            self._put("addresses", name, entry | (_details(one) if detailed else {}), one)
            self.origins["addresses", name, "_meta", "display-url"] = host["toolkit_url"].path

    def add_class(self, node: Node) -> None:
        node.expect_keys(("name", "data_sources", "match_filters", "exclude_filters"))
        is_ours = any(source["type"].value == "current_mesh" for source in node["data_sources"].items())
        entry: Entry = {"data-source": {"type": "current-config" if is_ours else "requesting-agent"}}
        for key in ("match", "exclude"):
            # Filters of one type are alternatives, and each type must be met.
            by_type: dict[str, list[Entry]] = {}
            for one in node[f"{key}_filters"].items():
                by_type.setdefault(one["type"].text(), []).append(_filter(one))
            if by_type:
                alternatives = [{"type": "or", "filters": filters} for filters in by_type.values()]
                entry[f"{key}-filter"] = {"type": "and", "filters": alternatives}
        self._put("address-classes", node["name"].text(), entry, node)

    def add_test(self, node: Node) -> None:
        node.expect_keys(("description", "members", "parameters", "disabled"))
        members, parameters = node["members"], node["parameters"]
        if members["type"].text() not in _SIDES:
            members["type"].note(f"the test is left out, since pSConfig has no {members['type'].shown} group either")
            return
        name = wanted = node["description"].text("").strip().lstrip("#") or f"test {int(node.path[-1]) + 1}"
        if name in self.sections["tasks"]:
            name = f"{wanted} ({int(node.path[-1]) + 1})"
        self._add_group(name, members)
        task = {"group": name, "test": name, "disabled": node["disabled"].flag(), "_meta": {"display-name": wanted}}
        task |= self._add_spec(name, parameters)
        self._put("tasks", name, task, node)
        if parameters["force_bidirectional"].flag():
            second = task | {"scheduled-by": 1, "_meta": {"display-name": f"{wanted} (reverse)"}}
            self._put("tasks", f"{name} (reverse)", second, parameters["force_bidirectional"])

    def _add_group(self, name: str, members: Node) -> None:
        sides = _SIDES[members["type"].text()]
        members.expect_keys(("type", "address_map_field", "no_agents", *sides.values()))
        group: Entry = {"type": "mesh" if len(sides) == 1 else "disjoint"}
        if members["address_map_field"]:
            group["default-address-label"] = members["address_map_field"].text()
        for ours, theirs in sides.items():
            group[ours] = [self._selector(member) for member in _listed(members[theirs])]
            for number, member in enumerate(_listed(members[theirs])):
                self.origins["groups", name, ours, str(number)] = member.path
        for member in _listed(members["no_agents"]):
            if "name" in self._selector(member):
                self.sections["addresses"][member.text()]["no-agent"] = True
        self._put("groups", name, group, members)

    def _selector(self, member: Node) -> Entry:
        if (name := member.text()).startswith(_CLASS):
            return {"class": name.removeprefix(_CLASS)}
        if name not in self.sections["addresses"]:
            self._put("addresses", name, {"address": read_address(member), "no-agent": True}, member)
            member.note("no host has this address, so it counts as having no agent")
        return {"name": name}

    def _add_spec(self, name: str, parameters: Node) -> Entry:
        """Gives the keys that the task needs for it."""
        spec: Entry = {"source": "{% address[0] %}", "dest": "{% address[1] %}"}
        if (written := parameters["type"].text()) not in _TYPES:
            self._put("tests", name, {"type": written, "spec": spec}, parameters)
            return {}
        test_type, interval, keys = _TYPES[written]
        if test_type == "throughput":
            protocol = "udp" if parameters["protocol"].text("").lower() == "udp" else "tcp"
            keys = keys | {f"{protocol}_bandwidth": ("bandwidth", Node.number)}
        for theirs, (ours, read) in keys.items():
            if parameters[theirs]:
                spec[ours] = read(parameters[theirs])
                self.origins["tests", name, "spec", ours] = parameters[theirs].path
        spec["ip-version"] = next((version for version in (4, 6) if parameters[f"ipv{version}_only"].flag()), None)
        used = {*keys, interval, "type", "tool", "ipv4_only", "ipv6_only", "force_bidirectional"}
        parameters.note_keys([key for key in parameters.entries() if key not in used], ONLY_PERFSONAR)
        self._put("tests", name, {"type": test_type, "spec": spec}, parameters)
        tools = [tool.strip().removeprefix("bwctl/") for tool in parameters["tool"].text("").split(",")]
        task: Entry = {"tools": [tool for tool in tools if tool]}
        if interval and parameters[interval]:
            self._put("schedules", name, {"repeat": _duration(parameters[interval])}, parameters[interval])
            task["schedule"] = name
        return task


def _details(address: Node) -> Entry:
    address.expect_keys(("address", "tags", "maps"))
    entry: Entry = {"tags": [tag.text() for tag in _listed(address["tags"])], "labels": {}, "remote-addresses": {}}
    for one in address["maps"].items():
        labels = {field["name"].text(): {"address": read_address(field["value"])} for field in one["fields"].items()}
        if (partner := one["remote_address"].text("default")) == "default":
            entry["labels"] |= labels
        else:
            # With an address of its own, so that tests with no address_map_field keep this pair.
            remote = {"address": address["address"].value, "labels": {}}
            entry["remote-addresses"].setdefault(partner, remote)["labels"].update(labels)
    return entry


def _filter(node: Node) -> Entry:
    match kind := node["type"].text():
        case "tag" | "netmask":
            return {"type": kind, kind: node[kind].text()}
        case "address_type":
            return {"type": "ip-version", "ip-version": 6 if "6" in node["address_type"].text() else 4}
        case "class":
            return {"type": "address-class", "class": node["class"].text()}
        case "and" | "or" | "not":
            inner = {"type": "or" if kind == "or" else "and", "filters": [_filter(f) for f in node["filters"].items()]}
            return {"type": "not", "filter": inner} if kind == "not" else inner
    node.note(f"a {node['type'].shown} filter is not supported, so no address passes it")
    return {"type": "or", "filters": []}
