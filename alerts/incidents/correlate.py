"""A pass: read what is wrong, group it, and store the incidents, in one transaction. Only the tables carry on."""

from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime, timedelta
from typing import NamedTuple

import msgspec
from django.db import transaction
from django.db.models import F, Q
from django.forms.models import model_to_dict

from alerts.diagnosis.finding import Link
from alerts.garbage import collector_paused
from alerts.grids import explain
from alerts.grids.cells import Cell
from alerts.incidents.diagnoses import read_diagnoses
from alerts.incidents.evidence import Past, Return, gather
from alerts.incidents.grouping import Group, regroup
from alerts.incidents.life import Step, close, moment, remember_peak
from alerts.incidents.models import Event, Incident, Member, Pass
from alerts.incidents.report import Example
from alerts.incidents.troubles import Evidence, Key, Scope
from probes.centre.catalog import Catalog, current_catalog
from probes.centre.locks import Lock, hold, try_to_hold

KEEP = timedelta(days=400)

_AWAY_S = 60  # with no pass for so long, the centre was down
_RETURNS_MATTER = timedelta(days=7)
_REWORD_S = 30
_BATCH = 2000


class _Stay(NamedTuple):
    id: int
    incident: int
    joined: datetime
    left: datetime | None


@collector_paused()
def correlate(now: datetime, due_s: float = _AWAY_S) -> None:
    """`due_s` is the longest that the caller leaves between two passes while nothing is down."""
    with transaction.atomic():
        hold(Lock.MESH, shared=True)
        if not try_to_hold(Lock.INCIDENTS):
            return
        last = Pass.objects.first() or Pass(time=now, running_since=now)
        catalog, incidents = current_catalog(), Incident.objects.open().in_bulk()
        # Where tests are quick, a shorter absence is enough to turn every cell stale.
        harmless_s = min((grid.stale_after_s / 2 for grid in catalog.mesh.grids.values()), default=_AWAY_S)
        if (now - last.time).total_seconds() > min(_AWAY_S, max(due_s, harmless_s)):
            last.running_since = now
        stays = _stays(incidents)
        evidence, cells = gather(catalog, _past(last, stays), now.timestamp())
        groups, homes = _groups(incidents, stays, now)
        diagnoses = read_diagnoses(catalog, evidence.shape, [g.finding for g in groups if g.finding], now)
        for group in groups:
            group.finding = diagnoses.heirs.get(group.finding or 0, group.finding)
        _follow_edits(catalog, evidence, stays, homes)
        groups = regroup(evidence, diagnoses, groups, homes)

        before = {number: model_to_dict(incident) for number, incident in incidents.items()}
        rows = {group: incidents.get(group.id or 0) or Incident(opened=now) for group in groups}
        steps = [Step(rows[group], group, evidence, diagnoses) for group in groups if not group.merged_into]
        for step in steps:
            step.take()
        due = int(now.timestamp() // _REWORD_S) != int(last.time.timestamp() // _REWORD_S)
        changed = [step for step in steps if due or before.get(step.incident.id) != model_to_dict(step.incident)]
        _give_examples(changed, cells, catalog, now)
        Incident.objects.bulk_create([row for row in rows.values() if row.id is None], _BATCH)
        events = [event for step in steps for event in step.events]
        for group in groups:
            if group.merged_into:
                events += _merge(rows[group], rows[group.merged_into], now)
        for row in rows.values():
            if fields := [name for name, was in before.get(row.id, {}).items() if row.serializable_value(name) != was]:
                row.save(update_fields=fields)
        Event.objects.bulk_create(events, _BATCH)
        _move_members(rows, stays, now)

        last.time = now
        if evidence.blind_since is not None:
            last.blind_until = now
        if evidence.is_deaf:
            last.deaf_until = now
        last.save()


def expire(now: datetime) -> None:
    Incident.objects.filter(closed__lt=now - KEEP).delete()


def _stays(incidents: Iterable[int]) -> dict[Key, list[_Stay]]:
    """Each cell's stays in open incidents, the latest last."""
    stays: dict[Key, list[_Stay]] = {}
    members = Member.objects.filter(incident__in=list(incidents)).order_by(F("left").asc(nulls_last=True))
    for series, grid, *stay in members.values_list("series", "grid", *_Stay._fields):
        stays.setdefault(Key(series, grid), []).append(_Stay(*stay))
    return stays


def _past(last: Pass, stays: Mapping[Key, Sequence[_Stay]]) -> Past:
    recent = Q(closed__isnull=True) | Q(closed__gt=last.time - _RETURNS_MATTER, state=Incident.State.RESOLVED)
    returns: dict[str, Return | None] = {}
    hosts_away = Incident.objects.filter(recent, scope=Scope.HOST).order_by("id")
    for hosts, since, lapsed in hosts_away.values_list("hosts", "since", "lapsed"):
        returns |= dict.fromkeys(hosts, Return(since.timestamp(), lapsed.timestamp()) if lapsed else None)
    return Past(
        members=[key for key, its in stays.items() if its[-1].left is None],
        away={host for host, away in returns.items() if not away},
        returns={host: away for host, away in returns.items() if away},
        running_since=last.running_since.timestamp(),
        blind_until=last.blind_until.timestamp() if last.blind_until else 0,
        deaf_until=last.deaf_until.timestamp() if last.deaf_until else 0,
        was_blind=last.blind_until == last.time,
    )


def _groups(
    incidents: Mapping[int, Incident], stays: Mapping[Key, Sequence[_Stay]], now: datetime
) -> tuple[list[Group], dict[Key, tuple[Group, float | None]]]:
    groups = {
        number: Group(
            scope=Scope(incident.scope),
            since=incident.since.timestamp(),
            hosts=frozenset(incident.hosts),
            grids=frozenset(incident.cause_grids),
            cause_seen=(incident.lapsed or now).timestamp(),
            id=number,
            announced=incident.announced is not None,
            handled=bool(incident.owner or incident.ticket),
            finding=(incident.diagnosis or {}).get("finding"),
            suspects=msgspec.convert((incident.diagnosis or {}).get("suspects", []), frozenset[Link]),
        )
        for number, incident in incidents.items()
    }
    latest = ((key, its[-1]) for key, its in stays.items())
    homes = {key: (groups[stay.incident], None if stay.left else stay.joined.timestamp()) for key, stay in latest}
    return list(groups.values()), homes


def _follow_edits(
    catalog: Catalog,
    evidence: Evidence,
    stays: Mapping[Key, Sequence[_Stay]],
    homes: dict[Key, tuple[Group, float | None]],
) -> None:
    """A cell that an edit of the mesh took away has not recovered, and one that takes its place is no news."""
    unmeasured, vacated = set(evidence.unmeasured), {}
    last_left: dict[Group, datetime] = {}
    for key, home in homes.items():
        group, left = home[0], stays[key][-1].left
        if left is None and group.scope is not Scope.PATHS:
            continue
        series, grid = catalog.series[key.series], catalog.mesh.grids.get(key.grid)
        removed = not (series.active and grid and grid.test == series.test)
        if removed and group.scope is Scope.PATHS:
            vacated[series.source, series.dest] = home
        if left and left >= last_left.get(group, left):
            so_far = group.withdrawn or left != last_left.get(group)
            group.withdrawn = so_far and (removed or (series.test, series.source, series.dest) in unmeasured)
            last_left[group] = left
    for trouble in evidence.troubles if vacated else ():
        if trouble.key not in homes and trouble.ends in vacated:
            homes[trouble.key] = vacated[trouble.ends]


def _give_examples(steps: Sequence[Step], cells: Mapping[Key, Cell], catalog: Catalog, now: datetime) -> None:
    worst = {step: step.worst(cells) for step in steps if step.incident.paths and not step.incident.closed}
    reasons = iter(explain.reasons([cell for some in worst.values() for cell in some], catalog, now.timestamp()))
    for step, some in worst.items():
        examples = [Example(c.grid.name, c.series.source, c.series.dest, c.state, next(reasons)) for c in some]
        step.incident.worst = msgspec.to_builtins(examples) or step.incident.worst
        remember_peak(step.incident)


def _merge(incident: Incident, into: Incident, now: datetime) -> list[Event]:
    close(incident, Incident.State.MERGED, now)
    incident.merged_into = into
    into.owner, into.ticket = into.owner or incident.owner, into.ticket or incident.ticket
    into.findings = list(dict.fromkeys(into.findings + incident.findings))
    told, kind = incident.announced is not None, Event.Kind.MERGED
    events = [Event(incident=incident, time=now, kind=kind, text=f"Part of incident {into.id}.", to_deliver=told)]
    if told:
        text = f"Incident {incident.id} proved to be part of this one."
        events.append(Event(incident=into, time=now, kind=Event.Kind.CHANGED, text=text))
    return events


def _move_members(rows: Mapping[Group, Incident], stays: Mapping[Key, Sequence[_Stay]], now: datetime) -> None:
    places = {key: (row.id, trouble) for group, row in rows.items() for key, trouble in group.troubles.items()}
    current = {key: its[-1] for key, its in stays.items() if its[-1].left is None}
    leaving = [stay.id for key, stay in current.items() if key not in places or places[key][0] != stay.incident]
    if leaving:
        Member.objects.filter(id__in=leaving).update(left=now)
    joining = [
        Member(
            incident_id=number,
            series_id=key.series,
            grid=key.grid,
            joined=current[key].joined if key in current else moment(trouble.since),
        )
        for key, (number, trouble) in places.items()
        if key not in current or current[key].incident != number
    ]
    again = ["incident", "series", "grid"]
    Member.objects.bulk_create(joining, _BATCH, update_conflicts=True, unique_fields=again, update_fields=["left"])
