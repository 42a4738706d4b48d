"""A ranking in words."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence

from probes.experiments.analysed import Comparison, Harm, LeftOut, VariantSummary, Verdict
from probes.experiments.ranking import LEAST_PERCENT, MOST_ADVISED, Ranking, Stage
from probes.text import one_line, plural
from probes.units import format_bps, plain

_DECIDED = ("winner", "tie", "no-difference")
_MOST_NAMED = 4
_NOTICED_MS = 1.0
_ONE_SIDED_Z = 1.645
_COUNTLESS_PERCENT = 1e5  # a lead over a variant that carried next to nothing


def listed(names: Sequence[str]) -> str:
    """Labels may hold commas, and then semicolons part them."""
    shown = [*names[: _MOST_NAMED - 1], f"{len(names) - _MOST_NAMED + 1} more"] if len(names) > _MOST_NAMED else names
    if any("," in name for name in shown):
        return "; ".join(shown)
    return " and ".join(filter(None, [", ".join(shown[:-1]), shown[-1]]))


def _size(percent: float) -> str:
    return f"{plain(percent, 2)}%" if percent < 99.5 else f"{plain(1 + percent / 100, 2)} times"


def _faster(comparison: Comparison) -> str:
    percent = comparison.gain_percent.value
    if percent > _COUNTLESS_PERCENT:
        return "over 1,000 times as fast as"
    return f"{_size(percent)} {'faster than' if percent < 99.5 else 'as fast as'}"


def _interval(comparison: Comparison) -> Iterator[str]:
    gain = comparison.gain_percent
    if gain.low is not None and gain.high is not None and gain.value <= _COUNTLESS_PERCENT:
        span = f"{plain(gain.low, 2)}% to {plain(gain.high, 2)}%"
        if gain.value >= 99.5:
            span = f"{plain(1 + gain.low / 100, 2)} to {plain(1 + gain.high / 100, 2)} times"
        yield f"The 95% interval of that lead is {span}, from {plural(comparison.rounds, 'pair')} of runs."


def _hidden(percent: float) -> str:
    return f"A difference of up to {_size(max(percent, 0.1))} could still hide in these runs."


def _advice(ranking: Ranking, stage: Stage, repeats: int, paths: int) -> tuple[int | None, str]:
    if ranking.rounds_needed is None:
        return None, f"The runs vary so much that {MOST_ADVISED} repeats might not settle it. Try longer runs."
    needed = ranking.rounds_needed if paths == 1 else max(-(-ranking.rounds_needed // paths), repeats + 1)
    if stage == "running" and needed <= repeats:
        return repeats, f"The {repeats} repeats that are planned should do."
    return needed, f"About {needed} repeats in which every run counts should settle it."


def _words(ranking: Ranking, labels: Sequence[str], stage: Stage) -> list[str]:
    """The headline, and what backs it."""
    if ranking.kind == "no-data":
        return ["No run has counted yet." if stage == "running" else "No run counted, so nothing can be compared."]
    if not ranking.comparisons:
        return ["Too few runs to tell."]
    nearest, furthest = ranking.comparisons[0], ranking.comparisons[-1]
    leader = labels[nearest.leader]
    doubt = [] if ranking.could_hide_percent is None else [_hidden(ranking.could_hide_percent)]
    if ranking.kind == "winner":
        rival = labels[nearest.other] + (", the next best" if len(ranking.comparisons) > 1 else "")
        return [f"{leader} wins: {_faster(nearest)} {rival}.", *_interval(nearest)]
    if ranking.kind == "tie":
        beaten = next(comparison for comparison in ranking.comparisons if comparison.real)
        names = listed([labels[variant] for variant in ranking.best])
        return [
            f"{len(ranking.best)} variants tie for first: {names}."
            if ranking.could_hide_percent is not None and ranking.could_hide_percent < 25
            else f"{len(ranking.best)} variants could each be first: {names}.",
            f"{leader} is {_faster(beaten)} {labels[beaten.other]}, the best of the rest.",
            *(sentence.replace("in these runs", "among those in front") for sentence in doubt),
        ]
    if ranking.kind == "no-difference":
        names = listed([labels[variant] for variant in sorted(ranking.measured)])
        bound = math.ceil(max(ranking.could_hide_percent or 0, LEAST_PERCENT))
        return [f"No real difference in throughput between {names}: if there is one, it is under {bound}%."]
    if furthest.gain_percent.value < LEAST_PERCENT:
        return ["Too few runs to tell.", *doubt]
    lean = f"In these runs {leader} was {_faster(furthest)} {labels[furthest.other]}, but that could be chance."
    return ["Too few runs to tell.", lean]


def price(one: VariantSummary, other: VariantSummary) -> Iterator[str]:
    """The two side by side, as measured. Only throughput is tested."""
    parts = []
    if one.throughput_bps and other.throughput_bps:
        parts.append(f"{format_bps(one.throughput_bps.value)} against {format_bps(other.throughput_bps.value)}")
    if one.retransmits and other.retransmits:
        parts.append(f"{one.retransmits.value:,.0f} retransmits a run against {other.retransmits.value:,.0f}")
    if parts:
        yield f"Medians of {one.label} against {other.label}: {'; '.join(parts)}."
    for summary in (one, other):
        if summary.udp_loss_percent is not None:
            yield f"{summary.label} lost {plain(summary.udp_loss_percent, 2)}% of its UDP packets."
    yield from _harm(one, other)


def _loses_more(load: Harm, rest: Harm) -> bool:
    """By more than chance, since a lossy path loses pings at rest too."""
    more, less = (load.loss_percent or 0) / 100, (rest.loss_percent or 0) / 100
    pooled = (more * load.sent + less * rest.sent) / (load.sent + rest.sent)
    return more - less > _ONE_SIDED_Z * math.sqrt(pooled * (1 - pooled) * (1 / load.sent + 1 / rest.sent))


def _harm(one: VariantSummary, other: VariantSummary) -> Iterator[str]:
    if one.added_delay_ms and other.added_delay_ms:
        ours, theirs = max(one.added_delay_ms.value, 0), max(other.added_delay_ms.value, 0)
        if max(ours, theirs) < _NOTICED_MS:
            yield f"Neither added as much as {_NOTICED_MS:g} ms to other traffic's round trip."
        else:
            yield f"{one.label} added {ours:.1f} ms to other traffic's round trip, and {other.label} {theirs:.1f} ms."
    else:
        yield "The delay that they add to other traffic is not known."
    for summary in (one, other):
        rest, load = summary.at_rest, summary.under_load
        if rest and load and _loses_more(load, rest):
            yield (
                f"Beside {summary.label}, {plain(load.loss_percent or 0, 2)}% of {load.sent:,} pings were lost, "
                f"against {plain(rest.loss_percent or 0, 2)}% of {rest.sent:,} at rest."
            )


def omissions(left_out: Sequence[LeftOut], labels: Sequence[str]) -> Iterator[str]:
    for cause, what in (("failed", "failed"), ("missed", "never ran"), ("no-effect", "did not run as asked")):
        if runs := [run for run in left_out if run.cause == cause]:
            counts = Counter(labels[run.variant] for run in runs)
            whose = listed([f"{count} of {label}" for label, count in counts.most_common()])
            reason = one_line(Counter(run.reason for run in runs).most_common(1)[0][0]).rstrip(".")
            example = ", for example" if len({run.reason for run in runs}) > 1 else ""
            yield f"Left out: {plural(len(runs), 'run')} that {what} ({whose}){example}: {reason}."


def verdict_of(
    ranking: Ranking, labels: Sequence[str], stage: Stage, repeats: int, remarks: Sequence[str], paths: int = 1
) -> Verdict:
    headline, *details = _words(ranking, labels, stage)
    needed = None
    if ranking.kind == "too-few" or ranking.rounds_needed:
        needed, advice = _advice(ranking, stage, repeats, paths)
        details.append(advice)
    unmeasured = [label for variant, label in enumerate(labels) if variant not in ranking.measured]
    kind, best = ranking.kind, ranking.best
    if unmeasured and kind in _DECIDED:
        # What was not measured might have won, or differed.
        kind, best = "too-few", ()
        headline = f"Too few runs of {listed(unmeasured)} counted to rank every variant. Among the rest: {headline}"
    elif unmeasured and (ranking.comparisons or (ranking.measured and stage != "running")):
        headline += f" Too few runs of {listed(unmeasured)} counted to compare."
    if stage == "running" and kind in _DECIDED:
        headline = f"So far: {headline}"
    if stage == "stopped":
        details.append("The experiment was stopped early, so a difference needs stronger evidence.")
    return Verdict(
        kind=kind,
        headline=headline,
        details=(*details, *remarks),
        best=best,
        final=stage != "running",
        could_hide_percent=ranking.could_hide_percent,
        repeats_needed=needed,
    )
