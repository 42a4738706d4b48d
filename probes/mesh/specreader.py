"""What a test measures and with which tool: the keys that depend on its kind."""

import re
from collections.abc import Callable
from typing import Any

from msgspec.structs import replace

from probes import units
from probes.addresses import is_host_name
from probes.mesh.document import Value
from probes.mesh.model import DnsSpec, HttpSpec, LatencySpec, PluginSpec, RttSpec, Spec, ThroughputSpec, TraceSpec

Reader = Callable[[Value], Any]

LONGEST_RUN_S = 300  # a run under way is not stopped, even if its test is removed

TOOLS = {
    "latency": ["owamp", "owping"],
    "rtt": ["ping", "twamp", "twamp-light"],
    "throughput": ["iperf3", "iperf2", "nuttcp"],
    "trace": ["traceroute", "tracepath"],
}
KIND_OF_TOOL = {tool: kind for kind, tools in TOOLS.items() for tool in tools}


def read_seconds(value: Value, low: float, high: float) -> float:
    seconds = value.parsed(units.parse_seconds)
    if not low <= seconds <= high:
        value.fail(f"{value.text()} is out of range. Use {units.format_seconds(low)} to {units.format_seconds(high)}.")
    return seconds


def _count(low: int, high: int) -> Reader:
    return lambda value: value.count(low, high)


def _choice(what: str, choices: list[str]) -> Reader:
    return lambda value: value.choice(what, choices)


def _whole_seconds(low: int, high: int) -> Reader:
    def read(value: Value) -> int:
        if (seconds := read_seconds(value, low, high)) % 1:
            value.fail(f"this takes whole seconds. Write {round(seconds)}s.")
        return int(seconds)

    return read


def _size(low: int, high: int) -> Reader:
    def read(value: Value) -> int:
        if not low <= (size := value.parsed(units.parse_bytes)) <= high:
            value.fail(f"{value.text()} is out of range. Use {low:,} to {high:,} bytes.")
        return size

    return read


def read_rate(value: Value) -> float | None:
    if value.text().lower() == "none":
        return None
    if not 1e3 <= (rate_bps := value.parsed(units.parse_bps)) <= 1e13:
        value.fail("this is out of range. Use 1kbps to 10Tbps, or remove it for no cap.")
    return rate_bps


def _dscp(value: Value) -> int:
    return value.parsed(units.parse_dscp)


def _word(value: Value) -> str:
    if not re.fullmatch(r"[A-Za-z0-9_][A-Za-z0-9_.-]*", word := value.text()):
        value.fail(f"'{word}' is not a name. Use letters, digits, dots, dashes and underscores.")
    return word


def _query(value: Value) -> str:
    if not is_host_name(name := _word(value)):
        value.fail(f"'{name}' is not a DNS name. Write it like www.example.net.")
    return name


def _path(value: Value) -> str:
    if not re.fullmatch(r"/[!-~]*", path := value.text(2000)):
        value.fail("this is the part of a URL after the host. Start it with /, and write a space as %20.")
    return path


_PADDING, _DSCP, _PORT = ("padding_bytes", _size(0, 8900)), ("dscp", _dscp), ("port", _count(1, 65535))
RECORDS = ["A", "AAAA", "NS", "SOA", "MX", "TXT", "CNAME", "PTR", "SRV"]

# kind -> key in the file -> the spec's field, and how to read it
KEYS: dict[str, dict[str, tuple[str, Reader]]] = {
    "latency": {"packets_per_second": ("packets_per_s", _count(1, 100)), "padding": _PADDING, "dscp": _DSCP},
    "rtt": {
        "count": ("count", _count(1, 1000)),
        "interval": ("interval_s", lambda value: read_seconds(value, 0.01, 10)),
        "padding": _PADDING,
        "dscp": _DSCP,
    },
    "throughput": {
        "duration": ("duration_s", _whole_seconds(1, 300)),
        "bandwidth": ("bandwidth_bps", read_rate),
        "protocol": ("protocol", _choice("protocol", ["tcp", "udp"])),
        "streams": ("streams", _count(1, 32)),
        "window": ("window_bytes", _size(1024, 2**29)),
        "mss": ("mss_bytes", _size(88, 9216)),
        "congestion": ("congestion", lambda value: _word(value).lower()),
        "pacing": ("pacing_bps", read_rate),
        "omit": ("omit_s", _whole_seconds(0, 60)),
        "zero_copy": ("zero_copy", Value.flag),
        "dscp": _DSCP,
        "ecn": ("ecn", Value.flag),
        "closely": ("closely", Value.flag),
        "capture": ("capture", Value.flag),
    },
    "trace": {"max_hops": ("max_hops", _count(1, 64))},
    "dns": {"query": ("query", _query), "record": ("record", _choice("record type", RECORDS)), "port": _PORT},
    "http": {"scheme": ("scheme", _choice("scheme", ["http", "https"])), "path": ("path", _path), "port": _PORT},
    "plugin": {"plugin": ("plugin", _word)},
}
for _kind, _tools in TOOLS.items():
    KEYS[_kind]["tool"] = ("tool", _choice(f"{_kind} tool", _tools))

_TYPES: dict[str, Callable[..., Spec]] = {
    spec.kind: spec for spec in (LatencySpec, RttSpec, ThroughputSpec, TraceSpec, DnsSpec, HttpSpec, PluginSpec)
}
_REQUIRED = {"dns": ("query", "www.example.net"), "plugin": ("plugin", "a name from the source host's policy")}
_TCP_ONLY = ("mss_bytes", "congestion", "ecn", "capture")


def read_spec(kind: str, test: Value, settings: dict[str, Value], base: Spec | None = None) -> Spec:
    """`settings` holds only keys of KEYS, of any kind. They change `base`, or else the defaults."""
    keys = KEYS[kind]
    for key, setting in settings.items():
        if key not in keys:
            setting.fail(f"a {kind} test has no '{key}'. Remove it; this kind takes {', '.join(keys)}.")
    if base is None and kind in _REQUIRED and _REQUIRED[kind][0] not in settings:
        test.fail("the key '{}' is missing. Give it {}.".format(*_REQUIRED[kind]))
    fields = {keys[key][0]: keys[key][1](value) for key, value in settings.items()}
    spec = replace(base, **fields) if base else _TYPES[kind](**fields)
    if isinstance(spec, ThroughputSpec):
        _check_throughput(spec, test, settings)
    if isinstance(spec, RttSpec) and spec.count * spec.interval_s > LONGEST_RUN_S:
        test.fail(
            f"{spec.count} packets x {spec.interval_s:g} s is over {LONGEST_RUN_S} s. Lower `count` or `interval`."
        )
    return spec


def _check_throughput(spec: ThroughputSpec, test: Value, settings: dict[str, Value]) -> None:
    from probes.tools.measure import unsupported  # late: the tools import this package

    if spec.protocol == "udp" and spec.bandwidth_bps is None:
        test.fail("a UDP test does not slow down by itself. Give it a rate, like `bandwidth: 100Mbps`.")
    refused: dict[str, str] = dict.fromkeys(unsupported(spec), spec.tool)
    refused |= {field: "UDP" for field in _TCP_ONLY if spec.protocol == "udp" and getattr(spec, field)}
    for key, (field, _) in KEYS["throughput"].items():
        if field in refused:
            settings.get(key, test).fail(f"'{key}' cannot be set with {refused[field]}. Remove it.")
