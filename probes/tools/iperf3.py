"""iperf3: build its commands and read its JSON report."""

import json
import re
from contextlib import suppress
from datetime import UTC, datetime
from itertools import islice
from typing import Any

import msgspec

from probes.addresses import ip_version_of
from probes.errors import MeshglassError, ProbeError
from probes.mesh.model import ThroughputSpec
from probes.results import MAX_ERROR_LENGTH, Interval, IpVersion, Result, failure
from probes.tools.reading import checked

DEFAULT_PORT = 5201

# Old releases print C's nan and inf, which are not JSON.
_NOT_A_NUMBER = re.compile(r'(?<=":)\s*-?(?:nan|inf(?:inity)?)\b', re.IGNORECASE)
_ERROR_LINE = re.compile(r"^iperf3: (?:error - |parameter error - )?(.+)$", re.MULTILINE)
_WARNING_LINE = re.compile(r"^warning: (.+)$", re.MULTILINE | re.IGNORECASE)


def client_command(
    spec: ThroughputSpec, peer: str, port: int, *, bind: str | None = None, reverse: bool = False
) -> list[str]:
    argv = ["iperf3", "--json", "--client", peer, "--port", str(port), "--connect-timeout", "2500"]
    argv += ["--time", str(spec.duration_s), "--parallel", str(spec.streams)]
    if bind:
        argv += ["--bind", bind]
    if spec.protocol == "udp":
        argv.append("--udp")
    if spec.bandwidth_bps:
        # iperf3's limit is per stream; ours is for the test.
        argv += ["--bitrate", str(spec.per_stream(spec.bandwidth_bps))]
    options = {
        "--window": spec.window_bytes,
        "--set-mss": spec.mss_bytes,
        "--congestion": spec.congestion,
        "--fq-rate": spec.pacing_bps and spec.per_stream(spec.pacing_bps),
        "--omit": spec.omit_s,
        "--tos": spec.dscp << 2,  # some releases read a number after --dscp as the whole byte
    }
    argv += [word for name, value in options.items() if value for word in (name, str(value))]
    if spec.closely and spec.window_bytes:
        argv.append("--get-server-output")  # it tells what the server's kernel granted
    return argv + ["--zerocopy"] * spec.zero_copy + ["--reverse"] * reverse


def unsupported(spec: ThroughputSpec) -> list[str]:
    return ["mss_bytes", "congestion"] if spec.protocol == "udp" else []


def server_command(bind: str, port: int) -> list[str]:
    return ["iperf3", "--json", "--server", "--one-off", "--bind", bind, "--port", str(port)]


def parse(output: str, ip_version: IpVersion | None = None) -> list[Result]:
    """One result per direction. The exit status is no guide: with --json, 3.12 exits 0 on failure."""
    report = _first_report(output)
    stray_error = _ERROR_LINE.search(output)
    if report is None:
        if stray_error:
            return [failure("throughput", _classify(stray_error[1]))]
        if output.strip() and '"start"' not in output:
            raise MeshglassError("this is not a report from iperf3 --json")
        return [failure("throughput", ProbeError("incomplete_output", "iperf3 ended before its report did"))]
    try:
        warning = _WARNING_LINE.search(output)
        results = _read(report, stray_error and stray_error[1], warning and warning[1], ip_version)
        return checked("throughput", results)
    except (LookupError, TypeError, ValueError, AttributeError, ArithmeticError, OSError) as error:
        unusable = ProbeError("incomplete_output", f"iperf3's report has no usable totals ({error!r})")
        return [failure("throughput", unusable)]


def settings_in(output: str, sending: bool) -> tuple[int | None, int | None, int | None]:
    """From a client's report: its streams, and the window granted to it and to the server."""

    def window_bytes(report: Any, key: str) -> int | None:
        with suppress(LookupError, TypeError, AttributeError):
            start = report["start"]
            # Linux reports twice what it granted. Other systems' rules are not known.
            return int(start[key] // 2) or None if start["system_info"].startswith("Linux") else None
        return None

    report = _first_report(output) or {}
    ours, theirs = ("sndbuf_actual", "rcvbuf_actual") if sending else ("rcvbuf_actual", "sndbuf_actual")
    streams = len(report.get("start", {}).get("connected") or ())
    return streams or None, window_bytes(report, ours), window_bytes(report.get("server_output_json"), theirs)


def _first_report(output: str) -> dict[str, Any] | None:
    """Warnings may come before the report, and errors or a second copy after it."""
    text = _NOT_A_NUMBER.sub(" null", output)
    for opening in islice(re.finditer(r"^[ \t]*\{", text, re.MULTILINE), 10):
        try:
            report = json.JSONDecoder().raw_decode(text, opening.end() - 1)[0]
        except (ValueError, RecursionError):
            continue
        if isinstance(report.get("start"), dict) or "error" in report:
            return dict(report)
    return None


def _classify(message: str) -> ProbeError:
    if "server is busy" in message:
        code = "server_busy"
    elif "unable to connect" in message:
        code = "connect_failed"
    else:
        code = "run_broken"
    return ProbeError(code, f"iperf3: {message}")


def _read(
    report: dict[str, Any], stray_error: str | None, warning: str | None, ip_version: IpVersion | None
) -> list[Result]:
    start = report.get("start", {})
    connection = (start.get("connected") or [{}])[0]
    source = connection.get("local_host")
    remote = dest = connection.get("remote_host") or start.get("connecting_to", {}).get("host")
    settings = start.get("test_start", {})
    on_server = "accepted_connection" in start
    receiving = bool(settings.get("reverse")) != on_server
    if receiving:
        source, dest = dest, source
    seconds = start.get("timestamp", {}).get("timesecs")
    time = datetime.fromtimestamp(seconds, UTC) if seconds else None

    error = None
    if message := report.get("error") or stray_error:
        error = _classify(str(message))
    elif ip_version and remote and ip_version_of(remote) not in (ip_version, None):
        error = ProbeError("wrong_address_family", f"IPv{ip_version} was asked for, but iperf3 used {remote}")
    elif on_server and not receiving:
        error = ProbeError("incomplete_output", "a sending iperf3 server is not told what arrived")
    if error:
        return [failure("throughput", error, source=source, dest=dest, time=time)]

    common = Result(
        kind="throughput",
        outcome="measured",
        source=source,
        dest=dest,
        time=time,
        ip_version=ip_version_of(remote) if remote else None,
        protocol=settings["protocol"].lower(),
        warning=warning and warning[:MAX_ERROR_LENGTH],
    )
    end = report["end"]
    ours, theirs = (end.get("cpu_utilization_percent", {}).get(key) for key in ("host_total", "remote_total"))
    if on_server:
        theirs = None  # the server is not told, and prints 0

    def direction(result: Result, suffix: str, sending: bool) -> Result:
        result = msgspec.structs.replace(
            result,
            sender_cpu_percent=ours if sending else theirs,
            receiver_cpu_percent=theirs if sending else ours,
            congestion=end.get("receiver_tcp_congestion" if suffix else "sender_tcp_congestion"),
        )
        return _with_totals(result, report, suffix, sending)

    results = [direction(common, "", not receiving)]
    if "sum_received_bidir_reverse" in report["end"] and not on_server:
        back = msgspec.structs.replace(common, source=dest, dest=source)
        results.append(direction(back, "_bidir_reverse", False))
    return results


def _with_totals(result: Result, report: dict[str, Any], suffix: str, sending: bool) -> Result:
    end = report["end"]
    sender, receiver = end.get(f"sum_sent{suffix}", {}), end.get(f"sum_received{suffix}")
    totals: dict[str, Any]
    if result.protocol == "tcp":
        # The sender's total includes bytes still in its socket buffer.
        totals = {"throughput_bps": float(receiver["bits_per_second"])}
        totals |= {"duration_s": receiver.get("seconds"), "retransmits": sender.get("retransmits")}
    else:
        # `sum` pairs the rate offered with the loss seen; `sum_sent` always says that nothing was lost.
        both = end.get(f"sum{suffix}") or receiver
        sent, lost, offered = both["packets"], max(0, both["lost_packets"]), both["bits_per_second"]
        if sent == 0:
            nothing = ProbeError("no_packets_sent", "iperf3 counted no packets")
            return failure("throughput", nothing, source=result.source, dest=result.dest, time=result.time)
        delivered = float(receiver["bits_per_second"]) if receiver else offered * (sent - lost) / sent
        if delivered == 0:
            lost = sent  # iperf3 finds loss from gaps between arrivals, so with none it reports no loss
        totals = {"throughput_bps": delivered, "offered_bps": sender.get("bits_per_second") or offered}
        totals |= {"sent": sent, "lost": min(lost, sent), "duration_s": both.get("seconds")}
        totals["jitter_ms"] = both.get("jitter_ms") if delivered else None
    intervals = [
        # Only the sending end knows its window and round trip.
        _interval(interval[f"sum{suffix}"], interval.get("streams", []) if sending else [])
        for interval in report.get("intervals", [])
        if not interval[f"sum{suffix}"].get("omitted")
    ]
    return msgspec.structs.replace(result, intervals=intervals[:1000], **totals)


def _interval(part: dict[str, Any], streams: list[dict[str, Any]]) -> Interval:
    windows = [stream["snd_cwnd"] for stream in streams if (stream.get("snd_cwnd") or 0) > 0]
    rtts_us = [stream["rtt"] for stream in streams if (stream.get("rtt") or 0) > 0]
    packets, lost = part.get("packets"), part.get("lost_packets")
    return Interval(
        start_s=round(part["start"], 3),
        throughput_bps=part.get("bits_per_second"),
        retransmits=part.get("retransmits"),
        loss_percent=100 * max(0, lost) / packets if packets and lost is not None else None,
        window_bytes=sum(windows) or None,
        rtt_ms=round(sum(rtts_us) / len(rtts_us) / 1000, 3) if rtts_us else None,
    )
