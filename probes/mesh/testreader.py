"""The `tests` part of a mesh file."""

from dataclasses import dataclass
from typing import Any

from msgspec.structs import replace

from probes import units
from probes.mesh.document import Value
from probes.mesh.hostreader import named_entries, read_members
from probes.mesh.model import IPV6_SUFFIX, Host, LatencySpec, Mesh, RttSpec, Spec, Test, ThroughputSpec, TraceSpec

MAX_TESTS = 500
MAX_PAIRS = 1_000_000
MAX_PACKETS_PER_RESULT = 60_000

_COMMON_KEYS = ["kind", "mesh", "from", "to", "direction", "exclude", "every", "ip_version"]
_KEYS = {
    "latency": ["packets_per_second", "padding"],
    "rtt": ["count", "interval"],
    "throughput": ["duration", "bandwidth", "protocol", "streams"],
    "trace": ["max_hops"],
}
_DEFAULT_EVERY_S = {"latency": 60, "rtt": 300, "throughput": 4 * 3600, "trace": 600}
_KIND_OF_TOOL = {"owamp": "latency", "ping": "rtt", "iperf3": "throughput", "traceroute": "trace"}


@dataclass(frozen=True)
class WrittenTest:
    tests: list[Test]  # two with `ip_version: both`
    every: Value  # where to point when the interval cannot be met


def read_tests(section: Value, hosts: dict[str, Host]) -> dict[str, WrittenTest]:
    entries = named_entries(section, MAX_TESTS)
    written, pairs = {}, 0
    for name, value in entries.items():
        written[name] = _read_test(name, value, hosts)
        for test in written[name].tests:
            if test.name != name and test.name in entries:
                value.fail(f"its IPv6 half is named '{test.name}', and so is another test. Rename one.")
            pairs += len(test.sources) * len(test.dests) * (2 if test.direction == "both" else 1)
        if pairs > MAX_PAIRS:
            value.fail(f"this takes the mesh past the limit of {MAX_PAIRS:,} pairs. Use smaller meshes.")
    for name, entry in written.items():
        for test in entry.tests:
            if not Mesh(hosts=hosts).paths(test):
                family = f"an IPv{test.ip_version} address" if test.ip_version else "addresses of one family"
                entries[name].fail(f"this has no pair to measure. It needs two different hosts with {family}.")
    return written


def read_seconds(value: Value, low: float, high: float) -> float:
    seconds = value.parsed(units.parse_seconds)
    if not low <= seconds <= high:
        allowed = f"{units.format_seconds(low)} to {units.format_seconds(high)}"
        value.fail(f"{value.text()} is out of range. Use {allowed}.")
    return seconds


def _read_test(name: str, value: Value, hosts: dict[str, Host]) -> WrittenTest:
    settings = value.settings([*_COMMON_KEYS, *(key for keys in _KEYS.values() for key in keys)])
    if "kind" not in settings:
        value.fail(f"the key 'kind' is missing. Choose from: {', '.join(_KEYS)}.")
    if (tool := settings["kind"].text().lower()) in _KIND_OF_TOOL:
        settings["kind"].fail(f"'{tool}' is a tool, not a kind. Did you mean '{_KIND_OF_TOOL[tool]}'?")
    kind = settings["kind"].choice("kind", _KEYS)
    for key, setting in settings.items():
        if key not in _COMMON_KEYS and key not in _KEYS[kind]:
            setting.fail(f"a {kind} test has no '{key}'. Remove it; this kind takes {', '.join(_KEYS[kind])}.")

    every = settings.get("every", value)
    longest_s = 3600 if kind == "latency" else 30 * 86400
    every_s = read_seconds(every, 5, longest_s) if "every" in settings else _DEFAULT_EVERY_S[kind]
    spec = _read_spec(kind, value, settings)
    if isinstance(spec, TraceSpec):
        # Even a trace that nothing answers must end before its cell goes stale.
        spec = replace(spec, wait_s=round(min(spec.wait_s, every_s / spec.max_hops / 1.5), 2))
    if isinstance(spec, LatencySpec) and spec.packets_per_s * every_s > MAX_PACKETS_PER_RESULT:
        every.fail(
            f"{spec.packets_per_s} packets a second for {units.format_seconds(every_s)} is more than "
            f"{MAX_PACKETS_PER_RESULT:,} packets to a result. Lower one of them."
        )
    if isinstance(spec, RttSpec) and spec.count * spec.interval_s > every_s:
        needed = units.format_seconds(spec.count * spec.interval_s)
        every.fail(f"{spec.count} pings x {spec.interval_s:g} s take {needed}. Raise `every` or lower `count`.")

    test = Test(name=name, spec=spec, every_s=every_s, **_read_pairs(value, settings, hosts))
    wanted = None
    if "ip_version" in settings:
        wanted = settings["ip_version"].choice("IP version", ["4", "6", "both", "ipv4", "ipv6"])
    if wanted == "both":
        halves = [replace(test, ip_version=4), replace(test, name=name + IPV6_SUFFIX, ip_version=6)]
        return WrittenTest(halves, every)
    return WrittenTest([replace(test, ip_version=int(wanted[-1]) if wanted else None)], every)


def _read_pairs(test: Value, settings: dict[str, Value], hosts: dict[str, Host]) -> dict[str, Any]:
    wanted = settings["direction"].choice("direction", ["both", "one-way"]) if "direction" in settings else None
    if "mesh" in settings:
        if extra := settings.get("from") or settings.get("to"):
            extra.fail("this test already has `mesh`. Use either `mesh`, or `from` and `to`.")
        sources = dests = read_members(settings["mesh"], hosts)
        direction = "once" if wanted == "one-way" else "forward"
    elif "from" in settings and "to" in settings:
        sources, dests = read_members(settings["from"], hosts), read_members(settings["to"], hosts)
        direction = "both" if wanted == "both" else "forward"
    else:
        test.fail("say which hosts to test: `mesh: all`, `mesh: [a, b]`, or both `from` and `to`.")
    exclude = []
    for item in settings["exclude"].items() if "exclude" in settings else []:
        if len(ends := item.items()) != 2:
            item.fail("expected a list of pairs. Write it like [[ams, lon], [lon, ams]].")
        exclude.append((ends[0].choice("host", hosts), ends[1].choice("host", hosts)))
    return {"sources": sources, "dests": dests, "direction": direction, "exclude": tuple(exclude)}


def _read_spec(kind: str, test: Value, settings: dict[str, Value]) -> Spec:
    def counts(**keys: tuple[str, int, int]) -> dict[str, Any]:
        return {field: settings[key].count(*span) for field, (key, *span) in keys.items() if key in settings}

    if kind == "latency":
        return LatencySpec(**counts(packets_per_s=("packets_per_second", 1, 100), padding_bytes=("padding", 0, 8900)))
    if kind == "trace":
        return TraceSpec(**counts(max_hops=("max_hops", 1, 64)))
    if kind == "rtt":
        fields = counts(count=("count", 1, 1000))
        if "interval" in settings:
            fields["interval_s"] = read_seconds(settings["interval"], 0.01, 10)
        return RttSpec(**fields)

    fields = counts(streams=("streams", 1, 32))
    if "duration" in settings:
        seconds = read_seconds(settings["duration"], 1, 300)
        if seconds % 1:
            settings["duration"].fail(f"iperf3 takes whole seconds. Write {round(seconds)}s.")
        fields["duration_s"] = int(seconds)
    if "bandwidth" in settings:
        fields["bandwidth_bps"] = settings["bandwidth"].parsed(units.parse_bps)
        if not 1e3 <= fields["bandwidth_bps"] <= 1e13:
            settings["bandwidth"].fail("this is out of range. Use 1kbps to 10Tbps, or remove it for no cap.")
    if "protocol" in settings:
        fields["protocol"] = settings["protocol"].choice("protocol", ["tcp", "udp"])
    spec = ThroughputSpec(**fields)
    if spec.protocol == "udp" and spec.bandwidth_bps is None:
        test.fail("a UDP test does not slow down by itself. Give it a rate, like `bandwidth: 100Mbps`.")
    return spec
