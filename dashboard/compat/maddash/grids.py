"""A grid's reply and its report, each kept until one of its cells changes."""

from functools import cached_property, lru_cache

import msgspec
from msgspec import Struct

from alerts.explain import legend
from dashboard.api.simulated import labelled
from dashboard.compat.maddash.layout import Board, Layout
from dashboard.compat.maddash.readings import Readings, readings
from probes.madalert.report import NO_CHECK, Report, Statuses, flag_unmeasured, make_report
from probes.madalert.rules import OK, Problem
from probes.mesh.maddash import STATUS_LABELS
from probes.mesh.metrics import METRICS

_SIMULATED = Problem("These results were generated, not measured", OK, "SIMULATED")


class _Shown(Struct, rename="camel", gc=False):
    message: str
    status: int
    prev_check_time: int
    uri: str


class Drawn:
    def __init__(self, board: Board, bands: list[Readings]) -> None:
        self.board, self.bands = board, bands
        self._rows = {site: place for place, site in enumerate(board.rows.values())}
        self._columns = {site: place for place, site in enumerate(board.columns.values())}

    @cached_property
    def report(self) -> Report:
        rows, columns, bands = self._rows, self._columns, []
        for band, read in zip(self.board.bands, self.bands, strict=True):
            statuses = bytearray([NO_CHECK]) * (len(rows) * len(columns))
            for (row, column), series in band.series.items():
                statuses[rows[row] * len(columns) + columns[column]] = read.by_series[series.id].status
            bands.append(bytes(statuses))
        labels = [site.label for site in rows], [site.label for site in columns]
        report = make_report(Statuses(self.board.name, *labels, bands), self.board.rule)
        flag_unmeasured(report)
        if self.board.layout.catalog.mesh.simulated:
            for entry in report.entries:
                entry.add(_SIMULATED)
        return report

    @cached_property
    def body(self) -> bytes:
        board, rows, columns, newest = self.board, self._rows, self._columns, 0
        cells: list[list[list[_Shown | None] | None]] = [[None] * len(columns) for _ in rows]
        for index, (band, read) in enumerate(zip(board.bands, self.bands, strict=True)):
            for (row, column), series in band.series.items():
                status, message, time = read.by_series[series.id]
                line, place = cells[rows[row]], columns[column]
                cell = line[place] = line[place] or [None] * len(self.bands)
                cell[index] = _Shown(message, status, time, f"{board.uri}/{row.part}/{column.part}/{band.part}")
                newest = max(newest, time)
        reply = {
            "name": board.name,
            "statusLabels": _status_labels(board),
            "lastUpdateTime": newest,
            "columnNames": [site.label for site in columns],
            "columnProps": [site.props for site in columns],
            "checkNames": [band.check.name for band in board.bands],
            "grid": cells,
            "rows": [{"name": site.label, "uri": f"{board.uri}/{site.part}", "props": site.props} for site in rows],
            "report": self.report,
        }
        return msgspec.json.encode(labelled(reply, board.layout.catalog))


def _status_labels(board: Board) -> list[str | None]:
    labels = board.written.labels
    if not labels:
        grid = board.layout.catalog.mesh.grids[board.written.checks[0].grid]
        title, meanings = METRICS[grid.metric].title, legend(grid)
        labels = {state: f"{title[0].upper()}{title[1:]}: {meaning}" for state, meaning in meanings.items()}
        labels |= {"unknown": f"The test failed, or {meanings['stale']}", "notrun": "Never measured"}
    return [labels.get(status) or None for status in STATUS_LABELS]


@lru_cache(maxsize=1)
def _kept(layout: Layout) -> dict[str, Drawn]:
    return {}


def drawn(board: Board, now: float) -> Drawn:
    grids = {band.grid.name: band.grid for band in board.bands}
    read = {name: readings(board.layout.catalog, grid, now) for name, grid in grids.items()}
    bands, kept = [read[band.grid.name] for band in board.bands], _kept(board.layout).get(board.name)
    if kept is None or kept.bands != bands:
        kept = _kept(board.layout)[board.name] = Drawn(board, bands)
    return kept
