"""What a grid can show, and the grids that a test gets when the mesh file gives it none."""

from collections.abc import Callable
from dataclasses import dataclass

from probes import units
from probes.mesh.model import Limits, Test, ThroughputSpec
from probes.results import Kind


@dataclass(frozen=True)
class Metric:
    title: str
    unit: str
    parse: Callable[[str], float]  # a limit as written, into `unit`
    low_is_bad: bool = False

    def show(self, value: float) -> str:
        if self.unit == "Mbit/s":
            return units.format_bps(value * 1e6) if value else "0 Mbit/s"
        if self.unit == "%":
            return f"{units.plain(value, 3)}%"
        counted_one = value == 1 and self.unit != "ms"
        return f"{units.plain(value, 3)} {self.unit[:-1] if counted_one else self.unit}"


METRICS = {
    "loss": Metric("packet loss", "%", units.parse_percent),
    "delay": Metric("one-way delay", "ms", units.parse_ms),
    "rtt": Metric("round-trip time", "ms", units.parse_ms),
    "jitter": Metric("jitter", "ms", units.parse_ms),
    "throughput": Metric("throughput", "Mbit/s", lambda text: units.parse_bps(text) / 1e6, low_is_bad=True),
    "retransmits": Metric("TCP retransmits", "segments", units.parse_count),
    "route": Metric("route", "hops", units.parse_count),
}

_DEFAULT_LIMITS: dict[Kind, dict[str, Limits]] = {
    "latency": {"loss": Limits(0.01, 0.1), "delay": Limits(150, 400), "jitter": Limits(10, 50)},
    "rtt": {"loss": Limits(1, 5), "rtt": Limits(300, 800), "jitter": Limits(20, 100)},
    "throughput": {"throughput": Limits(500, 100), "retransmits": Limits(100, 1000), "loss": Limits(0.1, 1)},
    "trace": {"route": Limits()},
}

AUTOMATIC_METRICS: dict[Kind, tuple[str, ...]] = {
    "latency": ("loss", "delay"),
    "rtt": ("loss", "rtt"),
    "throughput": ("throughput",),
    "trace": ("route",),
}


def metrics_of(test: Test) -> list[str]:
    if isinstance(test.spec, ThroughputSpec):
        return ["throughput", "loss" if test.spec.protocol == "udp" else "retransmits"]
    return list(_DEFAULT_LIMITS[test.kind])


def default_limits(test: Test, metric: str) -> Limits:
    if metric == "throughput" and isinstance(test.spec, ThroughputSpec) and test.spec.bandwidth_bps:
        cap_mbps = test.spec.bandwidth_bps / 1e6
        return Limits(cap_mbps * 4 / 5, cap_mbps / 2)
    return _DEFAULT_LIMITS[test.kind][metric]
