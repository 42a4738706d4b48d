"""A grid's reply, kept until one of its cells changes."""

from functools import lru_cache

import msgspec
from msgspec import Struct

from alerts.grids.explain import legend
from dashboard.api.simulated import labelled
from dashboard.compat.maddash.layout import Board, Layout, title_of
from dashboard.compat.maddash.readings import Readings, readings
from dashboard.compat.maddash.reports import report_on
from probes.mesh.maddash import STATUS_LABELS


class _Shown(Struct, rename="camel", gc=False):
    message: str
    status: int
    prev_check_time: int
    uri: str


@lru_cache(maxsize=1)
def _kept(layout: Layout) -> dict[str, tuple[dict[str, Readings], bytes]]:
    return {}


def grid_body(board: Board, now: float) -> bytes:
    read = {grid.name: readings(board.layout.catalog, grid, now) for grid in board.grids}
    kept = _kept(board.layout).get(board.name)
    if kept is None or kept[0] != read:
        kept = _kept(board.layout)[board.name] = read, _body(board, read)
    return kept[1]


def _body(board: Board, read: dict[str, Readings]) -> bytes:
    (rows, columns), newest = board.places, 0
    cells: list[list[list[_Shown | None] | None]] = [[None] * len(columns) for _ in rows]
    for index, band in enumerate(board.bands):
        by_series = read[band.grid.name].by_series
        for (row, column), series in band.series.items():
            status, message, time = by_series[series.id]
            line, place = cells[rows[row]], columns[column]
            cell = line[place] = line[place] or [None] * len(board.bands)
            cell[index] = _Shown(message, status, time, f"{board.uri}/{row.part}/{column.part}/{band.part}")
            if time > newest:
                newest = time
    reply = {
        "name": board.name,
        "statusLabels": _status_labels(board),
        "lastUpdateTime": newest,
        "columnNames": [site.label for site in columns],
        "columnProps": [site.props for site in columns],
        "checkNames": [band.check.name for band in board.bands],
        "grid": cells,
        "rows": [{"name": site.label, "uri": f"{board.uri}/{site.part}", "props": site.props} for site in rows],
        "report": report_on(board, {name: one.letters for name, one in read.items()}),
    }
    return msgspec.json.encode(labelled(reply, board.layout.catalog))


def _status_labels(board: Board) -> list[str | None]:
    labels = board.written.labels
    if not labels:
        meanings = legend(grid := board.grids[0])
        labels = {state: f"{title_of(grid)}: {meaning}" for state, meaning in meanings.items()}
        labels |= {"unknown": f"The test failed, or {meanings['stale']}", "notrun": "Never measured"}
    return [labels.get(status) or None for status in STATUS_LABELS]
