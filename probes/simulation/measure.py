"""What any test would give on a simulated path."""

import math
from collections.abc import Iterable, Sequence

import numpy as np
from msgspec.structs import replace

from probes.mesh.model import LatencySpec, Path, RttSpec, Spec, ThroughputSpec, TraceSpec
from probes.results import Result
from probes.simulation import latency, throughput, traces
from probes.simulation.noise import Floats
from probes.simulation.world import World

Simulable = LatencySpec | RttSpec | ThroughputSpec | TraceSpec


def measure(
    world: World, path: Path, spec: Spec, times: Sequence[float] | Floats, every_s: float = 60, *, detail: bool = True
) -> list[Result]:
    """Results at ascending Unix times, less those that a dead host could not report.

    `every_s` is the length of a latency result. `detail` adds histograms and per-second intervals.
    """
    at = np.asarray(times, float)
    results: Iterable[Result]
    if isinstance(spec, LatencySpec | RttSpec):
        columns = latency.samples(world, path, spec, at, every_s)
        results = (columns.result(index, detail=detail) for index in range(len(columns.times)))
    elif isinstance(spec, ThroughputSpec):
        results = throughput.runs(world, path, spec, at, -math.inf if detail else math.inf)
    elif isinstance(spec, TraceSpec):
        results = traces.traces(world, path, spec, at)
    else:
        raise ValueError(f"{spec.kind} tests are not simulated")
    return [
        replace(one, kind=spec.kind, source=path.source, dest=path.dest, ip_version=path.ip_version) for one in results
    ]
