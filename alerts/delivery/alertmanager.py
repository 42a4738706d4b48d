"""Alertmanager's v2 API. It knows an alert by its labels, and forgets one that is not posted again."""

from datetime import datetime, timedelta
from urllib.parse import urlsplit

import msgspec
from django.conf import settings

from alerts.delivery import network
from alerts.delivery.letter import Letter, link
from alerts.delivery.spec import Alertmanager
from alerts.delivery.wording import diagnosed, examples, one_line, word
from alerts.incidents.report import Report

RENEW = timedelta(seconds=60)
_LASTS = timedelta(hours=1)  # long, so that an outage of ours is not announced as a recovery

Labels = dict[str, str]


class Alert(msgspec.Struct, frozen=True, omit_defaults=True, rename="camel"):
    labels: Labels
    annotations: dict[str, str]
    starts_at: datetime
    ends_at: datetime
    generator_url: str = msgspec.field(default="", name="generatorURL")


def labels(spec: Alertmanager, incident: Report) -> Labels:
    """Only what the cause fixes. The lists of grids and sites grow as trouble spreads, so they are annotations."""
    own = {"incident": str(incident.id), "severity": incident.severity, "scope": incident.scope}
    for name, values, fixed in (
        ("host", incident.hosts, incident.scope == "host"),
        ("site", incident.sites, incident.scope in ("host", "finding") or incident.scope.startswith("site")),
        ("grid", incident.grids, incident.scope == "grid"),
    ):
        if fixed and len(values) == 1:
            own[name] = values[0]
    return {"alertname": "MeshglassIncident", **own, **spec.labels}


def alerts(
    incident: Report, current: Labels, outdated: list[Labels], now: datetime, simulated: bool = False
) -> list[Alert]:
    said = diagnosed(incident)
    notes = {
        "summary": "Simulated: " * simulated + one_line(incident.summary),
        "simulated": "true" * simulated,
        "description": "\n".join([*filter(None, [said.get("Cause")]), *examples(incident)]),
        "cause": incident.cause or "",
        "place": said.get("Place", ""),
        "evidence": said.get("Evidence", ""),
        "cost": said.get("Cost to TCP", ""),
        "next_step": said.get("Next step", ""),
        "finding": link(incident.diagnosis.page) if incident.diagnosis else "",
        "state": incident.state,
        "hosts": ", ".join(incident.hosts),
        "sites": ", ".join(incident.sites),
        "grids": ", ".join(incident.grids),
        "paths": str(incident.paths),
        "graph": link(incident.graph) if incident.graph else "",
        "owner": incident.owner,
        "ticket": incident.ticket,
        "acknowledged_by": incident.acknowledged_by if incident.acknowledged else "",
        "in_maintenance": "true" if incident.in_maintenance else "",
        "merged_into": str(incident.merged_into or ""),
    }
    notes = {name: value for name, value in notes.items() if value}
    page = link(incident.page) if settings.PUBLIC_URL else ""
    start = min(incident.since, incident.closed or now, now)
    ends = [*((one, now) for one in outdated), (current, incident.closed or now + _LASTS)]
    return [Alert(one, notes, start, end, page) for one, end in ends]


def test_alert(spec: Alertmanager, letter: Letter) -> Alert:
    words, now = word(letter), letter.items[0].time
    notes = {"summary": words.title, "description": words.lead}
    return Alert({"alertname": "MeshglassTest", **spec.labels}, notes, now, now + timedelta(minutes=2))


def send(spec: Alertmanager, alerts: list[Alert]) -> str:
    parts = urlsplit(spec.url)
    path = parts.path.rstrip("/").removesuffix("/api/v2/alerts") + "/api/v2/alerts"
    return network.post(spec, parts._replace(path=path).geturl(), msgspec.json.encode(alerts), {})
