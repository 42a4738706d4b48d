"""A stored finding as plain data, with people's names for its hops and links."""

from datetime import datetime
from typing import Literal

import msgspec
from msgspec.structs import asdict, replace

from alerts.diagnosis.finding import Finding
from alerts.diagnosis.names import Names
from alerts.findings.life import OLDER
from alerts.findings.models import StoredFinding
from alerts.grids.cells import NotFound
from alerts.routers.evidence import Talkers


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
    talkers: Talkers | None = None  # of congestion, for those who may see flows
    talkers_withheld: bool = False


def find(number: int) -> StoredFinding:
    if not 0 < number < 2**63 or not (found := StoredFinding.objects.filter(pk=number).first()):
        raise NotFound(f"there is no finding {number}")
    return found


def report(stored: StoredFinding, names: Names, with_flows: bool = False) -> FindingReport:
    finding = stored.finding
    known = msgspec.convert(stored.talkers, Talkers) if stored.talkers and finding.cause == "congestion" else None
    talkers, named = known if with_flows else None, names.in_finding(finding)
    return FindingReport(
        **asdict(replace(named, evidence=[*named.evidence, str(talkers)]) if talkers else named),
        talkers=talkers,
        talkers_withheld=known is not talkers,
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
