"""Checks of one path or many, with the wall's states and sentences."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from msgspec import structs

from alerts.grids.cells import WORST_FIRST, Cell, read_cells
from alerts.grids.explain import STATE_WORDS, measurement, reasons
from alerts.grids.judge import SEVERITY, State, crossed
from alerts.grids.ranges import Range
from alerts.grids.snapshot import LETTERS, MOST_PROBLEMS, PROBLEMS, snapshot
from alerts.monitoring.incidents import known_causes
from alerts.monitoring.perfdata import perfdata, plugin_output
from alerts.monitoring.question import Allowance, Answer, Question, Word, worst
from alerts.monitoring.selecting import chosen_paths, ends
from probes.centre.catalog import Catalog, SeriesInfo
from probes.errors import MeshglassError
from probes.mesh.limits import LEVELS, Level
from probes.mesh.metrics import METRICS
from probes.mesh.model import Grid
from probes.text import plural
from probes.units import plain

_WORD_OF: dict[State, Word] = {"ok": "OK", "warning": "WARNING", "critical": "CRITICAL"}
_PERFDATA_NAMES = {"throughput": "throughput_mbps", "route": "hops"}
_MOST_READ = 1000  # of one grid's cells; more are counted in the wall's snapshot
_MOST_RANKED = 100

_Causes = dict[tuple[int, str], str]


@dataclass
class _Tally:
    counts: Counter[State] = field(default_factory=Counter)
    unrunnable: int = 0
    listed: list[tuple[Cell, str]] = field(default_factory=list)


def check_paths(catalog: Catalog, question: Question, now: float) -> Answer:
    chosen = chosen_paths(catalog, question)
    _refuse_backwards(question, chosen[0][0])
    if question.grid is not None and question.source is not None and question.dest is not None:
        return check_pairs(catalog, [(question, chosen[0][0], chosen[0][1][0])], now)[0]
    tally = _tally(catalog, question, chosen, now)
    causes = known_causes(catalog, (cell for cell, _ in tally.listed))
    return _about_many(question, tally, causes).marked(catalog.mesh.simulated)


def check_pairs(catalog: Catalog, pairs: Sequence[tuple[Question, Grid, SeriesInfo]], now: float) -> list[Answer]:
    cells = read_cells([pair[1:] for pair in pairs], now)
    causes = known_causes(catalog, cells)
    return [
        _about_one(question, *_as_asked(cell, reason, question, catalog), causes).marked(catalog.mesh.simulated)
        for (question, *_), cell, reason in zip(pairs, cells, reasons(cells, catalog, now), strict=True)
    ]


def _ranges(question: Question) -> dict[str, Range]:
    return {flag: limit for flag, limit in (("-w", question.warning), ("-c", question.critical)) if limit}


def _by(question: Question) -> str:
    return " ".join(f"{flag} {limit.text}" for flag, limit in _ranges(question).items())


def _refuse_backwards(question: Question, grid: Grid) -> None:
    metric = METRICS[grid.metric]
    for flag, limit in _ranges(question).items():
        if metric.low_is_bad and not limit.alerts(0) and limit.alerts(1e18):
            below = plain(limit.start if math.isinf(limit.end) else limit.end)
            raise MeshglassError(
                f"{flag} {limit.text} would pass a dead path and alert on a fast one; "
                f"for 'below {below} {metric.unit}' write {flag} {below}:"
            )
        if grid.metric == "loss" and limit.alerts(0) and not limit.alerts(100):
            raise MeshglassError(
                f"{flag} {limit.text} would pass a dead path and alert on no loss; for 'over 1%' write {flag} 1"
            )


def _state(cell: Cell, question: Question) -> State:
    """A range that is not given stays as the grid has it."""
    if cell.state == "maintenance" and question.maintenance is not None:
        return "maintenance"
    state, value = cell.measured_state if cell.maintenance else cell.state, cell.memory.value
    if value is None or state not in SEVERITY or not (question.warning or question.critical):
        return state
    if question.critical and question.critical.alerts(value):
        return "critical"
    if state == "ok":
        return "warning" if question.warning and question.warning.alerts(value) else "ok"
    if getattr(question, state) is None:
        return state
    given = {f"{level}{part}": None for level in LEVELS for part in ("", "_band") if getattr(question, level)}
    kept = structs.replace(cell.limits, **given)
    # Never worse than the wall, which also heeds `confirm` and `min_lost`.
    by_grid = min(crossed(value, kept, cell.metric.low_is_bad), state, key=SEVERITY.__getitem__)
    return "warning" if by_grid == "ok" and question.warning and question.warning.alerts(value) else by_grid


def _as_asked(cell: Cell, reason: str, question: Question, catalog: Catalog) -> tuple[Cell, str]:
    cell = replace(cell, state=_state(cell, question))
    if _ranges(question) and cell.state in SEVERITY and cell.value is not None:
        reason = (
            f"{measurement(cell, catalog)}{' in maintenance' if cell.maintenance else ''}, judged by {_by(question)}."
        )
    return cell, reason


def _tally(catalog: Catalog, question: Question, chosen: list[tuple[Grid, list[SeriesInfo]]], now: float) -> _Tally:
    tally, as_the_wall = _Tally(), not _ranges(question) and question.maintenance is not None
    to_count: list[tuple[Grid, SeriesInfo]] = []
    to_rank: list[tuple[Grid, SeriesInfo]] = []
    for grid, series in chosen:
        if as_the_wall and series is catalog.active_by_test[grid.test]:
            whole = snapshot(catalog, grid, now)
            tally.counts.update(whole.counts)
            tally.unrunnable += whole.unrunnable
            tally.listed += whole.problems
        elif as_the_wall and len(series) > _MOST_READ:
            to_rank += [(grid, info) for info in _count_in_snapshot(tally, catalog, grid, series, now)]
        else:
            to_count += [(grid, info) for info in series]

    judged = [(_state(cell, question), cell) for cell in read_cells([*to_count, *to_rank], now)]
    for state, cell in judged[: len(to_count)]:
        tally.counts[state] += 1
        tally.unrunnable += state == "pending" and not catalog.is_measured(cell.series)
    bad = [(replace(cell, state=state).rank, cell) for state, cell in judged if state != "ok"]
    shown = [cell for _, cell in sorted(bad, key=lambda one: one[0])[:MOST_PROBLEMS]]
    for cell, reason in zip(shown, reasons(shown, catalog, now), strict=True):
        tally.listed.append(_as_asked(cell, reason, question, catalog))
    # Values in different units cannot be compared, so within a state the grids keep their order.
    order = {grid.name: position for position, (grid, _) in enumerate(chosen)}
    tally.listed.sort(key=lambda one: (one[0].rank[0], order[one[0].grid.name]))
    del tally.listed[MOST_PROBLEMS:]
    return tally


def _count_in_snapshot(
    tally: _Tally, catalog: Catalog, grid: Grid, series: list[SeriesInfo], now: float
) -> list[SeriesInfo]:
    """Returns candidates for the list of the worst."""
    whole = snapshot(catalog, grid, now)
    by_letter: dict[str, list[SeriesInfo]] = {letter: [] for letter in LETTERS.values()}
    for info in series:
        by_letter[whole.letters[whole.layout.positions[info.id]]].append(info)
    tally.counts.update({state: len(by_letter[LETTERS[state]]) for state in WORST_FIRST})
    if whole.unrunnable:
        tally.unrunnable += sum(not catalog.is_measured(info) for info in by_letter[LETTERS["pending"]])
    return [info for state in PROBLEMS for info in by_letter[LETTERS[state]]][:_MOST_RANKED]


def _word(state: State, question: Question) -> Word:
    if state == "maintenance" and question.maintenance:
        return question.maintenance
    return _WORD_OF.get(state, question.missing)


def _path(cell: Cell) -> str:
    # No ">": Nagios strips it from plugin output.
    return f"{cell.series.source} to {cell.series.dest}"


def _with_cause(reason: str, cell: Cell, causes: _Causes) -> str:
    cause = causes.get((cell.series.id, cell.grid.name)) if cell.state in PROBLEMS else None
    return f"{reason} Cause: {cause}." if cause else reason


def _about_one(question: Question, cell: Cell, reason: str, causes: _Causes) -> Answer:
    reason = _with_cause(reason, cell, causes)
    word, metric = _word(cell.state, question), cell.metric
    item = perfdata(
        cell.grid.label or _PERFDATA_NAMES.get(cell.grid.metric, cell.grid.metric),
        cell.value,
        metric.unit if metric.unit in ("%", "ms") else "",
        _range_text("warning", question, cell),
        _range_text("critical", question, cell),
        None if metric.unit in ("ms", "") else 0,
        100 if cell.grid.metric == "loss" else None,
    )
    items = [] if cell.grid.metric == "status" else [item]
    which = "" if cell.state in SEVERITY else f" ({'in ' * (cell.state == 'maintenance')}{cell.state})"
    return Answer(word, plugin_output(word, f"{cell.grid.name}, {_path(cell)}{which}: {reason}", items))


def _range_text(level: Level, question: Question, cell: Cell) -> str | None:
    if given := question.warning if level == "warning" else question.critical:
        return given.text
    return cell.limits.range_text(level, cell.metric.low_is_bad, signed=cell.metric.unit in ("ms", ""))


def _verdict(question: Question, tally: _Tally) -> tuple[Word, dict[str, int]]:
    """And the count limits, as numbers of paths."""
    counts = tally.counts.copy()
    if tally.unrunnable < counts.total():  # paths that nothing could ever measure would hold the check at UNKNOWN
        counts["pending"] -= tally.unrunnable
    words: Counter[Word] = Counter()
    for state, count in counts.items():
        words[_word(state, question)] += count
    judged = counts.total() - (counts["maintenance"] if question.maintenance == "OK" else 0)
    warning, critical = (
        (limit or Allowance()).of(judged) for limit in (question.count_warning, question.count_critical)
    )
    limits = {"bad": warning, "critical": critical}
    if words["CRITICAL"] > critical:
        return "CRITICAL", limits
    if (bad := words["CRITICAL"] + words["WARNING"]) > warning:
        return "WARNING", limits
    if bad + words["UNKNOWN"] > warning:  # any of the missing may be bad
        return "UNKNOWN", limits
    # However many may be bad, it takes a good path to be OK.
    return "OK" if counts["ok"] else worst(word for word in words if words[word]), limits


def _about_many(question: Question, tally: _Tally, causes: _Causes) -> Answer:
    (word, limits), counts, total = _verdict(question, tally), tally.counts, tally.counts.total()

    def path(cell: Cell) -> str:
        return _path(cell) if question.grid else f"{cell.grid.name}, {_path(cell)}"

    states = ", ".join(f"{counts[state]:,} {STATE_WORDS[state]}" for state in WORST_FIRST if counts[state])
    summary = f"{question.grid or 'all grids'}{ends(question)}, {plural(total, 'path')}: {states}"
    if by := _by(question):
        summary += f", judged by {by}"
    if tally.unrunnable:
        summary += f" ({tally.unrunnable:,} with no agent to run them)"
    items = [perfdata(state, counts[state], minimum=0, maximum=total) for state in WORST_FIRST]
    if question.count_warning or question.count_critical:
        summary += f" (allowed: {limits['bad']:,} bad, {limits['critical']:,} critical)"
        items[0] = perfdata("critical", counts["critical"], "", None, str(limits["critical"]), 0, total)
        items.append(perfdata("bad", counts["critical"] + counts["warning"], "", str(limits["bad"]), None, 0, total))
    if tally.listed and tally.listed[0][0].state in PROBLEMS:
        worst_cell = tally.listed[0][0]
        summary += f"; worst {path(worst_cell)}"
        if cause := causes.get((worst_cell.series.id, worst_cell.grid.name)):
            summary += f"; cause: {cause}"
    details = [
        f"{cell.state.upper()} {path(cell)}: {_with_cause(reason, cell, causes)}" for cell, reason in tally.listed
    ]
    return Answer(word, plugin_output(word, summary, items, details))
