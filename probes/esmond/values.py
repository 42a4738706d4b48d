"""Our results as esmond's values. What a result does not hold has no value."""

from collections.abc import Callable
from typing import Any

from probes.pscheduler.figures import MARKS
from probes.results import HISTOGRAM_BUCKET_MS, Interval, Kind, Result

Reader = Callable[[Result], Any]

_ICMP_ERRORS = {mark: words for words, mark in MARKS.items()}


def _whole(number: float | None) -> int | None:
    return None if number is None else int(number)


def _loss(result: Result) -> float | None:
    return result.lost / result.sent if result.sent and result.lost is not None else None


def _lost(result: Result) -> int | None:
    """None lost of none sent would read as a clean run."""
    return result.lost if result.sent else None


def _histogram(result: Result) -> dict[str, int] | None:
    return {f"{bucket * HISTOGRAM_BUCKET_MS:.1f}": count for bucket, count in result.histogram or ()} or None


def _subintervals(figure: Callable[[Interval], float | None]) -> Reader:
    def read(result: Result) -> list[dict[str, float]] | None:
        intervals = result.intervals or []
        ends = [*(one.start_s for one in intervals[1:]), result.duration_s]
        return [
            {"start": one.start_s, "duration": round(end - one.start_s, 6), "val": value}
            for one, end in zip(intervals, ends, strict=False)
            if end is not None and end > one.start_s and (value := figure(one)) is not None
        ] or None

    return read


def _trace(result: Result) -> list[dict[str, Any]] | None:
    """One address a hop, since clients take the list for a path: the least, so that it is the same each time."""
    hops = result.hops if isinstance(result.hops, list) else []
    if not any(hops):
        return None
    rtts_ms = dict(enumerate(result.hop_rtt_ms or (), 1))
    trace = []
    for ttl, addresses in enumerate(hops, 1):
        hop: dict[str, Any] = {"ttl": ttl, "query": 1, "success": 1}
        if addresses:
            hop["ip"] = min(addresses)
        if len(addresses) == 1 and rtts_ms.get(ttl) is not None:
            hop["rtt"] = rtts_ms[ttl]
        if (stop := result.stopped_by) and stop.ttl == ttl:
            hop |= {"success": 0, "ip": stop.address, "error-message": _ICMP_ERRORS.get(stop.mark, stop.mark)}
        trace.append(hop)
    return trace


def _raw(result: Result) -> dict[str, Any] | None:
    """As in pScheduler, an answer that says no is a failure: a quick error must not pass for a quick answer."""
    if result.status == "critical":
        return None
    raw: dict[str, Any] = {"schema": 1, "succeeded": True}
    if result.time_ms is not None:
        raw["time"] = f"PT{result.time_ms / 1000:.6f}S"
    if result.kind == "http" and (status := (result.answer or "")[:3]).isdecimal():
        raw["status"] = int(status)
    return raw


_SENT: dict[str, Reader] = {"packet-count-sent": lambda result: result.sent}
_READERS: dict[Kind, dict[str, Reader]] = {
    "throughput": {
        "throughput": lambda result: _whole(result.throughput_bps),
        "throughput-subintervals": _subintervals(lambda one: one.throughput_bps),
        "packet-retransmits": lambda result: result.retransmits,
        "packet-retransmits-subintervals": _subintervals(lambda one: one.retransmits),
        "packet-rtt-subintervals": _subintervals(lambda one: one.rtt_ms and round(one.rtt_ms * 1000)),
        "tcp-windowsize-subintervals": _subintervals(lambda one: one.window_bytes),
        **_SENT,
        "packet-count-lost": _lost,
        "packet-loss-rate": _loss,
    },
    "latency": {
        **_SENT,
        "packet-count-lost": _lost,
        "packet-loss-rate": _loss,
        "histogram-owdelay": _histogram,
        "packet-duplicates": lambda result: result.duplicates,
        "packet-reorders": lambda result: result.reordered,
        "time-error-estimates": lambda result: result.clock_error_ms and round(result.clock_error_ms, 4),
    },
    "rtt": {
        **_SENT,
        "packet-count-lost-bidir": _lost,
        "packet-loss-rate-bidir": _loss,
        "histogram-rtt": _histogram,
        "packet-duplicates-bidir": lambda result: result.duplicates,
        "packet-reorders-bidir": lambda result: result.reordered,
    },
    "trace": {"packet-trace": _trace, "path-mtu": lambda result: result.path_mtu},
    "dns": {"pscheduler-raw": _raw},
    "http": {"pscheduler-raw": _raw},
}


def event_types(kind: Kind) -> list[str]:
    """Those that a result of this kind can give. None, for a kind that esmond does not know."""
    return ["failures", *_READERS[kind]] if kind in _READERS else []


def value_of(event_type: str, result: Result) -> Any:
    if event_type == "failures":
        failed = result.outcome == "failed" or result.status == "critical"
        return {"error": result.error or result.answer or result.status} if failed else None
    read = _READERS.get(result.kind or "plugin", {}).get(event_type)
    return read(result) if read and result.outcome == "measured" else None
