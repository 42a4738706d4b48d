"""One step in an incident's life: what it is now, and whether people should hear of it. It saves nothing."""

import heapq
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime, timedelta

import msgspec

from alerts.grids.cells import Cell
from alerts.incidents.causes import common
from alerts.incidents.gist import gist, headline
from alerts.incidents.grouping import Group
from alerts.incidents.leads import Diagnoses, can_say_more
from alerts.incidents.models import Event, Incident, Severity, rank
from alerts.incidents.summary import describe
from alerts.incidents.troubles import Evidence, Key, Scope, Trouble
from probes.text import plural
from probes.units import format_seconds

Kind = Event.Kind

MOST_EXAMPLES = 5
# Each hold is so many of the test's intervals, but no more than so many seconds.
_QUIET = (1.5, 20)  # with no further path gone bad
_LONGEST = (4, 90)  # however they keep coming
_ROUND_S = 60  # and one interval, in which every other path reports
_WITNESSES = 12  # where so many of a host's paths report sooner, that will do
_RESTART = (1.5, 90)  # an agent may be away for so long
_FOR_HOST = (2.5, 360)  # while a host may be about to prove dead
_FOR_CELLS = (2.5, 150)  # while a finding's cells may be about to confirm it
_FOR_RESULTS = (6, 60)  # a diagnosis needs more results than a cell does
_FOR_DIAGNOSIS_S = 120
_CLEAR = (2, 60)
_MOST_FINDINGS = 50
_PEAK = ("scope", "severity", "summary", "hosts", "sites", "worst")


def moment(time: float) -> datetime:
    return datetime.fromtimestamp(time, UTC)


def take_as_known(incident: Incident) -> None:
    """Getting worse is measured from here."""
    incident.known_severity, incident.known_paths = incident.severity, incident.paths
    incident.known_hosts = len(incident.hosts) if incident.scope == Scope.HOST else 0


def remember_peak(incident: Incident) -> None:
    """Once closed, an incident is described as it was at its worst, not as its last cell was."""
    size = [Scope(incident.scope).strength, rank(incident.severity), incident.paths]
    if not incident.lapsed and size >= incident.peak.get("size", []):
        incident.peak = {"size": size} | {name: getattr(incident, name) for name in _PEAK}
    elif incident.scope == incident.peak.get("scope") == Scope.FINDING:  # the latest account of the place is the best
        incident.peak = incident.peak | {name: getattr(incident, name) for name in ("summary", "hosts", "sites")}


def close(incident: Incident, state: Incident.State, time: datetime) -> None:
    for name in incident.peak.keys() & _PEAK:
        setattr(incident, name, incident.peak[name])
    incident.state, incident.closed, incident.paths = state, time, incident.most_paths
    incident.flapping = incident.in_maintenance = False


class Step:
    def __init__(self, incident: Incident, group: Group, evidence: Evidence, diagnoses: Diagnoses) -> None:
        self.incident, self.events, self._diagnoses = incident, list[Event](), diagnoses
        self._lead = group.lead if group.scope is Scope.FINDING else None
        self._group, self._evidence, self._now = group, evidence, moment(evidence.now)
        self._all = list(group.troubles.values())
        self._live = [trouble for trouble in self._all if not trouble.muted]

    def worst(self, cells: Mapping[Key, Cell]) -> list[Cell]:
        live = (cells[trouble.key] for trouble in self._live)
        bad = (cell for cell in live if cell.measured_state != "ok")
        return heapq.nsmallest(MOST_EXAMPLES, bad, key=lambda cell: (cell.rank, cell.series.id, cell.grid.name))

    def take(self) -> None:
        incident, group = self.incident, self._group
        if group.causes or group.scope is Scope.PATHS:
            incident.lapsed = None
        elif self._evidence.is_sure:
            incident.lapsed = incident.lapsed or self._now
        if group.is_empty:
            may_be_away = group.scope is Scope.HOST and not incident.lapsed
            return None if may_be_away else self._clear()
        incident.clear_since = None
        self._follow_findings()
        self._follow_maintenance()
        if not incident.in_maintenance:
            self._describe()
            self._tell()
        return None

    def _record(self, kind: Kind, text: str, *, deliver: bool = False) -> None:
        self.events.append(Event(incident=self.incident, time=self._now, kind=kind, text=text, to_deliver=deliver))

    def _length(self, hold: tuple[float, float]) -> timedelta:
        shape, (intervals, most_s) = self._evidence.shape, hold
        tests = {trouble.route.test for trouble in self._live}
        every_s = min(map(shape.every_s, tests), default=shape.quickest_s)
        return timedelta(seconds=min(intervals * every_s, most_s))

    def _has_passed(self, start: datetime | None, hold: tuple[float, float]) -> bool:
        return start is not None and self._now >= start + self._length(hold)

    def _clear(self) -> None:
        incident = self.incident
        incident.clear_since, incident.paths, incident.unsettled = incident.clear_since or self._now, 0, None
        if self._has_passed(incident.clear_since, _CLEAR):
            close(incident, Incident.State.RESOLVED, incident.clear_since)
            lasted = format_seconds(round((incident.clear_since - incident.since).total_seconds()))
            self._record(Kind.RESOLVED, self._how_it_ended(lasted), deliver=incident.announced is not None)

    def _how_it_ended(self, lasted: str) -> str:
        incident, shape, finding = self.incident, self._evidence.shape, self._group.finding
        gone = incident.grids and shape.mesh.grids.keys().isdisjoint(incident.grids)
        gone = gone or self._group.withdrawn or not set(incident.hosts) <= shape.of_host.keys()
        if gone or finding in self._diagnoses.unmeasured:
            return f"No longer measured, after {lasted}."
        if not incident.worst:  # no cell showed it, so none can show that it is over
            if finding in self._diagnoses.unmended:
                return f"After {lasted} the results show nothing else to compare with. It is not known to be mended."
            if any(lead.id == finding for lead in self._diagnoses.leads):
                return f"After {lasted} finding {finding} no longer shows sure harm. It is not known to be mended."
        return f"Clear after {lasted}."

    def _follow_findings(self) -> None:
        incident, group, lead = self.incident, self._group, self._group.lead
        if incident.scope == Scope.FINDING and group.scope is not Scope.FINDING:  # that was not the cause after all
            incident.cause, incident.diagnosis, incident.ends, incident.peak = "", None, [], {}
        if lead:
            incident.cause = lead.cause
            incident.diagnosis = msgspec.json.decode(msgspec.json.encode(gist(lead, self._diagnoses.names)))
        numbers = [*([lead.id] if lead else []), *incident.findings, *sorted(group.related)]
        incident.findings = list(dict.fromkeys(numbers))[:_MOST_FINDINGS]

    def _follow_maintenance(self) -> None:
        incident, muted = self.incident, bool(self._all) and not self._live
        if self._lead and not self._all:
            muted = self._lead.id in self._diagnoses.muted
        if muted and not incident.in_maintenance:
            self._record(Kind.CHANGED, "All of its cells are in maintenance.")
            incident.unsettled = None
        elif incident.in_maintenance and not muted:
            deliver = incident.announced is not None and incident.acknowledged is None
            self._record(Kind.RESUMED, "Still bad after maintenance.", deliver=deliver)
        incident.in_maintenance = muted

    def _severity(self) -> str:
        if self._group.scope in (Scope.HOST, Scope.MONITOR):
            return Severity.CRITICAL
        if self._group.scope is Scope.FINDING and self.incident.cause == "clock":
            return Severity.UNKNOWN
        states, before = {trouble.state for trouble in self._live}, self.incident.severity
        measured = max(states & {"warning", "critical"}, key=rank, default=Severity.UNKNOWN)
        if self._lead:  # it has measured harm, whatever the cells say
            measured = max(measured, Severity.WARNING, key=rank)
        # A cell that stops being measured has not got better.
        return measured if states <= {"warning", "critical"} else max(measured, before, key=rank)

    def _paths(self, troubles: Sequence[Trouble]) -> int:
        """A round trip that fails over a path already counted is not one more."""
        if self._group.scope is Scope.MONITOR:
            return self._evidence.blind_paths
        one_way = {trouble.ends for trouble in troubles if self._evidence.shape.is_one_way(trouble.route.test)}
        count = len(one_way.union(trouble.ends for trouble in troubles if trouble.ends[::-1] not in one_way))
        # Cells that come to show what the finding already said are no news.
        return max(count, len(self._lead.pairs)) if self._lead else count

    def _describe(self) -> None:
        incident, group, mesh = self.incident, self._group, self._evidence.shape.mesh
        severity, paths = self._severity(), self._paths(self._live)
        flapping, recovering = any(trouble.flapping for trouble in self._live), incident.lapsed is not None
        if group.scope is not Scope.MONITOR and (paths > incident.paths or rank(severity) > rank(incident.severity)):
            incident.grew = self._now
        was_summary, was_scope, was_severity = incident.summary, incident.scope, incident.severity
        lead, grids = self._lead, {trouble.key.grid for trouble in self._live}
        if lead:
            incident.summary, incident.ends = headline(lead, self._diagnoses.names), lead.ends
            incident.hosts, grids = [name for name in mesh.hosts if name in lead.hosts], grids or set(lead.watched)
        # Until the monitor has heard enough, a host is neither back nor still away.
        elif group.scope is not Scope.FINDING and (group.scope is not Scope.HOST or group.causes or recovering):
            incident.summary, hosts = describe(group, self._live, self._evidence)
            incident.hosts = [name for name in mesh.hosts if name in hosts]
        ends = incident.hosts or {*incident.ends, *(end for trouble in self._live for end in trouble.ends)}
        incident.sites = sorted({site for name in ends if (site := self._evidence.shape.site.get(name))})
        incident.grids = sorted({*incident.grids, *grids})
        incident.scope, incident.cause_grids, incident.severity = group.scope, sorted(group.grids), severity
        incident.since = moment(min(group.since, self._evidence.now))
        incident.paths, incident.most_paths = paths, max(paths, incident.most_paths)

        reworded = group.scope is not Scope.PATHS and incident.summary != was_summary
        if not was_scope:
            self._record(Kind.DETECTED, f"{incident.summary}.")
        elif was_scope != group.scope or (reworded and incident.announced):
            self._record(Kind.CHANGED, f"{incident.summary}.")
        elif severity != was_severity and rank(severity) <= rank(incident.known_severity) and not flapping:
            self._record(Kind.CHANGED, f"Now {severity}.")
        if flapping != incident.flapping:
            self._record(Kind.CHANGED, "Flapping: it stays open until steady." if flapping else "No longer flapping.")
        incident.flapping = flapping

    def _has_found_cause(self) -> bool:
        """Fewer suspects are no news, and nor is a return to a cause that people were told of."""
        lead = self._lead
        return lead is not None and not lead.is_vague and set(lead.blames).isdisjoint(self.incident.known_causes)

    def _take_cause_as_known(self) -> None:
        if self._lead and not self._lead.is_vague:
            self.incident.known_causes = sorted({*self.incident.known_causes, *self._lead.blames})

    def _is_worse(self) -> bool:
        incident = self.incident
        if rank(incident.severity) > rank(incident.known_severity):
            return True
        if incident.scope == Scope.MONITOR or self._has_found_cause():
            return False
        if incident.scope != Scope.HOST:
            return incident.paths >= max(2 * incident.known_paths, incident.known_paths + 2)
        if incident.known_hosts:
            return len(incident.hosts) > incident.known_hosts
        # It has proved to be a host. That is no news to those who knew of a whole direction.
        if incident.paths < 2 * incident.known_paths + 2:
            take_as_known(incident)
        return not incident.known_hosts

    def _may_be_a_host(self) -> bool:
        evidence = self._evidence
        if self._group.scope in (Scope.GRID, Scope.HOST, Scope.MONITOR):
            return False
        down = [trouble for trouble in self._live if trouble.route in evidence.down]
        unvouched = common(down, lambda trouble: trouble.ends) - evidence.alive
        return bool(unvouched or common(self._live, lambda trouble: trouble.ends) & evidence.late)

    def _awaits_diagnosis(self, start: datetime) -> bool:
        """So that the first notice can name the cause. Once it has one, only the news that it is worse waits."""
        incident, now = self.incident, self._evidence.now
        if (self._lead and not incident.announced) or now >= start.timestamp() + _FOR_DIAGNOSIS_S:
            return False
        measured = {trouble.key.grid for trouble in self._live if trouble.state in ("warning", "critical")}
        may_tell = bool(measured) and can_say_more(self._evidence.shape.mesh, measured)
        enough = start if incident.announced else start + self._length(_FOR_RESULTS)
        return may_tell and self._diagnoses.may_yet_see(max(incident.grew or start, enough).timestamp(), now)

    def _has_settled(self, start: datetime) -> bool:
        incident, of_host = self.incident, self._evidence.shape.of_host
        quiet = self._has_passed(max(incident.grew or start, start), _QUIET)
        if not (quiet or self._has_passed(start, _LONGEST)):
            return False
        if incident.scope == Scope.HOST:
            return bool(self._group.causes) and self._has_passed(incident.since, _RESTART)
        if self._lead and not self._live:
            return incident.cause == "clock" or self._has_passed(start, _FOR_CELLS)
        paths = min((of_host[end][t.route.test] for t in self._live for end in t.ends), default=_WITNESSES)
        if not self._has_passed(start, (min(1, _WITNESSES / paths), _ROUND_S)) or self._awaits_diagnosis(start):
            return False
        return not self._may_be_a_host() or self._has_passed(start, _FOR_HOST)

    def _tell(self) -> None:
        """Hold the news until the evidence has settled, so that one cause makes one notice."""
        incident = self.incident
        worse = bool(incident.known_severity) and self._is_worse()
        if incident.announced and not worse:
            incident.unsettled = None
            if self._has_found_cause():
                self._explain()
            return
        incident.unsettled = incident.unsettled or self._now
        if not self._has_settled(incident.unsettled):
            return
        extent = f"{incident.severity}, on {plural(incident.paths, 'path')}"
        if incident.announced:
            before = f"{incident.known_severity}, on {incident.known_paths:,}"
            self._record(Kind.WORSENED, f"Now {extent}; it was {before}.", deliver=True)
        else:
            self._record(Kind.OPENED, f"{extent.capitalize()}.", deliver=True)
        if worse and incident.acknowledged:
            self._record(Kind.UNACKNOWLEDGED, "The acknowledgement has ended, because it got worse.")
            incident.forget_acknowledgement()
        incident.announced, incident.unsettled = incident.announced or self._now, None
        self._take_cause_as_known()
        take_as_known(incident)

    def _explain(self) -> None:
        incident = self.incident
        self.events = [e for e in self.events if (e.kind, e.text) != (Kind.CHANGED, f"{incident.summary}.")]
        self._record(Kind.EXPLAINED, f"{incident.summary}.", deliver=True)
        self._take_cause_as_known()
        incident.known_paths = max(incident.paths, incident.known_paths)
