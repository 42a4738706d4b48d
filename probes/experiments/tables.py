"""A report as rows, for export. What was not measured is an empty cell, never 0. No Django."""

from collections.abc import Callable, Iterator
from typing import Literal

from probes.experiments.analysed import Analysis, Harm
from probes.experiments.design import Trial
from probes.experiments.shapes import Report
from probes.experiments.statistics import Estimate
from probes.results import Pings, Result

Table = Literal["runs", "seconds", "summary"]
Row = list[object]

_OF_A_RUN = (
    *("throughput_bps", "offered_bps", "retransmits", "duration_s", "sent", "lost", "jitter_ms"),
    *("sender_cpu_percent", "receiver_cpu_percent", "ip_version", "congestion"),
)
_RENAMED = {"sent": "udp_sent", "lost": "udp_lost", "ip_version": "ip_version_used", "congestion": "congestion_used"}
_OF_A_SECOND = ("start_s", "throughput_bps", "retransmits", "loss_percent", "window_bytes", "rtt_ms", "cpu_percent")
_WHEN = ("at_rest", "under_load")


def rows(report: Report, table: Table) -> Iterator[Row]:
    """The header first. Generated data says so in every row."""
    tables: dict[Table, Callable[[Report], Iterator[Row]]] = {"runs": _runs, "seconds": _seconds, "summary": _summary}
    for place, row in enumerate(tables[table](report)):
        yield [*row, "yes" if place else "simulated"] if report.simulated else row


def _variant_header(report: Report) -> list[str]:
    return ["source", "dest", "label", *report.design.factors]


def _variant(report: Report, source: str, dest: str, place: int) -> Row:
    variant = report.design.variants[place]
    return [source, dest, variant.label, *(variant.levels[factor] for factor in report.design.factors)]


def _left_out(analysis: Analysis) -> dict[int, str]:
    return {one.trial: one.reason for path in analysis.paths for one in path.left_out}


def _trial(report: Report, trial: Trial, left_out: dict[int, str]) -> Row:
    counted = "yes" if trial.status == "done" and trial.number not in left_out else "no"
    return [trial.number, trial.round, *_variant(report, trial.source, trial.dest, trial.variant), counted]


def _pings(pings: Pings | None) -> Row:
    return [pings.delay_ms and pings.delay_ms.typical, pings.sent, pings.lost] if pings else [None] * 3


def _effects(result: Result, took: bool | None) -> str:
    return " ".join(effect.setting for effect in result.effects or () if effect.took is took)


def _runs(report: Report) -> Iterator[Row]:
    yield [
        *("number", "round", *_variant_header(report), "counted", "status", "start"),
        *(_RENAMED.get(name, name) for name in _OF_A_RUN),
        *(f"{when}_{what}" for when in _WHEN for what in ("rtt_ms", "sent", "lost")),
        *("took_effect", "no_effect", "unchecked", "problem", "earlier_tries"),
    ]
    left_out = _left_out(report.analysis)
    for trial in report.trials:
        result = trial.result or Result(outcome="failed")
        yield [
            *(*_trial(report, trial, left_out), trial.status, trial.start),
            *(getattr(result, name) for name in _OF_A_RUN),
            *(*_pings(result.at_rest), *_pings(result.under_load)),
            *(_effects(result, took) for took in (True, False, None)),
            trial.problem or left_out.get(trial.number),
            " | ".join(trial.earlier),
        ]


def _seconds(report: Report) -> Iterator[Row]:
    yield ["number", "round", *_variant_header(report), "counted", *_OF_A_SECOND]
    left_out = _left_out(report.analysis)
    for trial in report.trials:
        for interval in (trial.result and trial.result.intervals) or ():
            yield [*_trial(report, trial, left_out), *(getattr(interval, name) for name in _OF_A_SECOND)]


def _estimate(one: Estimate | None) -> Row:
    return [one.value, one.low, one.high, one.confidence] if one else [None] * 4


def _harm(harm: Harm | None) -> Row:
    return [harm.rtt_ms, harm.loss_percent] if harm else [None] * 2


def _summary(report: Report) -> Iterator[Row]:
    estimates = ("throughput_bps", "retransmits", "added_delay_ms")
    yield [
        *(*_variant_header(report), "planned", "counted", "standing"),
        *(f"{name}_{part}" for name in estimates for part in ("median", "low", "high", "confidence")),
        *(f"{when}_{what}" for when in _WHEN for what in ("rtt_ms", "loss_percent")),
        *("udp_loss_percent", "verdict"),
    ]
    analysis: Analysis = report.analysis
    for path in analysis.paths:
        for one in path.variants:
            yield [
                *(*_variant(report, path.source, path.dest, one.variant), one.planned, one.counted, one.standing),
                *(part for name in estimates for part in _estimate(getattr(one, name))),
                *(*_harm(one.at_rest), *_harm(one.under_load), one.udp_loss_percent, path.verdict.headline),
            ]
