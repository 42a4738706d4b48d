"""nuttcp: build its commands and read its brief, verbose and -fparse reports."""

import math
import re

from probes.errors import MeshglassError
from probes.mesh.model import ThroughputSpec
from probes.results import Interval, Result
from probes.tools.reading import NUMBER, checked, clipped, failed, number

DEFAULT_PORT = 5000
_UDP_PAYLOAD_BYTES = 1400  # the default of 8192 is fragmented, which multiplies loss

_BRIEF = re.compile(rf"(?:\S+: +)?({NUMBER}) MB / +({NUMBER}) sec = +({NUMBER}) Mbps(.*)")
_VERBOSE = re.compile(rf"nuttcp-r\S*: ({NUMBER}) MB in ({NUMBER}) real seconds = \S+ KB/sec = ({NUMBER}) Mbps()")
_CPU = re.compile(r" (\d{1,5}) %TX (\d{1,5}) %RX")
_DROPS = re.compile(r" (-?\d{1,10}) / +(\d{1,10}) ~?drop/pkt")
_COMPLAINT = re.compile(r"^nuttcp\S*: (?:\S+: )?Error[:=] ?(.*)$", re.MULTILINE)


def unsupported(spec: ThroughputSpec) -> list[str]:
    never = ["congestion", "pacing_bps", "omit_s", "zero_copy"]
    return never + (["streams", "mss_bytes"] if spec.protocol == "udp" else [])


def client_command(
    spec: ThroughputSpec, peer: str, port: int, *, bind: str | None = None, reverse: bool = False
) -> list[str]:
    """Data uses the ports after `port`, one for each stream. nuttcp cannot choose its own address."""
    argv = ["nuttcp", "-6" if ":" in peer else "-4", "-fparse", f"-P{port}", f"-p{port + 1}", f"-T{spec.duration_s}"]
    udp = spec.protocol == "udp"
    options = {
        "-i": int(spec.duration_s > 1),
        "-l": _UDP_PAYLOAD_BYTES * udp,
        "-N": spec.streams > 1 and spec.streams,
        "-R": spec.bandwidth_bps and math.floor(spec.bandwidth_bps / 1000),
        "-w": spec.window_bytes and spec.window_bytes // 1024,
        "-M": spec.mss_bytes,
        "-c": spec.dscp,
    }
    argv += [f"{name}{value}" for name, value in options.items() if value]
    # With -F we open the data connection, so a firewall here does not matter.
    return argv + ["-u"] * udp + ["-r"] * reverse + ["-F"] * (reverse and not udp) + [peer]


def server_command(bind: str, port: int) -> list[str]:
    """nuttcp listens on every address of a family. --no3rdparty stops a client aiming it at another host."""
    return ["nuttcp", "-6" if ":" in bind else "-4", "-1", "--nofork", "--no3rdparty", f"-P{port}"]


def parse(output: str) -> list[Result]:
    """Retransmits are left out: 6.1.2 prints 0 however many there were."""
    output = clipped(output)
    complaint = _COMPLAINT.search(output)
    if complaint:
        code = "connect_failed" if "connect" in complaint[1].partition(":")[0] else "run_broken"
        return [failed("throughput", code, f"nuttcp: {complaint[1]}")]
    if re.search("transmitter.side.statistics", output):
        return [failed("throughput", "incomplete_output", "nuttcp found no server, and so no count of what arrived")]

    parts, total = _read(output)
    if total is None:
        if not parts and output.strip() and not re.search("nuttcp|megabytes=| MB /", output):
            raise MeshglassError("this is not the output of nuttcp")
        return [failed("throughput", "incomplete_output", "nuttcp ended before it printed its totals")]
    rate_bps, sent, dropped = number(total.get("rate_Mbps"), 1e6), number(total.get("pkt")), number(total.get("drop"))
    if not rate_bps and not sent:
        # A broken server gives this too, so it is not evidence about the path.
        return [failed("throughput", "run_broken", "nuttcp reported that no data was transferred")]
    intervals, start_s = [], 0.0
    for part in parts[:1000]:
        packets, lost = number(part.get("pkt")), number(part.get("drop"))
        loss_percent = 100 * max(0, lost) / packets if packets and lost is not None else None
        intervals.append(Interval(round(start_s, 3), number(part.get("rate_Mbps"), 1e6), loss_percent=loss_percent))
        start_s += number(part["real_sec"]) or 0
    result = Result(
        kind="throughput",
        outcome="measured",
        protocol="tcp" if sent is None else "udp",
        throughput_bps=rate_bps,
        duration_s=number(total["real_seconds"]),
        sent=None if sent is None else int(sent),
        lost=None if dropped is None else max(0, int(dropped)),
        sender_cpu_percent=number(total.get("tx_cpu")),
        receiver_cpu_percent=number(total.get("rx_cpu")),
        intervals=intervals or None,
    )
    return checked("throughput", [result])


def _read(output: str) -> tuple[list[dict[str, str]], dict[str, str] | None]:
    """The receiver's intervals and first total, under the names that -fparse uses."""
    parts: list[dict[str, str]] = []
    lines = [line.strip() for line in output.splitlines() if not line.startswith("nuttcp-t")]
    for index, line in enumerate(lines):
        verbose = line.startswith("nuttcp-r")
        figures = _figures(line, verbose)
        if "real_seconds" in figures and (verbose or "rx_cpu" in figures):
            # The verbose form has its count of packets on the next line.
            return parts, (_figures("".join(lines[index + 1 : index + 2]), verbose) if verbose else {}) | figures
        if "real_sec" in figures:
            parts.append(figures)
    return parts, None


def _figures(line: str, verbose: bool) -> dict[str, str]:
    figures = dict(word.split("=", 1) for word in line.split() if "=" in word)
    if cpu := _CPU.search(line):
        figures |= {"tx_cpu": cpu[1], "rx_cpu": cpu[2]}
    if drops := _DROPS.search(line):
        figures |= {"drop": drops[1], "pkt": drops[2]}
    if rate := _BRIEF.match(line) or _VERBOSE.match(line):
        figures |= {"real_seconds" if cpu or verbose else "real_sec": rate[2], "rate_Mbps": rate[3]}
    return figures
