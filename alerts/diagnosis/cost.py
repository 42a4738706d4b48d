"""What a fault costs TCP."""

from collections import defaultdict
from collections.abc import Iterable
from datetime import datetime
from statistics import median

from alerts.diagnosis.observed import FOREVER, Observed, Pair, percent, when
from probes.predict.models import mathis_bps
from probes.units import format_bps, plain


def measured(seen: Observed, pairs: Iterable[Pair], since: datetime, until: datetime | None) -> str | None:
    """On the path whose TCP tests fell furthest, if any fell by a tenth."""
    falls = []
    for pair in pairs:
        before: dict[str | None, list[float]] = defaultdict(list)
        during: dict[str | None, list[float]] = defaultdict(list)
        for run in seen.of("throughput", pair):
            if run.throughput_bps and run.protocol != "udp" and run.sent is None and when(run) < (until or FOREVER):
                (before if when(run) < since else during)[run.test].append(run.throughput_bps)
        falls += [(median(during[test]), median(before[test]), pair) for test in during if test in before]
    now, was, pair = min(falls, key=lambda fall: fall[0] / fall[1], default=(1, 1, ("", "")))
    if now > 0.9 * was:
        return None
    return f"TCP from {pair[0]} to {pair[1]} fell from {format_bps(was)} to {format_bps(now)}."


def of_loss(seen: Observed, pairs: Iterable[Pair], loss: float, queue_ms: float = 0) -> str | None:
    if loss >= 0.5:
        return "TCP gets next to nothing through."
    timed = [(ms + queue_ms, pair) for pair in pairs if (ms := seen.rtt_ms(pair))]
    if not timed or loss <= 0:
        return None
    extremes = [max(timed), *[min(timed)] * (max(timed)[0] > 1.2 * min(timed)[0])]
    limits = [
        f"{format_bps(mathis_bps(seen.mss_bytes(pair), ms, loss))} from {pair[0]} to {pair[1]} "
        f"({plain(ms, 3)} ms, MSS {seen.mss_bytes(pair)})"
        for ms, pair in extremes
    ]
    return f"At {percent(loss)} loss one Reno stream reaches at most {', and '.join(limits)}."
