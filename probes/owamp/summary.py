"""Packet records, into one result."""

import math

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
    arrivals, missing = records, set[int]()
    if not records["received_at"].all():
        came = records["received_at"] != 0
        arrivals = records[came]
        missing = set(records["number"][~came].tolist()).difference(arrivals["number"].tolist())
    lost = len(missing)
    conditional_loss_percent = _conditional_loss_percent(missing, records) if lost else None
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
            conditional_loss_percent=conditional_loss_percent,
            host_dropped=host_dropped or None,
        )

    numbers = arrivals["number"].astype(np.int64)
    firsts, reordered = arrivals, 0
    if not (numbers[1:] > numbers[:-1]).all():
        reordered = int(np.count_nonzero(numbers[1:] < numbers[:-1]))
        numbers, places = np.unique(numbers, return_index=True)
        firsts = arrivals[places]
    as_sent_ms = ticks_between(firsts["sent_at"], firsts["received_at"]) * _MS_PER_TICK
    delays_ms = np.sort(as_sent_ms)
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
        ipdv_ms=ipdv_ms(numbers, as_sent_ms),
        conditional_loss_percent=conditional_loss_percent,
        histogram=_histogram(delays_ms),
        hops=255 - int(np.bincount(firsts["ttl"]).argmax()),
        clock_trusted=trusted,
        # An unsynchronised clock's estimate means "unknown", whatever number it holds.
        clock_error_ms=round(max(sum(map(clock.error_ms, pair)) for pair in errors), 4) if trusted else None,
    )


def ipdv_ms(numbers: NDArray[np.int64], delays_ms: NDArray[np.floating]) -> float | None:
    """The interquartile range of RFC 3393's differences, over packets sent one after the other. Numbers ascend."""
    changes = np.sort((delays_ms[1:] - delays_ms[:-1])[numbers[1:] - numbers[:-1] == 1])
    if len(changes) < 2:
        return None
    lower, upper = (float(changes[math.ceil(share * len(changes)) - 1]) for share in (0.25, 0.75))
    return round(upper - lower, 4)


def _conditional_loss_percent(missing: set[int], records: Records) -> float | None:
    """A lost packet tells nothing if the next has no record: it was the last, or a host dropped the next."""
    following = {number + 1 for number in missing}.intersection(records["number"].tolist())
    return round(100 * len(following & missing) / len(following), 4) if following else None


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
