"""A comparison as CSV."""

from collections.abc import Iterator

from dashboard.spreadsheet import as_csv
from probes.comparing.report import Report

_NAMES = ("test", "source", "dest", "ip_version", "measure", "unit", "detail", "verdict", "p_value")
_OF_A_SIDE = ("start", "end", "value", "low", "high", "confidence", "results", "failed")


def _lines(report: Report) -> Iterator[list[object]]:
    sides = [f"{side}_{name}" for side in ("before", "after") for name in _OF_A_SIDE]
    yield [*_NAMES, *sides, "sentence", *["simulated"] * report.simulated]
    for row in report.rows:
        line = [getattr(row, name) for name in _NAMES]
        for span, side in ((report.before, row.before), (report.after, row.after)):
            level = [getattr(side.level, name, None) for name in ("value", "low", "high", "confidence")]
            line += [span.start, span.end, *level, side.results, side.failed]
        yield [*line, " ".join([row.sentence, *row.cautions]), *["true"] * report.simulated]


def report_csv(report: Report) -> str:
    return as_csv(_lines(report))
