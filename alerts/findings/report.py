"""A stored finding as plain data, with people's names for its hops and links."""

from datetime import datetime
from typing import Literal

from msgspec.structs import asdict

from alerts.cells import NotFound
from alerts.diagnosis.finding import Finding
from alerts.diagnosis.names import Names
from alerts.findings.life import OLDER
from alerts.findings.models import StoredFinding


class FindingReport(Finding, frozen=True, kw_only=True):
    id: int
    state: Literal["open", "closed", "merged"]
    opened: datetime
    changed: datetime
    closed: datetime | None
    merged_into: int | None
    may_be_older: bool  # than `since`, which is only that of the oldest results examined
    suspect_names: list[str]  # one for each of `suspects`
    page: str


def find(number: int) -> StoredFinding:
    if not 0 < number < 2**63 or not (found := StoredFinding.objects.filter(pk=number).first()):
        raise NotFound(f"there is no finding {number}")
    return found


def report(stored: StoredFinding, names: Names) -> FindingReport:
    finding = stored.finding
    return FindingReport(
        **asdict(names.in_finding(finding)),
        id=stored.id,
        state="merged" if stored.merged_into_id else "closed" if stored.closed else "open",
        opened=stored.opened,
        changed=stored.changed,
        closed=stored.closed,
        merged_into=stored.merged_into_id,
        may_be_older=OLDER in finding.evidence,
        suspect_names=[names.link(link) for link in finding.suspects],
        page=f"/findings/{stored.id}",
    )
