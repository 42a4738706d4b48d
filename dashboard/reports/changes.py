"""The paths that improved or worsened most, against the period before."""

from typing import Any

import numpy as np

from dashboard.reports.measures import MEASURES, Measure
from dashboard.reports.path_days import meaning, path_days, rounded
from dashboard.reports.periods import Period
from dashboard.reports.report import Cell, Contents, Table, figure
from dashboard.reports.scope import Scope
from probes.mesh.model import Path
from probes.text import plural

_LEAST_DAYS, _LEAST_SHARE, _LISTED = 3, 0.1, 20
_FIELDS = (*Path._fields, "measure", "unit", "before", "after", "change", "days_before", "days_after", "verdict")
_VERDICTS = ("worsened", "improved", "steady", "not-compared")


def _verdict(measure: Measure, before: float, after: float) -> str:
    is_share_of_all = measure.low_is_bad and measure.unit == "%"  # 99% against 100% is no small change
    larger = 100 - min(before, after) if is_share_of_all else max(before, after)
    if abs(after - before) < max(measure.least_change, _LEAST_SHARE * larger):
        return "steady"
    return "improved" if (after > before) == measure.low_is_bad else "worsened"


def _size(row: dict[str, Any]) -> float:
    """Rates go by ratio, or the fastest links would fill the list."""
    if row["verdict"] not in _VERDICTS[:2]:
        return 0
    return float(abs(row["change"]) / (max(row["before"], row["after"]) if row["unit"] == "Mbit/s" else 1))


def _cells(scope: Scope, measure: Measure, row: dict[str, Any]) -> list[Cell]:
    return [
        scope.path_cell(Path(row["source"], row["dest"], row["ip_version"])),
        *(figure(measure.show(row[side])) for side in ("before", "after")),
        figure(f"{'+' if row['change'] > 0 else '−'}{measure.show(abs(row['change']))}".replace("%", " points")),
        figure(f"{row['days_before']} and {row['days_after']}"),
    ]


def contents(scope: Scope) -> Contents:
    name, earlier = scope.question.measure, scope.asked.previous()
    measure, periods = MEASURES[name], (earlier, scope.period)
    paths, values = path_days(scope, name, Period(earlier.start, scope.period.end))
    sides = values[:, : earlier.days], values[:, earlier.days :]
    counts = np.array([(~np.isnan(side)).sum(axis=1) for side in sides]).T.tolist()
    sums = np.array([np.nansum(side, axis=1, dtype=np.float64) for side in sides]).T.tolist()
    least = [min(_LEAST_DAYS, period.days) for period in periods]
    rows = []
    for path, days, summed in zip(paths, counts, sums, strict=True):
        before, after = (rounded(total / count) if count else None for total, count in zip(summed, days, strict=True))
        row = path._asdict() | {"measure": name, "unit": measure.unit, "before": before, "after": after, "change": None}
        row |= {"days_before": days[0], "days_after": days[1], "verdict": "not-compared"}
        if before is not None and after is not None and days[0] >= least[0] and days[1] >= least[1]:
            row |= {"change": rounded(after - before), "verdict": _verdict(measure, before, after)}
        rows.append(row)
    rows.sort(key=lambda row: (_VERDICTS.index(row["verdict"]), -_size(row)))
    alike = {verdict: [row for row in rows if row["verdict"] == verdict] for verdict in _VERDICTS}
    worsened, improved, steady, others = map(len, alike.values())
    headline = f"Against {earlier}: {plural(worsened, 'path')} worsened, {improved:,} improved, {steady:,} held steady."
    if others == len(rows):
        headline = f"No path has enough days with a value, both in this period and in {earlier}."
    elif others:
        headline += f" {others:,} had too few days with a value to compare."
    columns = ["Path", "Before", "After", "Change", "Days measured"]
    return Contents(
        title=f"{measure.title}: what changed most",
        headline=headline,
        notes=[
            meaning(name),
            f"Each side is the mean of a path's daily values, and needs {_LEAST_DAYS} of them, or all of a shorter "
            f"period's. A change counts from {_LEAST_SHARE:.0%} of the larger side, and from "
            f"{measure.show(measure.least_change)}. This ranks changes by size and does not test them: "
            "a pair's “Before and after” page does.",
        ],
        fields=_FIELDS,
        rows=rows,
        totals={verdict: len(some) for verdict, some in alike.items()},
        tables=[
            Table(f"{verdict.capitalize()} most", columns, listed, len(alike[verdict]) - len(listed))
            for verdict in _VERDICTS[:2]
            if (listed := [_cells(scope, measure, row) for row in alike[verdict][:_LISTED]])
        ],
    )
