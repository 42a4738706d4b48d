"""A template with its includes merged, its addresses and groups read, and every reference checked."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

from probes.addresses import is_host_name, literal
from probes.mesh.foreign.fetch import shown_name
from probes.mesh.foreign.node import Node, root
from probes.mesh.locations import Location, stated_location

MAX_ADDRESSES = 10_000

_SECTIONS = (
    "addresses", "hosts", "address-classes", "groups", "tests",
    "schedules", "archives", "contexts", "subtasks", "tasks",
)  # fmt: skip
_CONTROL_KEYS = ("pscheduler-address", "lead-bind-address")
_END_KEYS = ("address", "contexts", "disabled", "no-agent", *_CONTROL_KEYS)
_TASK_KEYS = (
    "group", "test", "schedule", "scheduled-by", "tools", "archives", "disabled", "priority", "subtasks", "reference",
)  # fmt: skip
_SIDES = {"mesh": ("addresses",), "disjoint": ("a-addresses", "b-addresses"), "list": ("addresses",)}
_GROUP_KEYS = {
    "mesh": ("excludes", "excludes-self"),
    "disjoint": ("excludes", "excludes-self", "unidirectional"),
    "list": (),
}

ONLY_PERFSONAR = "Meshglass has no such setting, so only perfSONAR hosts act on it"
UNSHOWN = "Meshglass does not show this"


@dataclass(eq=False)
class End:
    """An address, or one of its labels or remote addresses."""

    names: tuple[str, ...]  # the address's name, then the partner's and the label, if it has those
    node: Node
    address: str  # empty for a remote address that only holds labels
    host: Node
    no_agent: bool
    disabled: bool
    above: "End | None" = None
    labels: dict[str, "End"] = field(default_factory=dict)
    remotes: dict[str, "End"] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.parent: End = self.above.parent if self.above else self
        self.machine = self.host.path[-1].lower() if self.host else None


class Selector(NamedTuple):
    name: str | None
    label: str | None
    address_class: str | None


@dataclass(frozen=True, eq=False)
class Group:
    node: Node
    type: str
    sides: tuple[list[Selector], ...]  # two if it is disjoint
    default_label: str | None
    unidirectional: bool
    excludes_self: str
    excludes: set[tuple[Selector, Selector]]


class Template:
    def __init__(self, top: Node, includes: dict[str, Any]) -> None:
        top.expect_keys((*_SECTIONS, "includes"))
        self.top = top
        self.sources = [top.source]
        self.sections = {name: top[name].entries() for name in _SECTIONS}
        self.include_hint = ""
        for include in {one.text(): one for one in top["includes"].items()}.values():
            self._include(include, includes)
        if (count := len(self.sections["addresses"])) > MAX_ADDRESSES:
            top["addresses"].fail(f"there are {count:,}, and the limit is {MAX_ADDRESSES:,}", "too_large")
        self.title = shown(top, "display-name")
        note_meta(top, "display-name")
        for host in self.sections["hosts"].values():
            host.expect_keys(("tags", "no-agent", "disabled", "archives"))
            self._check_all("archives", host["archives"])
            note_meta(host, "location")
        self._labels: set[tuple[str, str]] = set()
        self.addresses = {name: self._address(name, node) for name, node in self.sections["addresses"].items()}
        self.groups = {name: self._group(node) for name, node in self.sections["groups"].items()}
        for task in self.sections["tasks"].values():
            self._check_task(task)
        self._note_unused()

    def find(self, section: str, reference: Node) -> Node:
        what = "address" if section == "addresses" else "class" if section == "address-classes" else section[:-1]
        entries = self.sections[section]
        return entries[reference.choice(what, entries, "dangling_reference", self.include_hint)]

    def _check_all(self, section: str, references: Node) -> None:
        for reference in references.items():
            self.find(section, reference)

    def _include(self, include: Node, given: dict[str, Any]) -> None:
        name = shown_name(include.text())
        if include.value not in given:
            self.include_hint = f"It may be in {name[:300]}, which is read only if you pass `--include`"
            include.note(f"{name[:300]} is not read, since a file cannot ask for another. Pass `--include` with it")
            return
        part = root(given[include.value], name)
        self.sources.append(part.source)
        part.expect_keys((*_SECTIONS, "includes"))
        part.note_keys(["includes"], "the includes of an included file are not read")
        for section, entries in self.sections.items():
            for key, entry in part[section].entries().items():
                if entries.setdefault(key, entry).value != entry.value:
                    entry.note("this has no effect, since the first definition of a name wins")

    def _address(self, name: str, node: Node) -> End:
        node.expect_keys((*_END_KEYS, "host", "tags", "labels", "remote-addresses"))
        host = self.find("hosts", node["host"]) if node["host"] else node["host"]
        end = self._end((name,), node, host, None)
        for partner, remote in node["remote-addresses"].entries().items():
            remote.expect_keys((*_END_KEYS, "labels"))
            end.remotes[partner] = self._end((name, partner), remote, host, end, needs_address=False)
            if partner not in self.sections["addresses"]:
                remote.note("no address has this name, so this has no effect")
        for holder in (end, *end.remotes.values()):
            for label, sub in holder.node["labels"].entries().items():
                sub.expect_keys(_END_KEYS)
                self._labels.add((name, label))
                holder.labels[label] = self._end((*holder.names, label), sub, host, holder)
        return end

    def _end(
        self, names: tuple[str, ...], node: Node, host: Node, above: End | None, *, needs_address: bool = True
    ) -> End:
        self._check_all("contexts", node["contexts"])
        node.note_keys(_CONTROL_KEYS, ONLY_PERFSONAR)
        note_meta(node, "display-name", "display-set", "display-url", "location")
        outer = above.node if above else host
        no_agent, disabled = (node[key].flag() or outer[key].flag() for key in ("no-agent", "disabled"))
        if above:
            no_agent, disabled = no_agent or above.no_agent, disabled or above.disabled
        if disabled and not (above and above.disabled):
            node.note("this address is disabled, so it is in no pair")
        address = read_address(node["address"]) if needs_address or node["address"] else ""
        return End(names, node, address, host, no_agent, disabled, above)

    def _group(self, node: Node) -> Group:
        kind = node["type"].choice("group type", _SIDES)
        node.expect_keys(("type", "default-address-label", *_SIDES[kind], *_GROUP_KEYS[kind]))
        note_meta(node)
        sides = []
        for key in _SIDES[kind]:
            if not node[key]:
                node[key].fail(f"this is missing. A {kind} group lists its addresses here")
            selectors = (self._selector(item) for item in node[key].items())
            sides.append(list(dict.fromkeys(filter(None, selectors))))
        excludes: set[tuple[Selector, Selector]] = set()
        members = {selector for side in sides for selector in side}
        for entry in node["excludes"].items() if kind != "list" else ():
            entry.expect_keys(("local-address", "target-addresses"))
            named = [entry["local-address"], *entry["target-addresses"].items()]
            local, *targets = selectors_named = [_as_selector(one) for one in named]
            excludes.update((local, target) for target in targets)
            for one, selector in zip(named, selectors_named, strict=True):
                if selector not in members:
                    one.note("the group does not list this in just this form, so it excludes nothing")
        rule = node["excludes-self"]
        return Group(
            node,
            kind,
            tuple(sides),
            node["default-address-label"].text("") or None,
            kind == "disjoint" and node["unidirectional"].flag(),
            rule.choice("rule", ("host", "address", "disabled")) if rule else "host",
            excludes,
        )

    def _selector(self, node: Node) -> Selector | None:
        selector = _as_selector(node)
        if selector.name is None:
            self.find("address-classes", node["class"])
        else:
            self.find("addresses", node["name"])
            if selector.label and (selector.name, selector.label) not in self._labels:
                node["label"].fail(
                    f"address {node['name'].shown} has no label {node['label'].shown}", "dangling_reference"
                )
        if node["disabled"].flag():
            node["disabled"].note("this is left out of its group, though perfSONAR hosts ignore the key and test it")
            return None
        return selector

    def _check_task(self, task: Node) -> None:
        task.expect_keys(_TASK_KEYS)
        self.find("groups", task["group"])
        self.find("tests", task["test"]).expect_keys(("type", "spec"))
        if task["schedule"]:
            self.find("schedules", task["schedule"])
        for section in ("archives", "subtasks"):
            self._check_all(section, task[section])
        task.note_keys(["priority"], ONLY_PERFSONAR)
        note_meta(task, "display-name")

    def _note_unused(self) -> None:
        for section, text in {
            "archives": "Meshglass sends nothing to an archive. Add its own to each perfSONAR host's archives.d",
            "contexts": "Meshglass agents run no test in a context; only perfSONAR hosts do",
            "subtasks": "subtasks are not run or shown",
        }.items():
            for entry in self.sections[section].values():
                entry.note(text)
        for key in ("group", "test", "schedule"):
            used = {task[key].value for task in self.sections["tasks"].values()}
            for name, entry in self.sections[f"{key}s"].items():
                if name not in used:
                    entry.note("no task uses this")
                elif key != "group":
                    note_meta(entry)


def _as_selector(node: Node) -> Selector:
    if node["class"] and not node["name"]:
        node.expect_keys(("class", "disabled"))
        return Selector(None, None, node["class"].text())
    node.expect_keys(("name", "label", "disabled"))
    return Selector(node["name"].text(), node["label"].text("") or None, None)


def address_problem(address: str) -> str | None:
    parsed = literal(address)
    if parsed is None:
        if is_host_name(address):
            return None
        if address != address.strip():
            return "has a space at its start or end. Remove that"
        return "is not a host name or an IP address. Write it with no scheme, port or brackets"
    if parsed.is_unspecified or parsed.is_multicast or "%" in address or getattr(parsed, "ipv4_mapped", None):
        return "is not the plain unicast address of one host"
    return None


def read_address(node: Node) -> str:
    if problem := address_problem(node.text()):
        node.fail(f"{node.shown} {problem}", "invalid_address")
    return node.text()


def shown(node: Node, key: str) -> str:
    """Text from `_meta`, which may hold anything."""
    meta = node["_meta"].value
    value = meta.get(key) if isinstance(meta, dict) else None
    return str(value).strip() if isinstance(value, str | int) else ""


def read_location(node: Node) -> Location | None:
    given = node.value if isinstance(node.value, dict) else {}
    location = stated_location(given.get("latitude"), given.get("longitude"))
    if node.value and not location:
        node.note("this has no usable latitude and longitude, so it has no effect")
    return location


def note_meta(node: Node, *used: str) -> None:
    if isinstance(meta := node["_meta"].value, dict):
        node["_meta"].note_keys([key for key in meta if key not in used], UNSHOWN)
