"""Keeping the current-state table: judge new results, replay history after a change, sweep the silent."""

import math
from collections.abc import Iterable, Sequence
from copy import deepcopy
from datetime import datetime, timedelta
from functools import lru_cache
from itertools import groupby, takewhile
from operator import attrgetter

import msgspec
from django.db import connection, transaction
from django.db.models import Exists, OuterRef

from alerts.grids.context import Contexts, baseline_from, way_back, week_before
from alerts.grids.judge import Memory, State, accept_baseline, judge, state_at
from alerts.models import SeriesState, Transition
from probes.centre.catalog import Catalog, SeriesInfo, current_catalog
from probes.centre.locks import Lock, hold
from probes.mesh.metrics import METRICS, is_dead
from probes.mesh.model import Grid, Limits, Mesh
from probes.storage import read
from probes.storage.arrays import array_parameter, binary_cursor
from probes.storage.write import Entry

_KEEP_TRANSITIONS = timedelta(days=400)
_MOST_REPLAYED = 2000  # results of one series
_REPLAYED_AT_ONCE = 50_000

_Row = tuple[int, float | None, str, bytes | None, float]  # series, newest, states, memory, not_before

_decode_memory = msgspec.msgpack.Decoder(dict[str, Memory]).decode
_encode_memory = msgspec.msgpack.Encoder().encode
_decode_states = msgspec.json.Decoder(dict[str, State]).decode


def memories_in(blob: bytes | None) -> dict[str, Memory]:
    return _decode_memory(blob) if blob else {}


def limits_in_force(grid: Grid, series: SeriesInfo, memory: Memory) -> Limits:
    """As numbers in the metric's unit, for this path and now."""
    return memory.resolve(limits_for(grid, series), METRICS[grid.metric].low_is_bad)


def limits_for(grid: Grid, series: SeriesInfo) -> Limits:
    override = grid.override_for(series.source, series.dest) if grid.overrides else None
    return override.limits if override else grid.limits


@lru_cache(maxsize=1)
def grids_by_test(catalog: Catalog) -> dict[str, list[Grid]]:
    grids: dict[str, list[Grid]] = {name: [] for name in catalog.mesh.tests}
    for grid in catalog.mesh.grids.values():
        grids[grid.test].append(grid)
    return grids


def by_series(entries: Iterable[Entry]) -> dict[int, list[Entry]]:
    return {key: list(group) for key, group in groupby(entries, lambda entry: entry.series.id)}


class _Changes:
    """Rows to write back, and the transitions that go with them."""

    def __init__(self, now: float, *, swept: bool = False) -> None:
        """`swept`: every silence up to now is on record, under the limits that held at the time."""
        self._now, self._swept = now, swept
        self._rows: list[tuple[int, float | None, str | None, bytes]] = []
        self._transitions: list[tuple[int, str, float, State, State]] = []

    @staticmethod
    def lock(ids: Iterable[int]) -> list[_Row]:
        with binary_cursor() as cursor:
            cursor.execute(
                "SELECT series_id, newest, states::text, memory, coalesce(not_before, 0) FROM alerts_seriesstate"
                " WHERE series_id = ANY(%s::int[]) ORDER BY series_id FOR NO KEY UPDATE",
                [array_parameter(list(ids), "int")],
            )
            return list(cursor.fetchall())

    def add(self, row: _Row, grids: list[Grid], newest: float | None, memories: dict[str, Memory]) -> None:
        series_id, was_newest, recorded, *_ = row
        before, after = _decode_states(recorded), {}
        for grid in grids:
            old = before.get(grid.name, "pending")
            unswept = was_newest and old != "stale" and not self._swept
            if unswept and (stale_at := (was_newest or 0) + grid.stale_after_s) < self._now:
                self._transitions.append((series_id, grid.name, stale_at, old, "stale"))  # ahead of the sweeper
                old = "stale"
            state = after[grid.name] = state_at(memories[grid.name], grid, self._now)
            if state != old:
                self._transitions.append((series_id, grid.name, self._now, old, state))
        states = msgspec.json.encode(after).decode() if after != before else None
        self._rows.append((series_id, newest, states, _encode_memory(memories)))

    def save(self) -> None:
        with connection.cursor() as cursor:
            if self._rows:
                cursor.execute(
                    """UPDATE alerts_seriesstate s SET newest = u.newest, states = coalesce(u.states, s.states),
                         memory = decode(u.memory, 'base64')
                       FROM unnest(%s::int[], %s::float8[], %s::jsonb[], %s::text[]) u(id, newest, states, memory)
                       WHERE s.series_id = u.id""",
                    list(map(array_parameter, zip(*self._rows, strict=True), ("int", "float8", "jsonb", "bytea"))),
                )
            if self._transitions:
                hold(Lock.TRANSITIONS)
                kinds = ("int", "text", "float8", "text", "text")
                cursor.execute(
                    """INSERT INTO alerts_transition (series_id, grid, time, old, new)
                       SELECT id, grid, to_timestamp(at), was, becomes
                       FROM unnest(%s::int[], %s::text[], %s::float8[], %s::text[], %s::text[])
                         u(id, grid, at, was, becomes)""",
                    list(map(array_parameter, zip(*self._transitions, strict=True), kinds)),
                )


def _recall(ids: list[int]) -> dict[int, dict[str, Memory]]:
    with binary_cursor() as cursor:
        cursor.execute(
            "SELECT series_id, memory FROM alerts_seriesstate WHERE series_id = ANY(%s::int[])",
            [array_parameter(ids, "int")],
        )
        return {series_id: memories_in(blob) for series_id, blob in cursor.fetchall()}


def judge_new(catalog: Catalog, entries: Iterable[Entry], now: float, *, from_agent: bool = False) -> None:
    """Entries come by series and then time. One older than its series' state only fills history."""
    batch, grids_of, changes = by_series(entries), grids_by_test(catalog), _Changes(now)
    if not batch:
        return
    contexts = Contexts(catalog, batch, _recall, from_agent=from_agent)
    for row in changes.lock(batch):
        series_id, newest, _, blob, not_before = row
        results = batch[series_id]
        series, latest, _ = results[-1]
        if latest < not_before or (newest is not None and latest <= newest):
            continue
        grids, memories = grids_of[series.test], memories_in(blob)
        for grid in grids:
            memory = memories.get(grid.name) or memories.setdefault(grid.name, Memory())
            limits, context = limits_for(grid, series), contexts.of(grid, series)
            for _, time, result in results:
                if time > memory.time and time >= not_before:
                    judge(memory, grid, limits, result, time, context)
        changes.add(row, grids, latest, memories)
    changes.save()


def leave_unjudged(entries: Iterable[Entry]) -> None:
    """Keep imported history out of later replays, which would turn a cell that was never measured into a stale one."""
    newest = {entry.series.id: entry.time for entry in entries}
    if unmeasured := [row[0] for row in _Changes.lock(newest) if row[1] is None]:
        with connection.cursor() as cursor:
            cursor.execute(
                """UPDATE alerts_seriesstate SET not_before = greatest(not_before, u.at + 0.001)
                   FROM unnest(%s::int[], %s::float8[]) u(id, at) WHERE series_id = u.id""",
                [unmeasured, [newest[key] for key in unmeasured]],
            )


def accept_baselines(
    catalog: Catalog, grid: Grid, series: Sequence[SeriesInfo], value: float | None, now: float
) -> list[tuple[SeriesInfo, float | None, float]]:
    """Make `value`, or each path's present value, its baseline. Returns the old and the new of those that took one."""
    changes, accepted = _Changes(now), []
    infos = {info.id: info for info in series if "baseline" in limits_for(grid, info).references}
    for row in changes.lock(infos):
        info, memories = infos[row[0]], memories_in(row[3])
        if (memory := memories.get(grid.name)) is None:
            continue
        new = memory.value if value is None and state_at(memory, grid, now) != "stale" else value
        if new is None or is_dead(grid.metric, new) or (new == 0 and METRICS[grid.metric].low_is_bad):
            continue
        accepted.append((info, memory.baseline.value if memory.baseline else None, new))
        accept_baseline(memory, grid, limits_for(grid, info), new, now)
        changes.add(row, grids_by_test(catalog)[grid.test], row[1], memories)
    changes.save()
    return accepted


def judged_alike(grid: Grid, old: Mesh, new: Mesh) -> bool:
    """Whether a grid of the new mesh would give what it gave in the old."""

    def capacities(mesh: Mesh) -> object:
        return mesh.tests[grid.test].spec, {name: x.capacity_bps for name, x in mesh.hosts.items() if x.capacity_bps}

    def grounds(mesh: Mesh) -> object:
        return mesh.tests, mesh.hosts, [other.overrides for other in mesh.grids.values() if other.test == grid.test]

    same = old.grids.get(grid.name) == grid
    if grid.metric == "predicted":
        return same and grounds(old) == grounds(new)
    return same and ("capacity" not in grid.references or capacities(old) == capacities(new))


def follow_mesh(old: Catalog, new: Catalog, now: float) -> None:
    """Give every active series a row, and judge changed grids again from stored results."""
    old_grids, moved = dict(grids_by_test(old)), new.mesh.moved_since(old.mesh)
    _record_silences(old.mesh.grids.values(), now)
    _record_endings(new, [info.id for info in old.series.values() if info.touches(moved)], now)
    SeriesState.objects.filter(series__active=False).delete()
    with connection.cursor() as cursor:
        cursor.execute(
            """INSERT INTO alerts_seriesstate (series_id, test, states)
               SELECT id, test, '{}' FROM probes_series WHERE active ON CONFLICT DO NOTHING"""
        )
        cursor.execute("ANALYZE probes_series, alerts_seriesstate")
    for test, grids in grids_by_test(new).items():
        known = [info for info in new.active_by_test[test] if info.id in old.series]
        if afresh := [info.id for info in known if info.touches(moved)]:
            _forget(afresh, now)
        changed = [grid for grid in grids if not judged_alike(grid, old.mesh, new.mesh)]
        same_grids = old_grids.get(test) == grids and not changed
        series = [i for i in known if not i.touches(moved) and not (same_grids and old.series[i.id].active)]
        every_s = new.mesh.tests[test].every_s
        depth = min(_MOST_REPLAYED, max(_depth(grid, every_s) for grid in grids))
        series.sort(key=lambda info: sorted((info.source, info.dest)))  # so that a batch holds both directions
        step = _REPLAYED_AT_ONCE // depth
        for first in range(0, len(series), step):
            _replay(new, series[first : first + step], changed, old_grids.get(test, []), depth, now)


def _record_endings(new: Catalog, moved: list[int], now: float) -> None:
    """Cells that leave the mesh or start afresh. Without this a replay would show their last state for ever."""
    tests = msgspec.json.encode({grid.name: grid.test for grid in new.mesh.grids.values()}).decode()
    with connection.cursor() as cursor:
        cursor.execute(
            """INSERT INTO alerts_transition (series_id, grid, time, old, new)
               SELECT series_id, cell.key, to_timestamp(%s), cell.value, 'pending'
               FROM alerts_seriesstate s JOIN probes_series p ON p.id = series_id, jsonb_each_text(states) cell
               WHERE cell.value <> 'pending' AND (NOT p.active OR series_id IN (SELECT unnest(%s::int[]))
                                                  OR %s::jsonb ->> cell.key IS DISTINCT FROM s.test)""",
            [now, array_parameter(moved, "int"), tests],
        )


def _depth(grid: Grid, every_s: float) -> int:
    return int(grid.window_s / every_s) + grid.confirm + 1


def _forget(ids: list[int], now: float) -> None:
    with connection.cursor() as cursor:
        cursor.execute(
            "UPDATE alerts_seriesstate SET newest = NULL, states = '{}', memory = NULL, not_before = %s"
            " WHERE series_id = ANY(%s::int[])",
            [now, array_parameter(ids, "int")],
        )


def _replay(
    catalog: Catalog, series: Sequence[SeriesInfo], changed: list[Grid], old_grids: list[Grid], depth: int, now: float
) -> None:
    grids, infos = grids_by_test(catalog)[series[0].test], {info.id: info for info in series}
    ways_back = {back for info in series if info.kind == "latency" and (back := way_back(catalog, info))}
    history, changes = (
        by_series(read.latest(list({*series, *ways_back}), read.BEGINNING, depth)),
        _Changes(now, swept=True),
    )
    contexts, week = Contexts(catalog, history), None
    for row in changes.lock(infos):
        series_id, newest, _, blob, not_before = row
        results = [entry for entry in history.get(series_id, ()) if not_before <= entry.time <= (newest or math.inf)]
        newest = newest or (results[-1].time if results else None)
        before, memories = memories_in(blob), {}
        for grid in grids:
            previous = before.get(grid.name)
            if previous and grid not in changed:
                memories[grid.name] = previous
                continue
            kin = [before[old.name] for old in _measuring_the_same(grid, old_grids) if old.name in before]
            memory = memories[grid.name] = _heir(kin, grid, results)
            limits, context = limits_for(grid, infos[series_id]), contexts.of(grid, infos[series_id])
            if "baseline" in limits.references and memory.baseline is None:
                week = by_series(week_before(series, now)) if week is None else week
                memory.baseline = baseline_from(grid, (x for x in week.get(series_id, ()) if x.time >= not_before), now)
            for _, time, result in results:
                judge(memory, grid, limits, result, time, context)
            if newest and not results:  # they have expired
                memory.state, memory.time = "stale", newest
            if previous and previous.state == memory.state:
                memory.since = min(memory.since, previous.since)
        changes.add(row, grids, newest, memories)
    changes.save()


def _measuring_the_same(grid: Grid, others: list[Grid]) -> list[Grid]:
    """Its namesake first."""
    shown = attrgetter("metric", "label", "statistic")
    same = [other for other in others if shown(other) == shown(grid)]
    return sorted(same, key=lambda other: other.name != grid.name)


def _heir(kin: list[Memory], grid: Grid, replayed: list[Entry]) -> Memory:
    """A changed or renamed grid keeps what a few stored results cannot teach it again."""
    memory = Memory()
    if baseline := next((x.baseline for x in kin if x.baseline and x.baseline.value is not None), None):
        memory.baseline = deepcopy(baseline)
    if kin:
        memory.usual_back_ms = kin[0].usual_back_ms
    if kin and replayed and grid.background_percent:
        memory.lossy = [one for one in kin[0].lossy if one.time < round(replayed[0].time)]
        later = kin[0].lossy[len(memory.lossy) :]
        counted_again = sum(x.result.sent or 0 for x in takewhile(lambda x: not x.result.lost, replayed))
        memory.clean_packets = max(0, (later[0].clean_before if later else kin[0].clean_packets) - counted_again)
    return memory


def sweep(now: datetime) -> None:
    """Record that silent cells have gone stale. Readers do not wait for this: they compare with the time."""
    with transaction.atomic():
        hold(Lock.MESH, shared=True)
        _record_silences(current_catalog().mesh.grids.values(), now.timestamp())


def _record_silences(grids: Iterable[Grid], now: float) -> None:
    hold(Lock.TRANSITIONS)
    with connection.cursor() as cursor:
        for grid in grids:
            cursor.execute(
                """WITH silent AS (
                     SELECT series_id, newest, states ->> %(grid)s::text AS was FROM alerts_seriesstate
                     WHERE test = %(test)s AND newest < %(cutoff)s AND states ->> %(grid)s::text <> 'stale'
                     FOR NO KEY UPDATE SKIP LOCKED),
                   marked AS (
                     UPDATE alerts_seriesstate s SET states = states || jsonb_build_object(%(grid)s::text, 'stale')
                     FROM silent WHERE s.series_id = silent.series_id)
                   INSERT INTO alerts_transition (series_id, grid, time, old, new)
                   SELECT series_id, %(grid)s::text, to_timestamp(newest + %(after)s), was, 'stale' FROM silent""",
                {
                    "grid": grid.name,
                    "test": grid.test,
                    "after": grid.stale_after_s,
                    "cutoff": now - grid.stale_after_s,
                },
            )


def expire_transitions(now: datetime) -> None:
    """A cell's last one before the cutoff stays: it gives the state until the next."""
    expired = Transition.objects.filter(time__lt=now - _KEEP_TRANSITIONS)
    later = expired.filter(series=OuterRef("series"), grid=OuterRef("grid"), time__gt=OuterRef("time"))
    expired.filter(Exists(later)).delete()
