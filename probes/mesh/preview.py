"""What a mesh will cost, and how it differs from the one before."""

import difflib
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from probes.mesh.calendar import busy_share, runs_by_machine
from probes.mesh.limitreader import describe_band
from probes.mesh.limits import LEVELS
from probes.mesh.maddash import Maddash
from probes.mesh.metrics import METRICS
from probes.mesh.model import Confirming, Grid, LatencySpec, Mesh
from probes.results import SERVICE_KINDS, Kind
from probes.text import plural
from probes.units import format_bps, format_bytes, format_seconds, plain

_UNIT = re.compile(r"(?<!_per)_s$|_bps$")

# With indexes. Throughput is for a 10 s run, and a trace for 12 hops.
BYTES_PER_RESULT: dict[Kind, int] = {"latency": 180, "rtt": 170, "throughput": 1800, "trace": 600}
BYTES_PER_RESULT |= dict.fromkeys(SERVICE_KINDS, 300)


@dataclass
class HostLoad:
    streams: int = 0  # sent plus received
    packets_per_s: int = 0
    runs_per_day: float = 0  # all but streams and throughput
    throughput_share: float = 0


def load_by_host(mesh: Mesh) -> dict[str, HostLoad]:
    machines, runs = mesh.machines(), runs_by_machine(mesh)
    loads = {name: HostLoad(throughput_share=busy_share(runs.get(machines[name], []))) for name in mesh.hosts}
    for test in mesh.tests.values():
        for source, dest, _ in mesh.paths(test):
            if mesh.runner(test.kind, source, dest) is None:
                continue
            if isinstance(test.spec, LatencySpec):
                for end in (source, dest):
                    loads[end].streams += 1
                    loads[end].packets_per_s += test.spec.packets_per_s
            elif test.kind != "throughput":
                loads[source].runs_per_day += 86400 / test.every_s
    return loads


def disk_bytes_per_day(mesh: Mesh) -> float:
    return sum(
        len(mesh.paths(test)) * 86400 / test.every_s * BYTES_PER_RESULT[test.kind] for test in mesh.tests.values()
    )


def limit_words(grid: Grid) -> list[str]:
    """Warning and critical, each as its limit, or as the values that alert where a number cannot say it."""
    metric, words = METRICS[grid.metric], []
    for level, band in zip(LEVELS, grid.limits.bands(metric.low_is_bad), strict=True):
        if getattr(grid.limits, f"{level}_band") is None:
            words.append("-" if band is None else metric.show(getattr(grid.limits, level)))
        elif band:
            words.append(describe_band(band, metric))
    return words


def confirming_words(policy: Confirming) -> str:
    cap = f", at up to {format_bps(policy.bandwidth_bps)}" if policy.bandwidth_bps else ""
    budget = f"{format_seconds(policy.time_per_day_s)} and {plain(policy.data_per_day_bytes / 2**30)} GiB a day"
    rule = f"{', '.join(policy.causes) or 'any cause'} after {format_seconds(policy.after_s)}, within {budget}"
    if policy.automatic:
        return f"automatic ({rule}){cap}"
    unused = replace(policy, bandwidth_bps=None) != Confirming()
    return f"on request only{f' (if automatic: {rule})' * unused}{cap}"


class Plan(Struct):
    """As `meshglass plan` and the browser show it. Each table's first row is its headings."""

    tests: list[tuple[str, ...]]
    grids: list[tuple[str, ...]]
    hosts: list[tuple[str, ...]]
    disk: str
    confirming: str | None = None


def plan_of(mesh: Mesh) -> Plan:
    tests = [(t.name, t.kind, format_seconds(t.every_s), f"{len(mesh.paths(t)):,}") for t in mesh.tests.values()]
    grids = [(g.name, g.test, g.metric, *limit_words(g), format_seconds(g.stale_after_s)) for g in mesh.grids.values()]
    hosts = [
        (name, str(load.streams), str(load.packets_per_s), f"{load.runs_per_day:,.0f}", f"{load.throughput_share:.1%}")
        for name, load in load_by_host(mesh).items()
    ]
    return Plan(
        [("Test", "Kind", "Every", "Pairs"), *tests],
        [("Grid", "Test", "Metric", "Warning", "Critical", "Stale after"), *grids],
        [("Host", "Streams", "Packets/s", "Other runs/day", "In throughput tests"), *hosts],
        f"Disk: about {format_bytes(disk_bytes_per_day(mesh))} of results a day, not counting the tools' raw output",
        f"Confirming findings: {confirming_words(mesh.confirming)}" if mesh.confirming != Confirming() else None,
    )


def changed_lines(old: str, new: str) -> list[str]:
    """A unified diff, without its two file headings."""
    return list(difflib.unified_diff(old.splitlines(), new.splitlines(), n=2, lineterm=""))[2:]


def differences(old: Mesh, new: Mesh) -> list[str]:
    lines = [f"~ name: {old.name} -> {new.name}"] if old.name != new.name and old.hosts else []
    lines += _changes("host", old.hosts, new.hosts)
    lines += _changes("test", old.tests, new.tests)
    lines += _changes("grid", old.grids, new.grids)
    lines += _changes("dashboard", old.dashboards, new.dashboards)
    lines += _changes("router", old.routers, new.routers)
    if old.simulated != new.simulated:
        lines.append(f"~ simulated: {old.simulated} -> {new.simulated}")
    if old.confirming != new.confirming:
        lines.append(f"~ confirming: {confirming_words(old.confirming)} -> {confirming_words(new.confirming)}")
    lines += _maddash_changes(old.maddash, new.maddash)
    before, after = (
        {(test.name, test.kind, path) for test in mesh.tests.values() for path in mesh.paths(test)}
        for mesh in (old, new)
    )
    if started := len(after - before):
        lines.append(f"+ start measuring {plural(started, 'pair')}")
    if stopped := len(before - after):
        lines.append(f"- stop measuring {plural(stopped, 'pair')}; their history is kept")
    if not lines and [*old.hosts, *old.grids, *old.dashboards] != [*new.hosts, *new.grids, *new.dashboards]:
        lines.append("~ order of hosts, grids or dashboards")
    return lines


def _changes(what: str, old: Mapping[str, Struct], new: Mapping[str, Struct]) -> list[str]:
    lines = [f"- {what} {name}" for name in old if name not in new]
    for name, item in new.items():
        if name not in old:
            lines.append(f"+ {what} {name}")
        elif item != old[name]:
            lines.append(f"~ {what} {name}: {'; '.join(_changed_fields(old[name], item))}")
    return lines


def _maddash_changes(old: Maddash, new: Maddash) -> list[str]:
    lines = []
    for part in ("grids", "dashboards", "reports", "members"):
        before, after = getattr(old, part) or {}, getattr(new, part) or {}
        changed = {
            "-": [name for name in before if name not in after],
            "+": [name for name in after if name not in before],
            "~": [name for name in after if name in before and before[name] != after[name]],
        }
        for sign, names in changed.items():
            if len(names) > 5:  # an import brings hundreds
                lines.append(f"{sign} {len(names):,} MaDDash {part}")
            else:
                lines += [f"{sign} MaDDash {part[:-1]} {name}" for name in names]
    if old.default_report != new.default_report:
        lines.append(f"~ MaDDash default report: {old.default_report or 'none'} -> {new.default_report or 'none'}")
    if not lines and msgspec.json.encode(old) != msgspec.json.encode(new):
        lines.append("~ order of the MaDDash section")
    return lines


def _has_bands(*grids: Grid) -> bool:
    return any(grid.limits.warning_band or grid.limits.critical_band for grid in grids)


def _changed_fields(old: Struct, new: Struct) -> Iterator[str]:
    for field in new.__struct_fields__:
        before, after = getattr(old, field), getattr(new, field)
        if before == after:
            continue
        if field == "limits" and isinstance(old, Grid) and isinstance(new, Grid) and _has_bands(old, new):
            words = zip(LEVELS, limit_words(old), limit_words(new), strict=True)
            changed = [f"{level} {was} -> {becomes}" for level, was, becomes in words if was != becomes]
            yield from changed or ["limits changed"]  # by less than is shown
        elif isinstance(after, Struct) and type(before) is type(after):
            yield from _changed_fields(before, after)
        elif isinstance(after, Struct | tuple):
            yield f"{field} changed"
        else:
            yield f"{_UNIT.sub('', field)} {_shown(field, before)} -> {_shown(field, after)}"


def _shown(field: str, value: object) -> str:
    if value is None:
        return "none"
    if not isinstance(value, int | float) or not _UNIT.search(field):
        return str(value)
    return format_bps(value) if field.endswith("_bps") else format_seconds(value)
