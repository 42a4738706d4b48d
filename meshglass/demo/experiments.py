"""Experiments that the demo's staff have already run, and what is watched beside a simulated run."""

import math

import msgspec
from msgspec.structs import asdict, replace

from alerts.incidents.life import moment
from meshglass.demo.incidents import OPERATOR
from meshglass.demo.story import HOUR, SEED
from probes.centre.catalog import Catalog
from probes.experiments import running
from probes.experiments.cost import Load, estimate
from probes.experiments.models import StoredTrial
from probes.experiments.reader import read_experiment
from probes.experiments.shapes import Plan
from probes.mesh.model import Path, RttSpec, ThroughputSpec
from probes.results import Delay, Effect, Pings, Result
from probes.simulation.measure import measure
from probes.simulation.world import World
from probes.tools.effects import wanted

# By how many hours before the first start each began.
_FILES = {
    7: """
name: IPv4 against IPv6
paths: [par <-> hel]
vary: {ip_version: [4, 6]}
repeats: 8
""",
    5: """
name: Window x streams, Dublin to Athens
paths: [dub -> ath]
vary: {window: [1MiB, 4MiB, 16MiB, 64MiB], streams: [1, 2, 4, 8]}
repeats: 6
""",
    3: """
name: TCP against UDP into Zagreb
paths: [ams-dtn -> zag-dtn]
settings: {bandwidth: 2Gbps}
vary: {protocol: [tcp, udp]}
repeats: 8
""",
    1: """
name: cubic against BBR over the failing optic
paths: [gva -> lis]
vary: {congestion: [cubic, bbr]}
repeats: 8
""",
}
_PINGS = RttSpec(count=20)
_BUFFER_MS = 20  # of the narrowest link
_FULL = 0.85  # of its capacity
_NOT_SIMULATED = ("dscp", "ecn")


def _queue_ms(world: World, path: Path, spec: ThroughputSpec, start: float, result: Result, rtt_ms: float) -> float:
    """A flow that fills the path queues whatever its windows hold beyond it. BBR and a capped flow hold back."""
    capacity_bps = min(link.capacity_bps for link in world.spell(path.source, path.dest, start).route)
    if (result.throughput_bps or 0) < _FULL * capacity_bps or (spec.cap_bps or math.inf) < capacity_bps:
        return 0
    windows_ms = 8000 * spec.streams * (spec.window_bytes or math.inf) / capacity_bps
    return min(max(0, windows_ms - rtt_ms), _BUFFER_MS / (4 if spec.congestion == "bbr" else 1))


def watched(world: World, path: Path, spec: ThroughputSpec, start: float, result: Result) -> Result:
    """With what an agent adds to a run of an experiment: pings before and beside it, and a check of its settings."""
    pings = measure(world, path, _PINGS, [start - 1, start + spec.sending_s / 2], detail=False)
    if result.outcome == "failed" or len(pings) < 2:
        return result
    at_rest, under_load = (Pings(one.sent or 0, one.lost or 0, one.delay_ms) for one in pings)
    if delay := under_load.delay_ms:
        queue_ms = _queue_ms(world, path, spec, start, result, delay.min or 0)
        later = {name: round(value + queue_ms, 3) for name, value in asdict(delay).items() if value is not None}
        under_load = replace(under_load, delay_ms=Delay(**later))
        if result.intervals:
            seconds = [replace(one, rtt_ms=round((one.rtt_ms or 0) + queue_ms, 2)) for one in result.intervals]
            result = replace(result, intervals=seconds)
    effects = [
        Effect(setting, value) if setting in _NOT_SIMULATED else Effect(setting, value, value, True)
        for setting, value in wanted(spec, path.ip_version).items()
    ]
    return replace(result, at_rest=at_rest, under_load=under_load, effects=effects)


def _run(catalog: Catalog, world: World, text: str, start: float) -> None:
    design, file = read_experiment(text, None, catalog.mesh.hosts, SEED)
    hosts = world.network.hosts
    loads = {path: Load(min(hosts[end].capacity_bps for end in path), "interface") for path in design.paths}
    plan = Plan(design=design, cost=estimate(design, loads), refusals=[], warnings=[], file=file)
    experiment = running.store(plan, OPERATOR, moment(start), simulated=True)
    rows = list(experiment.trials.order_by("number"))
    for row in rows:
        variant = design.variants[row.variant]
        path = Path(row.source, row.dest, variant.ip_version or 4)
        [result] = measure(world, path, variant.spec, [start])
        row.result = msgspec.to_builtins(watched(world, path, variant.spec, start, result))
        row.status, row.tries, row.start, row.end = "done", 1, moment(start), moment(start + variant.spec.slot_s)
        start += variant.spec.slot_s
    StoredTrial.objects.bulk_update(rows, ["result", "status", "tries", "start", "end"])
    experiment.status, experiment.ended = "done", moment(start)
    experiment.save()


def run_some(catalog: Catalog, world: World, anchor: float) -> None:
    for hours, text in _FILES.items():
        _run(catalog, world, text, anchor - hours * HOUR)
