"""One of our series as metadata: what pScheduler's archiver would have posted for the same test."""

import hashlib
import re
from functools import cache, lru_cache

from probes.addresses import canonical, ip_version_of
from probes.esmond.events import SHAPES, SUMMARIES
from probes.esmond.metadata import Metadata, Summary
from probes.esmond.values import event_types
from probes.mesh.model import DnsSpec, Host, HttpSpec, LatencySpec, Mesh, Path, RttSpec, Test, ThroughputSpec, TraceSpec
from probes.results import IpVersion, Kind

KEY = re.compile(r"[0-9a-f]{32}")
_WINDOWS_S = (300, 3600, 86400)
_TOOLS = {"owamp": "powstream", "twamp": "twping", "twamp-light": "twping", "dns": "dnspy", "http": "psurl"}
_OF_UDP = ("packet-count-sent", "packet-count-lost", "packet-loss-rate")


def series_id(key: str) -> int | None:
    """Which series the key would be of, if it is one of ours."""
    return int(key[24:], 16) if KEY.fullmatch(key) else None


def agent(kind: Kind, path: Path, mesh: Mesh) -> str:
    known = path.source in mesh.hosts and path.dest in mesh.hosts
    return (mesh.runner(kind, path.source, path.dest) if known else None) or path.source


def describe(number: int, test_name: str, kind: Kind, path: Path, mesh: Mesh) -> Metadata | None:
    """None for a kind that esmond does not know. The test and the hosts may have left the mesh."""
    if not event_types(kind):
        return None
    test = mesh.tests.get(test_name)
    test = test if test and test.kind == kind else None
    source, dest, runner = (
        _addresses(mesh.hosts.get(name), name, path.ip_version) for name in (*path[:2], agent(kind, path, mesh))
    )
    fields = {"subject-type": "point-to-point", "source": source[0], "input-source": source[1]}
    if kind in ("dns", "http"):
        fields |= {"subject-type": "network-element", f"pscheduler-{kind}-host": source[1]} | _target(test, dest[1])
    else:
        fields |= {"destination": dest[0], "input-destination": dest[1]}
    fields |= {"measurement-agent": runner[0], "pscheduler-test-type": kind, "meshglass-test": test_name}
    fields |= _parameters(test) if test else {}
    digest = hashlib.sha256(repr((test_name, kind, *path)).encode()).hexdigest()
    protocol = fields.get("ip-transport-protocol") if kind == "throughput" else None
    return Metadata(f"{digest[:24]}{number:08x}", fields, _event_types(kind, protocol))


@lru_cache(maxsize=4096)
def _addresses(host: Host | None, name: str, family: IpVersion) -> tuple[str, str]:
    """An IP address if the mesh has one for it, and its address as written."""
    written = (host and (host.ipv4 if family == 4 else host.ipv6)) or name
    known = (one for one in (written, *(host.aliases if host else ())) if ip_version_of(one) == family)
    return canonical(next(known, written)), written


def _target(test: Test | None, address: str) -> dict[str, str]:
    match test.spec if test else None:
        case DnsSpec(query=query, record=record):
            named = {"nameserver": address, "query": query, "record": record.lower()}
            return {f"pscheduler-dns-{key}": text for key, text in named.items()}
        case HttpSpec(scheme=scheme, port=port, path=path):
            server = (f"[{address}]" if ":" in address else address) + (f":{port}" if port else "")
            return {"pscheduler-http-url": f"{scheme}://{server}{path}"}
    return {}


def _parameters(test: Test) -> dict[str, str]:
    spec = test.spec
    given: dict[str, object] = {
        "tool-name": f"pscheduler/{_TOOLS.get(spec.tool, spec.tool)}",
        "pscheduler-reference-display-task-name": test.label,
        "ip-tos": getattr(spec, "dscp", 0) << 2,
    }
    match spec:
        case LatencySpec():
            given["pscheduler-test-type"] = "latencybg" if spec.tool == "owamp" else "latency"
            given |= {"time-probe-interval": 1 / spec.packets_per_s, "ip-packet-padding": spec.padding_bytes}
            given["sample-size"] = spec.tool == "owamp" and round(spec.packets_per_s * test.every_s)
        case RttSpec():
            given |= {"sample-size": spec.count, "time-probe-interval": spec.interval_s}
        case ThroughputSpec():
            given |= {
                "ip-transport-protocol": spec.protocol,
                "time-duration": float(spec.duration_s),
                "bw-parallel-streams": spec.streams,
                "bw-target-bandwidth": spec.per_stream(spec.bandwidth_bps),
                "bw-ignore-first-seconds": spec.omit_s,
                "tcp-window-size": spec.window_bytes,
                "tcp-max-segment-size": spec.mss_bytes,
            }
        case TraceSpec():
            given["trace-max-ttl"] = spec.max_hops
    return {name: str(value) for name, value in given.items() if value}


@cache
def _event_types(kind: Kind, protocol: str | None) -> dict[str, tuple[Summary, ...]]:
    def is_offered(name: str) -> bool:
        of_tcp = name.startswith(("packet-retransmits", "packet-rtt", "tcp-"))
        return protocol is None or not (name in _OF_UDP if protocol == "tcp" else of_tcp)

    return {name: _summaries(name) for name in event_types(kind) if is_offered(name)}


def _summaries(event_type: str) -> tuple[Summary, ...]:
    kinds = SUMMARIES[SHAPES[event_type]]
    if event_type in ("throughput", "path-mtu", "time-error-estimates"):  # whose sum means nothing
        kinds = ("average",)
    else:
        kinds = tuple(kind for kind in kinds if kind != "average")
    return tuple((kind, window_s) for kind in kinds for window_s in (0,) * (kind == "statistics") + _WINDOWS_S)
