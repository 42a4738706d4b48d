"""owping and twping: build owping's command, and read whichever form of report they printed."""

import re
from typing import Literal

from probes.addresses import join_port
from probes.errors import MeshglassError
from probes.mesh.model import LatencySpec
from probes.results import Result
from probes.tools import owping_records, owping_summary
from probes.tools.reading import checked, clipped, failed

DEFAULT_PORT = 861

_COMPLAINT = re.compile(r"^(?:[ot]wping|owstats): (?!NTP:|OWAMP_DEBUG)(\S.*)$", re.MULTILINE)
_OURS = re.compile(r"^(?:Approximately \S+ seconds until|(?:[ot]wping|owstats): )", re.MULTILINE)


def command(
    spec: LatencySpec, peer: str, port: int, packets: int, gap_s: float, *, bind: str | None, reverse: bool
) -> list[str]:
    """-R would show packets that the sender skipped as lost. -M does not, and with 1 us buckets is as exact."""
    argv = ["owping", "-f" if reverse else "-t", "-M", "-b", "0.000001", "-c", str(packets), "-i", f"{gap_s:.6f}"]
    options = {"-s": spec.padding_bytes, "-D": spec.dscp, "-S": bind and (f"[{bind}]" if ":" in bind else bind)}
    argv += [word for name, value in options.items() if value for word in (name, str(value))]
    return [*argv, join_port(peer, port)]


def parse(output: str, program: Literal["owping", "twping"] = "owping") -> list[Result]:
    """One result for each direction and sub-session. Exit status 0 does not mean that there is one."""
    output = clipped(output)
    two_way = program == "twping"
    kind: Literal["rtt", "latency"] = "rtt" if two_way else "latency"
    results = (
        owping_summary.from_machine_form(output)
        or owping_summary.from_text(output)
        or owping_records.from_raw(output, two_way)
    )
    if any(result.outcome == "measured" and result.kind != kind for result in results):
        raise MeshglassError(f"this is the output of {'owping' if two_way else 'twping'}, not {program}")
    if "Unable to fetch data" in output:
        message = f"{program}: the server gave no results for the packets sent to it: check that the two clocks agree"
        results.insert(0, failed(kind, "refused", message))
    if results:
        return checked(kind, results)

    if complaints := list(dict.fromkeys(_COMPLAINT.findall(output)))[:3]:
        message = " ".join(f"{complaint.rstrip('.!')}." for complaint in complaints)
        if re.search("denied|No Common Modes", message):
            code = "refused"
        else:
            code = "connect_failed" if "Unable to open control" in message else "tool_error"
        return [failed(kind, code, f"{program}: {message}")]
    if re.search(r"^\S*\d_\d+\.(?:sum|owp)$", output, re.MULTILINE):
        raise MeshglassError("this is powstream's list of files; its results are in those that end in .sum")
    if output.strip() and not _OURS.search(output):
        raise MeshglassError(f"this is not the output of {program}")
    return [failed(kind, "incomplete_output", f"{program} ended before it printed any results")]
