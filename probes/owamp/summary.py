"""Packet records, into one result."""

import math
from collections import Counter
from collections.abc import Iterable

from probes.errors import ProbeError
from probes.owamp import clock, wire
from probes.results import HISTOGRAM_BUCKET_MS, Delay, Result

_MAX_BUCKETS = 1000
_MS_PER_TICK = 1000 / clock.SECOND


def summarise(records: Iterable[wire.Record], host_dropped: int = 0) -> Result:
    """Counts follow owping. Quantiles are exact, and of the packets that arrived."""
    arrived: set[int] = set()
    missing: set[int] = set()
    delays_ms: list[float] = []
    errors: set[tuple[int, int]] = set()
    ttls: list[int] = []
    duplicates = reordered = 0
    previous = -1
    for number, send_error, receive_error, sent_at, received_at, ttl in records:
        if not received_at:
            missing.add(number)
            continue
        reordered += previous > number
        previous = number
        if number in arrived:
            duplicates += 1
            continue
        arrived.add(number)
        delay_ticks = received_at - sent_at
        if (received_at ^ sent_at) >> 63:  # only across a wrap of the seconds
            delay_ticks = clock.unwrap(received_at) - clock.unwrap(sent_at)
        delays_ms.append(delay_ticks * _MS_PER_TICK)
        errors.add((send_error, receive_error))
        ttls.append(ttl)

    lost = len(missing - arrived)
    if not arrived and not lost:
        cause = "a host dropped them all itself" if host_dropped else "check that the two clocks agree"
        raise ProbeError("no_packets_sent", f"no test packets were sent: {cause}")
    delay = Delay.of(delays_ms)
    trusted = all(one & other & clock.SYNCHRONISED for one, other in errors) if errors else None
    return Result(
        kind="latency",
        outcome="measured",
        sent=len(arrived) + lost,
        lost=lost,
        duplicates=duplicates,
        reordered=reordered,
        host_dropped=host_dropped or None,
        delay_ms=delay,
        jitter_ms=delay.jitter if delay else None,
        histogram=_histogram(delays_ms) or None,
        hops=255 - Counter(ttls).most_common(1)[0][0] if ttls else None,
        clock_trusted=trusted,
        # An unsynchronised clock's estimate means "unknown", whatever number it holds.
        clock_error_ms=round(max(sum(map(clock.error_ms, pair)) for pair in errors), 4) if trusted else None,
    )


def _histogram(delays_ms: list[float]) -> list[tuple[int, int]]:
    """Buckets round away from zero, as owping's do. A very wide spread uses every tenth bucket, and so on."""
    step = 1
    while True:
        width_ms = HISTOGRAM_BUCKET_MS * step
        counts = Counter([math.ceil(ms / width_ms) if ms >= 0 else math.floor(ms / width_ms) for ms in delays_ms])
        if len(counts) <= _MAX_BUCKETS:
            return sorted((step * bucket, count) for bucket, count in counts.items())
        step *= 10
