"""What a long TCP transfer can reach: the least that its loss, its window and the path's capacity allow."""

import math
from typing import Literal

from msgspec import Struct

from probes.errors import MeshglassError

Congestion = Literal["reno", "cubic", "bbr"]
LimitedBy = Literal["loss", "window", "capacity"]
Model = Literal["mathis", "padhye", "cubic", "bbr", "window", "capacity", "cap"]

LARGEST_WINDOW_BYTES = 2**30  # RFC 7323
LARGEST_SETTING = 2**31 - 1  # of a sysctl
HEAVY_LOSS = 0.01  # above it, timeouts count
BBR_MOST_LOSS = 0.15

_LEAST_RTO_MS = 200  # Linux adds it to the round trip
_CUBIC_C, _CUBIC_BETA = 0.4, 0.7  # RFC 9438
_FIRST_SEGMENTS = 10  # RFC 6928
_ETHERNET_BYTES = 38  # header, checksum, preamble and gap


class Unpredictable(MeshglassError):
    pass


class Conditions(Struct, frozen=True, kw_only=True):
    """None is "not known", and sets no limit."""

    rtt_ms: float
    loss: float | None = None
    mss_bytes: int = 1460
    window_bytes: float | None = None  # of each stream
    capacity_bps: float | None = None  # of the narrowest link, headers included
    cap_bps: float | None = None  # what the sender holds itself to
    streams: int = 1
    congestion: Congestion = "reno"


class Limit(Struct, frozen=True):
    throughput_bps: float
    limited_by: LimitedBy
    model: Model


def window_bps(window_bytes: float, rtt_ms: float) -> float:
    return 8000 * window_bytes / rtt_ms


def in_flight_bytes(rate_bps: float, rtt_ms: float) -> float:
    return rate_bps * rtt_ms / 8000


def buffer_setting(size_bytes: float) -> int:
    """A round number for a sysctl, no less than that."""
    return min(1 << max(math.ceil(size_bytes) - 1, 2**17).bit_length(), LARGEST_SETTING)


def payload_bps(capacity_bps: float, mss_bytes: int) -> float:
    """An MSS that nearly fills a usual MTU shows how long the headers are. Others get IPv4's, with timestamps."""
    headers = next((mtu - mss_bytes for mtu in (1500, 9000) if 40 <= mtu - mss_bytes <= 72), 52)
    return capacity_bps * mss_bytes / (mss_bytes + headers + _ETHERNET_BYTES)


def mathis_bps(mss_bytes: float, rtt_ms: float, loss: float) -> float:
    """One Reno stream that never times out."""
    return window_bps(mss_bytes, rtt_ms) * math.sqrt(3 / 2) / math.sqrt(loss) if loss else math.inf


def padhye_bps(mss_bytes: float, rtt_ms: float, loss: float) -> float:
    """One Reno stream, with timeouts. They are phased in up to twice HEAVY_LOSS, so that Mathis ends with no step."""
    timeouts = min(1, 3 * math.sqrt(3 * loss / 8)) * loss * (1 + 32 * loss**2)
    phase = min(1, max(0, loss / HEAVY_LOSS - 1))
    segment_ms = rtt_ms * math.sqrt(2 * loss / 3) + phase * timeouts * (rtt_ms + _LEAST_RTO_MS)
    return window_bps(mss_bytes, segment_ms) * (loss < 1)


def cubic_bps(mss_bytes: float, rtt_ms: float, loss: float) -> float:
    """The response function alone, which is less than Reno's on short or lossy paths."""
    segments = (_CUBIC_C * (3 + _CUBIC_BETA) / (4 * (1 - _CUBIC_BETA))) ** 0.25 * (rtt_ms / 1000 / loss) ** 0.75
    return window_bps(segments * mss_bytes, rtt_ms)


def loss_limit(path: Conditions) -> Limit | None:
    loss, stream = path.loss, (path.mss_bytes, path.rtt_ms)
    if not loss or (path.congestion == "bbr" and loss <= BBR_MOST_LOSS):
        return None
    if path.congestion == "bbr" and loss < 1:
        raise Unpredictable(f"no model says what BBR does above {BBR_MOST_LOSS:.0%} loss")
    if loss > HEAVY_LOSS:
        return Limit(path.streams * padhye_bps(*stream, loss), "loss", "padhye")
    reno = mathis_bps(*stream, loss)
    if path.congestion == "cubic" and (cubic := cubic_bps(*stream, loss)) > reno:
        return Limit(path.streams * cubic, "loss", "cubic")
    return Limit(path.streams * reno, "loss", "mathis")


def limits(path: Conditions) -> list[Limit]:
    """The lowest first."""
    found = [limit] if (limit := loss_limit(path)) else []
    if path.window_bytes:
        window_bytes = path.streams * min(path.window_bytes, LARGEST_WINDOW_BYTES)
        found.append(Limit(window_bps(window_bytes, path.rtt_ms), "window", "window"))
    if path.capacity_bps:
        full_bps = payload_bps(path.capacity_bps, path.mss_bytes)
        if path.congestion == "bbr" and path.loss:
            found.append(Limit(full_bps * (1 - path.loss), "capacity", "bbr"))
        else:
            found.append(Limit(full_bps, "capacity", "capacity"))
    if path.cap_bps:
        found.append(Limit(path.cap_bps, "capacity", "cap"))
    if not found:
        why = "loss does not slow BBR" if path.loss else "there is no loss"
        raise Unpredictable(f"{why}, so only a window or a capacity can limit TCP; give one")
    return sorted(found, key=lambda one: one.throughput_bps)


def predict(path: Conditions) -> Limit:
    return limits(path)[0]


def transfer_s(path: Conditions, rate_bps: float, size_bytes: float) -> float:
    """Slow start doubles the window each round trip, until it carries the rate or the data ends."""
    window, rounds = float(_FIRST_SEGMENTS * path.mss_bytes * path.streams), 0
    while window < min(size_bytes, in_flight_bytes(rate_bps, path.rtt_ms)):
        size_bytes, window, rounds = size_bytes - window, 2 * window, rounds + 1
    return (rounds + 1) * path.rtt_ms / 1000 + 8 * size_bytes / rate_bps


def mean_bps(path: Conditions, rate_bps: float, duration_s: float) -> float:
    """Over a test that short, with its slow start."""
    window, sent, rtt_s = float(_FIRST_SEGMENTS * path.mss_bytes * path.streams), 0.0, path.rtt_ms / 1000
    left_s = duration_s
    while window < in_flight_bytes(rate_bps, path.rtt_ms) and left_s > 0:
        sent, window, left_s = sent + window * min(1, left_s / rtt_s), 2 * window, left_s - rtt_s
    return (8 * sent + rate_bps * max(0, left_s)) / duration_s
