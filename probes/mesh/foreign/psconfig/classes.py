"""Address classes: which addresses pass each filter. No name is looked up."""

import ipaddress
from collections.abc import Callable
from typing import Any

from probes.addresses import literal
from probes.mesh.foreign.node import Node
from probes.mesh.foreign.psconfig import jq
from probes.mesh.foreign.psconfig.template import End, Template

_MOST_CHECKS, _DEEPEST = 1_000_000, 60
_KEYS = {
    "and": ("filters",),
    "or": ("filters",),
    "not": ("filter",),
    "address-class": ("class",),
    "tag": ("tag",),
    "host": ("tag", "no-agent", "jq"),
    "ip-version": ("ip-version",),
    "netmask": ("netmask",),
    "jq": ("jq",),
}


class Classes:
    def __init__(self, template: Template) -> None:
        self._classes = template.sections["address-classes"]
        self._ends = list(template.addresses.values())
        self._literals = {end: literal(end.address) for end in self._ends}
        self._tags_by_path: dict[tuple[str, ...], set[str]] = {}
        self._passing: dict[str, set[End]] = {}
        self._members: dict[str, list[End]] = {}
        self._open: list[str] = []
        self._checks = 0

    def members(self, name: str) -> list[End]:
        if name not in self._members:
            source = self._classes[name]["data-source"]
            if source["type"].choice("data source", ("current-config", "requesting-agent")) == "requesting-agent":
                source.note("only the host that reads the template knows its own addresses, so this class is empty")
                self._members[name] = []
            else:
                passing = self._class(name, 0)
                self._members[name] = [end for end in self._ends if end in passing]
        return self._members[name]

    def _class(self, name: str, depth: int) -> set[End]:
        if name not in self._passing:
            node = self._classes[name]
            node.expect_keys(("data-source", "match-filter", "exclude-filter"))
            self._count(node, depth)
            self._open.append(name)
            match, exclude = node["match-filter"], node["exclude-filter"]
            matched = self._filter(match, depth) if match else set(self._ends)
            self._passing[name] = matched - self._filter(exclude, depth) if exclude else matched
            self._open.pop()
        return self._passing[name]

    def _count(self, node: Node, depth: int, weight: int = 1) -> None:
        self._checks += weight * len(self._ends)
        if self._checks > _MOST_CHECKS or depth > _DEEPEST:
            limit = f"{_DEEPEST} levels, or {_MOST_CHECKS:,} filters x addresses"
            node.fail(f"the address classes are past the limit of {limit}", "too_large")

    def _filter(self, node: Node, depth: int) -> set[End]:
        self._count(node, depth, 1 + len(str(node["jq"].value)) // 40)
        kind = node["type"].choice("filter", _KEYS)
        node.expect_keys(("type", *_KEYS[kind]))
        if kind in ("and", "or"):
            parts = [self._filter(part, depth + 1) for part in node["filters"].items()]
            return set(self._ends).intersection(*parts) if kind == "and" else set().union(*parts)
        if kind == "not":
            return set(self._ends) - self._filter(node["filter"], depth + 1)
        if kind == "address-class":
            return self._referred(node["class"], depth + 1)
        return set(filter(self._check(kind, node), self._ends))

    def _referred(self, reference: Node, depth: int) -> set[End]:
        if (name := reference.text()) in self._open:
            circle = " -> ".join([*self._open[self._open.index(name) :], name])
            reference.fail(f"class {reference.shown} is defined by itself: {circle[:300]}", "cycle")
        if name not in self._classes:
            reference.note(f"there is no class {reference.shown}, so no address passes this filter")
            return set()
        return self._class(name, depth)

    def _tags(self, node: Node) -> set[str]:
        if node.path not in self._tags_by_path:
            self._tags_by_path[node.path] = {tag.text().lower() for tag in node["tags"].items()}
        return self._tags_by_path[node.path]

    def _check(self, kind: str, node: Node) -> Callable[[End], bool]:
        if kind == "tag":
            tag = node["tag"].text().lower()
            return lambda end: tag in self._tags(end.node) or tag in self._tags(end.host)
        if kind == "jq":
            passes = _script(node["jq"])
            return lambda end: passes(end.node.value)
        if kind == "host":
            tag, no_agent = node["tag"].text("").lower(), node["no-agent"].flag()
            passes = _script(node["jq"]) if node["jq"] else lambda host: True
            return lambda end: (
                bool(end.host)
                and end.host["no-agent"].flag() == no_agent
                and (not tag or tag in self._tags(end.host))
                and passes(end.host.value)
            )
        network = _network(node[kind], kind)
        if names := [end.address for end, parsed in self._literals.items() if parsed is None]:
            some = ", ".join(names[:4]) + (f" and {len(names) - 4:,} more" if len(names) > 4 else "")
            node.note(f"no name is looked up, so only IP addresses can pass this filter, and not {some}")
        return lambda end: (parsed := self._literals[end]) is not None and parsed in network


def _network(node: Node, kind: str) -> ipaddress.IPv4Network | ipaddress.IPv6Network:
    if kind == "ip-version":
        return ipaddress.ip_network("0.0.0.0/0" if read_ip_version(node) == 4 else "::/0")
    try:
        return ipaddress.ip_network(node.text(), strict=False)
    except ValueError:
        node.fail(f"{node.shown} is not a network. Write it like 192.0.2.0/24")


def read_ip_version(node: Node) -> int:
    if node.value not in (4, 6, "4", "6"):
        node.fail(f"expected 4 or 6, not {node.shown}")
    return int(node.value)


def _script(node: Node) -> Callable[[Any], bool]:
    script = node["script"]
    lines = script.items() if isinstance(script.value, list) else [script]
    try:
        run = jq.compile_script("\n".join(line.text() for line in lines))
    except jq.UnsupportedError:
        script.note("only jq's paths and comparisons are understood, so no address passes this filter")
        return lambda value: False
    return lambda value: bool(run(value))
