"""Checks of one incident, or of all that are open."""

from collections import Counter
from collections.abc import Iterable
from datetime import UTC, datetime

from django.conf import settings
from django.db.models import Exists, OuterRef, Q

from alerts.delivery.wording import diagnosed
from alerts.grids.cells import Cell, NotFound
from alerts.health.parts import correlator
from alerts.incidents.leads import can_say_more
from alerts.incidents.models import Incident, Member, Severity, rank
from alerts.incidents.report import report
from alerts.monitoring.perfdata import perfdata, plugin_output
from alerts.monitoring.question import Answer, Question, Word, badness, worst
from alerts.monitoring.selecting import chosen_paths
from probes.centre.catalog import Catalog
from probes.text import plural
from probes.units import format_seconds

_MOST_LISTED = 20
_MOST_MERGES = 20


def check_incidents(catalog: Catalog, question: Question, now: float) -> Answer:
    moment = datetime.fromtimestamp(now, UTC)
    if question.incident is None:
        word, summary, items, details = _about_open(catalog, question, moment)
    else:
        word, summary, items, details = _about_one(question.incident, question, moment)
    if (grouping := correlator(moment)).word != "OK":
        word, summary = worst([word, question.missing]), f"Out of date: {grouping.text}. Last known: {summary}"
    return Answer(word, plugin_output(word, summary, items, details)).marked(catalog.mesh.simulated)


def known_causes(catalog: Catalog, cells: Iterable[Cell]) -> dict[tuple[int, str], str]:
    """By series and grid. One query, and none while all is well."""
    bad = [cell for cell in cells if cell.state in ("warning", "critical", "failed")]
    if not bad or not can_say_more(catalog.mesh, (cell.grid.name for cell in bad)):
        return {}
    members = Member.objects.filter(series__in={cell.series.id for cell in bad}, left=None, incident__scope="finding")
    rows = members.values_list("series", "grid", "incident", "incident__summary")
    return {(series, grid): f"{summary} (incident {number})" for series, grid, number, summary in rows}


def _word(incident: Incident, question: Question) -> Word:
    if incident.state != Incident.State.OPEN:
        return "OK"
    if incident.in_maintenance and question.maintenance:
        return question.maintenance
    if incident.acknowledged and question.acknowledged:
        return question.acknowledged
    words: dict[str, Word] = {"warning": "WARNING", "critical": "CRITICAL"}
    return words.get(incident.severity, question.missing)


def _sentence(incident: Incident, now: datetime) -> str:
    if incident.closed:
        notes = [f"{incident.state} at {incident.closed:%Y-%m-%d %H:%M} UTC"]
    else:
        marks = {
            f"for {format_seconds(max(0, round((now - incident.since).total_seconds())))}": True,
            "in maintenance": incident.in_maintenance,
            "flapping": incident.flapping,
            f"acknowledged by {incident.acknowledged_by}": incident.acknowledged,
            f"owner {incident.owner}": incident.owner,
        }
        notes = [note for note, holds in marks.items() if holds]
    return f"#{incident.id} {incident.summary.rstrip('.')} ({', '.join(notes)})"


def _about_one(number: int, question: Question, now: datetime) -> tuple[Word, str, list[str], list[str]]:
    if (incident := Incident.objects.filter(pk=number).first()) is None:
        raise NotFound(f"there is no incident {number}")
    for _ in range(_MOST_MERGES):
        if incident.state != Incident.State.MERGED or incident.merged_into is None:
            break
        incident = incident.merged_into
    summary = ("" if incident.id == number else f"#{number} is now part of ") + _sentence(incident, now)
    told, is_open = report(incident), incident.state == Incident.State.OPEN
    details = [f"{one.state.upper()} {one.grid}, {one.source} to {one.dest}: {one.reason}" for one in told.worst]
    details[:0] = [f"{name}: {text}" for name, text in diagnosed(told).items()]
    pages = [told.page, *([told.diagnosis.page] if told.diagnosis else [])] if settings.PUBLIC_URL else []
    links = [settings.PUBLIC_URL + page for page in pages] + ([told.ticket] if told.ticket else [])
    items = [perfdata("paths", incident.paths if is_open else 0, minimum=0)]
    return _word(incident, question), summary, items, links + (details if is_open else [])


def _about_open(catalog: Catalog, question: Question, now: datetime) -> tuple[Word, str, list[str], list[str]]:
    chosen_paths(catalog, question)
    narrowed = Q()
    if question.grid is not None:
        narrowed &= Q(grids__contains=[question.grid])
    if question.site is not None:
        narrowed &= Q(sites__contains=[question.site])
    if (host := question.host) is not None:
        # Another host's death is not this one's incident, though it takes some of its paths.
        members = Member.objects.filter(Q(series__source=host) | Q(series__dest=host), incident=OuterRef("pk"))
        narrowed &= Q(hosts__contains=[host]) | Q(
            Q(Exists(members.filter(left=None))) | Q(ends__contains=[host]), hosts=[]
        )
    incidents = Incident.objects.open().defer("worst", "diagnosis", "ends")
    found = [(_word(one, question), one) for one in incidents.filter(narrowed and narrowed | Q(scope="monitor"))]
    found.sort(key=lambda pair: (-badness(pair[0]), -rank(pair[1].severity), -pair[1].paths, pair[1].id))

    named = (("in", question.grid), ("of", question.host), ("at site", question.site))
    scope = "".join(f" {how} {name}" for how, name in named if name)
    summary = f"{plural(len(found), 'open incident')}{scope}" if found else f"no open incidents{scope}"
    if found:
        summary += f"{': ' if len(found) == 1 else '; worst '}{_sentence(found[0][1], now)}"
    counts = Counter(one.severity for _, one in found)
    figures = {"open": len(found)} | {severity: counts[severity] for severity in reversed(Severity.values)}
    figures["acknowledged"] = sum(one.acknowledged is not None for _, one in found)
    details = [
        f"{one.severity.upper()} {_sentence(one, now)}"
        + (settings.PUBLIC_URL and f" {settings.PUBLIC_URL}/incidents/{one.id}")
        for _, one in found[:_MOST_LISTED]
    ]
    items = [perfdata(name, count, minimum=0) for name, count in figures.items()]
    return found[0][0] if found else "OK", summary, items, details
