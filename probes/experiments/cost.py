"""What an experiment will take, before it starts. No Django."""

from collections.abc import Mapping
from typing import NamedTuple

from probes.experiments import limits
from probes.experiments.design import Design
from probes.experiments.shapes import Basis, Cost
from probes.text import plural
from probes.units import format_bytes, format_seconds

_LEAD_S = 5  # until the first run
_BUSIEST = 0.9  # a full calendar still lets a run in, and its own tests slip
_WORDS: dict[Basis, str] = {
    "cap": "the rate caps",
    "measured": "measured throughput",
    "interface": "interface speeds",
}


class Load(NamedTuple):
    """What is known of one path."""

    rate_bps: float | None = None  # of a test with no cap
    basis: Basis = "unknown"
    busy_share: float = 0  # of the busier end's time, taken by scheduled tests


def estimate(design: Design, loads: Mapping[tuple[str, str], Load], others_s: float = 0) -> Cost:
    """`others_s` is what other experiments on the same hosts have left. They and this one take turns."""
    path_s = design.repeats * sum(variant.spec.slot_s for variant in design.variants)
    slots_s = path_s * len(design.paths)
    time_s = _LEAD_S + min(slots_s, others_s)
    bits, bases = 0.0, set[Basis]()
    for path in design.paths:
        load = loads[path]
        time_s += path_s / (1 - min(load.busy_share, _BUSIEST))
        for spec in (variant.spec for variant in design.variants):
            bits += design.repeats * spec.sending_s * (spec.cap_bps or load.rate_bps or 0)
            bases.add("cap" if spec.cap_bps else load.basis)

    runs, size = design.repeats * len(design.paths) * len(design.variants), round(bits / 8)
    if "unknown" in bases:
        data = "an unknown amount of data, since nothing caps the rate or tells what the path can carry"
    else:
        sources = " and ".join(words for basis, words in _WORDS.items() if basis in bases)
        data = f"{'about' if 'measured' in bases else 'at most'} {format_bytes(size)}, going by {sources}"
    return Cost(
        runs=runs,
        slots_s=slots_s,
        time_s=round(time_s),
        bytes=None if "unknown" in bases else size,
        bytes_from=tuple(sorted(bases)),
        summary=f"{plural(runs, 'run')}, about {format_seconds(round(time_s))}, and {data}",
    )


def excesses(cost: Cost) -> list[str]:
    over = []
    if cost.runs > limits.MOST_RUNS:
        over.append(f"{cost.runs:,} runs are over the limit of {limits.MOST_RUNS:,}; lower `repeats`, or vary less")
    if cost.slots_s > limits.MOST_SLOTS_S:
        asked, most = format_seconds(cost.slots_s), format_seconds(limits.MOST_SLOTS_S)
        over.append(f"{asked} of tests is over the limit of {most}; lower `duration` or `repeats`")
    if (cost.bytes or 0) > limits.MOST_BYTES:
        asked, most = format_bytes(cost.bytes or 0), format_bytes(limits.MOST_BYTES)
        over.append(f"{asked} is over the limit of {most}; lower `bandwidth`, `duration` or `repeats`")
    return over
