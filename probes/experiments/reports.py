"""Stored experiments, as the API gives them."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from functools import lru_cache

import msgspec
from django.db.models import Count
from msgspec.structs import asdict, replace

from probes.experiments.analysis import analyse
from probes.experiments.design import Design, Trial
from probes.experiments.models import Experiment, StoredTrial
from probes.experiments.shapes import Cost, Progress, Report, Summary
from probes.experiments.verdict import listed
from probes.text import one_line, plural


def summaries(experiments: Sequence[Experiment]) -> list[Summary]:
    counts: dict[int, Counter[str]] = defaultdict(Counter)
    rows = StoredTrial.objects.filter(experiment__in=experiments).values_list("experiment", "status")
    for number, status, count in rows.annotate(Count("id")):
        counts[number][status] = count
    return [_summary(one, counts[one.id]) for one in experiments]


def _summary(experiment: Experiment, counts: Counter[str]) -> Summary:
    total, left = counts.total(), counts["waiting"] + counts["booked"]
    progress = Progress(
        total=total,
        ended=total - left,
        done=counts["done"],
        failed=counts["failed"],
        missed=counts["missed"],
        stopped=counts["stopped"],
        remaining_s=round(experiment.cost["time_s"] * left / max(total, 1)) if experiment.status == "running" else None,
    )
    design = experiment.design
    own = ("id", "status", "reason", "asked_by", "created", "ended", "version", "simulated")
    fields = {name: getattr(experiment, name) for name in own}
    return Summary(name=design.name, paths=design.paths, factors=design.factors, progress=progress, **fields)


@dataclass(frozen=True)
class _Revision:
    number: int
    created: datetime  # a restored database reuses numbers
    version: int
    experiment: Experiment = field(compare=False)


def report(experiment: Experiment) -> Report:
    """Kept until the experiment changes, since the statistics take a while."""
    return _report(_Revision(experiment.id, experiment.created, experiment.version, experiment))


@lru_cache(maxsize=4)
def _report(revision: _Revision) -> Report:
    experiment = revision.experiment
    trials = [row.as_trial() for row in experiment.trials.order_by("number")]
    analysis = analyse(experiment.design, trials)
    verdict = replace(analysis.verdict, details=(*analysis.verdict.details, *_retries(experiment.design, trials)))
    return Report(
        **asdict(_summary(experiment, Counter(trial.status for trial in trials))),
        design=experiment.design,
        cost=msgspec.convert(experiment.cost, Cost),
        trials=trials,
        analysis=replace(analysis, verdict=verdict),
    )


def _retries(design: Design, trials: Sequence[Trial]) -> Iterator[str]:
    """A second try must not hide that a variant tends to break."""
    if again := [trial for trial in trials if trial.earlier]:
        counts = Counter(design.variants[trial.variant].label for trial in again)
        whose = listed([f"{count} of {label}" for label, count in counts.most_common()])
        first = one_line(again[0].earlier[0]).rstrip(".")
        yield f"Tried again: {plural(len(again), 'run')} ({whose}). The first, because {first}."
