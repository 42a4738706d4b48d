"""Our hosts for a template's addresses."""

from collections.abc import Iterable

from probes.addresses import canonical, ip_version_of, is_loopback
from probes.mesh.foreign.names import as_label, as_name
from probes.mesh.foreign.node import Node
from probes.mesh.foreign.psconfig.template import End, Template, read_address, read_location, shown
from probes.mesh.foreign.translation import Entry, Translation
from probes.mesh.hostreader import MAX_HOSTS
from probes.mesh.locations import format_location
from probes.mesh.maddashreader import LONGEST_TEXT


class Hosts:
    def __init__(self, template: Template, into: Translation) -> None:
        self._template, self._hosts, self._maddash = template, into.hosts, into.maddash
        self._by_address = {canonical(end.address): end for end in reversed(template.addresses.values())}
        self._written: dict[str, str] = {}
        self.names: dict[End, str] = {}

    def of(self, end: End) -> str:
        if end not in self.names:
            self.names[end] = self._add(":".join(end.names), self._entry(end), end.node)
            self._link(self.names[end], end)
        return self.names[end]

    def at(self, address: Node) -> str:
        """The host for an address that a spec writes out, such as a name server's."""
        if address.text() not in self._written:
            known = self._by_address.get(canonical(read_address(address)))
            entry = {"address": address.value, "agent": False}
            self._written[address.value] = self.of(known) if known else self._add(address.value, entry, address)
        return self._written[address.value]

    def add_addresses(self) -> None:
        """Before any label, so that an address keeps its own name. Past the limit, only those in use get a host."""
        ends = [end for end in self._template.addresses.values() if not end.disabled]
        for end in ends if len(self._hosts) + len(ends) <= MAX_HOSTS else ():
            self.of(end)

    def families(self, name: str) -> set[int]:
        host = self._hosts[name]
        version = ip_version_of(host["address"])
        return {version} if version else {4, 6}

    def keep_on_loopback(self, pairs: Iterable[tuple[str, str]], names: Iterable[str], task: Node) -> None:
        """A file must not be able to make the centre's own machine probe or fetch anything beyond itself."""
        local = {name for name in names if is_loopback(self._hosts[name]["address"])}
        for source, dest in pairs if local else ():
            name = source if source in local else dest
            if (source in local) != (dest in local) and "agent" not in self._hosts[name]:
                self._hosts[name]["agent"] = "perfsonar"
                task.note(f"{name} is on loopback but tests beyond it, so it gets an agent only with `--agents`")

    def _link(self, name: str, end: End) -> None:
        """MaDDash's clients put it on the host's label."""
        node = end.node if shown(end.node, "display-url") else end.parent.node
        if not (url := shown(node, "display-url")):
            return
        if url.lower().startswith(("http://", "https://")) and url.isprintable() and len(url) <= LONGEST_TEXT:
            self._maddash.setdefault("members", {}).setdefault(name, {}).setdefault("pstoolkiturl", url)
        else:
            node["_meta"]["display-url"].note("this is not an http or https URL, so it is left out")

    def _entry(self, end: End) -> Entry:
        parent, extra = end.parent, ", ".join(end.names[1:])
        label = shown(end.node, "display-name")
        if extra and not label:
            label = f"{shown(parent.node, 'display-name') or parent.names[0]} ({extra})"
        machine = end.host.path[-1] if end.host else parent.names[0] if extra else ""
        site = shown(end.node, "display-set") or shown(parent.node, "display-set")
        words = {"label": as_label(label), "site": as_label(site), "machine": as_label(machine)}
        entry: Entry = {"address": end.address} | {key: word for key, word in words.items() if word}
        metas = [node["_meta"] for node in (end.node, parent.node, end.host) if isinstance(node["_meta"].value, dict)]
        if location := next(filter(None, (read_location(meta["location"]) for meta in metas)), None):
            entry["location"] = format_location(location)
        if not is_loopback(end.address):
            entry["agent"] = False if end.no_agent else "perfsonar"
        return entry

    def _add(self, wanted: str, entry: Entry, node: Node) -> str:
        """Another template may have the name already: for this address, or for another."""
        others: set[str] = set()
        while (name := as_name(wanted, others)) in self._hosts:
            known = self._hosts[name]
            if canonical(known["address"]) == canonical(entry["address"]):
                if entry.get("agent") and known.get("agent") is False:
                    known["agent"] = entry["agent"]
                known |= {key: value for key, value in entry.items() if key not in known and key != "agent"}
                return name
            others.add(name)
        if len(self._hosts) >= MAX_HOSTS:
            node.fail(f"this takes the mesh past the limit of {MAX_HOSTS:,} hosts", "too_large")
        if others:
            node.note(f"another address has the name '{as_name(wanted)}' already, so this host is named '{name}'")
        self._hosts[name] = {key: value for key, value in entry.items() if (key, value) != ("label", name)}
        return name
