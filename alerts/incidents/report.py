"""An incident as plain data, for the API, pages, checks and notices alike."""

from datetime import datetime, timedelta
from typing import Any
from urllib.parse import quote, urlencode

import msgspec
from msgspec import Struct

from alerts.diagnosis.finding import Link
from alerts.incidents.models import Incident

_BEFORE = timedelta(hours=1)


class Example(Struct, frozen=True):
    """One of the worst cells."""

    grid: str
    source: str
    dest: str
    state: str
    reason: str


class Diagnosis(Struct, frozen=True, kw_only=True):
    """The gist of the finding that gives the cause, with people's names for hops and links."""

    finding: int
    summary: str
    place: str
    suspects: list[Link]  # the first few, as addresses
    confidence: float | None
    evidence: list[str]
    against: list[str]
    cost: str | None
    next_step: str
    page: str  # from the root of the site
    topology: str


class Report(Struct, frozen=True, kw_only=True):
    id: int
    state: str
    severity: str
    scope: str
    summary: str  # what and where, in a line
    since: datetime
    opened: datetime
    closed: datetime | None
    merged_into: int | None
    hosts: list[str]
    sites: list[str]
    grids: list[str]
    paths: int
    worst: list[Example]
    flapping: bool
    in_maintenance: bool
    owner: str
    ticket: str
    acknowledged: datetime | None
    acknowledged_by: str
    acknowledgement_note: str = ""
    findings: list[int] = []
    cause: str | None = None
    diagnosis: Diagnosis | None = None
    page: str  # both from the root of the site
    graph: str | None


def report(incident: Incident) -> Report:
    worst = msgspec.convert(incident.worst, list[Example])
    derived: dict[str, Any] = {
        "worst": worst,
        "cause": incident.cause or None,
        "diagnosis": msgspec.convert(incident.diagnosis, Diagnosis) if incident.diagnosis else None,
        "merged_into": incident.merged_into_id,
        "page": f"/incidents/{incident.id}",
    }
    stored = {name: getattr(incident, name) for name in Report.__struct_fields__ if name not in (*derived, "graph")}
    return Report(**stored | derived, graph=graph_link(worst[0], incident) if worst else None)


def graph_link(example: Example, incident: Incident) -> str:
    """While the incident is open, the graph runs up to the present."""
    query = {"grid": example.grid, "start": f"{incident.since - _BEFORE:%Y-%m-%dT%H:%M:%SZ}"}
    if incident.closed:
        query["end"] = f"{incident.closed + _BEFORE:%Y-%m-%dT%H:%M:%SZ}"
    return f"/pairs/{quote(example.source, safe='')}/{quote(example.dest, safe='')}?{urlencode(query)}"
