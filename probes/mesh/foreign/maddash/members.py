"""A maddash.yaml's members: their variables, and the hosts that they become."""

import re
from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass, field

from probes.addresses import canonical, ip_version_of, is_host_name, is_loopback, literal
from probes.mesh.foreign.maddash.boards import their_name
from probes.mesh.foreign.maddash.fields import Field
from probes.mesh.foreign.maddash.ranges import UntranslatableError
from probes.mesh.foreign.names import as_label, as_name
from probes.mesh.foreign.translation import Entry, Translation
from probes.mesh.hostreader import MAX_HOSTS
from probes.mesh.maddashreader import LONGEST_TEXT

_VARIABLE = re.compile(r"%(row|col)(?:\.(map\.)?([\w-]{1,100}))?")
_LONGEST_VALUE = 300  # in a command


@dataclass
class Member:
    id: str
    properties: dict[str, str] = field(default_factory=dict)
    map: dict[str, dict[str, str]] = field(default_factory=dict)

    @property
    def label(self) -> str:
        return self.properties.get("label") or self.id

    def towards(self, other: "Member") -> dict[str, str]:
        return self.map.get(other.id, self.map.get("default", {}))

    def goes_by(self, address: str, other: "Member") -> bool:
        return address == self.id or address in self.properties.values() or address in self.towards(other).values()


def read_members(section: Field) -> dict[str, Member]:
    def texts(entries: dict[str, Field]) -> dict[str, str]:
        plain = {key: value.text("") for key, value in entries.items() if not isinstance(value.data, dict | list)}
        for key in entries.keys() - plain.keys():
            entries[key].warn("a property is one value, so this has no effect")
        return plain

    members = {}
    for item in section.items():
        name = item["id"].text()
        properties = {key: one for key, one in item.entries().items() if key not in ("id", "map", "added_by_psconfig")}
        by_other_end = {other: texts(one.entries()) for other, one in item["map"].entries().items()}
        members[name] = Member(name, texts(properties), by_other_end)
    return members


def expand(text: str, row: Member, column: Member) -> str:
    def value(match: re.Match[str]) -> str:
        member, other = (row, column) if match[1] == "row" else (column, row)
        if match[3] is None:
            return member.id[:_LONGEST_VALUE]
        # A dash may be part of the property's name, or of the text after it.
        properties, name = member.towards(other) if match[2] else member.properties, match[3]
        while name not in properties and "-" in name:
            name = name.rpartition("-")[0]
        return properties.get(name, "")[:_LONGEST_VALUE] + match[3][len(name) :]

    return _VARIABLE.sub(value, text)


def is_address(text: str) -> bool:
    if (parsed := literal(text)) is None:
        return is_host_name(text)
    return not (parsed.is_unspecified or parsed.is_multicast or "%" in text or parsed.version != ip_version_of(text))


def own_addresses(host: Entry) -> list[str]:
    written = (host.get(key) or [] for key in ("address", "address6"))
    return [address for one in written for address in ([one] if isinstance(one, str) else one)]


def _is_other_family(host: Entry, address: str) -> bool:
    """Whether the host has one literal address, and this is one of the family that it lacks."""
    own = own_addresses(host)
    alike = len(own) == 1 and is_loopback(own[0]) == is_loopback(address)
    return alike and {ip_version_of(own[0]), ip_version_of(address)} == {4, 6}


class Hosts:
    """A member has a host for each address that grids test it by, since those may be different interfaces."""

    def __init__(self, into: Translation) -> None:
        self._into = into
        self._by_address: dict[str, list[str]] = defaultdict(list)
        for name, host in into.hosts.items():
            for address in [*own_addresses(host), *host.get("aliases", [])]:
                self._by_address[canonical(address)].append(name)

    def of(self, member: Member, addresses: list[str], taken: Collection[str]) -> str:
        """`taken` holds the hosts of the grid's other members."""
        known = [name for address in addresses for name in self._by_address[canonical(address)] if name not in taken]
        namesake = self._into.hosts.get(member.id)
        if not known and namesake and member.id not in taken and _is_other_family(namesake, addresses[0]):
            known = [member.id]
        name = member.id if member.id in known else known[0] if known else self._add(member, addresses[0])
        host = self._into.hosts[name]
        for address in addresses:
            if name not in (holders := self._by_address[canonical(address)]):
                holders.append(name)
                if _is_other_family(host, address):
                    host["address"] = [*own_addresses(host), address]
                    host.pop("address6", None)
                elif address not in own_addresses(host):
                    host["aliases"] = [*host.get("aliases", []), address]
        self._describe(name, member)
        return name

    def _add(self, member: Member, address: str) -> str:
        hosts = self._into.hosts
        if len(hosts) >= MAX_HOSTS:
            raise UntranslatableError(f"a mesh may have {MAX_HOSTS:,} hosts at most")
        is_first = as_name(member.id) not in hosts
        name = as_name(member.id if is_first else f"{member.id} ({address})", hosts)
        hosts[name] = {"address": address} | ({} if is_loopback(address) else {"agent": "perfsonar"})
        if (label := as_label(member.label)) and label != name:
            hosts[name]["label"] = label
        if is_first and name != member.id:
            self._into.maddash.setdefault("members", {})[name] = {"id": their_name(member.id)}
        return name

    def _describe(self, name: str, member: Member) -> None:
        if label := as_label(member.properties.get("label", "")):
            self._into.hosts[name]["label"] = label
        shown = {
            key.lower(): value[:LONGEST_TEXT]
            for key, value in member.properties.items()
            if re.fullmatch(r"[\w.-]{1,100}", key) and key.lower() not in ("label", "id", "map")
        }
        if shown:
            self._into.maddash.setdefault("members", {}).setdefault(name, {}).update(shown)
