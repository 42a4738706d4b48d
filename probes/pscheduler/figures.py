"""The `result` of each type of pScheduler test. Each reader raises ValueError for figures that it cannot use."""

import math
from bisect import bisect_left
from collections import Counter
from collections.abc import Callable
from datetime import timedelta
from itertools import accumulate, zip_longest
from typing import Annotated, Any

from msgspec import Meta, Struct, convert
from msgspec.structs import replace

from probes.addresses import canonical, ip_version_of, literal
from probes.errors import ProbeError
from probes.results import (
    HISTOGRAM_BUCKET_MS,
    MAX_ERROR_LENGTH,
    Address,
    Amount,
    Count,
    Delay,
    Interval,
    IpVersion,
    Kind,
    Millis,
    Result,
    StoppedBy,
)
from probes.text import one_line

Ttl = Annotated[int, Meta(ge=0, le=255)]
MARKS = {
    "net-unreachable": "!N",
    "host-unreachable": "!H",
    "protocol-unreachable": "!P",
    "fragmentation-needed-and-df-set": "!F",
    "source-route-failed": "!S",
    "communication-administratively-prohibited": "!X",
}


class Spec(Struct, rename="kebab"):
    """pScheduler does not fill in defaults, so these are its own."""

    source: Address | None = None
    dest: Address | None = None
    host: Address | None = None
    nameserver: Address | None = None
    url: Annotated[str, Meta(max_length=2048)] | None = None
    ip_version: IpVersion | None = None
    reverse: bool = False
    flip: bool = False
    udp: bool = False
    protocol: str | None = None
    congestion: Address | None = None
    bucket_width: Annotated[float, Meta(gt=0, le=1000)] = 0.001
    first_ttl: Ttl = 1
    hops: Count = 30
    parse: str | None = None


def _ms(duration: timedelta | None) -> float | None:
    return None if duration is None else duration / timedelta(milliseconds=1)


def _losses(sent: int, lost: int | None, received: int | None) -> int | None:
    if sent == 0:
        raise ProbeError("no_packets_sent", "pScheduler: no test packets were sent")
    return max(0, sent - received) if lost is None and received is not None else lost


class _Totals(Struct, rename="kebab"):
    start: Amount = 0
    end: Amount | None = None
    omitted: bool | None = None
    throughput_bits: Amount | None = None
    receiver_throughput_bits: Amount | None = None
    retransmits: Count | None = None
    sent: Count | None = None
    lost: int | None = None  # iperf3 counts below 0 when packets are duplicated
    jitter: Amount | None = None
    rtt: Amount | None = None
    tcp_window_size: Amount | None = None


class _Period(Struct):
    summary: _Totals
    streams: list[_Totals] = []


class _Throughput(Struct):
    summary: _Period
    intervals: list[_Period] = []


def _throughput(said: dict[str, Any], spec: Spec) -> Result:
    report = convert(said, _Throughput, strict=False)
    totals = report.summary.summary
    offered, arrived = totals.throughput_bits, totals.receiver_throughput_bits
    result = Result(
        kind="throughput",
        outcome="measured",
        duration_s=None if totals.end is None else round(totals.end - totals.start, 6),
        intervals=[_interval(part) for part in report.intervals if not part.summary.omitted][:1000] or None,
    )
    if spec.udp or spec.protocol == "udp" or totals.sent:
        sent, lost = totals.sent, None
        if sent is not None and (lost := _losses(sent, totals.lost, None)) is not None:
            # iperf3 finds loss from gaps between arrivals, so with none it reports no loss.
            lost = sent if arrived == 0 else min(max(0, lost), sent)
            if arrived is None and offered is not None:
                arrived = offered * (sent - lost) / sent
        jitter_ms = totals.jitter if arrived else None
        result = replace(result, protocol="udp", offered_bps=offered, sent=sent, lost=lost, jitter_ms=jitter_ms)
    else:
        result = replace(result, protocol="tcp", retransmits=totals.retransmits, congestion=spec.congestion)
        if arrived is None:
            arrived = offered
            result = replace(result, warning="the rate is the sender's: pScheduler did not give the receiver's")
    return replace(result, throughput_bps=arrived)


def _interval(period: _Period) -> Interval:
    totals = period.summary
    rtts_us = [stream.rtt for stream in period.streams if stream.rtt]
    return Interval(
        start_s=round(totals.start, 3),
        throughput_bps=totals.throughput_bits,
        retransmits=totals.retransmits,
        loss_percent=100 * max(0, totals.lost) / totals.sent if totals.sent and totals.lost is not None else None,
        window_bytes=sum(stream.tcp_window_size or 0 for stream in period.streams) or None,
        rtt_ms=round(sum(rtts_us) / len(rtts_us) / 1000, 3) if rtts_us else None,
    )


class _Latency(Struct, rename="kebab"):
    packets_sent: Count
    packets_received: Count | None = None
    packets_lost: Count | None = None
    packets_duplicated: Count | None = None
    packets_reordered: Count | None = None
    max_clock_error: Amount | None = None
    histogram_latency: dict[str, Count] | None = None
    histogram_ttl: dict[str, Count] | None = None


def _latency(said: dict[str, Any], spec: Spec) -> Result:
    report = convert(said, _Latency, strict=False)
    result = Result(
        kind="latency",
        outcome="measured",
        sent=report.packets_sent,
        lost=_losses(report.packets_sent, report.packets_lost, report.packets_received),
        duplicates=report.packets_duplicated,
        reordered=report.packets_reordered,
    )
    counts = (report.histogram_latency or {}).items()
    buckets = sorted((convert(float(key) * spec.bucket_width * 1000, Millis), n) for key, n in counts if n)
    if not buckets or result.lost == result.sent:
        return result
    running = list(accumulate(count for _, count in buckets))
    low, p25, median, p75, p95, high = (
        round(buckets[bisect_left(running, share * running[-1])][0], 4) for share in (0, 0.25, 0.5, 0.75, 0.95, 1)
    )
    mean = round(sum(ms * count for ms, count in buckets) / running[-1], 4)
    delay = Delay(low, p25, median, mean, p75, p95, high)
    ttls = Counter({int(ttl): count for ttl, count in (report.histogram_ttl or {}).items() if count})
    error_ms = report.max_clock_error
    # On a short path good clocks can give a delay just under 0. A wide error estimate excuses no more than that.
    trusted = False if low < -min(error_ms or 0, 1) else None if error_ms is None else True
    return replace(
        result,
        delay_ms=delay,
        jitter_ms=delay.jitter,
        histogram=_histogram(buckets),
        hops=255 - ttls.most_common(1)[0][0] if ttls else None,
        clock_trusted=trusted,
        clock_error_ms=error_ms if trusted else None,
    )


def _histogram(buckets: list[tuple[float, int]]) -> list[tuple[int, int]] | None:
    counts: Counter[int] = Counter()
    for ms, count in buckets:
        counts[int(math.copysign(math.ceil(round(abs(ms) / HISTOGRAM_BUCKET_MS, 6)), ms))] += count
    return sorted(counts.items()) if len(counts) <= 4096 and max(map(abs, counts)) < 2**31 else None


class _Reply(Struct):
    ip: Address | None = None
    hostname: Address | None = None
    rtt: timedelta | None = None
    error: str | None = None
    seq: int | None = None
    mtu: Count | None = None


class _Rtt(Struct):
    sent: Count
    received: Count | None = None
    lost: Count | None = None
    duplicates: Count | None = None
    reorders: Count | None = None
    min: timedelta | None = None
    mean: timedelta | None = None
    max: timedelta | None = None
    roundtrips: list[_Reply] = []


def _rtt(said: dict[str, Any], spec: Spec) -> Result:
    report = convert(said, _Rtt, strict=False)
    lost = _losses(report.sent, report.lost, report.received)
    firsts: dict[object, float] = {}
    for index, reply in enumerate(report.roundtrips):
        if (ms := _ms(reply.rtt)) is not None and not reply.error:
            firsts.setdefault((index,) if reply.seq is None else reply.seq, ms)
    stated = {name: ms for name in ("min", "mean", "max") if (ms := _ms(getattr(report, name))) is not None}
    delay = Delay.of(list(firsts.values())) or Delay()
    if "min" in stated and "max" in stated:
        # ping rounds each reply more coarsely than its totals, so a quantile can lie outside them.
        quantiles = {name: getattr(delay, name) for name in ("p25", "median", "p75", "p95") if firsts}
        stated |= {name: min(max(ms, stated["min"]), stated["max"]) for name, ms in quantiles.items()}
    delay = Delay() if lost == report.sent else replace(delay, **stated)
    return Result(
        kind="rtt",
        outcome="measured",
        ip_version=_family(report.roundtrips),
        sent=report.sent,
        lost=lost,
        duplicates=report.duplicates,
        reordered=report.reorders,
        delay_ms=None if delay == Delay() else delay,
        histogram=_histogram([(ms, 1) for ms in firsts.values()]) if firsts and delay != Delay() else None,
        jitter_ms=delay.jitter,
    )


def _family(replies: list[_Reply]) -> IpVersion | None:
    return next((ip_version_of(reply.ip) for reply in replies if reply.ip), None)


class _Trace(Struct):
    paths: Annotated[list[Annotated[list[_Reply], Meta(max_length=255)]], Meta(max_length=1000)]


def _trace(said: dict[str, Any], spec: Spec) -> Result:
    """Several paths, from a multipath tool, become the addresses that answered at each TTL."""
    skipped = [_Reply()] * (spec.first_ttl - 1)
    paths = [skipped + path for path in convert(said, _Trace, strict=False).paths if path]
    if not paths:
        raise ValueError("the trace has no hops")
    by_ttl = [[reply for reply in replies if reply and reply.ip] for replies in zip_longest(*paths)]
    dest = canonical(spec.dest or "")
    arrived = [path for path in paths if dest in (canonical(path[-1].ip or ""), canonical(path[-1].hostname or ""))]
    warning = None
    if not arrived and not literal(dest):
        # No name is looked up. A trace ends before its last TTL only at a refusal or at the destination.
        arrived = [path for path in paths if path[-1].ip and not path[-1].error and len(path) < spec.hops]
        warning = "the destination is a name, and the last hop is taken to be its address" if arrived else None
    refusals = (
        StoppedBy(len(path), canonical(last.ip), MARKS.get(last.error, one_line(last.error)))
        for path in paths
        if (last := path[-1]).ip and last.error
    )
    return Result(
        kind="trace",
        outcome="measured",
        ip_version=_family([reply for replies in by_ttl for reply in replies]),
        warning=warning,
        hops=[list(dict.fromkeys(canonical(reply.ip or "") for reply in replies))[:32] for replies in by_ttl],
        hop_rtt_ms=[_ms(min((r.rtt for r in replies if r.rtt is not None), default=None)) for replies in by_ttl],
        reached=bool(arrived),
        stopped_by=None if arrived else next(refusals, None),
        path_mtu=min((reply.mtu for path in arrived for reply in path if reply.mtu), default=None),
    )


class _Answer(Struct):
    time: timedelta | None = None
    record: Any = None
    status: int | None = None
    found: bool | None = None
    error: str | None = None


def _dns(said: dict[str, Any], spec: Spec) -> Result:
    report = convert(said, _Answer, strict=False)
    records = report.record if isinstance(report.record, list) else [report.record]
    texts = [" ".join(map(str, one.values())) if isinstance(one, dict) else str(one) for one in records if one]
    if not texts and report.time is None:
        raise ValueError("it has neither a time nor a record")
    return Result(
        kind="dns",
        outcome="measured",
        status="warning" if report.record in ([], {}) else "ok",
        answer=one_line(f"NOERROR: {', '.join(texts)}" if texts else "NOERROR", MAX_ERROR_LENGTH),
        time_ms=_ms(report.time),
    )


def _http(said: dict[str, Any], spec: Spec) -> Result:
    report = convert(said, _Answer, strict=False)
    if not report.status:
        raise ValueError("it has no HTTP status")
    missing = bool(spec.parse) and report.found is False
    remark = ", but the text looked for is missing" if missing else f": {report.error}" if report.error else ""
    return Result(
        kind="http",
        outcome="measured",
        status="ok" if 200 <= report.status < 400 and said.get("succeeded") is True and not missing else "critical",
        answer=one_line(f"{report.status}{remark}", MAX_ERROR_LENGTH),
        time_ms=_ms(report.time),
    )


READERS: dict[str, tuple[Kind, Callable[[dict[str, Any], Spec], Result]]] = {
    "throughput": ("throughput", _throughput),
    "latency": ("latency", _latency),
    "latencybg": ("latency", _latency),
    "rtt": ("rtt", _rtt),
    "trace": ("trace", _trace),
    "dns": ("dns", _dns),
    "http": ("http", _http),
}
