"""The `tests` part of a mesh file."""

from dataclasses import dataclass
from typing import Any

from msgspec.structs import replace

from probes import units
from probes.mesh.document import Value
from probes.mesh.hostreader import named_entries, read_label, read_members
from probes.mesh.model import IPV6_SUFFIX, Host, LatencySpec, Mesh, RttSpec, Test, ThroughputSpec, TraceSpec
from probes.mesh.specreader import KEYS, KIND_OF_TOOL, LONGEST_RUN_S, read_seconds, read_spec

MAX_TESTS = 500
MAX_PAIRS = 1_000_000
MAX_PACKETS_PER_RESULT = 60_000

_COMMON_KEYS = ["kind", "mesh", "from", "to", "pairs", "direction", "exclude", "every", "ip_version", "label"]
_SPEC_KEYS = list(dict.fromkeys(key for keys in KEYS.values() for key in keys))
_DEFAULT_EVERY_S = {"latency": 60, "throughput": 4 * 3600, "trace": 600}
_USUAL_EVERY_S = 300


@dataclass(frozen=True)
class WrittenTest:
    tests: list[Test]  # two with `ip_version: both`
    every: Value  # where to point when the interval cannot be met


def default_every_s(kind: str) -> int:
    return _DEFAULT_EVERY_S.get(kind, _USUAL_EVERY_S)


def read_tests(section: Value, hosts: dict[str, Host]) -> dict[str, WrittenTest]:
    entries = named_entries(section, MAX_TESTS)
    written, pairs = {}, 0
    for name, value in entries.items():
        written[name] = _read_test(name, value, hosts)
        for test in written[name].tests:
            if test.name != name and test.name in entries:
                value.fail(f"its IPv6 half is named '{test.name}', and so is another test. Rename one.")
            pairs += len(test.listed) or len(test.sources) * len(test.dests) * (2 if test.direction == "both" else 1)
        if pairs > MAX_PAIRS:
            value.fail(f"this takes the mesh past the limit of {MAX_PAIRS:,} pairs. Use smaller meshes.")
    for name, entry in written.items():
        for test in entry.tests:
            if not Mesh(hosts=hosts).paths(test):
                family = f"an IPv{test.ip_version} address" if test.ip_version else "addresses of one family"
                entries[name].fail(f"this has no pair to measure. It needs two different hosts with {family}.")
    return written


def _read_test(name: str, value: Value, hosts: dict[str, Host]) -> WrittenTest:
    settings = value.settings(_COMMON_KEYS + _SPEC_KEYS)
    if "kind" not in settings:
        value.fail(f"the key 'kind' is missing. Choose from: {', '.join(KEYS)}.")
    if (tool := settings["kind"].text().lower()) in KIND_OF_TOOL:
        settings["kind"].fail(f"'{tool}' is a tool, not a kind. Did you mean '{KIND_OF_TOOL[tool]}'?")
    kind = settings["kind"].choice("kind", KEYS)

    every = settings.get("every", value)
    longest_s = 3600 if kind == "latency" else 30 * 86400
    every_s = read_seconds(every, 5, longest_s) if "every" in settings else default_every_s(kind)
    spec = read_spec(kind, value, {key: one for key, one in settings.items() if key in _SPEC_KEYS})
    if isinstance(spec, ThroughputSpec) and spec.capture:
        settings["capture"].fail(
            "a scheduled test cannot keep its packets. Remove this, and use `meshglass run` with capture=true."
        )
    if isinstance(spec, TraceSpec):
        # Even a trace that nothing answers must end before its cell goes stale.
        spec = replace(spec, wait_s=round(min(spec.wait_s, every_s / spec.max_hops / 1.5), 2))
    if isinstance(spec, LatencySpec) and spec.packets_per_s * every_s > MAX_PACKETS_PER_RESULT:
        every.fail(
            f"{spec.packets_per_s} packets a second for {units.format_seconds(every_s)} is more than "
            f"{MAX_PACKETS_PER_RESULT:,} packets to a result. Lower one of them."
        )
    if spec.tool == "owping" and not 10 <= every_s <= LONGEST_RUN_S:
        every.fail("owping runs once for each result. Use an `every` from 10s to 5m.")
    if isinstance(spec, RttSpec) and spec.count * spec.interval_s > every_s:
        needed = units.format_seconds(spec.count * spec.interval_s)
        every.fail(f"{spec.count} pings x {spec.interval_s:g} s take {needed}. Raise `every` or lower `count`.")

    label = read_label(settings["label"]) if "label" in settings else None
    test = Test(name=name, spec=spec, every_s=every_s, label=label, **_read_pairs(value, settings, hosts))
    wanted = None
    if "ip_version" in settings:
        wanted = settings["ip_version"].choice("IP version", ["4", "6", "both", "ipv4", "ipv6"])
    if wanted == "both":
        halves = [replace(test, ip_version=4), replace(test, name=name + IPV6_SUFFIX, ip_version=6)]
        return WrittenTest(halves, every)
    return WrittenTest([replace(test, ip_version=int(wanted[-1]) if wanted else None)], every)


def _read_pairs(test: Value, settings: dict[str, Value], hosts: dict[str, Host]) -> dict[str, Any]:
    wanted = settings["direction"].choice("direction", ["both", "one-way"]) if "direction" in settings else None
    if "pairs" in settings:
        return _read_listed(settings, hosts, both_ways=wanted == "both")
    if "mesh" in settings:
        if extra := settings.get("from") or settings.get("to"):
            extra.fail("this test already has `mesh`. Use either `mesh`, or `from` and `to`.")
        sources = dests = read_members(settings["mesh"], hosts)
        direction = "once" if wanted == "one-way" else "forward"
    elif "from" in settings and "to" in settings:
        sources, dests = read_members(settings["from"], hosts), read_members(settings["to"], hosts)
        direction = "both" if wanted == "both" else "forward"
    else:
        test.fail("say which hosts to test: `mesh: all`, `mesh: [a, b]`, both `from` and `to`, or `pairs`.")
    exclude = _pairs_in(settings["exclude"], hosts) if "exclude" in settings else []
    return {"sources": sources, "dests": dests, "direction": direction, "exclude": tuple(exclude)}


def _read_listed(settings: dict[str, Value], hosts: dict[str, Host], *, both_ways: bool) -> dict[str, Any]:
    for key in ("mesh", "from", "to", "exclude"):
        if key in settings:
            settings[key].fail(f"this test already lists its `pairs`. Remove `{key}`, or those.")
    pairs = _pairs_in(settings["pairs"], hosts)
    if looped := [source for source, dest in pairs if source == dest]:
        settings["pairs"].fail(f"[{looped[0]}, {looped[0]}] has one host at both ends. Remove it.")
    listed = tuple(dict.fromkeys(pairs + [(dest, source) for source, dest in pairs if both_ways]))
    sources, dests = {source for source, _ in listed}, {dest for _, dest in listed}
    return {
        "sources": tuple(name for name in hosts if name in sources),
        "dests": tuple(name for name in hosts if name in dests),
        "listed": listed,
    }


def _pairs_in(value: Value, hosts: dict[str, Host]) -> list[tuple[str, str]]:
    pairs = []
    for item in value.items():
        if len(ends := item.items()) != 2:
            item.fail("expected a list of pairs. Write it like [[ams, lon], [lon, ams]].")
        pairs.append((ends[0].choice("host", hosts), ends[1].choice("host", hosts)))
    return pairs
