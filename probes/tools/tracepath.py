"""iputils tracepath: build its command and read its output."""

import re

from probes.addresses import ip_version_of, literal
from probes.errors import MeshglassError
from probes.mesh.model import TraceSpec
from probes.results import Result, StoppedBy
from probes.tools.reading import checked, clipped, failed

_SILENT_HOP_S = 3  # three probes of a second each, which no option changes
_HOP_LINE = re.compile(r" *(\d{1,3})\??: +(\S.*)")
_RESUME = re.compile(r" *Resume: pmtu (\d{1,6})(?: hops \d+)?(?: back (\d{1,3}))?")
_RTT = re.compile(r" (\d{1,9}\.\d{1,9})ms")
_MTU = re.compile(r" pmtu (\d{1,6})")
_REFUSAL = re.compile(r" (![A-Z])")
_COMPLAINT = re.compile(r"^(?:\S*/)?tracepath6?: .+", re.MULTILINE)


def command(spec: TraceSpec, peer: str) -> list[str]:
    return ["tracepath", "-n", "-p", "33434", "-m", str(spec.max_hops), peer]


def deadline_s(spec: TraceSpec) -> float:
    return spec.max_hops * _SILENT_HOP_S + 15


def parse(output: str) -> list[Result]:
    """The exit status is always 0, and the last line names an MTU even if nothing of that size arrived."""
    output = clipped(output)
    hops: list[dict[str, None]] = []
    rtts_ms: dict[int, float] = {}
    local_mtu = reporter = dest = stopped_by = resume = None
    for line in output.splitlines():
        if resume := _RESUME.match(line):
            break
        found = _HOP_LINE.match(line)
        if found is None or not 0 < (ttl := int(found[1])) <= 255:
            continue
        if ttl < len(hops) or (dest and ttl > len(hops)):
            break  # a second run in the same file
        rest, mtu = found[2], _MTU.search(found[2])
        if rest.startswith("send failed"):
            return [failed("trace", "tool_error", "tracepath could not send: this host may have no route")]
        if rest.startswith("[LOCALHOST]"):
            local_mtu = local_mtu or (int(mtu[1]) if mtu else None)
            continue
        hops += [{} for _ in range(ttl - len(hops))]
        if (rtt := _RTT.search(rest)) is None:
            continue
        names = [word.strip("()") for word in rest[: rtt.start()].split()] or [""]
        address = next(filter(literal, names), names[0])
        if mtu:
            reporter = address  # the router before this hop, which could not forward the probe
            continue
        hops[ttl - 1][address] = None
        rtts_ms[ttl] = min(float(rtt[1]), rtts_ms.get(ttl, float("inf")))
        if refusal := _REFUSAL.search(rest):
            stopped_by = StoppedBy(ttl, address, refusal[1])
        elif "reached" in rest[rtt.end() :]:
            dest = address

    if not hops or not (resume or dest or stopped_by):
        if complaint := _COMPLAINT.search(output):
            return [failed("trace", "tool_error", complaint[0])]
        if not (hops or local_mtu or resume) and output.strip():
            raise MeshglassError("this is not the output of tracepath")
        return [failed("trace", "incomplete_output", f"tracepath ended early, after {len(hops)} hops")]
    # "hops" follows the MTU, and so shows that the number was not cut short.
    confirmed = resume if dest and resume and " hops " in resume[0] else None
    result = Result(
        kind="trace",
        outcome="measured",
        dest=dest,
        ip_version=next((ip_version_of(address) for hop in hops for address in hop), None),
        hops=[list(hop)[:32] for hop in hops],
        hop_rtt_ms=[rtts_ms.get(ttl) for ttl in range(1, len(hops) + 1)],
        reached=dest is not None,
        stopped_by=stopped_by,
        path_mtu=int(confirmed[1]) if confirmed else None,
        local_mtu=local_mtu,
        mtu_drop_reported_by=reporter,
        return_hops=int(confirmed[2]) if confirmed and confirmed[2] else None,
    )
    return checked("trace", [result])
