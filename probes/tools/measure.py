"""One run of a tool against one peer. A test that cannot be carried out comes back as a failed result."""

import logging
import math
import threading
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial
from types import MappingProxyType

from msgspec.structs import replace

from probes.addresses import ip_version_of, resolve, source_address
from probes.errors import MeshglassError, ProbeError
from probes.mesh.model import DnsSpec, HttpSpec, LatencySpec, PluginSpec, RttSpec, Spec, ThroughputSpec, TraceSpec
from probes.results import MAX_OUTPUT_LENGTH, IpVersion, Kind, Result, failure
from probes.tools import iperf2, iperf3, nuttcp, ping, plugin, runner, service, tracepath, traceroute

log = logging.getLogger(__name__)

DEFAULT_PORTS = {"iperf3": iperf3.DEFAULT_PORT, "iperf2": iperf2.DEFAULT_PORT, "nuttcp": nuttcp.DEFAULT_PORT}

# Set-up, draining the buffers and fetching results take dozens of round trips, of 600 ms by satellite.
_ALLOWANCE_S = 30
_source_ports: dict[int, threading.Lock] = {}  # two traces cannot bind one port at once


@dataclass(frozen=True)
class _Target:
    name: str  # as written
    address: str
    port: int | None
    bind: str | None
    reverse: bool
    deadline_s: float | None
    ip_version: IpVersion | None  # as asked for
    may_ping: bool
    may_switch_ecn: bool


def run_tool(
    spec: Spec,
    peer: str,
    *,
    ip_version: IpVersion | None = None,
    local: str | None = None,
    port: int | None = None,
    reverse: bool = False,
    deadline_s: float | None = None,
    plugins: Mapping[str, Sequence[str]] = MappingProxyType({}),
    packets: int = 100,
    gap_s: float | None = None,
    may_ping: bool = True,
    may_switch_ecn: bool = False,
) -> Result:
    """Never raises. `reverse` is for latency and throughput; `packets` and `gap_s` are for latency."""
    time = datetime.now(UTC)
    reverse = reverse and isinstance(spec, LatencySpec | ThroughputSpec)
    here, asked_version = local, ip_version
    try:
        address = resolve(peer, ip_version)
        ip_version = ip_version_of(address)
        bind = resolve(local, ip_version) if local else None
        here = bind or source_address(address)
        target = _Target(peer, address, port, bind, reverse, deadline_s, asked_version, may_ping, may_switch_ecn)
        match spec:
            case LatencySpec():
                result = _latency(spec, target, packets, gap_s or 1 / spec.packets_per_s)
            case RttSpec():
                result = _rtt(spec, target)
            case ThroughputSpec():
                result = _throughput(spec, target)
            case TraceSpec():
                result = _trace(spec, target)
                time = datetime.now(UTC)  # an unanswered trace is slow, and must not arrive already stale
            case DnsSpec() | HttpSpec():
                result = _service(spec, target)
            case PluginSpec():
                result = _plugin(spec, target, plugins)
    except ProbeError as error:
        result = failure(spec.kind, error)
    except Exception as error:  # one run must never end the agent that asked for it
        log.exception("%s to %s broke", spec.tool, peer)
        result = failure(spec.kind, ProbeError("tool_error", f"{spec.tool} broke: {error!r}"))
    source, dest = (peer, here) if reverse else (here, peer)
    return replace(
        result,
        source=result.source or source,
        dest=result.dest or dest,
        time=time,
        ip_version=result.ip_version or ip_version,
        error=result.error and result.error.replace("\0", ""),
        warning=result.warning and result.warning.replace("\0", ""),
    )


def unsupported(spec: ThroughputSpec) -> list[str]:
    """The fields that are set, but that the spec's tool cannot do."""
    cannot = {"iperf3": iperf3.unsupported, "iperf2": iperf2.unsupported, "nuttcp": nuttcp.unsupported}[spec.tool]
    plain = ThroughputSpec()
    return [name for name in cannot(spec) if getattr(spec, name) != getattr(plain, name)]


def serve(spec: ThroughputSpec, local: str, port: int, deadline_s: float) -> None:
    """Answer one test, or none if the deadline comes first. Raises ProbeError if the server cannot run."""
    bind = resolve(local)
    argv = {
        "iperf3": iperf3.server_command(bind, port),
        "iperf2": iperf2.server_command(spec, bind, port),
        "nuttcp": nuttcp.server_command(bind, port),
    }[spec.tool]
    finished = runner.run(argv, deadline_s)
    if finished.status > 0 or "Address already in use" in finished.output:
        words = " ".join(finished.output.split())[-200:] or "it gave no reason; the port may be in use"
        raise ProbeError("tool_error", f"the {spec.tool} server on port {port} failed: {words}")


def _latency(spec: LatencySpec, target: _Target, packets: int, gap_s: float) -> Result:
    # The gaps are random, so a run may take several deviations longer than the mean.
    deadline_s = target.deadline_s or (packets + 6 * math.sqrt(packets)) * gap_s + _ALLOWANCE_S
    address, bind, reverse = target.address, target.bind, target.reverse
    if spec.tool == "owamp":
        from probes.tools import native

        return native.one_way(spec, address, target.port, packets, gap_s, deadline_s, bind=bind, reverse=reverse)
    from probes.tools import owping

    argv = owping.command(spec, address, target.port or owping.DEFAULT_PORT, packets, gap_s, bind=bind, reverse=reverse)
    # owping names the ends by a reverse look-up.
    result = _program(spec.kind, argv, deadline_s, lambda done: owping.parse(done.output))
    return replace(result, source=None, dest=None)


def _rtt(spec: RttSpec, target: _Target) -> Result:
    if spec.tool == "ping":
        argv = ping.command(spec, target.address, bind=target.bind)
        deadline_s = target.deadline_s or ping.deadline_s(spec)
        return _program(spec.kind, argv, deadline_s, lambda done: ping.parse(done.output))
    from probes.tools import native

    deadline_s = target.deadline_s or (spec.count + 6 * math.sqrt(spec.count)) * spec.interval_s + _ALLOWANCE_S
    return native.two_way(spec, target.address, target.port, deadline_s, bind=target.bind)


def _throughput(spec: ThroughputSpec, target: _Target) -> Result:
    if fields := unsupported(spec):
        raise ProbeError("unsupported", f"{spec.tool} cannot do {', '.join(fields)} in a {spec.protocol.upper()} test")
    if spec.protocol == "udp" and spec.pacing_bps:
        # The kernel paces UDP only under the fq queue, so the tool must keep to the rate too.
        spec = replace(spec, bandwidth_bps=min(spec.pacing_bps, spec.bandwidth_bps or math.inf))
    command = {"iperf3": iperf3.client_command, "iperf2": iperf2.client_command, "nuttcp": nuttcp.client_command}
    port = target.port or DEFAULT_PORTS[spec.tool]
    argv = command[spec.tool](spec, target.address, port, bind=target.bind, reverse=target.reverse)
    deadline_s = target.deadline_s or spec.rest_s + spec.sending_s + _ALLOWANCE_S
    transfer = partial(_transfer, spec, argv, ip_version_of(target.address))
    if not spec.closely and spec.ecn is None:
        return transfer(deadline_s, lambda _: None)[0]
    from probes.tools.scrutiny import scrutinised

    return scrutinised(
        spec,
        transfer,
        deadline_s,
        peer=target.address,
        bind=target.bind,
        ip_version=target.ip_version,
        sending=not target.reverse,
        may_ping=target.may_ping,
        may_switch_ecn=target.may_switch_ecn,
    )


def _transfer(
    spec: ThroughputSpec,
    argv: list[str],
    ip_version: IpVersion | None,
    deadline_s: float,
    watch: Callable[[int], None],
) -> tuple[Result, str]:
    """The result, and the tool's output uncut."""
    if spec.tool != "iperf3":
        parse = iperf2.parse if spec.tool == "iperf2" else nuttcp.parse
        return _program(spec.kind, argv, deadline_s, lambda done: parse(done.output), watch), ""
    from probes.tools.cpu import CpuLog

    cpu, output = CpuLog(), ""

    def read(done: runner.Finished) -> list[Result]:
        nonlocal output
        output = done.output
        return iperf3.parse(output, ip_version)

    def sample(pid: int) -> None:
        cpu.sample(pid)
        watch(pid)

    return cpu.added_to(_program(spec.kind, argv, deadline_s, read, sample), spec), output


def _trace(spec: TraceSpec, target: _Target) -> Result:
    if spec.tool == "tracepath":
        argv, deadline_s = tracepath.command(spec, target.address), target.deadline_s or tracepath.deadline_s(spec)
        return _program(spec.kind, argv, deadline_s, lambda done: tracepath.parse(done.output))
    argv = traceroute.command(spec, target.address, bind=target.bind)
    deadline_s = target.deadline_s or traceroute.deadline_s(spec)
    with _source_ports.setdefault(traceroute.source_port(target.address), threading.Lock()):
        return _program(spec.kind, argv, deadline_s, lambda done: traceroute.parse(done.output))


def _service(spec: DnsSpec | HttpSpec, target: _Target) -> Result:
    deadline_s = min(target.deadline_s or service.DEADLINE_S, service.DEADLINE_S)
    if isinstance(spec, DnsSpec):
        from probes.tools import dns_query

        output = dns_query.ask(spec, target.address, target.port or spec.port, target.bind, deadline_s)
        return replace(service.parse(output, "dns")[0], output=_kept(output))
    from probes.tools import http_get

    port = target.port or spec.port or http_get.DEFAULT_PORTS[spec.scheme]
    output = http_get.ask(spec, target.name, target.address, port, target.bind, deadline_s)
    return replace(service.parse(output, "http")[0], output=_kept(output))


def _plugin(spec: PluginSpec, target: _Target, plugins: Mapping[str, Sequence[str]]) -> Result:
    def parse(done: runner.Finished) -> list[Result]:
        return plugin.parse(done.stdout.strip() or done.stderr, done.status)

    argv = plugin.command(spec, target.address, plugins)
    return _program(spec.kind, argv, target.deadline_s or plugin.DEADLINE_S, parse)


def _program(
    kind: Kind,
    argv: list[str],
    deadline_s: float,
    parse: Callable[[runner.Finished], list[Result]],
    watch: Callable[[int], None] | None = None,
) -> Result:
    output = ""
    try:
        finished = runner.run(argv, deadline_s, watch)
        output = finished.output
        if finished.timed_out:
            raise runner.overdue(argv[0], deadline_s)
        result = parse(finished)[0]
    except ProbeError as error:
        result = failure(kind, error)
    except MeshglassError:
        result = failure(kind, ProbeError("tool_error", f"{argv[0]} printed no report: {output.strip()[:200]!r}"))
    return replace(result, command=[word.replace("\0", "")[:4096] for word in argv[:100]], output=_kept(output))


def _kept(output: str) -> str:
    """PostgreSQL cannot store NUL. Of a long report, the start has the settings and the end has the totals."""
    output = output.replace("\0", "")
    if len(output) <= MAX_OUTPUT_LENGTH:
        return output
    gap = "\n[... cut ...]\n"
    half = (MAX_OUTPUT_LENGTH - len(gap)) // 2
    return output[:half] + gap + output[-half:]
