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
        digits = 3 if self.unit == "ms" else 6  # counts are not rounded
        return f"{units.plain(value, digits)} {self.unit[:-1] if counted_one else self.unit}".strip()


METRICS = {
    "loss": Metric("packet loss", "%", units.parse_percent),
    "delay": Metric("one-way delay", "ms", units.parse_ms),
    "rtt": Metric("round-trip time", "ms", units.parse_ms),
    "jitter": Metric("jitter", "ms", units.parse_ms),
    "ipdv": Metric("IPDV jitter", "ms", units.parse_ms),
    "reordering": Metric("reordering", "%", units.parse_percent),
    "duplicates": Metric("duplicates", "packets", units.parse_count),
    "burstiness": Metric("conditional loss", "%", units.parse_percent),
    "throughput": Metric("throughput", "Mbit/s", lambda text: units.parse_bps(text) / 1e6, low_is_bad=True),
    "predicted": Metric("share of predicted throughput", "%", units.parse_percent, low_is_bad=True),
    "retransmits": Metric("TCP retransmits", "segments", units.parse_count),
    "cpu": Metric("CPU of the busier end", "%", units.parse_percent),
    "route": Metric("route", "hops", units.parse_count),
    "route_changes": Metric("route changes", "changes", units.parse_count),
    "paths": Metric("path count", "paths", units.parse_number),
    "reachability": Metric("reachability", "%", units.parse_percent, low_is_bad=True),
    "mtu": Metric("path MTU", "bytes", units.parse_bytes, low_is_bad=True),
    "time": Metric("response time", "ms", units.parse_ms),
    "status": Metric("status", "", units.parse_number),
    "value": Metric("value", "", units.parse_number),
    "low_value": Metric("value", "", units.parse_number, low_is_bad=True),
}
LABELLED = ("value", "low_value")
COUNTED = ("route_changes", "paths")  # over a window, so no single result has such a value
STATISTICS = {
    "min": "minimum",
    "p25": "25th percentile",
    "median": "median",
    "mean": "mean",
    "p75": "75th percentile",
    "p95": "95th percentile",
    "max": "maximum",
}
_WHEN_DEAD = {"loss": 100, "throughput": 0, "predicted": 0, "reachability": 0}

_DISORDER = {"reordering": Limits(1, 10), "duplicates": Limits(0, 10)}
_REACHED = {"reachability": Limits(None, 100)}
_SERVICE = {"time": Limits(1000, 2000), "status": Limits(), **_REACHED}
_DEFAULT_LIMITS: dict[Kind, dict[str, Limits]] = {
    "latency": {"loss": Limits(0.002, 0.1), "delay": Limits(150, 400), "jitter": Limits(10, 50), **_DISORDER}
    | _REACHED,
    "rtt": {"loss": Limits(1, 5), "rtt": Limits(300, 800), "jitter": Limits(20, 100), "ipdv": Limits(75, 225)}
    | {"burstiness": Limits(25, 50), **_DISORDER, **_REACHED},
    "throughput": {"throughput": Limits(500, 100), "retransmits": Limits(100, 1000), "cpu": Limits(80, 95)}
    | {"loss": Limits(0.1, 1), "jitter": Limits(10, 50), "predicted": Limits(50, 20)},
    "trace": {"route": Limits(), "mtu": Limits(1500, 1280), "route_changes": Limits(0, 2), "paths": Limits(1, 2)}
    | _REACHED,
    "dns": _SERVICE,
    "http": _SERVICE,
    "plugin": {"status": Limits(), **dict.fromkeys(LABELLED, Limits())},
}
# Of its kind's metrics, those that only some tools give.
_ONLY_FROM = {"ipdv": "ping", "burstiness": "ping", "retransmits": "iperf3", "cpu": "iperf3", "mtu": "tracepath"}

_AUTOMATIC: dict[Kind, tuple[str, ...]] = {
    "latency": ("loss", "delay"),
    "rtt": ("loss", "rtt"),
    "trace": ("route", "mtu"),
}


def is_dead(metric: str, value: float) -> bool:
    """Whether the value says that the path carried nothing."""
    return value == _WHEN_DEAD.get(metric)


def metrics_of(test: Test) -> list[str]:
    """The first is the default."""
    spec = test.spec
    absent: tuple[str, ...] = ()
    if isinstance(spec, ThroughputSpec):
        absent = ("retransmits", "predicted") if spec.protocol == "udp" else ("loss", "jitter")
    return [m for m in _DEFAULT_LIMITS[test.kind] if m not in absent and _ONLY_FROM.get(m, spec.tool) == spec.tool]


def automatic_metrics(test: Test) -> list[str]:
    possible = metrics_of(test)
    return [metric for metric in _AUTOMATIC.get(test.kind, possible[:1]) if metric in possible]


def default_limits(test: Test, metric: str) -> Limits:
    if metric == "throughput" and isinstance(test.spec, ThroughputSpec) and test.spec.cap_bps:
        cap_mbps = test.spec.cap_bps / 1e6
        return Limits(cap_mbps * 4 / 5, cap_mbps / 2)
    return _DEFAULT_LIMITS[test.kind][metric]
