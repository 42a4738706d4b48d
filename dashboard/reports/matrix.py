"""From each region, site or host to each other."""

from collections import defaultdict

from dashboard.reports.path_days import SUMMARY_FIELDS, path_days, summary
from dashboard.reports.question import STATISTICS
from dashboard.reports.report import Cell, Contents, Table, figure
from dashboard.reports.scope import NO_REGION, Scope
from dashboard.reports.summaries import Presenter, Row
from probes.text import plural

_WIDEST, _TALLEST, _WORST = 40, 200, 15


def _grid(shown: Presenter, rows: list[Row], sources: list[str], dests: list[str]) -> Table:
    cells = {(row["source"], row["dest"]): shown.cell(row) for row in rows}
    lines = [[Cell(source), *(cells.get((source, dest), Cell("")) for dest in dests)] for source in sources]
    return Table(shown.caption, ["From \\ to", *dests], lines, is_matrix=True)


def _worst(shown: Presenter, ranked: list[Row]) -> Table:
    lines = [
        [
            Cell(f"{row['source']} → {row['dest']}"),
            *(figure(shown.measure.show(row[name])) for name in STATISTICS),
            figure(f"{row['paths']:,}"),
            figure(f"{row['measured_path_days']:,} of {row['path_days']:,}"),
        ]
        for row in ranked[:_WORST]
    ]
    columns = ["Pair", *(words.capitalize() for words in STATISTICS.values()), "Paths", "Path-days measured"]
    return Table(f"The worst, by {STATISTICS[shown.first]}", columns, lines, len(ranked) - len(lines))


def contents(scope: Scope) -> Contents:
    by, shown = scope.question.by, Presenter(scope.question)
    paths, values = path_days(scope, scope.question.measure, scope.period)
    groups = {host: scope.group(host, by) for host in scope.hosts}
    members = defaultdict(list)
    for row, path in enumerate(paths):
        members[groups[path.source], groups[path.dest]].append(row)
    order = {name: place for place, name in enumerate(dict.fromkeys(groups.values()))}
    rows = [
        {"source": source, "dest": dest, **shown.labelled(summary(values[members[source, dest]]))}
        for source, dest in sorted(members, key=lambda pair: (order[pair[0]], order[pair[1]]))
    ]
    sources, dests = (sorted({pair[end] for pair in members}, key=order.__getitem__) for end in (0, 1))
    measured: list[Row] = [row for row in rows if row["median"] is not None]
    ranked, whole = sorted(measured, key=shown.badness, reverse=True), summary(values)
    notes, tables = shown.notes(f"all paths from one {by} to the other"), []
    headline = "There is no value for this period."
    if ranked:
        worst, word = ranked[0], STATISTICS[shown.first]
        headline = f"The {word} over {plural(len(paths), 'path')} is {shown.measure.show(whole[shown.first])}."
        if worst[shown.first] != ranked[-1][shown.first]:
            headline += f" It is worst from {worst['source']} to {worst['dest']}: "
            headline += f"{shown.measure.show(worst[shown.first])}."
        elif (by_mean := max(ranked, key=lambda row: shown.badness(row)[-1]))["mean"] != whole["mean"]:
            headline += f" The mean is worst from {by_mean['source']} to {by_mean['dest']}: "
            headline += f"{shown.measure.show(by_mean['mean'])}."
        if unmeasured := len(rows) - len(ranked):
            headline += f" There is no value for {plural(unmeasured, 'pair')}."
        if len(dests) <= _WIDEST and len(sources) <= _TALLEST:
            tables.append(_grid(shown, [*rows], sources, dests))
        else:
            notes.insert(0, f"A matrix is drawn up to {_WIDEST} columns and {_TALLEST} rows. The CSV has every pair.")
        tables.append(_worst(shown, ranked))
    if by == "region" and NO_REGION in (*sources, *dests):
        notes.append(f"Hosts with no `region` in the mesh file are under “{NO_REGION}”.")
    return Contents(
        title=f"{shown.measure.title}, {by} to {by}",
        headline=headline,
        notes=notes,
        fields=("source", "dest", "measure", "unit", *SUMMARY_FIELDS, "band"),
        rows=rows,
        totals=whole,
        tables=tables,
        bands=shown.key,
    )
