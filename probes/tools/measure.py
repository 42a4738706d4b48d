"""One run of a tool against one peer. A test that cannot be carried out comes back as a failed result."""

import threading
from datetime import UTC, datetime

from msgspec.structs import replace

from probes.addresses import resolve
from probes.errors import MeshglassError, ProbeError
from probes.mesh.model import RttSpec, ThroughputSpec, TraceSpec
from probes.results import IpVersion, Result, failure
from probes.tools import iperf3, ping, runner, traceroute

_source_ports: dict[int, threading.Lock] = {}  # two traces cannot bind one port at once


def run_tool(
    spec: RttSpec | ThroughputSpec | TraceSpec,
    peer: str,
    *,
    ip_version: IpVersion | None = None,
    local: str | None = None,
    port: int | None = None,
    reverse: bool = False,
    deadline_s: float | None = None,
) -> Result:
    time = datetime.now(UTC)
    try:
        address = resolve(peer, ip_version)
        bind = local and resolve(local, ip_version)
        if isinstance(spec, RttSpec):
            output = runner.output_of(ping.command(spec, address, bind=bind), ping.deadline_s(spec))
            results = ping.parse(output)
        elif isinstance(spec, TraceSpec):
            with _source_ports.setdefault(traceroute.source_port(address), threading.Lock()):
                output = runner.output_of(traceroute.command(spec, address, bind=bind), traceroute.deadline_s(spec))
            results = traceroute.parse(output)
            time = datetime.now(UTC)  # an unanswered trace is slow, and must not arrive already stale
        else:
            argv = iperf3.client_command(spec, address, port or iperf3.DEFAULT_PORT, bind=bind, reverse=reverse)
            output = runner.output_of(argv, deadline_s or spec.duration_s + 20)
            results = iperf3.parse(output, ip_version)
    except ProbeError as error:
        return failure(spec.kind, error, dest=peer, time=time)
    except MeshglassError:
        unreadable = ProbeError("tool_error", f"the tool printed no report: {output.strip()[:200]!r}")
        return failure(spec.kind, unreadable, dest=peer, time=time)
    return replace(results[0], time=time)
