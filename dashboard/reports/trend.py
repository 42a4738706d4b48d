"""A measure over months and years, for all paths and for those into each region, site or host."""

from collections import defaultdict
from typing import Any, cast

import numpy as np

from dashboard.reports.path_days import SUMMARY_FIELDS, path_days, summary
from dashboard.reports.periods import Period, Unit, holding
from dashboard.reports.question import STATISTICS
from dashboard.reports.report import MOST_LISTED, Cell, Contents, Table
from dashboard.reports.scope import Scope
from dashboard.reports.summaries import Presenter
from probes.errors import MeshglassError

_MOST_LINES, _MOST_POINTS = 6, 100_000
_ALL = ""  # no group has this name


def _usual_step(days: int) -> Unit:
    return "day" if days <= 45 else "week" if days <= 190 else "month" if days <= 6 * 366 else "year"


def _label(piece: Period, step: Unit) -> str:
    start = piece.start
    names = {"month": f"{start:%b %Y}", "quarter": f"{start:%Y} Q{(start.month + 2) // 3}", "year": f"{start:%Y}"}
    return names.get(step, f"{start.day} {start:%b %Y}") + " (part)" * (piece != holding(start, step))


def _headline(shown: Presenter, labels: list[str], line: list[dict[str, Any]]) -> str:
    known = [(label, row[shown.first]) for label, row in zip(labels, line, strict=True) if row["median"] is not None]
    if not known:
        return "There is no value for this period."
    ends = [f"{shown.measure.show(value)} for {label}" for label, value in dict([known[0], known[-1]]).items()]
    return f"The {STATISTICS[shown.first]} over all paths was {' and '.join(ends)}."


def contents(scope: Scope) -> Contents:
    question, period, shown = scope.question, scope.period, Presenter(scope.question)
    step = cast(Unit, question.step) or _usual_step(period.days)
    pieces = period.cut(step)
    if len(pieces) * len({scope.group(host, question.by) for host in scope.hosts}) > _MOST_POINTS:
        raise MeshglassError(f"that trend would have over {_MOST_POINTS:,} points; choose a longer step")
    paths, values = path_days(scope, question.measure, period)
    members = defaultdict(list)
    for row, path in enumerate(paths):
        members[scope.group(path.dest, question.by)].append(row)
    groups = {_ALL: values} | {name: values[members[name]] for name in sorted(members) if len(members) > 1}
    # The time before anything was measured is no gap.
    first = int(np.argmax(~np.isnan(values).all(axis=0)))
    pieces = [piece for piece in pieces if (piece.end - period.start).days > first]

    def line(name: str) -> list[dict[str, Any]]:
        return [
            {"dest": name or None, "first_day": piece.start, "last_day": piece.last_day}
            | shown.labelled(summary(groups[name][:, (piece.start - period.start).days :][:, : piece.days]))
            for piece in pieces
        ]

    lines, labels = {name: line(name) for name in groups}, [_label(piece, step) for piece in pieces]
    overall = {name: summary(some) for name, some in groups.items()}
    measured = [name for name in groups if name and overall[name]["median"] is not None]
    worst = sorted(measured, key=lambda name: shown.badness(overall[name]), reverse=True)[:_MOST_LINES]
    drawn = {"All paths": lines[_ALL]} | {f"To {name}": lines[name] for name in sorted(worst)}
    found = Contents(
        title=f"{shown.measure.title}, {step} by {step}",
        headline=_headline(shown, labels, lines[_ALL]),
        notes=shown.notes(f"all paths into a {question.by} during one {step}"),
        fields=("dest", "first_day", "last_day", "measure", "unit", *SUMMARY_FIELDS, "band"),
        rows=[row for rows in lines.values() for row in rows],
        totals=overall[_ALL],
        bands=shown.key,
    )
    found.notes.append("A path that joins or leaves moves the trend too. The CSV counts each point's measured days.")
    if len(groups) > len(drawn):
        found.notes.insert(0, f"The worst {len(worst)} of {len(groups) - 1} are shown. The CSV has them all.")
    if overall[_ALL]["median"] is not None:
        table = [[Cell(label), *(shown.cell(rows[at]) for rows in drawn.values())] for at, label in enumerate(labels)]
        newest = table[::-1][:MOST_LISTED]
        found.tables = [Table(shown.caption, [step.capitalize(), *drawn], newest, len(table) - len(newest), True)]
        found.chart = {
            "kind": "trend",
            "axis": f"{STATISTICS[shown.first].capitalize()}, {shown.measure.unit}",
            "unit": shown.measure.unit,
            "labels": labels,
            "edges": shown.measure.edges,
            "from_zero": question.measure != "reachability",
            "lines": [{"name": name, "values": [row[shown.first] for row in rows]} for name, rows in drawn.items()],
        }
    return found
