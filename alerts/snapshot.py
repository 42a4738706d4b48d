"""A whole grid at a glance, for walls and grid-wide checks. Built once and shared until a cell changes."""

import json
import math
import struct
from collections import defaultdict
from dataclasses import dataclass
from functools import lru_cache

from django.db import connection

from alerts.cells import WORST_FIRST, Cell, read_grid
from alerts.explain import reasons
from alerts.judge import State
from probes.catalog import Catalog
from probes.mesh.model import Grid

LETTERS = {state: state[0] for state in WORST_FIRST}
PROBLEMS: tuple[State, ...] = ("critical", "warning", "failed", "stale")
NOT_TESTED = "."
MOST_WITH_VALUES = 400
MOST_PROBLEMS = 10

_MOST_RANKED = 100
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


def _letters_from_cells(layout: Layout, cells: list[Cell]) -> tuple[bytearray, list[float | None]]:
    letters = bytearray(layout.blank)
    values: list[float | None] = [None] * len(letters)
    for cell in cells:
        position = layout.positions[cell.series.id]
        letters[position], values[position] = ord(LETTERS[cell.state]), cell.value
    return letters, values


def _letters_from_table(layout: Layout, grid: Grid, now: float) -> tuple[bytearray, list[int], float | None]:
    """The letters, the series with problems (worst state first), and the time of the oldest fresh result."""
    with connection.cursor() as cursor:
        # Only what is not OK comes back: a series id and the first letter of its state.
        cursor.execute(
            """SELECT count(*), min(newest) FILTER (WHERE newest >= %(cutoff)s),
                 string_agg(int4send(series_id) || substr(convert_to(CASE WHEN newest < %(cutoff)s THEN 'stale'
                   ELSE coalesce(states ->> %(grid)s::text, 'pending') END, 'UTF8'), 1, 1), '')
                 FILTER (WHERE (newest >= %(cutoff)s AND states @> %(ok)s::jsonb) IS NOT TRUE)
               FROM alerts_seriesstate WHERE test = %(test)s""",
            {
                "cutoff": now - grid.stale_after_s,
                "grid": grid.name,
                "test": grid.test,
                "ok": json.dumps({grid.name: "ok"}),
            },
        )
        ((rows, oldest, packed),) = cursor.fetchall()
    # If an apply has just changed the rows under us, nothing may be taken for OK.
    letters = bytearray(layout.blank.replace(b"p", b"o") if rows == len(layout.positions) else layout.blank)
    by_letter: dict[int, list[int]] = defaultdict(list)
    for series_id, letter in struct.iter_unpack(">iB", packed or b""):
        if (position := layout.positions.get(series_id)) is not None:
            letters[position] = letter
            by_letter[letter].append(series_id)
    return letters, [key for state in PROBLEMS for key in by_letter[ord(LETTERS[state])]], oldest


def _build(catalog: Catalog, grid: Grid, version: tuple[Catalog, int | None], now: float) -> Snapshot:
    layout = _layout(catalog, grid.test)
    values = None
    if len(layout.blank) <= MOST_WITH_VALUES:
        cells = read_grid(grid, catalog.active_by_test[grid.test], now)
        letters, values = _letters_from_cells(layout, cells)
        oldest = min((cell.memory.time for cell in cells if cell.state not in ("stale", "pending")), default=None)
    else:
        letters, worst, oldest = _letters_from_table(layout, grid, now)
        cells = read_grid(grid, [catalog.series[key] for key in worst[:_MOST_RANKED]], now)

    text = letters.decode()
    problems = sorted((cell for cell in cells if cell.state in PROBLEMS), key=lambda cell: cell.rank)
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
        valid=(now, min(now + _MAX_AGE_S, oldest + grid.stale_after_s if oldest else math.inf)),
    )
