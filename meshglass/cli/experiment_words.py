"""Experiments, for a terminal."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

import click
import msgspec

from meshglass.cli.options import print_table
from probes.experiments.shapes import Plan, Report, Summary
from probes.text import one_line, plural
from probes.units import format_bps, format_seconds, plain

if TYPE_CHECKING:
    from probes.experiments.analysed import Harm, HeatMap, VariantSummary

Rows = list[Sequence[object]]

_UNKNOWN = "-"


def _paths(paths: Sequence[tuple[str, str]], most: int = 16) -> str:
    more = f" and {len(paths) - most} more" if len(paths) > most else ""
    return ", ".join(f"{source} → {dest}" for source, dest in paths[:most]) + more


def plan(planned: Plan) -> Iterator[str]:
    design = planned.design
    yield design.name
    yield f"  On {_paths(design.paths)}; {plural(design.repeats, 'repeat')}; seed {design.seed}"
    for factor, levels in design.factors.items():
        yield f"  {factor}: {', '.join(levels)}"
    yield f"  Cost: {planned.cost.summary}"
    yield from (f"Note: {warning}" for warning in planned.warnings)
    labels: dict[str, list[str]] = defaultdict(list)  # one cause often stops many variants
    for refusal in planned.refusals:
        labels[refusal.reason] += [refusal.variant] if refusal.variant else []
    for reason, found in labels.items():
        names = list(dict.fromkeys(found))
        whose = f" ({'; '.join(names) if len(names) <= 3 else plural(len(names), 'variant')})" if names else ""
        yield f"Refused{whose}: {one_line(reason, 1000)}"


def progress(summary: Summary) -> str:
    made = summary.progress
    parts = [f"{made.done} of {plural(made.total, 'run')} measured"]
    parts += [f"{count} {what}" for what, count in (("failed", made.failed), ("missed", made.missed)) if count]
    if made.remaining_s:
        parts.append(f"about {format_seconds(made.remaining_s)} to go")
    reason = one_line(summary.reason or "", 1000)
    status = (
        reason if reason.startswith(summary.status) else f"{summary.status} ({reason})" if reason else summary.status
    )
    return f"{status}: {', '.join(parts)}"


def _name(summary: Summary) -> str:
    return summary.name + (" (simulated)" if summary.simulated and "simulated" not in summary.name else "")


def listing(summaries: Sequence[Summary]) -> Rows:
    rows: Rows = [("ID", "Started (UTC)", "By", "Status", "Runs", "Paths", "Name")]
    for one in summaries:
        runs, started = f"{one.progress.done}/{one.progress.total}", f"{one.created:%Y-%m-%d %H:%M}"
        rows.append((one.id, started, one_line(one.asked_by), one.status, runs, _paths(one.paths, 2), _name(one)))
    return rows


def _harm(harm: "Harm | None") -> str:
    if harm is None:
        return _UNKNOWN
    trip = _UNKNOWN if harm.rtt_ms is None else f"{harm.rtt_ms:.1f} ms"
    return f"{trip}, {plain(harm.loss_percent, 2)}% lost" if harm.loss_percent else trip


def _variant(one: "VariantSummary") -> Sequence[object]:
    rate, interval = one.throughput_bps, _UNKNOWN
    if rate and rate.low is not None and rate.high is not None and rate.confidence:
        interval = f"{format_bps(rate.low)} to {format_bps(rate.high)} ({int(100 * rate.confidence)}%)"
    return (
        *(one.label, one.standing, f"{one.counted}/{one.planned}"),
        *(format_bps(rate.value) if rate else _UNKNOWN, interval),
        f"{one.retransmits.value:,.0f}" if one.retransmits else _UNKNOWN,
        *(_harm(one.at_rest), _harm(one.under_load)),
    )


def _heat_map(heat: "HeatMap") -> Rows:
    rows: Rows = [(f"{heat.row_factor} \\ {heat.column_factor}", *heat.columns)]
    for name, cells in zip(heat.rows, heat.cells, strict=True):
        texts = [
            format_bps(cell.median_bps) + " *" * bool(cell.window_limited)
            if cell and cell.median_bps is not None
            else _UNKNOWN
            for cell in cells
        ]
        rows.append((name, *texts))
    return rows


def _runs(report: Report, left_out: dict[int, str]) -> Rows:
    rows: Rows = [("Run", "Round", "Path", "Variant", "Status", "Throughput", "Retransmits", "Left out")]
    for trial in report.trials:
        rate, retransmits = (trial.result.throughput_bps, trial.result.retransmits) if trial.result else (None, None)
        which = trial.number, trial.round, f"{trial.source} → {trial.dest}", report.design.variants[trial.variant].label
        figures = _UNKNOWN if rate is None else format_bps(rate), _UNKNOWN if retransmits is None else retransmits
        rows.append((*which, trial.status, *figures, one_line(left_out.get(trial.number, ""))))
    return rows


def print_report(answer: dict[str, Any], url: str, *, every_run: bool) -> None:
    from probes.experiments.analysed import Analysis  # it loads numpy

    report, analysis = msgspec.convert(answer, Report), msgspec.convert(answer["analysis"], Analysis)
    click.echo(f"Experiment {report.id}: {_name(report)}\n{progress(report)}\n\n{analysis.verdict.headline}")
    for detail in analysis.verdict.details:
        click.echo(f"  {one_line(detail, 2000)}")
    header = ("Variant", "Standing", "Counted", "Median", "Interval", "Retransmits", "RTT at rest", "Under load")
    click.echo()
    for path in analysis.paths:
        click.echo(f"{path.source} → {path.dest}")
        print_table([header, *map(_variant, path.variants)])
        if path.heat_map:
            if path.window and path.window.limited:
                click.echo("Medians. * is held back by its window.")
            print_table(_heat_map(path.heat_map))
    if every_run:
        print_table(_runs(report, {one.trial: one.reason for path in analysis.paths for one in path.left_out}))
    click.echo(url)
