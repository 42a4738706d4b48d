"""A whole grid at a glance, for walls and grid-wide checks. Built once and shared until a cell changes."""

import math
import struct
from dataclasses import dataclass
from functools import lru_cache

from django.db import connection

from alerts.cells import WORST_FIRST, Cell, read_grid
from alerts.explain import reasons
from alerts.judge import State
from probes.catalog import Catalog
from probes.mesh.model import Grid

LETTERS: dict[State, str] = {"ok": "o", "warning": "w", "critical": "c", "failed": "f", "stale": "s", "pending": "p"}
NOT_TESTED = "."
MOST_WITH_VALUES = 400
MOST_PROBLEMS = 10

_MOST_RANKED = 200
# Values move without any transition, and transitions can commit out of order.
_MAX_AGE_S = 3


@dataclass(frozen=True)
class Layout:
    sources: list[str]
    dests: list[str]
    positions: dict[int, int]  # series id -> row * columns + column
    blank: bytes  # every tested cell as never measured
    unrunnable: list[int]  # positions that no agent can measure


@dataclass(frozen=True, eq=False)
class Snapshot:
    grid: Grid
    layout: Layout
    letters: str  # row by row
    values: list[float | None] | None  # only for grids small enough to show them
    counts: dict[State, int]
    unrunnable: int  # of the pending cells, those that no agent can measure
    problems: list[tuple[Cell, str]]  # the worst, with reasons
    version: tuple[Catalog, int | None]
    valid: tuple[float, float]


@lru_cache(maxsize=1)
def _layouts(catalog: Catalog) -> dict[str, Layout]:
    return {}


@lru_cache(maxsize=1)
def _snapshots(catalog: Catalog) -> dict[str, Snapshot]:
    return {}


def _layout(catalog: Catalog, test: str) -> Layout:
    if layout := _layouts(catalog).get(test):
        return layout
    series = catalog.active_by_test[test]
    sending, receiving = {info.source for info in series}, {info.dest for info in series}
    rows = {name: row for row, name in enumerate(name for name in catalog.mesh.hosts if name in sending)}
    columns = {name: col for col, name in enumerate(name for name in catalog.mesh.hosts if name in receiving)}
    positions = {info.id: rows[info.source] * len(columns) + columns[info.dest] for info in series}
    blank = bytearray(NOT_TESTED.encode() * len(rows) * len(columns))
    for position in positions.values():
        blank[position] = ord(LETTERS["pending"])
    unrunnable = [positions[info.id] for info in series if catalog.runner(info) is None]
    return _layouts(catalog).setdefault(test, Layout(list(rows), list(columns), positions, bytes(blank), unrunnable))


def snapshot(catalog: Catalog, grid: Grid, now: float) -> Snapshot:
    with connection.cursor() as cursor:
        cursor.execute("SELECT max(id) FROM alerts_transition WHERE grid = %s", [grid.name])
        version = (catalog, cursor.fetchall()[0][0])
    kept = _snapshots(catalog).get(grid.name)
    if kept is None or kept.version != version or not kept.valid[0] <= now <= kept.valid[1]:
        kept = _snapshots(catalog)[grid.name] = _build(catalog, grid, version, now)
    return kept


def _ids_by_state(grid: Grid, now: float) -> tuple[dict[State, tuple[int, ...]], float]:
    """Series ids by state, and the time until which none of the fresh ones can go stale."""
    with connection.cursor() as cursor:
        cursor.execute(
            """SELECT CASE WHEN newest < %s THEN 'stale' ELSE states ->> %s::text END,
                 string_agg(int4send(series_id), ''), min(newest)
               FROM alerts_seriesstate WHERE test = %s AND newest IS NOT NULL GROUP BY 1""",
            [now - grid.stale_after_s, grid.name, grid.test],
        )
        groups = [row for row in cursor.fetchall() if row[0]]
    oldest = min((newest for state, _, newest in groups if state != "stale"), default=math.inf)
    return {state: struct.unpack(f">{len(ids) // 4}i", ids) for state, ids, _ in groups}, oldest + grid.stale_after_s


def _build(catalog: Catalog, grid: Grid, version: tuple[Catalog, int | None], now: float) -> Snapshot:
    layout = _layout(catalog, grid.test)
    positions, letters = layout.positions, bytearray(layout.blank)
    values: list[float | None] | None = None
    if len(letters) <= MOST_WITH_VALUES:
        cells = read_grid(grid, catalog.active_by_test[grid.test], now)
        values = [None] * len(letters)
        for cell in cells:
            letters[positions[cell.series.id]] = ord(LETTERS[cell.state])
            values[positions[cell.series.id]] = cell.value
        fresh = (cell.memory.time for cell in cells if cell.state not in ("stale", "pending"))
        fresh_until = min(fresh, default=math.inf) + grid.stale_after_s
    else:
        by_state, fresh_until = _ids_by_state(grid, now)
        for state, ids in by_state.items():
            letter = ord(LETTERS[state])
            for position in map(positions.get, ids):
                if position is not None:
                    letters[position] = letter
        worst = [key for state in WORST_FIRST[:4] for key in by_state.get(state, ())[:_MOST_RANKED]]
        cells = read_grid(grid, [catalog.series[key] for key in worst[:_MOST_RANKED] if key in positions], now)

    text = letters.decode()
    problems = sorted((cell for cell in cells if cell.state in WORST_FIRST[:4]), key=lambda cell: cell.rank)
    problems = problems[:MOST_PROBLEMS]
    return Snapshot(
        grid=grid,
        layout=layout,
        letters=text,
        values=values,
        counts={state: text.count(LETTERS[state]) for state in WORST_FIRST},
        unrunnable=sum(text[position] == LETTERS["pending"] for position in layout.unrunnable),
        problems=list(zip(problems, reasons(problems, catalog, now), strict=True)),
        version=version,
        valid=(now, min(now + _MAX_AGE_S, fresh_until)),
    )
