"""What people call hops and links. Findings hold addresses, and are named as they are shown."""

import ipaddress
import re
import unicodedata
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from typing import NamedTuple

from msgspec import UNSET, Struct, UnsetType
from msgspec import field as key
from msgspec.structs import replace

from alerts.diagnosis.finding import Finding, Link
from probes.errors import MeshglassError
from probes.text import one_line

LONGEST_NAME, MOST_NAMES = 80, 10_000
SILENT = "*"  # a link's end that answers no trace, as traceroute prints it

_A_SILENT_HOP = "a silent hop"
_IPV4 = r"\d{1,3}(?:\.\d{1,3}){3}"
_IPV6 = rf"(?:[0-9A-Fa-f]{{0,4}}:){{2,7}}(?:{_IPV4}|[0-9A-Fa-f]{{1,4}}|(?<=::))"
# A full stop or a colon may follow, but not the rest of a host name or a prefix length.
_HOP = rf"(?<![\w.:-])({_IPV6}|{_IPV4}|{_A_SILENT_HOP})(?!\w|[.-]\w|/\d)"
_HOP_OR_LINK = re.compile(rf"{_HOP}(?: → {_HOP})?")


class Entry(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """A name as the API has it: of the hop at `address`, or of a link, where null is a silent hop."""

    address: str | UnsetType = UNSET
    start: str | UnsetType | None = key(name="from", default=UNSET)
    end: str | UnsetType | None = key(name="to", default=UNSET)
    name: str


class Given(NamedTuple):
    """A name that has been checked. A hop has no `end`."""

    start: str
    end: str
    name: str

    @classmethod
    def of(cls, entry: Entry) -> "Given":
        name = _checked_name(entry.name)
        if entry.address is not UNSET and entry.start is UNSET and entry.end is UNSET:
            return cls(_checked_address(entry.address), "", name)
        if entry.address is not UNSET or entry.start is UNSET or entry.end is UNSET:
            raise MeshglassError("give address for a hop, or both from and to for a link")
        start, end = (SILENT if x is None or x == SILENT else _checked_address(x) for x in (entry.start, entry.end))
        if start == end:
            raise MeshglassError("a link needs two different ends")
        return cls(start, end, name)

    @property
    def link(self) -> Link:
        return Link(*(None if end == SILENT else end for end in (self.start, self.end)))

    @property
    def entry(self) -> Entry:
        if not self.end:
            return Entry(address=self.start, name=self.name)
        return Entry(start=self.link.start, end=self.link.end, name=self.name)

    @property
    def place(self) -> str:
        return f"{self.start} → {self.end}" if self.end else self.start


def _checked_address(text: str) -> str:
    try:
        if "%" not in text:
            return str(ipaddress.ip_address(text.strip()))
    except ValueError:
        pass
    raise MeshglassError(f"'{one_line(text, 60)}' is not an IPv4 or IPv6 address, as a trace shows one")


def _checked_name(text: str) -> str:
    name = " ".join(text.split())
    if len(name) > LONGEST_NAME:
        raise MeshglassError(f"the name is over the limit of {LONGEST_NAME} characters")
    if any(unicodedata.category(c) in ("Cc", "Cf", "Cs") and c not in "\u200c\u200d" for c in name):
        raise MeshglassError("the name holds a control character")
    return name


@lru_cache(maxsize=4096)
def canonical(address: str) -> str:
    """IPv6 has many spellings. What is no address stays as it is."""
    try:
        return str(ipaddress.IPv6Address(address)) if ":" in address else address
    except ValueError:
        return address


@dataclass(frozen=True)
class Names:
    hops: Mapping[str, str] = field(default_factory=dict)  # by address; addresses with one name are one router
    links: Mapping[Link, str] = field(default_factory=dict)

    @classmethod
    def of(cls, given: Iterable[Given]) -> "Names":
        """The last name for a place wins, and an empty one takes it away."""
        named = [one for one in {one.place: one for one in given}.values() if one.name]
        return cls({x.start: x.name for x in named if not x.end}, {x.link: x.name for x in named if x.end})

    def hop(self, address: str | None) -> str:
        return self.hops.get(canonical(address), address) if address else _A_SILENT_HOP

    def given_to(self, link: Link) -> str | None:
        return self.links.get(Link(link.start and canonical(link.start), link.end and canonical(link.end)))

    def link(self, link: Link) -> str:
        return self.given_to(link) or f"{self.hop(link.start)} → {self.hop(link.end)}"

    def in_text(self, text: str) -> str:
        def named(found: re.Match[str]) -> str:
            start, end = (None if hop == _A_SILENT_HOP else hop for hop in found.groups())
            return self.link(Link(start, end)) if found[2] else self.hop(start)

        return _HOP_OR_LINK.sub(named, text)

    def in_finding(self, finding: Finding) -> Finding:
        """Its words only: `suspects` stay addresses."""
        return replace(
            finding,
            summary=self.in_text(finding.summary),
            evidence=list(map(self.in_text, finding.evidence)),
            against=list(map(self.in_text, finding.against)),
            also_changed=list(map(self.in_text, finding.also_changed)),
            cost=finding.cost and self.in_text(finding.cost),
            next_step=self.in_text(finding.next_step),
        )
