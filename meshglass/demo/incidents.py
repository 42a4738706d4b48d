"""Running the real correlator over the past: at each moment when cells changed, with the state table as it was."""

import heapq
import math
from collections.abc import Callable, Iterable, Sequence

import msgspec
from django.db import connection
from django.db.models import Q

from alerts.grids.state import memories_in
from alerts.incidents import actions
from alerts.incidents.correlate import correlate
from alerts.incidents.life import moment
from alerts.incidents.models import Incident, Pass
from meshglass.demo.story import HOUR, MINUTE, Episode
from meshglass.demo.timetable import Timetable
from meshglass.demo.verdicts import Standing
from probes.centre.catalog import Catalog
from probes.models import Host
from probes.simulation.world import World
from probes.storage.arrays import array_parameter

OPERATOR = "night-shift"

_SETTLE_S = 100
_MOST_APART_S = 20 * MINUTE
_ANSWER_S = 25 * MINUTE
_FIRST_TICKET = 4200


def write_standings(standings: Sequence[Standing]) -> None:
    rows = [(x.series.id, x.newest, msgspec.json.encode(x.states).decode(), x.memory) for x in standings]
    if rows:
        with connection.cursor() as cursor:
            cursor.execute(
                """UPDATE alerts_seriesstate s SET newest = u.newest, states = u.states,
                     memory = decode(u.memory, 'base64')
                   FROM unnest(%s::int[], %s::float8[], %s::jsonb[], %s::text[]) u(id, newest, states, memory)
                   WHERE s.series_id = u.id""",
                list(map(array_parameter, zip(*rows, strict=True), ("int", "float8", "jsonb", "bytea"))),
            )


def _as_of(standing: Standing, newest: float) -> Standing:
    if standing.newest is None or "stale" in standing.states.values():
        return standing
    memories = memories_in(standing.memory)
    for memory in memories.values():
        memory.time = newest
    return standing._replace(newest=newest, memory=msgspec.msgpack.encode(memories))


def _is_well(standing: Standing) -> bool:
    return set(standing.states.values()) <= {"ok", "pending"}


class Replay:
    def __init__(self, catalog: Catalog, world: World, timetable: Timetable, told: Sequence[Episode]) -> None:
        self._catalog, self._world, self._timetable, self._told = catalog, world, timetable, told

    def _moments(self, standings: Iterable[Standing]) -> set[float]:
        """Changes are gathered: over minutes where a fault begins or ends, and otherwise over longer."""
        moments, last = set(), dict[int, Standing]()
        for one in standings:
            before, last[one.series.id] = last.get(one.series.id), one
            if before is None or (_is_well(one) and _is_well(before)):
                continue
            quick = self._catalog.mesh.tests[one.series.test].every_s <= 5 * MINUTE
            near = any(0 <= one.time - x < _MOST_APART_S for f in self._world.faults for x in (f.start, f.end))
            step_s = 4 * MINUTE if quick and near else _MOST_APART_S if near or not quick else HOUR
            moments.add(float(math.ceil(one.time / step_s) * step_s))
        return moments

    def run(self, standings: list[Standing], start: float, end: float, progress: Callable[[float], None]) -> None:
        """`standings` begin with each series' as it was at `start`."""
        standings.sort(key=lambda one: one.time)
        waiting = sorted(time for time in self._moments(standings) | {start} if start <= time < end)
        unwell: dict[int, Standing] = {}
        position, previous, total = 0, -math.inf, len(waiting)
        while waiting and (now := heapq.heappop(waiting)) < end:
            if now <= previous:
                continue
            changed = {}
            while position < len(standings) and (one := standings[position]).time <= now:
                changed[one.series.id], position = one, position + 1
            unwell = {key: one for key, one in (unwell | changed).items() if not _is_well(one)}
            # A well series is dated at the end, so that it needs no rewriting to stay fresh.
            write_standings(
                [_as_of(one, end) for key, one in changed.items() if key not in unwell]
                + [
                    _as_of(one, max(one.newest or 0, self._timetable.latest(one.series, now)))
                    for one in unwell.values()
                ]
            )
            self.correlate(now)
            if Incident.objects.open().filter(Q(unsettled__isnull=False) | Q(clear_since__isnull=False)).exists():
                heapq.heappush(waiting, now + _SETTLE_S)
            previous = now
            progress(1 - len(waiting) / max(total, len(waiting)))

    def correlate(self, now: float) -> None:
        dead = {f.where: f.start for f in self._world.faults if f.cause == "host-down" and f.is_active(now)}
        agents = [name for name, host in self._catalog.mesh.hosts.items() if host.agent]
        Host.objects.filter(name__in=self._world.network.hosts.keys() & agents).update(last_seen=moment(now))
        for name, since in dead.items():
            Host.objects.filter(name=name).update(last_seen=moment(since))
        self._acknowledge(now)
        if not Pass.objects.update(time=moment(now)):  # as if passes had run all along
            Pass.objects.create(time=moment(now), running_since=moment(now - HOUR))
        correlate(moment(now))

    def _acknowledge(self, now: float) -> None:
        """Only what was long open and untouched, so nothing that the demo's user has dealt with."""
        due = Incident.objects.open().filter(owner="", announced__lt=moment(now - _ANSWER_S))
        for number, episode in enumerate(self._told):
            if episode.remark and episode.fault.start < now < episode.fault.end + 6 * HOUR:
                source, dest = episode.pair
                its = due.filter(members__series__source=source, members__series__dest=dest)
                for incident in its.filter(since__gte=moment(episode.fault.start)).distinct():
                    last = incident.events.latest("time").time.timestamp()
                    at = moment(min(now, last + _ANSWER_S))
                    actions.acknowledge(incident, episode.remark, OPERATOR, at)
                    actions.link_ticket(incident, f"DEMO-{_FIRST_TICKET - number}", OPERATOR, at)
                    incident.save()
