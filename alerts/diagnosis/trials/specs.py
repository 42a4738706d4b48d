"""The settings of trials: long enough to decide, and no heavier than the mesh's own tests."""

import math
from typing import Any, NamedTuple

from msgspec.structs import replace

from alerts.diagnosis.observed import Pair
from alerts.diagnosis.trials.scene import Scene
from probes.mesh.model import LatencySpec, RttSpec, Spec, ThroughputSpec, TraceSpec

_EXPECTED_LOSSES = 20  # so that none at all is beyond chance even at half the rate
_STREAM_RATE, _SHORTEST_S, _LONGEST_S = 100, 10, 60
_GENTLE_BPS, _COUNTING_BPS = 10e6, 100e6
_UNTRIED_BPS = 1e9  # between hosts that the mesh never tests
_UDP_BPS, _UDP_S = 1e9, 3  # past that rate, hosts lose more UDP than networks do
_UDP_BUFFER_BYTES = 4 * 2**20
_LEAST_BPS = 1e5
_MOST_PADDING = 8900


class Run(NamedTuple):
    spec: Spec
    seconds: float


def stream(padding_bytes: int = 0, seconds: float = _SHORTEST_S) -> Run:
    return Run(LatencySpec(packets_per_s=_STREAM_RATE, padding_bytes=padding_bytes), seconds)


def ping(size_bytes: int | None = None, ip_version: int = 4) -> Run:
    padding = size_bytes and min(_MOST_PADDING, max(0, size_bytes - (28 if ip_version == 4 else 48)))
    return Run(RttSpec(count=10, interval_s=0.2, padding_bytes=padding), 5)


def trace(scene: Scene, pair: Pair, *, sizes: bool = False) -> Run:
    """tracepath waits 3 s at each hop that stays silent, so it goes little further than the route is long."""
    known = scene.trace(pair)
    hops = min(30, len(known.hops) + (2 if sizes else 8)) if known and isinstance(known.hops, list) else 20
    return Run(TraceSpec(max_hops=hops, tool="tracepath" if sizes else "traceroute"), hops * (3 if sizes else 1))


def _cap_bps(scene: Scene, pair: Pair) -> float | None:
    caps = [test.spec.cap_bps for test in scene.mesh.tests.values() if isinstance(test.spec, ThroughputSpec)]
    own = scene.scheduled(pair)
    usual = own.cap_bps if own else min(filter(None, caps), default=_UNTRIED_BPS)
    return min(filter(None, (usual, scene.mesh.confirming.bandwidth_bps)), default=None)


def tcp(scene: Scene, pair: Pair, **changes: Any) -> Run:
    """As the mesh tests this path, so that the rates can be compared."""
    own = scene.scheduled(pair) or ThroughputSpec()
    spec = replace(own, duration_s=min(10, max(3, own.duration_s)), omit_s=min(5, own.omit_s))
    if (cap := _cap_bps(scene, pair)) != own.cap_bps:
        spec = replace(spec, bandwidth_bps=cap, pacing_bps=own.pacing_bps and cap)
    if all("iperf3" in scene.facts(end).tools for end in pair):
        spec = replace(spec, tool="iperf3")  # the one that can do everything asked here
    spec = replace(spec, **changes)
    return Run(spec, spec.sending_s)


def more_streams(scene: Scene, pair: Pair) -> Run:
    return tcp(scene, pair, streams=min(32, 4 * (scene.scheduled(pair) or ThroughputSpec()).streams))


def fast_bps(scene: Scene, pair: Pair) -> float:
    """Just under what the path should carry."""
    limits = (scene.due_bps(pair), scene.port_bps(pair), _cap_bps(scene, pair))
    return max(_LEAST_BPS, min(_UDP_BPS, 0.9 * min(filter(None, limits), default=_UDP_BPS)))


def udp(scene: Scene, pair: Pair, rate_bps: float, seconds: int = _UDP_S, streams: int = 1) -> Run:
    own = tcp(scene, pair).spec
    assert isinstance(own, ThroughputSpec)
    # A receiver with a small buffer drops packets itself, and iperf3 fails if it cannot have what it asks for.
    allowed = [
        size or 0 for x in map(scene.facts, pair) for size in (x.socket_read_max_bytes, x.socket_write_max_bytes)
    ]
    buffer = min(_UDP_BUFFER_BYTES, *allowed)
    spec = ThroughputSpec(
        protocol="udp",
        duration_s=seconds,
        bandwidth_bps=max(_LEAST_BPS, round(rate_bps)),
        streams=streams,
        window_bytes=buffer if buffer >= 2**16 else None,
        dscp=own.dscp,
        tool=own.tool,
    )
    return Run(spec, seconds)


def counting(scene: Scene, pair: Pair, loss: float, padding_bytes: int = 0) -> Run:
    """Enough packets to tell this much loss from none: probes if a minute of them will do, and else UDP."""
    needed = _EXPECTED_LOSSES / loss
    if needed <= _STREAM_RATE * _LONGEST_S or not scene.can_run("throughput", pair):
        return stream(padding_bytes, min(_LONGEST_S, max(_SHORTEST_S, math.ceil(needed / _STREAM_RATE))))
    carried = scene.due_bps(pair)
    most_bps = min(carried / 2 if carried else _GENTLE_BPS, _COUNTING_BPS, _cap_bps(scene, pair) or math.inf)
    bits = needed * min(1500, scene.mtu_bytes(pair)) * 8
    seconds = min(_LONGEST_S, max(_SHORTEST_S, math.ceil(bits / max(_LEAST_BPS, most_bps))))
    return udp(scene, pair, min(most_bps, bits / seconds), seconds)
