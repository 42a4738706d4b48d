"""Reading what is wrong now. Only series that are not plainly well leave the database."""

import json
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import lru_cache
from typing import NamedTuple

import msgspec
from django.db import connection
from django.db.models import Max

from alerts.grids.cells import Cell, read_cells
from alerts.grids.clocks import blames_clock
from alerts.grids.observe import NONE_ARRIVED
from alerts.grids.snapshot import PROBLEMS
from alerts.grids.state import grids_by_test
from alerts.incidents.troubles import Evidence, Key, Route, Shape, Trouble
from alerts.maintenance.active import read_cover
from alerts.models import SeriesState
from probes.centre.catalog import Catalog, SeriesInfo
from probes.models import Host

_OVERDUE = 1.5  # times `every`: the next result should have come
_RECONNECT_S = 60  # how long agents may take to find a centre that has been away
_SECOND_TRY_S = 600  # the longest that a failure from that time waits for its test's next result
_GONE_S = 300  # an agent silent for so long is not restarting
_BLIND_SHARE = 0.9
_NO_WAY_THROUGH = ("timed out", "no route to host", "network is unreachable")

_decode_states = msgspec.json.Decoder(dict[str, str]).decode


class Return(NamedTuple):
    """A host's time away."""

    since: float
    back: float


@dataclass(frozen=True)
class Past:
    """What earlier passes left."""

    members: Collection[Key]  # cells now in an incident
    away: Collection[str]  # hosts that the last pass held to be dead
    returns: dict[str, Return]
    running_since: float
    blind_until: float
    was_blind: bool
    deaf_until: float

    @property
    def listening_since(self) -> float:
        """Silence before this may be the monitor's own."""
        return max(self.running_since, self.blind_until, self.deaf_until)


class _Row(NamedTuple):
    series: SeriesInfo
    route: Route
    newest: float | None
    states: dict[str, str]


def _route(series: SeriesInfo) -> Route:
    return Route(series.test, series.source, series.dest)


@lru_cache(maxsize=1)
def _shape(catalog: Catalog) -> Shape:
    return Shape(catalog.mesh, (_route(info) for info in catalog.series.values() if info.active))


def gather(catalog: Catalog, past: Past, now: float) -> tuple[Evidence, dict[Key, Cell]]:
    evidence, rows = Evidence(_shape(catalog), now), list(_unwell(catalog, now))
    evidence.unmeasured = [row.route for row in rows if row.newest is None]
    overdue = {row.route: row.newest for row in rows if row.newest and _is_overdue(evidence, row.route, row.newest)}
    _ask_after_agents(evidence, catalog)
    listening_since = past.listening_since
    if past.was_blind and 0 < len(evidence.unmeasured) == evidence.shape.in_test.total():
        overdue = dict.fromkeys(evidence.unmeasured, past.blind_until)  # an edit of the mesh is no sign of life
        deaf_since: float | None = past.blind_until
    else:
        deaf_since = _deaf_since(evidence, overdue, past)
    if deaf_since:
        evidence.silent, evidence.is_deaf, listening_since = {}, True, now
        soonest_s = min((grid.stale_after_s for grid in catalog.mesh.grids.values()), default=0)
        is_due = now > max(deaf_since, past.running_since) + soonest_s
        if overdue and (past.was_blind or (is_due and not _all_muted(catalog, overdue, now))):
            evidence.blind_since, evidence.blind_paths = deaf_since, len({route[1:] for route in overdue})
    all_back = listening_since + min(_RECONNECT_S, 6 * catalog.mesh.check_in_s)
    evidence.is_sure = now > all_back
    if not evidence.is_sure:
        evidence.silent = {}

    wanted = dict.fromkeys(past.members)
    for row in rows:
        # Agents come back one by one, and a test fails if its peer is the later.
        failure_counts = evidence.is_sure and ((row.newest or 0) > all_back or now > all_back + _SECOND_TRY_S)
        for grid in grids_by_test(catalog)[row.route.test] if row.newest else ():
            stale = now > (row.newest or 0) + grid.stale_after_s
            state = row.states.get(grid.name)
            is_bad = state in PROBLEMS and (state != "failed" or failure_counts)
            if now > listening_since + grid.stale_after_s if stale else is_bad:
                wanted[Key(row.series.id, grid.name)] = None
    cells = _read(catalog, wanted, now)
    excused = {key for key, cell in cells.items() if _awaits_next_result(cell, evidence, past)}
    cells = {key: cell for key, cell in cells.items() if key not in excused and _is_trouble(cell)}
    evidence.troubles = [_trouble(key, cell, evidence) for key, cell in cells.items()]
    evidence.down = dict(_down(catalog, cells))
    if evidence.is_sure:
        counted = (item for item in overdue.items() if _is_overdue(evidence, item[0], listening_since))
        evidence.down = dict(counted) | evidence.down
    for key, (cell, since) in _left_unmeasured(catalog, evidence, cells).items():
        evidence.troubles.append(Trouble(key, _route(cell.series), "stale", since, bool(cell.maintenance)))
        cells[key] = cell
    return evidence, cells


def _all_muted(catalog: Catalog, routes: Iterable[Route], now: float) -> bool:
    cover, grids = read_cover(now), grids_by_test(catalog)
    return all(catalog.by_name[route].id in cover.mask(grid) for route in routes for grid in grids[route.test])


def _left_unmeasured(catalog: Catalog, evidence: Evidence, bad: Collection[Key]) -> dict[Key, tuple[Cell, float]]:
    """Where all of a host's tests are slow, its cells stay green for hours after its agent has gone."""
    shape, gone_since = evidence.shape, dict[Key, float]()
    for host, since in evidence.silent.items():
        for series in catalog.by_host[host] if evidence.now > since + _GONE_S else ():
            needs_it = series.active and (shape.is_one_way(series.test) or catalog.runner(series) == host)
            if needs_it and shape.is_quick(series.test, host):
                keys = (Key(series.id, grid.name) for grid in grids_by_test(catalog)[series.test])
                gone_since |= {key: since for key in keys if key not in bad}
    cells = _read(catalog, gone_since, evidence.now)
    return {key: (cell, gone_since[key]) for key, cell in cells.items() if cell.measured_state == "ok"}


def _is_overdue(evidence: Evidence, route: Route, newest: float) -> bool:
    return evidence.now > newest + _OVERDUE * evidence.shape.every_s(route.test)


def _unwell(catalog: Catalog, now: float) -> Iterator[_Row]:
    for test, grids in grids_by_test(catalog).items():
        patience_s = min([_OVERDUE * catalog.mesh.tests[test].every_s, *(grid.stale_after_s for grid in grids)])
        with connection.cursor() as cursor:
            cursor.execute(
                """SELECT series_id, newest, states::text FROM alerts_seriesstate
                   WHERE test = %s AND (newest >= %s AND states @> %s::jsonb) IS NOT TRUE""",
                [test, now - patience_s, json.dumps({grid.name: "ok" for grid in grids})],
            )
            for series_id, newest, states in cursor.fetchall():
                series = catalog.series[series_id]
                yield _Row(series, _route(series), newest, _decode_states(states))


def _ask_after_agents(evidence: Evidence, catalog: Catalog) -> None:
    names = [name for name, host in catalog.mesh.hosts.items() if host.agent and name in evidence.shape.of_host]
    check_in_s, now = catalog.mesh.check_in_s, datetime.fromtimestamp(evidence.now, UTC)
    for agent in Host.objects.filter(name__in=names).only("name", "last_seen"):
        if agent.last_seen is None:
            continue
        if agent.is_silent(now, check_in_s):
            evidence.silent[agent.name] = agent.last_seen.timestamp()
            continue
        evidence.alive.add(agent.name)
        if (now - agent.last_seen).total_seconds() > _OVERDUE * check_in_s:
            evidence.late.add(agent.name)


def _deaf_since(evidence: Evidence, overdue: dict[Route, float], past: Past) -> float | None:
    """If nearly every agent is silent, or no result comes from anywhere, the fault is likelier ours than theirs."""
    silent = evidence.silent
    if len(silent) >= max(2, _BLIND_SHARE * (len(silent) + len(evidence.alive))):
        return max(silent.values())
    quiet = {end for route in overdue for end in route[1:]}
    if not overdue or 2 * len(quiet) < len(evidence.shape.of_host):
        return None
    hubs = quiet.intersection(*(route[1:] for route in overdue))
    if hubs.intersection(silent) or (len(hubs) == 1 and hubs.isdisjoint(evidence.alive)):
        return None  # that host explains it all
    newest: float = SeriesState.objects.aggregate(at=Max("newest"))["at"]
    quickest = min(overdue, key=lambda route: evidence.shape.every_s(route.test))
    backs = [evidence.now if hub in past.away else past.returns[hub].back for hub in hubs & {*past.away, *past.returns}]
    if backs and not _is_overdue(evidence, quickest, max(backs)):
        return None  # it has only just come back
    return newest if _is_overdue(evidence, quickest, newest) else None


def _read(catalog: Catalog, keys: Collection[Key], now: float) -> dict[Key, Cell]:
    named = ((catalog.mesh.grids.get(key.grid), catalog.series[key.series]) for key in keys)
    wanted = [(grid, series) for grid, series in named if grid and series.active and grid.test == series.test]
    return {Key(cell.series.id, cell.grid.name): cell for cell in read_cells(wanted, now)}


def _onset(cell: Cell) -> float:
    return cell.memory.time if cell.measured_state == "stale" else cell.memory.since


def _trouble(key: Key, cell: Cell, evidence: Evidence) -> Trouble:
    cut = _is_cut(cell, evidence)
    state = "critical" if cut else cell.measured_state
    memory, muted = cell.memory, bool(cell.maintenance)
    route = _route(cell.series)
    return Trouble(key, route, state, _onset(cell), muted, memory.flapping, cut, memory.only_fails_by_turns)


def _is_cut(cell: Cell, evidence: Evidence) -> bool:
    """A cut link also stops a test from being set up. Between two live agents, that is the network's doing."""
    note = (cell.memory.note or "").lower() if cell.measured_state == "failed" else ""
    if note == NONE_ARRIVED:
        return True
    used_to_work = cell.grid.metric == "loss" and bool(cell.memory.times)
    ends_are_well = {cell.series.source, cell.series.dest} <= evidence.alive - evidence.late
    return used_to_work and ends_are_well and note.startswith("cannot reach") and note.endswith(_NO_WAY_THROUGH)


def _is_trouble(cell: Cell) -> bool:
    if cell.measured_state == "failed" and cell.grid.metric in ("delay", "rtt") and blames_clock(cell.memory.note):
        return False
    return cell.measured_state in PROBLEMS or (cell.measured_state == "ok" and cell.memory.flapping)


def _awaits_next_result(cell: Cell, evidence: Evidence, past: Past) -> bool:
    """A slow test still shows that a host was away. That is no reason to hold back its recovery, or to alert anew."""
    shape, memory, test = evidence.shape, cell.memory, cell.grid.test
    for host in (cell.series.source, cell.series.dest):
        if (away := past.returns.get(host)) is None or shape.is_quick(test, host):
            continue
        slack_s = _OVERDUE * shape.every_s(test)
        began_then = away.since - slack_s <= _onset(cell) <= away.back + slack_s
        no_bad_news = memory.time <= away.back or memory.clean_results or memory.votes[-1:] == ["ok"]
        if began_then and no_bad_news and evidence.now < away.back + shape.catch_up_s(cell.grid):
            return True
    return False


def _down(catalog: Catalog, cells: dict[Key, Cell]) -> Iterator[tuple[Route, float]]:
    def has_nothing(cell: Cell | None) -> bool:
        return cell is not None and cell.measured_state == "failed" and cell.memory.value is None

    for cell in cells.values():
        same_series = (cells.get(Key(cell.series.id, grid.name)) for grid in grids_by_test(catalog)[cell.grid.test])
        if cell.measured_state == "stale" or _nothing_arrives(cell) or all(map(has_nothing, same_series)):
            yield _route(cell.series), _onset(cell)


def _nothing_arrives(cell: Cell) -> bool:
    memory, metric = cell.memory, cell.grid.metric
    if cell.measured_state not in ("warning", "critical"):
        return False
    if metric == "loss":
        return not memory.clean_results and bool(memory.amounts) and memory.amounts[-1] >= memory.weights[-1]
    return (metric, memory.value) in (("reachability", 0), ("route", None))
