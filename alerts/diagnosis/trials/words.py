"""A trial's settings, cost and conditions, in words."""

from collections.abc import Sequence

from alerts.diagnosis.trials.trial import Plan, Trial
from probes.mesh.model import LatencySpec, RttSpec, ThroughputSpec
from probes.text import plural
from probes.units import format_bps, format_bytes, format_seconds


def what(trial: Trial) -> str:
    spec, length = trial.spec, format_seconds(trial.seconds)
    if isinstance(spec, ThroughputSpec):
        rate = "at" if spec.protocol == "udp" else "paced at" if spec.pacing_bps else "capped at"
        parts = [
            f"{spec.protocol.upper()} for {length}",
            f"{spec.streams} streams" if spec.streams > 1 else "",
            f"{rate} {format_bps(spec.cap_bps)}" if spec.cap_bps else "no cap",
            f"MSS {spec.mss_bytes}" if spec.mss_bytes else "",
        ]
        return ", ".join(filter(None, parts))
    if isinstance(spec, LatencySpec):
        padded = f", padded by {spec.padding_bytes:,} bytes" if spec.padding_bytes else ""
        return f"{plural(round(trial.seconds * spec.packets_per_s), 'one-way probe')} in {length}{padded}"
    if isinstance(spec, RttSpec):
        return plural(spec.count, "ping") + (
            f" with {spec.padding_bytes:,} bytes of data" if spec.padding_bytes else ""
        )
    return spec.tool


def cost(seconds: float, size_bytes: float) -> str:
    return f"{format_seconds(round(seconds))} and {format_bytes(size_bytes)}"


def condition(trial: Trial, plan: Sequence[Trial]) -> str | None:
    number = {one.key: at for at, one in enumerate(plan, 1)}
    parts = [f"Only if test {number[key]} says {'yes' if said else 'no'}" for key, said in trial.needs.items()]
    if trial.share and trial.beside in number:
        parts.append(f"Its rate falls to {trial.share:.0%} of what test {number[trial.beside]} reaches")
    return ". ".join(parts) or None


def whole_cost(plan: Plan) -> str:
    return f"up to about {cost(plan.cost_s, plan.cost_bytes)}"


def for_audit(plan: Plan) -> str:
    tests = (f"{trial.source} → {trial.dest}: {what(trial)}" for trial in plan.trials)
    return "; ".join([f"{plural(len(plan.trials), 'test')}, {whole_cost(plan)}", *tests])
