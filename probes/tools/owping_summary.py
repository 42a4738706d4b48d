"""The summaries of owping, twping, owstats and powstream: text (with or without -v) and -M."""

import math
import re
from bisect import bisect_left
from collections import Counter
from datetime import UTC, datetime, timedelta
from itertools import accumulate

from msgspec.structs import replace

from probes.addresses import ip_version_of
from probes.results import HISTOGRAM_BUCKET_MS, Delay, Kind, Result
from probes.tools.reading import NUMBER, failed, number

_EPOCH = datetime(1900, 1, 1, tzinfo=UTC)
_MS_PER_UNIT = {"s": 1e3, "ms": 1, "us": 1e-3, "ns": 1e-6}
_UNIT = r"([mun]?s)\b"

_TITLE = re.compile(r"^--- ([ot]wping|owstats) statistics from \[(\S*)\]:\S+ to \[(\S*)\]:\S+ ---", re.MULTILINE)
_COUNTS = re.compile(
    r"^(\d{1,10}) sent, (\d{1,10}) lost \S+ (\d{1,10}) (?:send )?duplicates(?:, (\d{1,10}) reflect)?", re.MULTILINE
)
_DELAY = re.compile(rf"(?:one-way delay|round-trip time) min/median/max = ({NUMBER})/({NUMBER})/({NUMBER}) {_UNIT}(.*)")
_JITTER = re.compile(rf"(?:one|two)-way jitter = ({NUMBER}) {_UNIT}")
_ERROR = re.compile(rf"err=({NUMBER}) {_UNIT}")
_HOPS = re.compile(r"^(?:send )?hops = (\d{1,3}) \(consistently", re.MULTILINE | re.IGNORECASE)
_REORDERED = re.compile(r"^(?:1-reordering = (\d{1,3}\.\d+)%|no reordering)", re.MULTILINE)
_STARTED = re.compile(r"^SID:\s{1,9}[0-9a-f]{8}([0-9a-f]{8})[0-9a-f]{16}$", re.MULTILINE)
_FIRST = re.compile(r"^first:\s{1,9}(\S+)", re.MULTILINE)


def time_of(stamp: int) -> datetime:
    """The seconds wrap in 2036, so a stamp from before 1968 is from after that."""
    seconds = (stamp % 2**64) / 2**32
    return _EPOCH + timedelta(seconds=seconds if seconds >= 2**31 else seconds + 2**32)


def _unfinished(kind: Kind, source: str | None, dest: str | None) -> Result:
    return failed(kind, "incomplete_output", "the summary is cut short", source, dest)


def _finished(result: Result, synchronised: bool, error_ms: float | None) -> Result:
    assert result.kind
    if result.sent == 0:
        message = "no test packets were sent: check that the two clocks agree"
        return replace(failed(result.kind, "no_packets_sent", message, result.source, result.dest), time=result.time)
    if result.lost == result.sent:
        return replace(result, delay_ms=None, jitter_ms=None, hops=None, reordered=None, histogram=None)
    if result.kind == "rtt":
        return result  # a round trip needs one clock, and twping's word on clocks is unreliable
    trusted = synchronised and not (result.delay_ms and (result.delay_ms.min or 0) < -(error_ms or 0))
    return replace(result, clock_trusted=trusted, clock_error_ms=error_ms if trusted else None)


def _within(low: float | None, ms: float | None, high: float | None) -> float | None:
    """A quantile is the far edge of a bucket, which may lie beyond the exact extremes."""
    return ms if low is None or ms is None or high is None else min(max(ms, low), high)


def from_text(output: str) -> list[Result]:
    titles = list(_TITLE.finditer(output))
    ends = [*(title.start() for title in titles[1:]), len(output)]
    results: dict[object, Result] = {}
    for title, end in zip(titles, ends, strict=False):
        block = output[title.end() : end]
        first = _FIRST.search(block)
        if first is None and output.startswith(title[0], end):
            continue  # -v prints the title above its packets, and again above the summary
        results[title[0], first and first[1]] = _text_block(title, block)  # a second copy replaces the first
    return list(results.values())


def _text_block(title: re.Match[str], block: str) -> Result:
    kind: Kind = "rtt" if title[1] == "twping" or "round-trip time" in block else "latency"
    counts, delays = _COUNTS.search(block), _DELAY.search(block)
    if counts is None or delays is None:
        return _unfinished(kind, title[2], title[3])
    sent, lost, duplicates = int(counts[1]), int(counts[2]), int(counts[3]) + int(counts[4] or 0)
    low, median, high = (number(delays[index], _MS_PER_UNIT[delays[4]]) for index in (1, 2, 3))
    jitter, error = _JITTER.search(block), _ERROR.search(delays[5])
    hops, late = _HOPS.search(block), _REORDERED.search(block)
    delay = Delay(min=low, median=_within(low, median, high), max=high)
    result = Result(
        kind=kind,
        outcome="measured",
        source=title[2],
        dest=title[3],
        time=_text_time(block),
        ip_version=ip_version_of(title[3]),
        sent=sent,
        lost=lost,
        duplicates=duplicates,
        reordered=round(float(late[1] or 0) * (sent - lost + duplicates) / 100) if late else None,
        delay_ms=None if delay == Delay() else delay,
        jitter_ms=number(jitter[1], _MS_PER_UNIT[jitter[2]]) if jitter else None,
        hops=int(hops[1]) if hops else None,
    )
    return _finished(result, error is not None, number(error[1], _MS_PER_UNIT[error[2]]) if error else None)


def _text_time(block: str) -> datetime | None:
    """`first` is local time with no zone. The session's id holds UTC of a moment before, which gives the zone."""
    sid, first = _STARTED.search(block), _FIRST.search(block)
    if sid is None or first is None:
        return None
    try:
        local = datetime.fromisoformat(first[1]).replace(tzinfo=UTC)
    except ValueError:
        return None
    quarters = round((local - time_of(int(sid[1], 16) << 32)) / timedelta(minutes=15))
    return local - quarters * timedelta(minutes=15) if abs(quarters) <= 14 * 4 else None


def from_machine_form(output: str) -> list[Result]:
    results: dict[object, Result] = {}
    for block in re.split(r"(?m)^SUMMARY[ \t]+\d\S*$", output)[1:]:
        values: dict[str, str] = {}
        tables: dict[str, dict[int, int]] = {}
        rows: dict[int, int] = {}
        for words in map(str.split, block.splitlines()):
            if len(words) == 1 and words[0].startswith("<"):
                if words[0].startswith("</"):
                    tables[words[0][2:-1]] = rows
                rows = {}
            elif len(words) > 1 and re.fullmatch(r"-?\d{1,12} \d{1,10}", " ".join(words[:2])):
                rows[int(words[0])] = int(words[1])  # twping adds a column for each direction
            elif len(words) == 2:
                values.setdefault(words[0], words[1])
        results[values.get("SID"), values.get("START_TIME")] = _machine_block(values, tables)
    return list(results.values())


def _machine_block(values: dict[str, str], tables: dict[str, dict[int, int]]) -> Result:
    def whole(key: str) -> int | None:
        return int(values[key]) if re.fullmatch(r"\d{1,20}", values.get(key, "")) else None

    kind: Kind = "rtt" if "MAXERR_FWD" in values else "latency"
    source, dest = (values.get(f"{end}_HOST") or values.get(f"{end}_ADDR") for end in ("FROM", "TO"))
    sent, lost, start = whole("SENT"), whole("LOST"), whole("START_TIME")
    # The TTLs come last, and are printed even when nothing arrived.
    if sent is None or lost is None or (sent and not values.keys() & {"MINTTL", "MINTTL_FWD"}):
        return _unfinished(kind, source, dest)
    low, median, high = (number(values.get(key), 1000) for key in ("MIN", "MEDIAN", "MAX"))
    delay, jitter_ms = Delay(min=low, median=_within(low, median, high), max=high), number(values.get("PDV"), 1000)
    width_ms, histogram = number(values.get("BUCKET_WIDTH"), 1000), None
    buckets = sorted((bucket, count) for bucket, count in tables.get("BUCKETS", {}).items() if count)
    if buckets and width_ms and 0 < width_ms < 1e6:
        # owping counts a lost packet as infinitely late. Our quantiles are of those that arrived.
        running = list(accumulate(count for _, count in buckets))
        edges = [buckets[bisect_left(running, share * running[-1])][0] * width_ms for share in (0.25, 0.5, 0.75, 0.95)]
        p25, median, p75, p95 = (_within(low, round(ms, 6), high) for ms in edges)
        delay, jitter_ms = Delay(low, p25, median, None, p75, p95, high), round(edges[3] - edges[1], 6)
        histogram = _histogram(buckets, width_ms)
    ttls = {ttl: count for ttl, count in tables.get("TTLBUCKETS", {}).items() if count}
    copies = [count for key in ("DUPS", "DUPS_FWD", "DUPS_BCK") if (count := whole(key)) is not None]
    unsent = (whole("SAMPLE_PACKET_COUNT") or 0) - sent if whole("SESSION_FINISHED") == 1 else 0
    result = Result(
        kind=kind,
        outcome="measured",
        source=source,
        dest=dest,
        time=time_of(start) if start else None,
        ip_version=ip_version_of(values.get("TO_ADDR", "")),
        sent=sent,
        lost=lost,
        duplicates=sum(copies) if copies else None,
        reordered=tables.get("NREORDERING", {}).get(1),
        host_dropped=unsent if unsent > 0 else None,
        delay_ms=None if delay == Delay() else delay,
        jitter_ms=jitter_ms,
        histogram=histogram,
        hops=255 - max(ttls, key=ttls.__getitem__) if ttls else None,
    )
    return _finished(result, whole("SYNC") == 1, number(values.get("MAXERR"), 1000))


def _histogram(buckets: list[tuple[int, int]], width_ms: float) -> list[tuple[int, int]] | None:
    counts: Counter[int] = Counter()
    for bucket, count in buckets:
        edge = round(bucket * width_ms / HISTOGRAM_BUCKET_MS, 6)
        counts[math.ceil(edge) if edge >= 0 else math.floor(edge)] += count
    fits = len(counts) <= 4096 and max(map(abs, counts)) < 2**31
    return sorted(counts.items()) if fits else None
