"""Answers for Nagios, from stored state alone: a poll never starts a probe."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Literal

from alerts.cells import WORST_FIRST, Cell, find_grid, read_grid, select
from alerts.explain import STATE_WORDS, measurement, reasons
from alerts.judge import SEVERITY, State, crossed
from alerts.perfdata import perfdata, plugin_output
from alerts.ranges import Range
from alerts.snapshot import MOST_PROBLEMS, snapshot
from probes.catalog import Catalog
from probes.errors import MeshglassError
from probes.mesh.metrics import METRICS, Metric
from probes.mesh.model import Limits
from probes.text import plural
from probes.units import plain

Word = Literal["OK", "WARNING", "CRITICAL", "UNKNOWN"]

_WORD_OF: dict[State, Word] = {"ok": "OK", "warning": "WARNING", "critical": "CRITICAL"}
_PERFDATA_NAMES = {"throughput": "throughput_mbps", "route": "hops"}


@dataclass(frozen=True)
class Question:
    grid: str
    source: str | None = None
    dest: str | None = None
    warning: Range | None = None
    critical: Range | None = None
    missing: Word = "UNKNOWN"  # the answer for failed, stale and never-measured cells


@dataclass(frozen=True)
class Answer:
    word: Word
    text: str


def unknown(reason: str) -> Answer:
    return Answer("UNKNOWN", plugin_output("UNKNOWN", reason))


def check(catalog: Catalog, question: Question, now: float) -> Answer:
    grid = find_grid(catalog, question.grid)
    given = {"-w": question.warning, "-c": question.critical}
    ranges = {flag: limit for flag, limit in given.items() if limit}
    _refuse_backwards(ranges, METRICS[grid.metric])
    if question.source is None and question.dest is None and not ranges:
        whole = snapshot(catalog, grid, now)
        return _about_many(question, whole.counts, whole.unrunnable, whole.problems, "")

    cells = read_grid(grid, select(catalog, grid, question.source, question.dest), now)
    by = " ".join(f"{flag} {limit.text}" for flag, limit in ranges.items())
    if ranges:
        cells = [replace(cell, state=_state_by_ranges(cell, question)) for cell in cells]
    one_pair = question.source is not None and question.dest is not None
    shown = cells
    if not one_pair:
        shown = sorted((cell for cell in cells if cell.state != "ok"), key=lambda cell: cell.rank)[:MOST_PROBLEMS]
    explained = [
        (cell, f"{measurement(cell, catalog)}, judged by {by}." if ranges and cell.value is not None else reason)
        for cell, reason in zip(shown, reasons(shown, catalog, now), strict=True)
    ]
    if one_pair:
        return _about_one(question, *explained[0])
    unrunnable = sum(cell.state == "pending" and catalog.runner(cell.series) is None for cell in cells)
    return _about_many(question, Counter(cell.state for cell in cells), unrunnable, explained, by)


def _refuse_backwards(ranges: Mapping[str, Range], metric: Metric) -> None:
    for flag, limit in ranges.items():
        if metric.low_is_bad and not limit.alerts(0) and limit.alerts(1e18):
            raise MeshglassError(
                f"{flag} {limit.text} would pass a dead path and alert on a fast one; "
                f"for 'below {plain(limit.end)} {metric.unit}' write {flag} {plain(limit.end)}:"
            )


def _state_by_ranges(cell: Cell, question: Question) -> State:
    """A range that is not given stays as the grid has it."""
    if (value := cell.value) is None:
        return cell.state
    if question.critical and question.critical.alerts(value):
        return "critical"
    limits = cell.limits
    kept = Limits(None if question.warning else limits.warning, None if question.critical else limits.critical)
    # Never worse than the wall, which also heeds `confirm` and `min_lost`.
    by_grid = min(crossed(value, kept, cell.metric.low_is_bad), cell.state, key=SEVERITY.__getitem__)
    return "warning" if by_grid == "ok" and question.warning and question.warning.alerts(value) else by_grid


def _as_range(limit: float | None, metric: Metric) -> str | None:
    if limit is None:
        return None
    number = plain(limit, 10)
    return f"{number}:" if metric.low_is_bad else f"~:{number}" if metric.unit in ("ms", "") else number


def _path(cell: Cell) -> str:
    # No ">": Nagios strips it from plugin output.
    return f"{cell.series.source} to {cell.series.dest}"


def _about_one(question: Question, cell: Cell, reason: str) -> Answer:
    word, metric = _WORD_OF.get(cell.state, question.missing), cell.metric
    item = perfdata(
        cell.grid.label or _PERFDATA_NAMES.get(cell.grid.metric, cell.grid.metric),
        cell.value,
        metric.unit if metric.unit in ("%", "ms") else "",
        question.warning.text if question.warning else _as_range(cell.limits.warning, metric),
        question.critical.text if question.critical else _as_range(cell.limits.critical, metric),
        None if metric.unit in ("ms", "") else 0,
        100 if cell.grid.metric == "loss" else None,
    )
    items = [] if cell.grid.metric == "status" else [item]
    which = "" if cell.state in SEVERITY else f" ({cell.state})"
    return Answer(word, plugin_output(word, f"{question.grid}, {_path(cell)}{which}: {reason}", items))


def _about_many(
    question: Question, counts: Mapping[State, int], unrunnable: int, problems: list[tuple[Cell, str]], by: str
) -> Answer:
    total = sum(counts.values())
    judged: dict[State, int] = dict(counts)
    if unrunnable < total:  # paths that nothing could ever measure would hold the check at UNKNOWN
        judged["pending"] = judged.get("pending", 0) - unrunnable
    words = {_WORD_OF.get(state, question.missing) for state, count in judged.items() if count}
    order: tuple[Word, ...] = ("CRITICAL", "WARNING", "UNKNOWN", "OK")
    word = min(words, key=order.index) if words else "UNKNOWN"

    scope = "".join(f" {way} {name}" for way, name in (("from", question.source), ("to", question.dest)) if name)
    tally = ", ".join(f"{counts[state]:,} {STATE_WORDS[state]}" for state in WORST_FIRST if counts.get(state))
    summary = f"{question.grid}{scope}, {plural(total, 'path')}: {tally}" + (f", judged by {by}" if by else "")
    if unrunnable:
        summary += f" ({unrunnable:,} with no agent to run them)"
    if problems and problems[0][0].state != "pending":
        summary += f"; worst {_path(problems[0][0])}"
    items = [perfdata(state, counts.get(state, 0), minimum=0, maximum=total) for state in WORST_FIRST]
    details = [f"{cell.state.upper()} {_path(cell)}: {reason}" for cell, reason in problems]
    return Answer(word, plugin_output(word, summary, items, details))
