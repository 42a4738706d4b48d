"""Packet records, into one result."""

import numpy as np
from numpy.typing import NDArray

from probes.errors import ProbeError
from probes.owamp import clock
from probes.owamp.records import Records, ticks_between
from probes.results import HISTOGRAM_BUCKET_MS, Delay, Result

_MAX_BUCKETS = 1000
_MS_PER_TICK = 1000 / clock.SECOND


def summarise(records: Records, host_dropped: int = 0) -> Result:
    """Counts follow owping. Quantiles are exact, and of the packets that arrived."""
    arrivals, lost = records, 0
    if not records["received_at"].all():
        came = records["received_at"] != 0
        arrivals = records[came]
        lost = len(set(records["number"][~came].tolist()).difference(arrivals["number"].tolist()))
    if not len(arrivals):
        if not lost:
            cause = "a host dropped them all itself" if host_dropped else "check that the two clocks agree"
            raise ProbeError("no_packets_sent", f"no test packets were sent: {cause}")
        return Result(
            kind="latency",
            outcome="measured",
            sent=lost,
            lost=lost,
            duplicates=0,
            reordered=0,
            host_dropped=host_dropped or None,
        )

    numbers = arrivals["number"].astype(np.int64)
    firsts, reordered = arrivals, 0
    if not (numbers[1:] > numbers[:-1]).all():
        reordered = int(np.count_nonzero(numbers[1:] < numbers[:-1]))
        firsts = arrivals[np.unique(numbers, return_index=True)[1]]
    delays_ms = np.sort(ticks_between(firsts["sent_at"], firsts["received_at"])) * _MS_PER_TICK
    delay = Delay.of_sorted(delays_ms.data, float(delays_ms.sum()))
    pairs = _distinct(firsts["send_error"].astype(np.int64) << 16 | firsts["receive_error"])
    errors = [divmod(pair, 1 << 16) for pair in pairs]
    trusted = all(one & other & clock.SYNCHRONISED for one, other in errors)
    return Result(
        kind="latency",
        outcome="measured",
        sent=len(firsts) + lost,
        lost=lost,
        duplicates=len(arrivals) - len(firsts),
        reordered=reordered,
        host_dropped=host_dropped or None,
        delay_ms=delay,
        jitter_ms=delay.jitter,
        histogram=_histogram(delays_ms),
        hops=255 - int(np.bincount(firsts["ttl"]).argmax()),
        clock_trusted=trusted,
        # An unsynchronised clock's estimate means "unknown", whatever number it holds.
        clock_error_ms=round(max(sum(map(clock.error_ms, pair)) for pair in errors), 4) if trusted else None,
    )


def _distinct(values: NDArray[np.int64]) -> set[int]:
    return {int(values[0]), *values[values != values[0]].tolist()}


def _histogram(ordered_ms: NDArray[np.floating]) -> list[tuple[int, int]]:
    """Buckets round away from zero, as owping's do. A very wide spread uses every tenth bucket, and so on."""
    step = 1
    while True:
        buckets = np.copysign(np.ceil(np.abs(ordered_ms) / (HISTOGRAM_BUCKET_MS * step)), ordered_ms)
        ends = [*((buckets[1:] != buckets[:-1]).nonzero()[0] + 1).tolist(), len(buckets)]
        if len(ends) <= _MAX_BUCKETS:
            return [(step * int(buckets[start]), end - start) for start, end in zip([0, *ends], ends, strict=False)]
        step *= 10
