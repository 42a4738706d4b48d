"""A grid's report, from the states alone, and kept until one of them changes."""

from collections.abc import Mapping
from functools import lru_cache

from alerts.grids import snapshot
from dashboard.compat.maddash.layout import Board, Layout
from dashboard.compat.maddash.readings import STATUS_OF
from probes.madalert.report import NO_CHECK, Report, Statuses, flag_unmeasured, make_report
from probes.madalert.rules import OK, Problem

_SIMULATED = Problem("These results were generated, not measured", OK, "SIMULATED")
_STATUS_OF_LETTER = {snapshot.LETTERS[state]: status for state, status in STATUS_OF.items()}


@lru_cache(maxsize=1)
def _kept(layout: Layout) -> dict[str, tuple[Mapping[str, str], Report]]:
    return {}


def current_report(board: Board, now: float) -> Report:
    catalog = board.layout.catalog
    return report_on(board, {grid.name: snapshot.snapshot(catalog, grid, now).letters for grid in board.grids})


def report_on(board: Board, letters: Mapping[str, str]) -> Report:
    """`letters` has the states of each of our grids that it shows, as a snapshot has them."""
    kept = _kept(board.layout).get(board.name)
    if kept is None or kept[0] != letters:
        kept = _kept(board.layout)[board.name] = letters, _report(board, letters)
    return kept[1]


def _report(board: Board, letters: Mapping[str, str]) -> Report:
    catalog, (rows, columns), bands = board.layout.catalog, board.places, []
    for band in board.bands:
        states, positions = letters[band.grid.name], snapshot.layout_of(catalog, band.grid.test).positions
        statuses = bytearray([NO_CHECK]) * (len(rows) * len(columns))
        for (row, column), series in band.series.items():
            statuses[rows[row] * len(columns) + columns[column]] = _STATUS_OF_LETTER[states[positions[series.id]]]
        bands.append(bytes(statuses))
    labels = [site.label for site in rows], [site.label for site in columns]
    report = make_report(Statuses(board.name, *labels, bands), board.rule)
    flag_unmeasured(report)
    if catalog.mesh.simulated:
        for entry in report.entries:
            entry.add(_SIMULATED)
    return report
