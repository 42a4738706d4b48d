"""A period's incidents: how many, why, where and for how long."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from datetime import datetime
from statistics import median
from typing import Any

from django.db.models import Q

from alerts.incidents.correlate import KEEP
from alerts.incidents.gist import CAUSES
from alerts.incidents.models import Incident
from alerts.incidents.search import touching
from dashboard.reports.periods import midnight
from dashboard.reports.report import MOST_LISTED, NOT_MEASURED, Cell, Contents, Table, figure
from dashboard.reports.scope import Scope
from dashboard.reports.timelines import seconds, union
from probes.errors import MeshglassError
from probes.storage.uptime import Span
from probes.text import plural
from probes.units import format_seconds

_MOST_INCIDENTS, _MOST_GROUPS = 20_000, 12
_STORED = ("id", "state", "severity", "cause", "summary", "since", "closed", "owner", "ticket")
_FIELDS = (*_STORED, "sites", "paths", "duration_s", "in_period_s", "acknowledged_after_s")
_SEVERITIES = {
    "critical": Cell("✕ Critical", look="badge critical"),
    "warning": Cell("! Warning", look="badge warning"),
    "unknown": Cell("? Unknown", look="badge unknown"),
}


def _length(span_s: float | None) -> str:
    return NOT_MEASURED if span_s is None else format_seconds(round(span_s if span_s < 60 else span_s // 60 * 60))


def _row(incident: Incident, within: Span, now: datetime) -> dict[str, Any]:
    acknowledged = incident.acknowledged and max(0, round((incident.acknowledged - incident.opened).total_seconds()))
    return {name: getattr(incident, name) or None for name in _STORED} | {
        "sites": ", ".join(incident.sites),
        "paths": max(incident.most_paths, incident.paths),
        "duration_s": round(((incident.closed or now) - incident.since).total_seconds()),
        "in_period_s": round(seconds([within])),
        "acknowledged_after_s": acknowledged,
    }


def _cells(row: dict[str, Any]) -> list[Cell]:
    return [
        Cell(row["summary"], link=f"/incidents/{row['id']}"),
        _SEVERITIES[row["severity"]],
        figure(f"{row['since']:%Y-%m-%d %H:%M}"),
        figure(_length(row["duration_s"]), "" if row["closed"] else "still open"),
        figure(f"{row['paths']:,}"),
        figure(_length(row["acknowledged_after_s"])),
        Cell(row["owner"] or "", row["ticket"] or ""),
    ]


def _grouped(what: str, spans: dict[Incident, Span], names: Callable[[Incident], Iterable[str]]) -> Table:
    groups = defaultdict(list)
    for incident, span in spans.items():
        for name in names(incident):
            groups[name].append(span)
    ranked = sorted((-seconds(union(some)), name, len(some)) for name, some in groups.items())
    rows = [[Cell(name), figure(f"{count:,}"), figure(_length(-open_s))] for open_s, name, count in ranked]
    title = f"By {what}" + f", the first {_MOST_GROUPS} of {len(rows):,}" * (len(rows) > _MOST_GROUPS)
    return Table(title, [what.capitalize(), "Incidents", "Time with one open"], rows[:_MOST_GROUPS])


def _headline(totals: dict[str, Any]) -> str:
    if not totals["incidents"]:
        return "No incident is on record."
    severities = ", ".join(f"{totals[name]:,} {name}" for name in _SEVERITIES if totals[name])
    said = f"{plural(totals['incidents'], 'incident')}: {severities}. Still open: {totals['open'] or 'none'}."
    if totals["median_duration_s"] is not None:
        said += f" Those that ended took a median of {_length(totals['median_duration_s'])}."
    return said


def contents(scope: Scope) -> Contents:
    start, end = midnight(scope.period.start), min(scope.now, midnight(scope.period.end))
    chosen = Incident.objects.filter(Q(closed__isnull=True) | Q(closed__gt=start), since__lt=end)
    chosen = touching(chosen, sorted(scope.place)) if scope.question.place else chosen
    chosen = chosen.exclude(state=Incident.State.MERGED).defer("worst", "diagnosis", "peak", "ends", "known_causes")
    if chosen.count() > _MOST_INCIDENTS:
        raise MeshglassError(f"that period holds more than {_MOST_INCIDENTS:,} incidents; ask for a shorter one")
    spans = {
        one: (max(start, one.since).timestamp(), min(end, one.closed or end).timestamp())
        for one in chosen.order_by("since", "id")
    }
    rows = [_row(incident, span, scope.now) for incident, span in spans.items()]
    ended = [row["duration_s"] for row in rows if row["closed"]]
    totals: dict[str, Any] = {name: sum(row["severity"] == name for row in rows) for name in _SEVERITIES}
    totals |= {"incidents": len(rows), "open": len(rows) - len(ended)}
    totals["median_duration_s"] = median(ended) if ended else None
    notes = [
        "Every incident that was open at some time in the period is listed, as it stands now. One that was merged "
        "into another counts there. “Unknown” means that tests failed or results were missing, which says nothing "
        "about the network. The time to acknowledge runs from when the incident was opened."
    ]
    if start < scope.now - KEEP:
        notes.insert(0, f"Incidents are kept for {KEEP.days} days after they end, so older ones are missing.")
    longest = [_cells(row) for row in sorted(rows, key=lambda row: -row["in_period_s"])[:MOST_LISTED]]
    columns = ["Incident", "Severity", "Began, UTC", "Lasted", "Paths", "Acknowledged in", "Owner"]
    tables = [
        Table("The longest first", columns, longest, len(rows) - len(longest)),
        _grouped("cause", spans, lambda one: [CAUSES.get(one.cause, one.cause or "Not diagnosed")]),
        _grouped("site", spans, lambda one: one.sites),
    ]
    return Contents(
        title="Incidents",
        headline=_headline(totals),
        notes=notes,
        fields=_FIELDS,
        rows=rows,
        totals=totals,
        tables=[table for table in tables if table.rows],
    )
