"""A whole grid at a glance, for walls and grid-wide checks. Shared, and patched as cells change state."""

import json
import math
import re
import struct
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from itertools import islice

from django.db import connection

from alerts.grids.cells import WORST_FIRST, Cell, read_grid
from alerts.grids.explain import reasons
from alerts.grids.judge import State
from alerts.maintenance.active import STAMP, Cover, cover_at
from probes.centre.catalog import Catalog, SeriesInfo
from probes.mesh.model import Grid

LETTERS = {state: state[0] for state in WORST_FIRST}
PROBLEMS: tuple[State, ...] = ("critical", "warning", "failed", "stale")
NOT_TESTED = "."
MOST_WITH_VALUES = 400
MOST_PROBLEMS = 10

_MOST_RANKED = 100
_MOST_PATCHED = 500
_REFRESH_S = 3  # values move without any transition
_REBUILD_S = 60
_WATCHED_S, _AHEAD_S = 15, 10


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
    catalog: Catalog
    cover: Cover
    transition: int  # the newest that it reflects
    made: float
    rebuild_at: float  # no later than the first moment at which a cell could go stale


@lru_cache(maxsize=3)  # the mesh in force, and those being replayed
def _layouts(catalog: Catalog) -> dict[str, Layout]:
    return {}


@lru_cache(maxsize=1)
def _snapshots(catalog: Catalog) -> dict[str, Snapshot]:
    return {}


@lru_cache(maxsize=1)
def _last_read(catalog: Catalog) -> dict[str, float]:
    return {}


def layout_of(catalog: Catalog, test: str) -> Layout:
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
    unrunnable = [positions[info.id] for info in series if not catalog.is_measured(info)]
    return _layouts(catalog).setdefault(test, Layout(list(rows), list(columns), positions, bytes(blank), unrunnable))


def snapshot(catalog: Catalog, grid: Grid, now: float) -> Snapshot:
    _last_read(catalog)[grid.name] = now
    kept, fresh = _snapshots(catalog).get(grid.name), None
    if kept and kept.made <= now <= kept.rebuild_at:
        with connection.cursor() as cursor:
            cursor.execute(
                f"""SELECT id, series_id, NULL::bytea FROM
                      (SELECT id, series_id FROM alerts_transition WHERE grid = %s AND id > %s ORDER BY id LIMIT %s) t
                    UNION ALL SELECT NULL, NULL, {STAMP}""",
                [grid.name, kept.transition, _MOST_PATCHED],
            )
            rows = cursor.fetchall()
        changes = {key: series_id for key, series_id, _ in rows if key is not None}
        (stamp,) = (stamp for key, _, stamp in rows if key is None)
        if cover_at(now, stamp).windows == kept.cover.windows:
            if not changes and now <= kept.made + _REFRESH_S:
                return kept
            if kept.values is None and len(changes) < _MOST_PATCHED:
                fresh = _patched(kept, changes, now)
    fresh = _snapshots(catalog)[grid.name] = fresh or _build(catalog, grid, now)
    return fresh


def rebuild_ahead(catalog: Catalog, now: float) -> None:
    """Of large grids that are being watched, so that no request has to wait for a scan of the state table."""
    for kept in list(_snapshots(catalog).values()):
        is_watched = _last_read(catalog).get(kept.grid.name, 0) > now - _WATCHED_S
        if kept.values is None and is_watched and kept.rebuild_at < now + _AHEAD_S:
            _snapshots(catalog)[kept.grid.name] = _build(catalog, kept.grid, now)


def _patched(kept: Snapshot, changes: dict[int, int], now: float) -> Snapshot | None:
    """From the cells that changed and those that were listed. None if the list would then miss a worse one."""
    ids = {*changes.values(), *(cell.series.id for cell, _ in kept.problems)} & kept.layout.positions.keys()
    transition = max(changes, default=kept.transition)
    patched = _with_cells(kept, [kept.catalog.series[key] for key in ids], transition, now)
    if not _lists_the_worst(patched):  # a listed cell has recovered, and another must take its place
        candidates = {*(cell.series for cell, _ in patched.problems), *islice(_with_problems(patched), _MOST_RANKED)}
        patched = _with_cells(patched, list(candidates), transition, now)
    return patched if _lists_the_worst(patched) else None


def _with_cells(kept: Snapshot, series: list[SeriesInfo], transition: int, now: float) -> Snapshot:
    cells, letters = read_grid(kept.grid, series, now, kept.cover), bytearray(kept.letters.encode())
    return _assemble(kept.catalog, kept.grid, kept.cover, letters, cells, transition, kept.rebuild_at, now)


def _lists_the_worst(shot: Snapshot) -> bool:
    worst = [state for state in PROBLEMS for _ in range(min(MOST_PROBLEMS, shot.counts[state]))]
    return [cell.state for cell, _ in shot.problems] == worst[:MOST_PROBLEMS]


def _with_problems(shot: Snapshot) -> Iterator[SeriesInfo]:
    """The worst state first."""
    sources, dests = shot.layout.sources, shot.layout.dests
    for state in PROBLEMS:
        for found in re.finditer(LETTERS[state], shot.letters):
            row, column = divmod(found.start(), len(dests))
            yield shot.catalog.by_name[shot.grid.test, sources[row], dests[column]]


def _letters_from_table(
    layout: Layout, grid: Grid, cover: Cover, now: float
) -> tuple[bytearray, list[int], float | None]:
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
    covered, in_maintenance = cover.mask(grid), ord(LETTERS["maintenance"])
    for series_id in covered.keys() & layout.positions.keys():
        letters[layout.positions[series_id]] = in_maintenance
    for series_id, letter in struct.iter_unpack(">iB", packed or b""):
        if (position := layout.positions.get(series_id)) is not None and series_id not in covered:
            letters[position] = letter
            by_letter[letter].append(series_id)
    return letters, [key for state in PROBLEMS for key in by_letter[ord(LETTERS[state])]], oldest


def _build(catalog: Catalog, grid: Grid, now: float) -> Snapshot:
    with connection.cursor() as cursor:
        cursor.execute(f"SELECT coalesce(max(id), 0), {STAMP} FROM alerts_transition WHERE grid = %s", [grid.name])
        ((transition, stamp),) = cursor.fetchall()
    layout, cover, rebuild_at = layout_of(catalog, grid.test), cover_at(now, stamp), now + _REBUILD_S
    if len(layout.blank) <= MOST_WITH_VALUES:
        letters, wanted = bytearray(layout.blank), catalog.active_by_test[grid.test]
    else:
        letters, worst, oldest = _letters_from_table(layout, grid, cover, now)
        wanted = [catalog.series[key] for key in worst[:_MOST_RANKED]]
        rebuild_at = min(rebuild_at, (oldest or math.inf) + grid.stale_after_s)
    return _assemble(catalog, grid, cover, letters, read_grid(grid, wanted, now, cover), transition, rebuild_at, now)


def _assemble(
    catalog: Catalog,
    grid: Grid,
    cover: Cover,
    letters: bytearray,
    cells: list[Cell],
    transition: int,
    rebuild_at: float,
    now: float,
) -> Snapshot:
    """`cells` are newer than `letters`, and are the candidates for the list of problems."""
    layout = layout_of(catalog, grid.test)
    values: list[float | None] | None = [None] * len(letters) if len(letters) <= MOST_WITH_VALUES else None
    for cell in cells:
        position = layout.positions[cell.series.id]
        letters[position] = ord(LETTERS[cell.state])
        if values:
            values[position] = cell.value
        if cell.measured_state not in ("stale", "pending"):
            rebuild_at = min(rebuild_at, cell.memory.time + grid.stale_after_s)
    text = letters.decode()
    problems = [cell for cell in cells if cell.state in PROBLEMS]
    problems = sorted(problems, key=lambda cell: (cell.rank, layout.positions[cell.series.id]))[:MOST_PROBLEMS]
    return Snapshot(
        grid=grid,
        layout=layout,
        letters=text,
        values=values,
        counts={state: text.count(LETTERS[state]) for state in WORST_FIRST},
        unrunnable=sum(text[position] == LETTERS["pending"] for position in layout.unrunnable),
        problems=list(zip(problems, reasons(problems, catalog, now), strict=True)),
        catalog=catalog,
        cover=cover,
        transition=transition,
        made=now,
        rebuild_at=rebuild_at,
    )
