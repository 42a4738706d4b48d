"""A prediction with what follows from it: the buffers to set, the time for a transfer, the loss that could be borne."""

import math
from collections.abc import Iterator

from msgspec import Struct
from msgspec.structs import replace

from probes.predict.basis import least_bps
from probes.predict.models import (
    BBR_MOST_LOSS,
    LARGEST_WINDOW_BYTES,
    Conditions,
    Limit,
    LimitedBy,
    Model,
    Unpredictable,
    buffer_setting,
    in_flight_bytes,
    limits,
    loss_limit,
    transfer_s,
)
from probes.text import plural
from probes.units import format_bps, format_bytes, format_seconds, plain

_MODELS: dict[Model, str] = {
    "mathis": "Mathis: MSS / RTT x sqrt(1.5 / loss), for Reno up to 1% loss",
    "padhye": "Padhye: Mathis with timeouts, above 1% loss",
    "cubic": "CUBIC's response function, where it beats Reno: long paths with little loss",
    "bbr": "BBR: capacity less headers and what is lost",
    "window": "window / RTT",
    "capacity": "capacity less Ethernet, IP and TCP headers",
    "cap": "the sender's own cap",
}
_DEFAULT_WINDOW_BYTES = 2**21  # half of Linux's default tcp_wmem
_RENO_FRIENDLY = "Mathis: on a path this short or lossy CUBIC keeps pace with Reno"


class Ceiling(Limit, frozen=True):
    method: str


class Answer(Struct, frozen=True, kw_only=True):
    throughput_bps: float
    limited_by: LimitedBy
    model: Model
    summary: str
    limits: list[Ceiling]  # the lowest first
    inputs: Conditions
    least_bps: float | None  # at the most loss that is possible, where loss is an estimate
    size_bytes: float
    transfer_s: float | None  # None: never
    window_needed_bytes: int | None  # by each stream
    sysctl: list[str]
    bearable_loss: float | None  # a fraction
    advice: list[str]
    notes: list[str]


def bearable_loss(path: Conditions, rate_bps: float) -> float:
    """The most loss at which the loss limit is no less than that rate."""
    if path.congestion == "bbr":
        return BBR_MOST_LOSS
    low, high = 1e-40, 1.0
    for _ in range(60):
        limit = loss_limit(replace(path, loss=(middle := math.sqrt(low * high))))
        low, high = (middle, high) if limit and limit.throughput_bps >= rate_bps else (low, middle)
    return low


def sysctl_lines(window_bytes: float) -> list[str]:
    """Linux may spend half of a TCP buffer on overhead. What a program asks for, it doubles itself."""
    window_bytes = max(window_bytes, 2 * _DEFAULT_WINDOW_BYTES)  # so that no line lowers a default
    return [
        f"net.ipv4.tcp_rmem = 4096 131072 {buffer_setting(2 * window_bytes)}",
        f"net.ipv4.tcp_wmem = 4096 16384 {buffer_setting(2 * window_bytes)}",
        f"net.core.rmem_max = {buffer_setting(window_bytes)}",
        f"net.core.wmem_max = {buffer_setting(window_bytes)}",
    ]


def _notes(path: Conditions, found: list[Limit]) -> Iterator[str]:
    lowest = found[0]
    unknown = {"loss": path.loss, "window": path.window_bytes, "capacity": path.capacity_bps}
    if missing := [name for name, value in unknown.items() if value is None]:
        yield f"No {' or '.join(missing)} is given, so the real limit may be lower."
    if path.window_bytes and path.window_bytes > LARGEST_WINDOW_BYTES:
        yield "TCP's largest window is 1 GiB, so that was used."
    if path.congestion == "bbr":
        yield "BBR has no loss formula. This is an upper limit for version 1; later versions slow down from 2% loss."
    if lowest.model == "padhye" and lowest.throughput_bps:
        yield "With loss this heavy, the figure is only a rough guide."
    if lowest.limited_by == "loss" and path.streams > 1:
        yield "Streams add up only while the loss is not of their own making."
    close = [one.limited_by for one in found[:2] if one.throughput_bps < 1.5 * lowest.throughput_bps]
    if len(close) == 2 and "loss" in close:
        yield f"The {' and '.join(close)} limits are close, and together they cost more."


def _buffer_advice(path: Conditions, rate_bps: float, needed_bytes: int) -> str:
    each = "Each stream" if path.streams > 1 else "The stream"
    text = f"{each} needs a window of {format_bytes(needed_bytes)} to carry {format_bps(rate_bps)}"
    text += " in all" * (path.streams > 1)
    if needed_bytes > LARGEST_WINDOW_BYTES:
        streams = math.ceil(needed_bytes * path.streams / LARGEST_WINDOW_BYTES)
        return f"{text}, which is more than TCP allows. Use at least {plural(streams, 'stream')}."
    if path.window_bytes and path.window_bytes >= needed_bytes:
        return f"{text}, and has it."
    if not path.window_bytes and needed_bytes <= _DEFAULT_WINDOW_BYTES:
        return f"{text}, which Linux's default buffers allow."
    return f"{text}. Allow at least the buffers below, at both ends."


def answer(path: Conditions, size_bytes: float, most_loss: float | None = None) -> Answer:
    try:
        found = limits(path)
    except Unpredictable:
        if most_loss is None or path.loss:
            raise
        raise Unpredictable("too little loss was seen to set a limit; give a window or a capacity") from None
    bps = found[0].throughput_bps
    summary = f"{format_bps(bps)}, limited by {'the cap' if found[0].model == 'cap' else found[0].limited_by}"
    seconds = transfer_s(path, bps, size_bytes) if bps else None
    advice = [f"{format_bytes(size_bytes)} {f'takes {format_seconds(seconds)}' if seconds else 'never arrives'}."]

    least = None if most_loss is None else min(bps, least_bps(path, most_loss))
    if least is not None and most_loss and least < 0.9 * bps:
        summary = summary if path.loss else f"At most {summary}"
        possible = f"The probes cannot rule out {plain(100 * most_loss, 2)}% loss"
        advice.insert(0, f"{possible}, which would allow only {format_bps(least)}.")

    without_loss = next((one for one in found if one.limited_by != "loss"), None)
    bearable = bearable_loss(path, without_loss.throughput_bps) if without_loss else None
    if without_loss and bearable:
        borne = f"up to {plain(100 * bearable, 2)}% loss, one packet in {float(f'{1 / bearable:.2g}'):,.0f}"
        if path.congestion == "bbr":
            advice.append(f"BBR does not back off for {borne}.")
        else:
            advice.append(f"To reach {format_bps(without_loss.throughput_bps)}, the path can bear {borne}.")

    # Buffers are sized for the path once it is mended, where its capacity is known.
    aims = [one for one in found if one.limited_by == "capacity"] or [x for x in found if x.limited_by == "loss"]
    needed, sysctl = None, []
    if aims and aims[0].throughput_bps:
        needed = math.ceil(in_flight_bytes(aims[0].throughput_bps, path.rtt_ms) / path.streams)
        advice.append(_buffer_advice(path, aims[0].throughput_bps, needed))
        if (path.window_bytes or _DEFAULT_WINDOW_BYTES) < needed <= LARGEST_WINDOW_BYTES:
            sysctl = sysctl_lines(needed)

    methods = _MODELS | ({"mathis": _RENO_FRIENDLY} if path.congestion == "cubic" else {})
    return Answer(
        throughput_bps=bps,
        limited_by=found[0].limited_by,
        model=found[0].model,
        summary=summary,
        limits=[Ceiling(one.throughput_bps, one.limited_by, one.model, methods[one.model]) for one in found],
        inputs=path,
        least_bps=least,
        size_bytes=size_bytes,
        transfer_s=seconds,
        window_needed_bytes=needed,
        sysctl=sysctl,
        bearable_loss=bearable,
        advice=advice,
        notes=list(_notes(path, found)),
    )
