"""What people call hops and links. Findings hold addresses, and are named as they are shown."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field

from msgspec.structs import replace

from alerts.diagnosis.finding import Finding, Link

_ADDRESS = re.compile(
    r"(?<![\w.:])(?:\d{1,3}(?:\.\d{1,3}){3}|[0-9a-f]{0,4}(?::[0-9a-f]{0,4}){1,6}:[0-9a-f]{1,4})(?!\w)"
)


@dataclass(frozen=True)
class Names:
    hops: Mapping[str, str] = field(default_factory=dict)  # by address; addresses with one name are one router
    links: Mapping[Link, str] = field(default_factory=dict)

    def hop(self, address: str | None) -> str:
        return self.hops.get(address, address) if address else "a silent hop"

    def link(self, link: Link) -> str:
        return self.links.get(link) or f"{self.hop(link.start)} → {self.hop(link.end)}"

    def in_text(self, text: str) -> str:
        return _ADDRESS.sub(lambda found: self.hop(found[0]), text)

    def in_finding(self, finding: Finding) -> Finding:
        """Its words only: `suspects` stay addresses."""
        return replace(
            finding,
            summary=self.in_text(finding.summary),
            evidence=list(map(self.in_text, finding.evidence)),
            against=list(map(self.in_text, finding.against)),
            also_changed=list(map(self.in_text, finding.also_changed)),
            next_step=self.in_text(finding.next_step),
        )
