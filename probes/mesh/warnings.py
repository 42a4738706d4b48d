"""What is allowed in a mesh but probably not what its author meant."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from probes.addresses import canonical, literal
from probes.mesh.calendar import busy_share, runs_by_machine
from probes.mesh.model import Mesh, Test, ThroughputSpec
from probes.text import plural
from probes.units import format_bps

_CROWDED_SHARE = 0.8


def warnings_for(mesh: Mesh) -> list[str]:
    warnings = [warning for test in mesh.tests.values() for warning in _about_test(mesh, test)]
    return [*warnings, *_about_hosts(mesh), *_about_grids(mesh)]


def _some(names: Sequence[str]) -> str:
    return ", ".join(names[:4]) + (f" and {len(names) - 4:,} more" if len(names) > 4 else "")


def _about_test(mesh: Mesh, test: Test) -> Iterator[str]:
    paths = [(path.source, path.dest) for path in mesh.paths(test)]
    measured = set(paths)
    if skipped := [" -> ".join(pair) for pair in mesh.pairs(test) if pair not in measured]:
        lack = f"no IPv{test.ip_version} address at one end" if test.ip_version else "no address family in common"
        yield f"test {test.name} skips {plural(len(skipped), 'pair')} with {lack}: {_some(skipped)}"
    if idle := [" -> ".join(pair) for pair in paths if not mesh.is_measured(test.kind, *pair)]:
        where = "at either end" if test.kind in ("latency", "throughput") else "at the source"
        yield f"test {test.name} cannot run {plural(len(idle), 'pair')} with no agent {where}: {_some(idle)}"


def _about_hosts(mesh: Mesh) -> Iterator[str]:
    tested = {name for test in mesh.tests.values() for name in (*test.sources, *test.dests)}
    if unused := [name for name in mesh.hosts if name not in tested]:
        yield f"no test uses {_some(unused)}"
    dual = [host.name for host in mesh.hosts.values() if host.ipv4 and host.ipv6 and literal(host.ipv6)]
    if len(dual) > 1 and not any(test.ip_version == 6 for test in mesh.tests.values()):
        yield f"no test uses IPv6 between {_some(dual)}; add `ip_version: both` to a test"
    by_address = defaultdict(list)
    for host in mesh.hosts.values():
        for address in host.addresses:
            by_address[canonical(address)].append(host.name)
    for address, names in by_address.items():
        if len(names) > 1:
            yield f"{_some(names)} share the address {address}, so they count as one machine"
    if crowded := [name for name, runs in runs_by_machine(mesh).items() if busy_share(runs) > _CROWDED_SHARE]:
        yield f"throughput tests take over {_CROWDED_SHARE:.0%} of the time on {_some(crowded)}; runs may be late"


def _about_grids(mesh: Mesh) -> Iterator[str]:
    for grid in mesh.grids.values():
        test = mesh.tests[grid.test]
        if grid.stale_after_s <= test.every_s:
            yield f"grid {grid.name} will go stale between results: its stale_after is no longer than `every`"
        cap_bps = test.spec.cap_bps if isinstance(test.spec, ThroughputSpec) else None
        needed_mbps = grid.limits.warning or grid.limits.critical or 0
        if grid.metric == "throughput" and cap_bps and needed_mbps * 1e6 >= cap_bps:
            yield f"grid {grid.name} can hardly be OK: test {test.name} is capped at {format_bps(cap_bps)}"
