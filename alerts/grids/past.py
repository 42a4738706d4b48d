"""A grid as it was. States are those on record; values are worked out again from the results that are still kept."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import lru_cache

import msgspec

from alerts.grids import explain
from alerts.grids.cells import WORST_FIRST, Cell, find_grid
from alerts.grids.context import Contexts
from alerts.grids.judge import NO_CONTEXT, Memory, State, judge
from alerts.grids.snapshot import LETTERS, MOST_PROBLEMS, MOST_WITH_VALUES, PROBLEMS, Snapshot, layout_of
from alerts.grids.state import by_series, limits_for
from alerts.maintenance.active import Cover
from alerts.maintenance.history import occurrences
from probes.centre.catalog import Catalog, SeriesInfo
from probes.mesh.model import Grid, Mesh
from probes.models import MeshRevision
from probes.storage import read
from probes.storage.arrays import array_parameter, binary_cursor
from probes.storage.uptime import Uptime

MOST_RESULTS = 40_000  # read for one answer; the worst cells get theirs first

_UNMEASURED = ("stale", "pending")
_STATES = {state: state for state in WORST_FIRST}


@lru_cache(maxsize=2)
def _catalog_of(present: Catalog, revision: int) -> Catalog:
    stored = MeshRevision.objects.get(pk=revision)
    mesh = msgspec.json.decode(stored.mesh_json, type=Mesh)
    wanted = {(test.name, test.kind, *path) for test in mesh.tests.values() for path in mesh.paths(test)}
    series = [x._replace(active=(x.test, x.kind, *x.path) in wanted) for x in present.series.values()]
    return Catalog((revision, stored.applied), mesh, series)


def catalog_at(present: Catalog, at: float) -> Catalog:
    """The mesh that was in force, or before there was one, the first."""
    if present.revision is None or present.revision[1].timestamp() <= at:
        return present
    revisions = MeshRevision.objects.order_by("id").values_list("id", flat=True)
    revision = revisions.filter(applied__lte=datetime.fromtimestamp(at, UTC)).last() or revisions.first()
    return present if revision is None or revision >= present.revision[0] else _catalog_of(present, revision)


@dataclass(frozen=True)
class Past:
    """One grid at one moment."""

    present: Catalog
    catalog: Catalog
    grid: Grid
    at: float
    cover: Cover

    @classmethod
    def of(cls, present: Catalog, name: str, at: float) -> "Past":
        """A grid that did not exist yet has today's shape, with nothing on record."""
        catalog = catalog_at(present, at)
        catalog = catalog if name in catalog.mesh.grids else present
        windows = sorted((x for x in occurrences(at, at + 1) if x.start <= at < x.end), key=lambda x: (-x.end, x.id))
        return cls(present, catalog, find_grid(catalog, name), at, Cover(None, at, at, tuple(windows), catalog))

    def _recorded(self, series: Sequence[SeriesInfo]) -> dict[int, tuple[State, float]]:
        """Each cell's state and since when. A silence that the sweeper has yet to record counts too."""
        today = self.present.mesh.grids.get(self.grid.name, self.grid)
        with binary_cursor() as cursor:
            cursor.execute(
                """SELECT wanted.id, CASE WHEN s.series_id IS NULL THEN new ELSE 'stale' END,
                     coalesce(newest + %(after)s, date_part('epoch', time))
                   FROM unnest(%(ids)s::int[]) wanted(id)
                   JOIN LATERAL (SELECT new, time FROM alerts_transition
                                 WHERE series_id = wanted.id AND grid = %(grid)s AND time <= %(at)s
                                 ORDER BY time DESC, id DESC LIMIT 1) t ON new <> 'pending'
                   LEFT JOIN alerts_seriesstate s ON s.series_id = wanted.id AND newest < %(cutoff)s
                     AND states ->> %(grid)s::text <> 'stale'""",
                {
                    "ids": array_parameter([info.id for info in series], "int"),
                    "grid": self.grid.name,
                    "at": datetime.fromtimestamp(self.at, UTC),
                    "after": today.stale_after_s,
                    "cutoff": self.at - today.stale_after_s,
                },
            )
            return {key: (_STATES[state], since) for key, state, since in cursor.fetchall()}

    def _cell(self, series: SeriesInfo, recorded: tuple[State, float] | None) -> Cell:
        state, since = recorded or ("pending", 0)
        memory = Memory(state, since, since - self.grid.stale_after_s if state == "stale" else 0)
        window = self.cover.mask(self.grid).get(series.id)
        return Cell(self.grid, series, "maintenance" if window else state, memory, window, state)

    def _depth(self, cell: Cell) -> int:
        """How many results give its value. Only a problem can be a faint leak."""
        grid = self.grid
        span_s = max(grid.window_s, grid.leak_window_s if cell.measured_state in ("warning", "critical") else 0)
        return min(2000, int(span_s / self.catalog.mesh.tests[grid.test].every_s) + grid.confirm + 1)

    def _measure(self, cells: Sequence[Cell]) -> None:
        grid, budget, by_depth = self.grid, MOST_RESULTS, dict[int, list[Cell]]()
        for cell in sorted(cells, key=lambda cell: WORST_FIRST.index(cell.state)):
            if cell.measured_state not in _UNMEASURED and (budget := budget - self._depth(cell)) >= 0:
                by_depth.setdefault(self._depth(cell), []).append(cell)
        for depth, some in by_depth.items():
            first = self.at - grid.stale_after_s - depth * self.catalog.mesh.tests[grid.test].every_s
            start, end = (datetime.fromtimestamp(max(0, time), UTC) for time in (first, self.at))
            results = by_series(read.between([cell.series for cell in some], start, end, depth))
            contexts = Contexts(self.catalog, results) if grid.metric == "predicted" else None
            for cell in some:
                memory, limits = Memory(), limits_for(grid, cell.series)
                context = contexts.of(grid, cell.series) if contexts else NO_CONTEXT
                for _, time, result in results.get(cell.series.id, ()):
                    judge(memory, grid, limits, result, time, context)
                if memory.time >= self.at - grid.stale_after_s:
                    # So few results cannot say what the baseline was, nor whether it was flapping.
                    memory.votes, memory.baseline, memory.flapping = [], None, False
                    memory.state, memory.since = cell.measured_state, cell.memory.since
                    cell.memory = memory

    def cells(self, series: Sequence[SeriesInfo]) -> list[Cell]:
        recorded = self._recorded(series)
        cells = [self._cell(info, recorded.get(info.id)) for info in series]
        self._measure(cells)
        return cells

    def reason(self, cell: Cell) -> str:
        state, memory = cell.measured_state, cell.memory
        window = f"In maintenance ({cell.maintenance.reason}). " if cell.maintenance else ""
        if state == "pending":
            return f"{window}Nothing is on record for that time."
        if state == "stale":
            return f"{window}No result since {_minute(memory.time)}."
        word = explain.STATE_WORDS[state]
        verdict = f"{window}{word[0].upper()}{word[1:]} since {_minute(memory.since)}."
        if not memory.time or (state == "failed" and memory.value is not None):
            return verdict
        measured = explain.measurement(replace(cell, state=state), self.catalog)
        return f"{verdict} {measured[:1].upper()}{measured[1:]}." if measured else verdict

    def snapshot(self) -> Snapshot:
        layout, series = layout_of(self.catalog, self.grid.test), self.catalog.active_by_test[self.grid.test]
        recorded, covered, letters = self._recorded(series), self.cover.mask(self.grid), bytearray(layout.blank)
        states: dict[int, State] = {key: state for key, (state, _) in recorded.items()}
        states |= dict.fromkeys(covered, "maintenance")
        for key, state in states.items():
            letters[layout.positions[key]] = ord(LETTERS[state])
        worst = [key for wanted in PROBLEMS for key, state in states.items() if state == wanted][:MOST_PROBLEMS]
        small = len(letters) <= MOST_WITH_VALUES
        cells = [self._cell(self.catalog.series[key], recorded.get(key)) for key in (states if small else worst)]
        self._measure(cells)
        values = {layout.positions[cell.series.id]: cell.value for cell in cells}
        problems = sorted((cell for cell in cells if cell.state in PROBLEMS), key=lambda cell: cell.rank)
        text = letters.decode()
        return Snapshot(
            grid=self.grid,
            layout=layout,
            letters=text,
            values=[values.get(position) for position in range(len(text))] if small else None,
            counts={state: text.count(LETTERS[state]) for state in WORST_FIRST},
            unrunnable=0,
            problems=[(cell, self.reason(cell)) for cell in problems[:MOST_PROBLEMS]],
            catalog=self.catalog,
            cover=self.cover,
            transition=0,
            made=self.at,
            rebuild_at=self.at,
        )


def uptime(grid: Grid, series: Sequence[int], start: float, end: float) -> dict[int, Uptime]:
    """By the states on record: up while OK or in warning, and down while critical. Some series have neither."""
    found: dict[int, Uptime] = {}
    with binary_cursor() as cursor:
        # The newest state holds only until the cell goes stale, whether or not the sweeper has recorded that.
        cursor.execute(
            """SELECT wanted.id, new = 'critical', greatest(since, %(start)s),
                      least(coalesce(until, newest + %(after)s), %(end)s)
               FROM unnest(%(ids)s::int[]) wanted(id)
               LEFT JOIN alerts_seriesstate s ON s.series_id = wanted.id, LATERAL (
                 SELECT new, date_part('epoch', time) AS since,
                        date_part('epoch', lead(time) OVER (ORDER BY time, id)) AS until
                 FROM alerts_transition WHERE series_id = wanted.id AND grid = %(grid)s AND time >= coalesce(
                   (SELECT max(time) FROM alerts_transition
                    WHERE series_id = wanted.id AND grid = %(grid)s AND time <= to_timestamp(%(start)s)),
                   '-infinity')) t
               WHERE new IN ('ok', 'warning', 'critical') AND coalesce(until, newest) IS NOT NULL ORDER BY 1, 3""",
            {
                "ids": array_parameter(series, "int"),
                "grid": grid.name,
                "after": grid.stale_after_s,
                "start": start,
                "end": end,
            },
        )
        for number, is_down, since, until in cursor.fetchall():
            if round(since) < round(until):
                found.setdefault(number, Uptime([], []))[is_down].append((round(since), round(until)))
    return found


def _minute(time: float) -> str:
    return f"{datetime.fromtimestamp(time, UTC):%Y-%m-%d %H:%M} UTC"
