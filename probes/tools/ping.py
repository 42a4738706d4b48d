"""iputils ping: build its command and read its output."""

import re
from datetime import UTC, datetime
from itertools import pairwise

import numpy as np

from probes.addresses import ip_version_of
from probes.errors import MeshglassError, ProbeError
from probes.mesh.model import RttSpec
from probes.owamp.summary import ipdv_ms
from probes.results import Delay, Result, failure
from probes.tools.reading import checked, clipped

_REPLY_WAIT_S = 2
_TIMESTAMP_BYTES = 16  # a smaller packet has no room for the time at which it was sent
_DECIMAL = r"-?\d{1,9}(?:\.\d{1,9})?(?:e[-+]?\d{1,2})?"
_HEADER = re.compile(r"^PING [^\s(]+ ?\((?:[^\s(]+ \()?([^\s()]+)\)+(?: from (\S+))?", re.MULTILINE)
_REPLY = re.compile(
    rf"^(?:\[[\d.]+\] )?\d+ bytes from .*icmp_seq=(\d{{1,9}}) .*time[=<]({_DECIMAL}) ms(.*)$", re.MULTILINE
)
_STAMP = re.compile(r"^\[(\d{10})\.\d+\]", re.MULTILINE)
_TOTALS = re.compile(r"^(\d{1,9}) packets transmitted, (\d{1,9}) (?:packets )?received(.*)", re.MULTILINE)
_SUMMARY = re.compile(rf"min/avg/max\S* = ({_DECIMAL})/({_DECIMAL})/({_DECIMAL})")
_ICMP_ERROR = re.compile(r"From (\S+?):? (?:\(\S+\) )?icmp_seq=\d+ (.{1,100})")
_NOT_SENT = re.compile(r"^ping: (?:sendmsg|sendto|local error): (.+)$", re.MULTILINE)
_COMPLAINT = re.compile(r"^(?:\S*/)?ping6?: (.+)$", re.MULTILINE)


def command(spec: RttSpec, peer: str, *, bind: str | None = None, wait_s: int = _REPLY_WAIT_S) -> list[str]:
    argv = ["ping", "-n", "-c", str(spec.count), "-i", str(spec.interval_s), "-W", str(wait_s)]
    if spec.dscp:
        argv += ["-Q", str(spec.dscp << 2)]
    if spec.padding_bytes is not None:
        argv += ["-s", str(max(spec.padding_bytes, _TIMESTAMP_BYTES))]
    return [*argv, *(["-I", bind] if bind else []), peer]


def deadline_s(spec: RttSpec) -> float:
    return spec.count * spec.interval_s * 1.1 + _REPLY_WAIT_S + 10


def parse(output: str) -> list[Result]:
    """Exit status 1 with totals is a measurement of 100% loss, not a failure."""
    output = clipped(output)
    header, totals = _HEADER.search(output), _TOTALS.search(output)
    dest, source = header.groups() if header else (None, None)
    if totals is None:
        if complaint := _COMPLAINT.search(output):
            error = ProbeError("tool_error", f"ping: {complaint[1]}")
        elif header or not output.strip():
            error = ProbeError("incomplete_output", "ping ended before it printed its totals")
        else:
            raise MeshglassError("this is not the output of ping")
        return [failure("rtt", error, source=source, dest=dest)]

    # ping counts a packet that this host refused to send as transmitted, and so as lost.
    received, not_sent = int(totals[2]), _NOT_SENT.findall(output)
    sent = max(received, int(totals[1]) - len(not_sent))
    if sent == 0:
        error = ProbeError("no_packets_sent", ": ".join(["ping sent no packets", *not_sent[:1]]))
        return [failure("rtt", error, source=source, dest=dest)]

    # An earlier run that was cut short has no part in these totals.
    begin = max((earlier.start() for earlier in _HEADER.finditer(output, 0, totals.start())), default=0)
    run = output[begin : totals.start()]
    replies = [(int(seq), float(ms)) for seq, ms, note in _REPLY.findall(run) if "DUP!" not in note]
    delay = Delay.of([ms for _, ms in replies]) if len(replies) == received else None
    if received and (summary := _SUMMARY.search(output, totals.end(), totals.end() + 200)):
        # The summary has more digits than the reply lines, and is all that `ping -q` prints.
        low, mean, high = map(float, summary.groups())
        middle = (delay.p25, delay.median, delay.p75, delay.p95) if delay else (None,) * 4
        p25, median, p75, p95 = (None if ms is None else min(max(ms, low), high) for ms in middle)
        delay = Delay(low, p25, median, mean, p75, p95, high)
    by_number = dict(sorted(replies))
    all_listed = len(by_number) == received and not not_sent
    duplicates = re.search(r"\+(\d{1,9}) duplicates", totals[3])
    icmp_error, stamp = _ICMP_ERROR.search(run), _STAMP.search(run)
    result = Result(
        kind="rtt",
        outcome="measured",
        source=source,
        dest=dest,
        time=datetime.fromtimestamp(int(stamp[1]), UTC) if stamp else None,
        ip_version=ip_version_of(dest) if dest else None,
        sent=sent,
        lost=sent - received,
        duplicates=int(duplicates[1]) if duplicates else 0,
        reordered=_overtaken([seq for seq, _ in replies]) if replies else None,
        host_dropped=len(not_sent) or None,
        delay_ms=delay,
        jitter_ms=delay.jitter if delay else None,
        ipdv_ms=ipdv_ms(np.array(list(by_number), np.int64), np.array(list(by_number.values()))),
        conditional_loss_percent=_conditional_loss_percent(set(by_number), sent) if all_listed else None,
        warning=f"{icmp_error[1][:60]} answered: {icmp_error[2].strip()}" if icmp_error else None,
    )
    return checked("rtt", [result])


def _overtaken(sequence: list[int]) -> int:
    return sum(before > after for before, after in pairwise(sequence))


def _conditional_loss_percent(answered: set[int], sent: int) -> float | None:
    """iputils numbers its packets from 1. The last packet has no successor to tell of."""
    if not all(1 <= number <= sent for number in answered):
        return None
    after_a_loss = sent - 1 - len(answered - {sent})
    recovered = sum(number > 1 and number - 1 not in answered for number in answered)
    return round(100 * (after_a_loss - recovered) / after_a_loss, 4) if after_a_loss else None
