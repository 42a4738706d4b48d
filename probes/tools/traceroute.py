"""Linux traceroute: build its command and read its output."""

import re
import zlib
from dataclasses import dataclass, field

from probes.addresses import canonical, ip_version_of, literal
from probes.errors import MeshglassError, ProbeError
from probes.mesh.model import TraceSpec
from probes.results import Result, StoppedBy, failure
from probes.tools.reading import checked, clipped

_PROBES_PER_HOP = 3  # if all to the destination are lost, it shows a hop too far
_HEADER = re.compile(r"^traceroute6? to \S+ \((\S{1,100})\)(?:, (\d{1,3}) hops max)?", re.MULTILINE)
_HOP_LINE = re.compile(r"^ *(\d{1,3})[ \t]+(\S.*)$", re.MULTILINE)
_COMPLAINT = re.compile(r"^(?:connect|bind|socket|send|Cannot handle|You do not).*|^\S+: Name or.*", re.MULTILINE)


@dataclass
class _Hop:
    addresses: list[str] = field(default_factory=list)
    rtts_ms: list[float] = field(default_factory=list)
    refusal: tuple[str, str] | None = None
    mtu: int | None = None


def source_port(peer: str) -> int:
    """One 5-tuple for every probe, and the same one next time: load balancers then keep to one true path."""
    return 20000 + zlib.crc32(peer.encode()) % 10000


def command(spec: TraceSpec, peer: str, *, bind: str | None = None) -> list[str]:
    argv = ["traceroute", "-n", "-U", "-p", "33434", f"--sport={source_port(peer)}"]
    argv += ["-q", str(_PROBES_PER_HOP), "-w", str(spec.wait_s), "-m", str(spec.max_hops)]
    return [*argv, *(["-s", bind] if bind else []), peer]


def deadline_s(spec: TraceSpec) -> float:
    # A fixed source port makes traceroute send one probe at a time.
    return spec.max_hops * _PROBES_PER_HOP * spec.wait_s + 10


def parse(output: str) -> list[Result]:
    output = clipped(output)
    header, complaint = _HEADER.search(output), _COMPLAINT.search(output)
    if header is None and complaint is None and output.strip():
        raise MeshglassError("this is not the output of traceroute")
    dest = header[1] if header else None
    hops = _read_hops(output[header.end() :]) if header else []

    stopped_by = None
    reached = bool(dest and hops and canonical(dest) in map(canonical, hops[-1].addresses))
    if hops and not reached and hops[-1].refusal:
        stopped_by = StoppedBy(len(hops), *hops[-1].refusal)
    ran_out = bool(header and hops and len(hops) >= int(header[2] or 0))
    if not (reached or stopped_by or ran_out):
        if complaint:
            error = ProbeError("tool_error", f"traceroute: {complaint[0].strip()}")
        else:
            error = ProbeError("incomplete_output", f"traceroute ended early, after {len(hops)} hops")
        return [failure("trace", error, dest=dest)]

    mtus = [hop.mtu for hop in hops if hop.mtu]
    result = Result(
        kind="trace",
        outcome="measured",
        dest=dest,
        ip_version=ip_version_of(dest) if dest else None,
        hops=[hop.addresses[:32] for hop in hops],
        hop_rtt_ms=[min(hop.rtts_ms, default=None) for hop in hops],
        reached=reached,
        stopped_by=stopped_by,
        path_mtu=min(mtus) if reached and mtus else None,
    )
    return checked("trace", [result])


def _read_hops(text: str) -> list[_Hop]:
    hops: list[_Hop] = []
    for number, rest in _HOP_LINE.findall(text):
        if not len(hops) < int(number) <= 255:
            break  # a second run in the same file
        hops += [_Hop() for _ in range(int(number) - len(hops) - 1)]
        hops.append(_read_hop(rest))
    return hops


def _read_hop(line: str) -> _Hop:
    hop, answering = _Hop(), None
    for word in line.split():
        # Without -n a router is "name (address)"; the address is printed only when it changes.
        if literal(word.strip("()")):
            answering = word.strip("()")
            if answering not in hop.addresses:
                hop.addresses.append(answering)
        elif rtt := re.fullmatch(r"(\d{1,9}\.\d{1,9})(?:ms)?", word):
            hop.rtts_ms.append(float(rtt[1]))
        elif word.startswith("!") and answering:
            hop.refusal = (answering, word[:20])
        elif mtu := re.fullmatch(r"F=(\d{1,6})", word):
            hop.mtu = int(mtu[1])
    return hop
