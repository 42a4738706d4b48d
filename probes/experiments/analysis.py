"""What an experiment's runs show, whether it is running, stopped or finished."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from statistics import median

import numpy as np
from msgspec.structs import replace

from probes.experiments import sweep
from probes.experiments.analysed import Analysis, Harm, LeftOut, PathAnalysis, Standing, VariantSummary, Verdict
from probes.experiments.design import Design, Trial
from probes.experiments.ranking import Ranking, Stage, rank
from probes.experiments.statistics import Values, median_of
from probes.experiments.verdict import listed, omissions, price, verdict_of
from probes.results import Pings, Result, typical_ms
from probes.tools.effects import wanted
from probes.units import format_bps

__all__ = ["Analysis", "analyse", "why_left_out"]

_LEAST_BPS = 1000.0  # stands in for a measured zero, which has no logarithm
_AT_CAP = 0.93


def why_left_out(trial: Trial) -> LeftOut | None:
    """None for a run that counts, is still to come, or was called off."""
    result, number, variant = trial.result, trial.number, trial.variant
    if trial.status in ("waiting", "booked", "stopped"):
        return None
    if trial.status != "done" or result is None or result.outcome == "failed" or result.throughput_bps is None:
        reason = trial.problem or (result.error if result else None) or "it gave no measurement"
        return LeftOut(
            trial=number, variant=variant, cause="missed" if trial.status == "missed" else "failed", reason=reason
        )
    wrong = [
        f"{effect.setting} was {effect.seen}, not {effect.wanted}"
        if effect.seen
        else f"{effect.setting} {effect.wanted} did not take effect"
        for effect in result.effects or ()
        if effect.took is False
    ]
    return LeftOut(trial=number, variant=variant, cause="no-effect", reason="; ".join(wrong)) if wrong else None


def _counted(trials: Sequence[Trial]) -> list[tuple[Trial, Result]]:
    return [(t, t.result) for t in trials if t.status == "done" and t.result and not why_left_out(t)]


def _harm(all_pings: Sequence[Pings | None]) -> Harm | None:
    if not (sent := sum(pings.sent for pings in all_pings if pings)):
        return None
    trips = [trip for pings in all_pings if (trip := typical_ms(pings)) is not None]
    lost = sum(pings.lost for pings in all_pings if pings)
    return Harm(rtt_ms=median(trips) if trips else None, loss_percent=100 * lost / sent, sent=sent)


def _summary(design: Design, variant: int, trials: Sequence[Trial]) -> VariantSummary:
    results = [result for _, result in _counted(trials)]
    datagrams = [(r.lost, r.sent) for r in results if r.sent and r.lost is not None]
    trips = [(typical_ms(result.at_rest), typical_ms(result.under_load)) for result in results]
    return VariantSummary(
        variant=variant,
        label=design.variants[variant].label,
        planned=design.repeats,
        counted=len(results),
        left_out=sum(why_left_out(trial) is not None for trial in trials),
        unchecked=tuple(sorted({e.setting for result in results for e in result.effects or () if e.took is None})),
        throughput_bps=median_of([r.throughput_bps for r in results if r.throughput_bps is not None]),
        retransmits=median_of([r.retransmits for r in results if r.retransmits is not None]),
        udp_loss_percent=100 * sum(d[0] for d in datagrams) / sum(d[1] for d in datagrams) if datagrams else None,
        at_rest=_harm([result.at_rest for result in results]),
        under_load=_harm([result.under_load for result in results]),
        added_delay_ms=median_of([load - rest for rest, load in trips if rest is not None and load is not None]),
    )


def _logs(design: Design, trials: Sequence[Trial]) -> Values:
    rounds: dict[int, Values] = defaultdict(lambda: np.full(len(design.variants), np.nan))
    for trial, result in _counted(trials):
        rounds[trial.round][trial.variant] = math.log(max(result.throughput_bps or 0, _LEAST_BPS))
    return np.array(list(rounds.values())).reshape(len(rounds), len(design.variants))


def _stage(design: Design, trials: Sequence[Trial], paths: int) -> Stage:
    statuses = {trial.status for trial in trials}
    if statuses & {"waiting", "booked"}:
        return "running"
    if "stopped" in statuses:
        return "stopped"
    return "finished" if len(trials) >= paths * design.repeats * len(design.variants) else "running"


def _standing(ranking: Ranking, verdict: Verdict, summary: VariantSummary) -> Standing:
    if not summary.counted:
        return "unmeasured"
    if ranking.best and summary.variant in set(ranking.measured) - set(ranking.best):
        return "behind"
    if verdict.kind == "winner":
        return "best"
    return "tied" if verdict.kind in ("tie", "no-difference") else "undecided"


def _unverified(design: Design, trials: Sequence[Trial]) -> list[str]:
    """The settings that tell the variants apart, but of which most runs of some variant showed nothing."""
    asked = [wanted(replace(variant.spec, closely=True), variant.ip_version) for variant in design.variants]
    varied = {setting for one in asked for setting in one if len({other.get(setting) for other in asked}) > 1}
    balance: Counter[tuple[int, str]] = Counter()
    for trial, result in _counted(trials):
        shown = {effect.setting for effect in result.effects or () if effect.took or effect.seen}
        for setting in varied & asked[trial.variant].keys():
            balance[trial.variant, setting] += 1 if setting in shown else -1
    return sorted({setting for (_, setting), count in balance.items() if count < 0})


def _doubting_sameness(verdict: Verdict, design: Design, trials: Sequence[Trial]) -> Verdict:
    """Runs also come out alike when none carries anything, or when a setting is ignored."""
    if verdict.kind != "no-difference":
        return verdict
    if median(result.throughput_bps or 0 for _, result in _counted(trials)) < _LEAST_BPS:
        headline = "Most runs carried nothing, so the variants cannot be compared."
    elif settings := _unverified(design, trials):
        headline = f"Cannot tell: the runs came out alike, but nothing shows that {listed(settings)} took effect."
    else:
        return verdict
    return replace(verdict, kind="too-few", headline=headline, could_hide_percent=None)


def _cautions(design: Design, summaries: Sequence[VariantSummary]) -> Iterator[str]:
    capped = {
        summary.label: cap
        for summary, variant in zip(summaries, design.variants, strict=True)
        if (cap := variant.spec.cap_bps) and summary.throughput_bps and summary.throughput_bps.value >= _AT_CAP * cap
    }
    if capped:
        rates = listed([format_bps(cap) for cap in sorted(set(capped.values()))])
        yield f"The rate that was set ({rates}), not the path, held back {listed(list(capped))}."
    if unchecked := sorted({setting for summary in summaries for setting in summary.unchecked}):
        yield f"In some runs it could not be checked that {listed(unchecked)} took effect. They count."


def _path(design: Design, path: tuple[str, str], trials: Sequence[Trial], verdicts: int) -> PathAnalysis:
    labels = [variant.label for variant in design.variants]
    stage = _stage(design, trials, 1)
    ranking = rank(_logs(design, trials), stage, design.repeats, verdicts)
    summaries = [_summary(design, at, [t for t in trials if t.variant == at]) for at in range(len(labels))]
    left_out = tuple(filter(None, map(why_left_out, trials)))
    cells = sweep.cells_of(design, summaries)
    window = sweep.window_sweep(design, summaries, cells)
    remarks = list(window.sentences if window else ())
    if ranking.comparisons:
        nearest = ranking.comparisons[0]
        remarks += price(summaries[nearest.leader], summaries[nearest.other])
    remarks += [*_cautions(design, summaries), *omissions(left_out, labels)]
    verdict = _doubting_sameness(verdict_of(ranking, labels, stage, design.repeats, remarks), design, trials)
    return PathAnalysis(
        source=path[0],
        dest=path[1],
        variants=tuple(replace(one, standing=_standing(ranking, verdict, one)) for one in summaries),
        comparisons=ranking.comparisons,
        left_out=left_out,
        verdict=verdict,
        heat_map=sweep.heat_map(design, cells),
        window=window,
    )


def _overall(design: Design, paths: Sequence[PathAnalysis], ranking: Ranking, stage: Stage) -> Verdict:
    """One verdict for all paths, unless that would hide what one of them shows."""
    labels = [variant.label for variant in design.variants]
    remarks = [f"{path.source} to {path.dest}: {path.verdict.headline}" for path in paths]
    remarks += omissions([run for path in paths for run in path.left_out], labels)
    beaten = [{summary.variant for summary in path.variants if summary.standing == "behind"} for path in paths]
    if any(beaten) and (not ranking.best or any(set(ranking.best) <= losers for losers in beaten)):
        return Verdict(
            kind="depends",
            headline="No one verdict holds for every path.",
            details=tuple(remarks),
            final=stage != "running",
        )
    verdict = verdict_of(ranking, labels, stage, design.repeats, remarks, len(paths))
    if not ranking.comparisons:
        return verdict
    used = sum(any(summary.counted for summary in path.variants) for path in paths)
    scope = f"all {used} paths together" if used == len(paths) else f"the {used} of {len(paths)} paths measured"
    headline = f"{verdict.headline} That is over {scope}."
    if verdict.kind != "too-few" and (open_ := sum(path.verdict.kind == "too-few" for path in paths)):
        headline += f" Taken alone, {open_} of them had too few runs to tell."
    return replace(verdict, headline=headline)


def analyse(design: Design, trials: Sequence[Trial]) -> Analysis:
    by_path: dict[tuple[str, str], list[Trial]] = {path: [] for path in design.paths}
    for trial in trials:
        by_path[trial.source, trial.dest].append(trial)
    verdicts = 1 if len(by_path) == 1 else len(by_path) + 1
    paths = tuple(_path(design, path, own, verdicts) for path, own in by_path.items())
    if len(paths) == 1:
        verdict, comparisons = paths[0].verdict, paths[0].comparisons
    else:
        stage = _stage(design, trials, len(paths))
        logs = np.vstack([_logs(design, own) for own in by_path.values()])
        ranking = rank(logs, stage, design.repeats * len(paths), verdicts)
        verdict = _doubting_sameness(_overall(design, paths, ranking, stage), design, trials)
        comparisons = ranking.comparisons
    return Analysis(
        verdict=verdict,
        paths=paths,
        comparisons=comparisons,
        planned=len(paths) * len(design.variants) * design.repeats,
        counted=sum(summary.counted for path in paths for summary in path.variants),
        left_out=sum(len(path.left_out) for path in paths),
    )
