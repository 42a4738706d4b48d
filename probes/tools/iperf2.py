"""iperf 2: build its commands and read its text and CSV reports."""

import re
from collections import defaultdict
from dataclasses import dataclass, field

from msgspec.structs import replace

from probes.addresses import ip_version_of
from probes.errors import MeshglassError
from probes.mesh.model import ThroughputSpec
from probes.results import Interval, Result
from probes.tools.reading import NUMBER, checked, clipped, failed, number

DEFAULT_PORT = 5001
_WRITE_BYTES = 131072

_SPAN = r"(\d{1,6}\.\d{1,6}) ?- ?(\d{1,6}\.\d{1,6})"
_TITLE = re.compile(r"(Client connecting to|Server listening on) (?:(\S+), )?(TCP|UDP) port")
_CONNECTED = re.compile(r"\[ *\*?(\d{1,9})\] local ([^\s%]+)\S* port (\d+) connected with (\S+) port")
_LINE = re.compile(rf"\[ *\*?(\d{{1,9}})\] +{_SPAN} sec +\S+ \w?Bytes +({NUMBER}) ([KMG]?)(bits|Bytes)/sec(.*)")
_ARRIVALS = re.compile(rf" +({NUMBER}) ms +(-?\d{{1,10}})/ *(\d{{1,10}}) ")
_SENDER_TCP = re.compile(r" +\d+/\d+ +(\d{1,10}) +(?:(\d{1,10})K|NA)/(\d{1,10})")
_CSV = re.compile(rf"[\d.:+-]{{14,30}},([^,]+),\d+,([^,]+),\d+,(-?\d{{1,9}}),{_SPAN},\d+,(\d{{1,20}})((?:,[^,]*)*)")
_CONGESTION = re.compile(r"^TCP congestion control set to (\S+)", re.MULTILINE)
_COMPLAINT = re.compile(r"^.*(?:failed:|ERROR|did not receive ack).*$", re.MULTILINE)


@dataclass(frozen=True)
class _Line:
    start_s: float
    end_s: float
    rate_bps: float
    jitter_ms: float | None = None
    lost: int | None = None
    packets: int | None = None  # only a UDP receiver's lines count them
    retransmits: int | None = None
    window_bytes: int | None = None
    rtt_ms: float | None = None


@dataclass
class _Report:
    source: str | None = None
    dest: str | None = None
    udp: bool = False
    # By stream. [SUM] lines are ignored: they stop the clock before the buffers drain, and read too high.
    streams: dict[str, list[_Line]] = field(default_factory=dict)


def unsupported(spec: ThroughputSpec) -> list[str]:
    """Parallel UDP streams race for the server's socket, which refuses one or invents loss."""
    return ["omit_s", "zero_copy", *(["streams", "mss_bytes", "congestion"] if spec.protocol == "udp" else [])]


def _shared(spec: ThroughputSpec, address: str, port: int) -> list[str]:
    argv = ["-p", str(port), "-P", str(spec.streams)] + ["-u"] * (spec.protocol == "udp") + ["-V"] * (":" in address)
    options = {"-w": spec.window_bytes, "-M": spec.mss_bytes, "-Z": spec.congestion, "-S": spec.dscp << 2}
    return argv + [word for name, value in options.items() if value for word in (name, str(value))]


def client_command(
    spec: ThroughputSpec, peer: str, port: int, *, bind: str | None = None, reverse: bool = False
) -> list[str]:
    argv = ["iperf", "-c", peer, "-e", "-f", "b", "-i", "1", "-t", str(spec.duration_s), *_shared(spec, peer, port)]
    for name, rate_bps in (("-b", spec.bandwidth_bps), ("--fq-rate", spec.pacing_bps)):
        if rate_bps:
            argv += [name, str(spec.per_stream(rate_bps))]
    if spec.protocol == "tcp" and spec.bandwidth_bps:
        # iperf refuses a rate at which one write would take more than a second.
        argv += ["-l", str(min(_WRITE_BYTES, max(128, int(spec.bandwidth_bps / spec.streams / 80))))]
    return argv + (["-B", bind] if bind else []) + ["-R"] * reverse


def server_command(spec: ThroughputSpec, bind: str, port: int) -> list[str]:
    """On a server, -P is the number of connections after which it exits."""
    return ["iperf", "-s", "-B", bind, *_shared(spec, bind, port)]


def parse(output: str) -> list[Result]:
    """The exit status is no guide: it is 0 even when the connection is refused."""
    output = clipped(output)
    report, complaint = _read(output.splitlines()), _COMPLAINT.search(output)
    if not (report.streams or complaint or _TITLE.search(output)) and output.strip():
        raise MeshglassError("this is not the output of iperf 2")

    def broken(code: str, message: str) -> list[Result]:
        return [failed("throughput", code, message, report.source, report.dest)]

    streams = list(report.streams.values())
    if report.udp:
        offered = [_total([line for line in lines if line.packets is None]) for lines in streams]
        totals = [_total([line for line in lines if line.packets is not None]) for lines in streams]
    else:
        offered, totals = [], [_total(lines) for lines in streams]
    whole = [total for total in totals if total]
    fatal = re.search(r"^(?:tcp )?(?:write|connect) failed: .*", output, re.MULTILINE)
    if not whole or len(whole) < len(streams) or (fatal and not report.udp):
        if complaint:
            unanswered = "connect failed" in output or "refused" in complaint[0]
            return broken("connect_failed" if unanswered else "run_broken", f"iperf: {complaint[0]}")
        if any(offered):
            return broken("incomplete_output", "iperf gave the rate offered, but no report of what arrived")
        return broken("incomplete_output", "iperf ended before it printed its totals")

    congestion = None if "control failed" in output else _CONGESTION.search(output)
    result = Result(
        kind="throughput",
        outcome="measured",
        source=report.source,
        dest=report.dest,
        ip_version=ip_version_of(report.dest) if report.dest else None,
        protocol="udp" if report.udp else "tcp",
        throughput_bps=_rate_bps(whole),
        duration_s=max(line.end_s for line in whole),
        retransmits=_sum([line.retransmits for line in whole]),
        congestion=congestion[1] if congestion else None,
        intervals=_intervals(streams, {*whole, *filter(None, offered)}, report.udp) or None,
        warning=complaint[0] if complaint else _straggler([line.end_s for line in whole]),
    )
    if report.udp:
        sent, jitters = _sum([line.packets for line in whole]), [line.jitter_ms for line in whole]
        if not sent:
            return broken("no_packets_sent", "iperf's receiver counted no packets")
        result = replace(
            result,
            sent=sent,
            lost=_sum([line.lost for line in whole]),
            jitter_ms=max((ms for ms in jitters if ms is not None), default=None),
            offered_bps=_rate_bps(list(filter(None, offered))) if all(offered) else None,
        )
    return checked("throughput", [result])


def _straggler(ends_s: list[float]) -> str | None:
    """iperf 2.1.8 now and then holds one of several streams for a second, on a path with nothing wrong."""
    if (late_s := max(ends_s) - min(ends_s)) < 0.9:
        return None
    return f"one stream ended {late_s:.1f} s after another, so the rate may read low"


def _read(lines: list[str]) -> _Report:
    report, titled, on_server, connected = _Report(), False, False, set()
    for text in map(str.strip, lines):
        if title := _TITLE.match(text):
            if titled and any(report.streams.values()):
                break  # a second run in the same file
            titled, on_server = True, title[1].startswith("Server")
            report.udp, report.dest = title[3] == "UDP", report.dest or title[2]
        elif link := _CONNECTED.match(text):
            if link[1] in connected:
                break
            connected.add(link[1])
            if link[3] != "0":  # how a connection that failed is shown
                report.streams.setdefault(link[1], [])
                receiving = on_server != ("(reverse)" in text)
                report.source, report.dest = (link[4], link[2]) if receiving else (link[2], link[4])
        elif found := _LINE.match(text):
            if line := _text_line(found):
                report.udp |= line.packets is not None
                report.streams.setdefault(found[1], []).append(line)
        elif text.endswith(" datagrams"):
            report.udp = True
        elif (row := _CSV.fullmatch(text)) and not row[3].startswith("-"):
            if report.source is None:
                report.source, report.dest = row[1], row[2]
            report.udp |= row[7].count(",") == 5
            report.streams.setdefault(row[3], []).append(_csv_line(row))
    report.streams = {name: list(dict.fromkeys(stream)) for name, stream in report.streams.items()}
    return report


def _text_line(found: re.Match[str]) -> _Line | None:
    base, bits = (1024, 8) if found[6] == "Bytes" else (1000, 1)
    rate_bps = number(found[4], bits * base ** " KMG".index(found[5] or " "))
    if rate_bps is None:
        return None
    span = float(found[2]), float(found[3])
    if udp := _ARRIVALS.match(found[7]):
        return _Line(*span, rate_bps, number(udp[1]), max(0, int(udp[2])), int(udp[3]))
    if tcp := _SENDER_TCP.match(found[7]):
        window_bytes, rtt_ms = int(tcp[2] or 0) * 1024 or None, int(tcp[3]) / 1000 or None
        return _Line(*span, rate_bps, retransmits=int(tcp[1]), window_bytes=window_bytes, rtt_ms=rtt_ms)
    return _Line(*span, rate_bps)


def _csv_line(row: re.Match[str]) -> _Line:
    figures = float(row[4]), float(row[5]), float(row[6])
    # A sender fills the same columns, with a count of -1.
    if udp := re.fullmatch(r",([^,]*),(-?\d{1,10}),([1-9]\d{0,9}),[^,]*,[^,]*", row[7]):
        return _Line(*figures, number(udp[1]), max(0, int(udp[2])), int(udp[3]))
    return _Line(*figures)


def _total(lines: list[_Line]) -> _Line | None:
    """The last line, if it covers the run. Nothing but its span tells a total from an interval."""
    if not lines or lines[-1].start_s > 0 or lines[-1].end_s == 0:
        return None
    # An interval ends exactly on the second, and a whole run hardly ever does.
    only_an_interval = len(lines) == 1 and lines[0].end_s == 1 and lines[0].packets is None
    return None if only_an_interval else lines[-1]


def _rate_bps(totals: list[_Line]) -> float:
    """A TCP stream's time runs until the receiver has read it all, so this is what arrived."""
    return round(sum(line.rate_bps * line.end_s for line in totals) / max(line.end_s for line in totals), 1)


def _sum(counts: list[int | None]) -> int | None:
    return None if None in counts else sum(filter(None, counts))


def _intervals(streams: list[list[_Line]], totals: set[_Line], udp: bool) -> list[Interval]:
    by_start: defaultdict[float, list[_Line]] = defaultdict(list)
    for stream in streams:
        for line in stream:
            # A UDP sender's intervals are only the rate offered.
            if line not in totals and (line.packets is not None or not udp):
                by_start[line.start_s].append(line)
    intervals = []
    for start_s, lines in sorted(by_start.items())[:1000]:
        packets, lost = _sum([line.packets for line in lines]), _sum([line.lost for line in lines])
        rtts_ms = [line.rtt_ms for line in lines if line.rtt_ms]
        interval = Interval(
            start_s=start_s,
            throughput_bps=sum(line.rate_bps for line in lines),
            retransmits=_sum([line.retransmits for line in lines]),
            loss_percent=100 * lost / packets if packets and lost is not None else None,
            window_bytes=_sum([line.window_bytes for line in lines]),
            rtt_ms=round(sum(rtts_ms) / len(rtts_ms), 3) if rtts_ms else None,
        )
        intervals.append(interval)
    return intervals
