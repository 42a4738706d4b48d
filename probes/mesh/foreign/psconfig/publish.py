"""Our mesh as a template, from which perfSONAR hosts run their share of it."""

import re
from collections.abc import Iterable
from typing import Any

from probes.addresses import join_port
from probes.mesh.foreign.psconfig.specs import THROUGHPUT_KEYS, end_keys
from probes.mesh.foreign.translation import Entry
from probes.mesh.model import DnsSpec, Host, HttpSpec, LatencySpec, Mesh, Path, RttSpec, Test, ThroughputSpec, TraceSpec
from probes.mesh.specreader import KEYS
from probes.units import plain

_IPV6, _ARCHIVE = "ipv6", "meshglass"
_NEAR, _FAR = "{% address[0] %}", "{% address[1] %}"
_TOOLS = {"twamp": "twping", "twamp-light": "twping"}


def as_template(mesh: Mesh, *, everything: bool = False, archive: Entry | None = None) -> dict[str, Any]:
    """With `everything`, as if each of our agents were a perfSONAR host."""
    names = _references(mesh.hosts)
    machines = _references(host.machine for host in mesh.hosts.values() if host.machine)
    idle = {host.name for host in mesh.hosts.values() if not (host.perfsonar or (everything and host.agent))}
    template: dict[str, Any] = {
        "_meta": {"display-name": mesh.name},
        "addresses": {names[name]: _address(host, machines, name in idle) for name, host in mesh.hosts.items()},
        "hosts": {name: {} for name in machines.values()},
        **{section: {} for section in ("groups", "tests", "schedules", "tasks")},
        "archives": {_ARCHIVE: archive} if archive else {},
    }
    parts = _parts(mesh)
    for name, key in _references(parts).items():
        test, paths, written = parts[name]
        template["tests"][key] = written
        theirs = {path[:2] for path in paths if everything or not mesh.runner(test.kind, *path[:2])}
        template["groups"][key] = _group(mesh, test, paths, theirs, idle, names)
        template["tasks"][name] = task = _task(mesh, test) | {"group": key, "test": key}
        if test.kind != "latency":
            # Half an interval of slip lets pScheduler find a slot, and no cell goes stale for it.
            times = {"repeat": _duration(test.every_s), "slip": _duration(test.every_s // 2), "sliprand": True}
            template["schedules"][key], task["schedule"] = times, key
        if archive:
            task["archives"] = [_ARCHIVE]
    return template


def http_archive(centre_url: str, token: str) -> Entry:
    headers = {"Authorization": f"Bearer {token}", "Content-Type": "application/json"}
    data = {"schema": 2, "_url": f"{centre_url.rstrip('/')}/ingest/pscheduler", "op": "put", "_headers": headers}
    return {"archiver": "http", "data": data}


def _references(names: Iterable[str]) -> dict[str, str]:
    """A template refers to things only by plain names. Those that are plain already stay as they are."""
    wanted = {name: re.sub(r"[^a-zA-Z0-9:._-]", "_", name) for name in names}
    taken = set(wanted)
    for name, key in wanted.items():
        if key != name:
            while key in taken:
                key += "_"
            taken.add(key)
            wanted[name] = key
    return wanted


def _parts(mesh: Mesh) -> dict[str, tuple[Test, list[Path], Entry]]:
    """A task has one address label, so a test that mixes the two families becomes two."""
    parts = {}
    for test in mesh.tests.values():
        if written := _test(test):
            paths, name = mesh.paths(test), test.name.lstrip("#")  # such a key would be a comment
            for version in sorted({path.ip_version for path in paths}):
                while not name or name in parts or (name != test.name and name in mesh.tests):
                    name += f"-ipv{version}"
                parts[name] = test, [path for path in paths if path.ip_version == version], written
    return parts


def _address(host: Host, machines: dict[str, str], no_agent: bool) -> Entry:
    first, *second = host.addresses
    entry: Entry = {"address": first, "_meta": {"display-name": host.label}}
    if host.site:
        entry["_meta"]["display-set"] = host.site
    if host.location:
        entry["_meta"]["location"] = {"latitude": host.location[0], "longitude": host.location[1]}
    if host.machine:
        entry["host"] = machines[host.machine]
    if second:
        entry["labels"] = {_IPV6: {"address": second[0]}}
    return entry | {"no-agent": True} if no_agent else entry


def _group(
    mesh: Mesh, test: Test, paths: list[Path], theirs: set[tuple[str, str]], idle: set[str], names: dict[str, str]
) -> Entry:
    def selector(name: str) -> Entry:
        labelled = paths[0].ip_version == 6 and len(mesh.hosts[name].addresses) > 1
        return {"name": names[name], "label": _IPV6} if labelled else {"name": names[name]}

    used = {name for path in paths for name in path[:2]}
    rows, columns = ([name for name in side if name in used] for side in (test.sources, test.dests))
    if set(rows) == set(columns):
        group: Entry = {"type": "mesh", "addresses": [*map(selector, rows)]}
    else:
        group = {"type": "disjoint", "a-addresses": [*map(selector, rows)], "b-addresses": [*map(selector, columns)]}
        group["unidirectional"] = test.direction != "both"
    # By default two addresses of one host are never tested against each other.
    shares_address = len({mesh.hosts[name].addresses[0] for name in used}) < len(used)
    group["excludes-self"] = "disabled" if shares_address else "address"
    unwanted: dict[str, dict[str, None]] = {}
    for sources, dests in [(rows, columns), (columns, rows)][: 2 if test.direction == "both" else 1]:
        for source in sources:
            for dest in (dest for dest in dests if source not in idle or dest not in idle):
                if (source, dest) not in theirs and (source != dest or shares_address):
                    unwanted.setdefault(source, {})[dest] = None
    excludes = [
        {"local-address": selector(one), "target-addresses": [*map(selector, to)]} for one, to in unwanted.items()
    ]
    return group | {"excludes": excludes} if excludes else group


def _task(mesh: Mesh, test: Test) -> Entry:
    grids = {grid.name for grid in mesh.grids.values() if grid.test == test.name}
    boards = [board.title for board in mesh.dashboards.values() if grids.intersection(board.grids)]
    # In a reference, `{%` would start a variable.
    name, *groups = (text.replace("{%", "{ %") for text in (test.label or test.name, *(boards or [mesh.name])))
    task: Entry = {
        "_meta": {"display-name": name},
        "reference": {"display-task-name": name, "display-task-group": groups},
    }
    if test.kind in ("throughput", "trace", "rtt"):
        task["tools"] = [_TOOLS.get(test.spec.tool, test.spec.tool)]
    return task


def _duration(seconds: float) -> str:
    return f"PT{plain(seconds, 9)}S"


def _test(test: Test) -> Entry | None:
    """None for what pScheduler cannot do."""
    spec = test.spec
    near, far = end_keys(test.kind)
    written: Entry = {near: _NEAR, far: _FAR, "ip-version": None if test.kind == "dns" else test.ip_version}
    match spec:
        case LatencySpec():
            written |= {"packet-count": round(test.every_s * spec.packets_per_s), "flip": "{% flip %}"}
            written |= {"packet-interval": round(1 / spec.packets_per_s, 6), "packet-padding": spec.padding_bytes}
        case RttSpec():
            written |= {"count": spec.count, "interval": _duration(spec.interval_s), "length": spec.padding_bytes}
            written |= {} if spec.tool == "ping" else {"protocol": "twamp", "schema": 2}
        case ThroughputSpec():
            written |= {theirs: getattr(spec, KEYS["throughput"][ours][0]) for ours, theirs in THROUGHPUT_KEYS.items()}
            written |= {"duration": _duration(spec.duration_s), "omit": spec.omit_s and _duration(spec.omit_s)}
            written |= {"udp": spec.protocol == "udp", "parallel": spec.streams if spec.streams > 1 else None}
            written |= {"bandwidth": spec.per_stream(spec.bandwidth_bps), "fq-rate": spec.per_stream(spec.pacing_bps)}
        case TraceSpec():
            written["hops"] = spec.max_hops if spec.tool == "traceroute" else None
        case DnsSpec(port=53) if spec.record != "SRV":
            written |= {"query": spec.query, "record": spec.record.lower()}
        case HttpSpec():
            server = join_port(_FAR, spec.port) if spec.port else _FAR
            written[far] = f"{spec.scheme}://{server}{spec.path}"
        case _:
            return None
    written["ip-tos"] = getattr(spec, "dscp", 0) << 2
    test_type = "latencybg" if test.kind == "latency" else test.kind
    return {"type": test_type, "spec": {key: value for key, value in written.items() if value}}
