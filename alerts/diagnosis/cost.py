"""What a fault costs TCP."""

import math
from collections.abc import Iterable

from alerts.diagnosis.observed import Observed, Pair, percent
from probes.units import format_bps, plain


def mathis_bps(mss_bytes: int, rtt_ms: float, loss: float) -> float:
    """The most that one Reno stream can carry."""
    return 8000 * mss_bytes / rtt_ms * math.sqrt(1.5 / loss)


def of_loss(seen: Observed, pairs: Iterable[Pair], loss: float) -> str | None:
    if loss >= 0.5:
        return "TCP gets next to nothing through."
    timed = [(ms, pair) for pair in pairs if (ms := seen.rtt_ms(pair))]
    if not timed or loss <= 0:
        return None
    limits = [
        f"{format_bps(mathis_bps(seen.mss_bytes(pair), ms, loss))} from {pair[0]} to {pair[1]} "
        f"({plain(ms, 3)} ms, MSS {seen.mss_bytes(pair)})"
        for ms, pair in dict.fromkeys((max(timed), min(timed)))
    ]
    return f"At {percent(loss)} loss one Reno stream reaches at most {', and '.join(limits)}."
