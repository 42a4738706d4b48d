"""Whether a trial is still worth running after those before it, and with what settings."""

from collections.abc import Mapping, Sequence

from msgspec.structs import replace

from alerts.diagnosis.finding import Link
from alerts.diagnosis.runs import bps
from alerts.diagnosis.trials.asking import cables, splits
from alerts.diagnosis.trials.narrowing import narrowed
from alerts.diagnosis.trials.scene import crossing
from alerts.diagnosis.trials.trial import Answer, Crossing, Trial
from probes.mesh.model import ThroughputSpec

_LEAST_BPS = 1e5


def why_not(trial: Trial, earlier: Mapping[str, Answer], suspects: Sequence[Link]) -> str | None:
    left = narrowed(suspects, suspects, earlier.values())
    halving = trial.check == "splits" or trial.no.place == "clear"
    if halving and cables(left) == 1:
        return "only one suspect is left"
    for key, wanted in trial.needs.items():
        if key not in earlier:
            return "a test that it depends on gave no result"
        if (said := earlier[key].yes) is not wanted:
            word = "unclear" if said is None else "yes" if said else "no"
            return f"the answer to '{earlier[key].trial.question}' was {word}"
    setter = earlier.get(trial.beside or "")
    if trial.share and (setter is None or bps(setter.result) < _LEAST_BPS):
        return "the test that was to set its rate gave none"
    if halving and left and trial.check != "splits":
        crossed = settled(trial, earlier).crossing
        still = (tuple(link for link in some if link in left) for some in (crossed.surely, crossed.perhaps))
        if not splits(Crossing(*still), cables(left)):
            return "its route does not divide the suspects that are left"
    return None


def settled(trial: Trial, earlier: Mapping[str, Answer]) -> Trial:
    """Its rate only ever falls, so the cost that was shown holds."""
    if trial.share and trial.beside and isinstance(spec := trial.spec, ThroughputSpec) and spec.pacing_bps:
        rate_bps = round(min(spec.pacing_bps, trial.share * bps(earlier[trial.beside].result)))
        trial = replace(trial, spec=replace(spec, pacing_bps=rate_bps))
    if trial.route_from:
        scout = earlier[trial.route_from]
        trial = replace(trial, crossing=crossing(scout.result, scout.trial.crossing.perhaps))
    return trial
