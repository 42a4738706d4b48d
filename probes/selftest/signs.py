"""The figures that a verdict rests on, drawn from one transfer. Pure."""

from dataclasses import dataclass
from itertools import pairwise
from statistics import median

from probes.results import Pings, typical_ms
from probes.selftest.report import Transfer

_RAMP_S = 1  # slow start says nothing of the limit
_STEP_S = 0.45
_LEVEL = 0.06


@dataclass(frozen=True)
class Signs:
    rate_bps: float
    plateau_bps: float  # the upper quartile of half-second rates
    steady: float  # the share of those near the plateau
    rest_ms: float  # the least round trip
    queue_ms: float | None  # what the load added to it
    answer_ms: float | None  # how much longer than the network the two programs took over a ping
    window_bytes: float | None  # the receiver's usual offer
    window_used: float | None  # data in flight as a share of that
    # Only a sender knows these, as shares of the time or of the packets:
    receiver_limited: float | None
    buffer_limited: float | None
    idle: float | None
    loss: float | None
    # Only a receiver knows these:
    out_of_order: float | None  # of the packets
    gappy: float | None  # of the samples, those with new packets out of order
    silent: float | None  # of the samples, those when no data had come for several round trips

    @property
    def is_steady(self) -> bool:
        return self.steady >= 0.5

    @property
    def is_queued(self) -> bool:
        return self.queue_ms is not None and self.queue_ms >= max(4, 0.2 * self.rest_ms)


def read_signs(transfer: Transfer, at_rest: Pings | None) -> Signs:
    tcp, last, sends = transfer.tcp_info, transfer.samples[-1], transfer.direction == "download"
    settled = [one for one in transfer.samples if one.elapsed_s >= min(_RAMP_S, last.elapsed_s / 3)]
    marks = settled[:1]
    for one in settled:
        if one.elapsed_s - marks[-1].elapsed_s >= _STEP_S:
            marks.append(one)
    rate_bps = last.bytes * 8 / last.elapsed_s
    rates = sorted((b.bytes - a.bytes) * 8 / (b.elapsed_s - a.elapsed_s) for a, b in pairwise(marks)) or [rate_bps]
    plateau_bps = rates[len(rates) * 3 // 4]

    # A queue must show both ways. Pings also rise when a program is short of CPU, and the kernel's round trip when
    # acknowledgements are delayed.
    least_ms = tcp.get("MinRTT", 0) / 1000
    rtts = [one.rtt_ms for one in settled if one.rtt_ms is not None]
    loaded_ms, queue_ms, answer_ms = median(rtts) if rtts else least_ms, None, None
    if rtts:
        queue_ms = max(0, loaded_ms - least_ms)
        if (ping_ms := typical_ms(transfer.under_load)) is not None:
            answer_ms = max(0, ping_ms - loaded_ms)
            queue_ms = min(queue_ms, max(0, ping_ms - (typical_ms(at_rest) or least_ms)))
    windows = [one.window_bytes for one in settled if one.window_bytes is not None]
    window_bytes = median(windows) if windows else None
    in_flight = median(rates) / 8 * loaded_ms / 1000

    def time_share(field: str) -> float | None:
        return min(1, tcp[field] / 1e6 / last.elapsed_s) if sends and field in tcp else None

    busy, loss, out_of_order, gappy = time_share("BusyTime"), None, None, None
    if sends and tcp.get("DataSegsOut"):
        # A duplicate that the receiver reports was resent in vain, not lost.
        loss = max(0, tcp["TotalRetrans"] - tcp.get("DSackDups", 0)) / tcp["DataSegsOut"]
    if not sends and last.out_of_order is not None and tcp.get("DataSegsIn"):
        out_of_order = last.out_of_order / tcp["DataSegsIn"]
        gappy = sum(a.out_of_order != b.out_of_order for a, b in pairwise(settled)) / max(1, len(settled) - 1)
    silences = [one.silent_ms > max(50, 3 * loaded_ms) for one in settled if one.silent_ms is not None]
    return Signs(
        rate_bps=rate_bps,
        plateau_bps=plateau_bps,
        steady=sum(abs(rate - plateau_bps) < _LEVEL * plateau_bps for rate in rates) / len(rates),
        rest_ms=least_ms,
        queue_ms=queue_ms,
        answer_ms=answer_ms,
        window_bytes=window_bytes,
        window_used=in_flight / window_bytes if window_bytes else None,
        receiver_limited=time_share("RWndLimited"),
        buffer_limited=time_share("SndBufLimited"),
        idle=None if busy is None else 1 - busy,
        loss=loss,
        out_of_order=out_of_order,
        gappy=gappy,
        silent=sum(silences) / len(silences) if silences else None,
    )


def percent(share: float) -> str:
    return f"{share:.0%}" if share >= 0.1 else f"{share * 100:.2g}%"


def millis(delay_ms: float) -> str:
    return f"{delay_ms:.0f} ms" if delay_ms >= 10 else f"{delay_ms:.1f} ms"
