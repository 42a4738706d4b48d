"""Whether two hosts can run a throughput test, by what their agents report. What is not known refuses nothing."""

from collections.abc import Iterator, Mapping

from probes import units
from probes.facts import ASKS_FOR_ECN, Facts
from probes.mesh.model import Mesh, Path, ThroughputSpec
from probes.results import IpVersion

_HEADER_BYTES: dict[IpVersion, int] = {4: 40, 6: 60}  # IP and TCP, without options
_PACKAGES = {"iperf2": "iperf"}


def why_not(spec: ThroughputSpec, mesh: Mesh, path: Path, facts: Mapping[str, Facts]) -> list[str]:
    """Every reason, each with the host and what mends it. `facts` is by host name, and may lack any."""
    ends = (path.source, path.dest)
    if strangers := [name for name in ends if name not in mesh.hosts]:
        return [f"{name} is not a host of the mesh: add it under `hosts:`" for name in strangers]
    addresses = {name: mesh.hosts[name].ipv4 if path.ip_version == 4 else mesh.hosts[name].ipv6 for name in ends}
    reasons = [
        f"{name} has no IPv{path.ip_version} address: give it one in the mesh file"
        for name in ends
        if not addresses[name]
    ]
    client = mesh.runner(spec.kind, *ends)
    if client is None:
        return [*reasons, f"neither {ends[0]} nor {ends[1]} has an agent: run `meshglass agent` on one of them"]
    server = path.dest if client == path.source else path.source
    known = {name: facts[name] for name in ends if name in facts and mesh.hosts[name].agent}
    for name, peer in (ends, ends[::-1]):
        if (own := known.get(name)) is None:
            continue
        sends = name == path.source
        reasons += _tool(spec, name, own)
        reasons += _policy(spec, name, own, peer, addresses[peer])
        reasons += _congestion(spec, name, own, sends=sends, serves=name == server)
        reasons += _window(spec, name, own, sends=sends)
        reasons += _mss(spec, name, own, path.ip_version)
    asks_ecn = spec.protocol == "tcp" and spec.ecn is not None
    if (asks_ecn or spec.capture) and client in known and _predates_permits(known[client]):
        return [*reasons, f"{client}'s agent is too old to {'set ECN' if asks_ecn else 'keep a capture'}: upgrade it"]
    if asks_ecn:
        reasons += _ecn(spec, client, server, known)
    if spec.capture and client in known:
        reasons += _lacks_permit(client, known[client], "capture", "does not allow captures")
        if "capture" in known[client].permits and "tcpdump" not in known[client].tools:
            reasons.append(f"{client} has no tcpdump: apt-get install tcpdump")
    return reasons


def _predates_permits(facts: Facts) -> bool:
    """Such an agent would ignore the request, and run the test as usual."""
    return facts.congestion is not None and facts.congestion_available is None and not facts.permits


def _tool(spec: ThroughputSpec, name: str, facts: Facts) -> Iterator[str]:
    if facts.tools and spec.tool not in facts.tools:
        yield f"{name} has no {spec.tool}: apt-get install {_PACKAGES.get(spec.tool, spec.tool)}"


def _policy(spec: ThroughputSpec, name: str, facts: Facts, peer: str, address: str | None) -> Iterator[str]:
    allowance = next((one for one in facts.allowances if not one.peers or address in one.peers), None)
    if allowance is None:
        return
    rule = f"its rule for {peer}"
    if spec.tool not in allowance.tools:
        yield f"{name}'s policy allows no {spec.tool} test with {peer}: it needs a rule with `tools: [{spec.tool}]`"
    if (most_s := allowance.max_duration_s) is not None and spec.sending_s > most_s:
        most, asked = units.format_seconds(most_s), units.format_seconds(spec.sending_s)
        yield (
            f"{name}'s policy allows tests of up to {most}, not {asked}: "
            f"lower `duration`, or raise `max_duration` in {rule}"
        )
    if (most_bps := allowance.max_rate_bps) is not None and (spec.cap_bps is None or spec.cap_bps > most_bps):
        asked = units.format_bps(spec.cap_bps) if spec.cap_bps else "an uncapped rate"
        yield (
            f"{name}'s policy allows up to {units.format_bps(most_bps)}, not {asked}: "
            f"set `bandwidth` within that, or raise `max_rate` in {rule}"
        )


def _congestion(spec: ThroughputSpec, name: str, facts: Facts, *, sends: bool, serves: bool) -> Iterator[str]:
    wanted = spec.congestion
    if not wanted or facts.congestion_usable is None or wanted in facts.congestion_usable:
        return
    allow = f"sysctl -w net.ipv4.tcp_allowed_congestion_control='{' '.join([*facts.congestion_allowed, wanted])}'"
    if wanted in (facts.congestion_available or ()):
        both = "" if sends else f" ({spec.tool} sets it at both ends)"
        yield f"{name} does not let its agent choose {wanted}{both}: {allow}"
    elif sends or not serves:  # a receiving server passes over an algorithm that it has never heard of
        has = ", ".join(facts.congestion_available or facts.congestion_usable)
        yield f"{name} has no congestion control called {wanted}, only {has}: modprobe tcp_{wanted} && {allow}"


def _window(spec: ThroughputSpec, name: str, facts: Facts, *, sends: bool) -> Iterator[str]:
    if not (wanted := spec.window_bytes):
        return
    maxima = {"wmem_max": (facts.socket_write_max_bytes, sends), "rmem_max": (facts.socket_read_max_bytes, not sends)}
    # iperf3 sets the idle buffer too, and gives up if even the kernel's doubling leaves that short.
    short = {
        key: most
        for key, (most, carries) in maxima.items()
        if most is not None and (wanted > most if carries else spec.tool == "iperf3" and wanted > 2 * most)
    }
    if short:
        most, asked = units.format_bytes(min(short.values())), units.format_bytes(wanted)
        line = " ".join(f"net.core.{key}={wanted}" for key in short)
        yield f"{name} allows a window of up to {most}, not {asked}: sysctl -w {line}"


def _mss(spec: ThroughputSpec, name: str, facts: Facts, ip_version: IpVersion) -> Iterator[str]:
    if not spec.mss_bytes or not facts.interfaces or not all(one.mtu for one in facts.interfaces):
        return
    widest = max(facts.interfaces, key=lambda one: one.mtu or 0)  # which of them the test uses is not known
    headers, mtu = _HEADER_BYTES[ip_version], widest.mtu or 0
    if spec.mss_bytes + headers > mtu:
        yield (
            f"{name} has an MTU of {mtu}, which over IPv{ip_version} holds an MSS of {mtu - headers}, not "
            f"{spec.mss_bytes}: ip link set {widest.name} mtu {spec.mss_bytes + headers}, if the path carries that"
        )


def _ecn(spec: ThroughputSpec, client: str, server: str, known: Mapping[str, Facts]) -> Iterator[str]:
    """The client asks for it and the server agrees. Only the client's setting is ever changed."""
    asking, agreeing = (known[name].ecn if name in known else None for name in (client, server))
    if spec.congestion == "dctcp":  # it negotiates ECN whatever the hosts' settings
        if not spec.ecn:
            yield f"dctcp always uses ECN, on {client} as anywhere: remove `ecn`"
        return
    if spec.ecn and agreeing == 0:
        yield f"{server} never agrees to ECN: sysctl -w net.ipv4.tcp_ecn=2"
    if asking is None or (asking in ASKS_FOR_ECN) == spec.ecn or (not spec.ecn and agreeing == 0):
        return
    state = "does not ask for ECN" if spec.ecn else "always asks for ECN"
    for reason in _lacks_permit(client, known[client], "ecn", f"{state}, and does not let its agent change that"):
        yield f"{reason}; or sysctl -w net.ipv4.tcp_ecn={1 if spec.ecn else 2}"


def _lacks_permit(name: str, facts: Facts, permit: str, state: str) -> Iterator[str]:
    if permit not in facts.permits:
        yield f"{name} {state}: add `permit: [{permit}]` to its policy file, and restart its agent"
    elif permit in facts.permits_unusable:
        needs = "CAP_NET_RAW" if permit == "capture" else "CAP_NET_ADMIN and a writable /proc/sys"
        yield f"{name} permits {permit}, but its agent lacks the privilege: give it {needs}"
