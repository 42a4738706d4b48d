"""What stands beside the grids: incidents in brief, and whether anything is looking for them."""

import hashlib
from datetime import UTC, datetime, timedelta
from functools import cache
from pathlib import Path
from typing import Any

from django.conf import settings
from django.db.models import Count, Q, TextField, Value
from django.db.models.expressions import RawSQL
from django.db.models.functions import Concat

from alerts.incidents import search
from alerts.incidents.models import Event, Incident, IncidentQuerySet, Member, Severity
from dashboard.api.incidents import freshness
from dashboard.boards.choice import Choice
from probes.centre.catalog import Catalog
from probes.version import __version__

MOST_LISTED = 30
_MOST_RESOLVED = 5
_MOST_MARKED = 300
_LONGEST_NOTE = 200
_OVERNIGHT = timedelta(hours=12)
_FIELDS = (
    *("id", "state", "severity", "summary", "since", "opened", "closed", "paths", "flapping", "in_maintenance"),
    *("owner", "ticket", "acknowledged", "acknowledged_by", "acknowledgement_note"),
)
# As SQL, because the ORM takes a millisecond to compile each CASE, and every wall asks every few seconds.
_WORST_FIRST = RawSQL("array_position(%s::text[], severity)", [Severity.values]).desc()
_UNTAKEN_FIRST = RawSQL("acknowledged IS NOT NULL", []).asc()


@cache
def _release() -> str:
    """Changes with the scripts and styles, so that an open page knows to load them again."""
    files = sorted(
        path for kind in ("js", "css") for path in Path(settings.STATICFILES_DIRS[0], kind).rglob(f"*.{kind}")
    )
    return hashlib.blake2b(b"".join([__version__.encode(), *map(Path.read_bytes, files)]), digest_size=6).hexdigest()


def _concerning(choice: Choice) -> IncidentQuerySet:
    every = search.in_state("all")
    return every if choice.whole_mesh else every.filter(Q(grids__has_any_keys=choice.grids) | Q(scope="monitor"))


def _brief(incident: Incident) -> dict[str, Any]:
    note = incident.acknowledgement_note
    return {name: getattr(incident, name) for name in _FIELDS} | {
        "acknowledgement_note": note if len(note) <= _LONGEST_NOTE else f"{note[:_LONGEST_NOTE]}…",
        "page": f"/incidents/{incident.id}",
        "diagnosis": incident.diagnosis and {key: incident.diagnosis[key] for key in ("finding", "page", "topology")},
    }


def _wind_back(incidents: list[Incident], at: datetime) -> None:
    """Who had each at that moment, and how many paths. The summary and the severity stay the last that it had."""
    by_id = {incident.id: incident for incident in incidents}
    staying = Member.objects.filter(Q(left=None) | Q(left__gt=at), incident__in=by_id, joined__lte=at)
    ends = Concat("series__source", Value("/"), "series__dest", output_field=TextField())
    paths = dict(staying.values_list("incident").annotate(paths=Count(ends, distinct=True)))
    for one in incidents:
        one.state, one.closed, one.paths = Incident.State.OPEN, None, paths.get(one.id, 0)
        one.owner, one.ticket, one.flapping, one.in_maintenance = "", "", False, False
        one.forget_acknowledgement()
    for event in Event.objects.filter(incident__in=by_id, time__lte=at).order_by("time", "id"):
        one = by_id[event.incident_id]
        match event.kind:
            case Event.Kind.ACKNOWLEDGED:
                one.acknowledged, one.acknowledged_by, one.acknowledgement_note = event.time, event.by, event.text
                one.owner = one.owner or event.by
            case Event.Kind.UNACKNOWLEDGED:
                one.forget_acknowledgement()
            case Event.Kind.ASSIGNED:
                one.owner = event.text
            case Event.Kind.TICKET:
                one.ticket = event.text


def news(catalog: Catalog, choice: Choice, now: float, at: float | None) -> dict[str, Any]:
    ours, moment = _concerning(choice).only(*_FIELDS, "diagnosis"), datetime.fromtimestamp(at or now, UTC)
    going_on = ours.open() if at is None else ours.filter(Q(closed=None) | Q(closed__gt=moment), opened__lte=moment)
    listed = list(going_on.order_by("in_maintenance", _UNTAKEN_FIRST, _WORST_FIRST, "-paths", "-id")[:MOST_LISTED])
    if at is not None:
        _wind_back(listed, moment)
    over = ours.filter(state=Incident.State.RESOLVED, closed__range=(moment - _OVERNIGHT, moment)).order_by("-closed")
    resolved = list(over[:_MOST_RESOLVED])
    total = len(listed) if len(listed) < MOST_LISTED else going_on.count()
    return freshness(datetime.fromtimestamp(now, UTC)) | {
        "now": now,
        "release": f"{_release()}{'-simulated' if catalog.mesh.simulated else ''}",
        "title": choice.title,
        "missing": choice.missing,
        "incidents": list(map(_brief, listed)),
        "total": total,
        "elsewhere": 0 if at or choice.whole_mesh else max(0, Incident.objects.open().count() - total),
        "resolved": list(map(_brief, resolved)),
        "resolved_total": len(resolved) if len(resolved) < _MOST_RESOLVED else over.count(),
    }


def marks(choice: Choice, start: datetime, end: datetime) -> list[dict[str, Any]]:
    """For the time slider: the worst incidents between two times."""
    found = search.overlapping(_concerning(choice), start, end).order_by(_WORST_FIRST, "-most_paths")
    return [dict(row) for row in found.values("opened", "closed", "severity", "summary")[:_MOST_MARKED]]
