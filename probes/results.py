"""The one form of a measurement: what tools give, agents spool and the API takes and returns.

What was not measured is None, never 0.
"""

import math
from collections.abc import Sequence
from datetime import datetime
from typing import Annotated, Literal

from msgspec import Meta, Struct

from probes.errors import ProbeError

Kind = Literal["latency", "rtt", "throughput", "trace", "dns", "http", "plugin"]
SERVICE_KINDS: tuple[Kind, ...] = ("dns", "http", "plugin")
IpVersion = Literal[4, 6]
Protocol = Literal["tcp", "udp"]

MAX_BATCH = 5000
MAX_ERROR_LENGTH = 500
MAX_OUTPUT_LENGTH = 200_000
MAX_CAPTURE_BYTES = 8_000_000
HISTOGRAM_BUCKET_MS = 0.1

Count = Annotated[int, Meta(ge=0, le=2**31 - 1)]
Millis = Annotated[float, Meta(ge=-1e12, le=1e12)]
Amount = Annotated[float, Meta(ge=0, le=1e15)]
Address = Annotated[str, Meta(max_length=255)]
Bucket = Annotated[int, Meta(ge=-(2**31), le=2**31 - 1)]
Hops = Annotated[list[Annotated[list[Address], Meta(max_length=32)]], Meta(max_length=255)]


class Delay(Struct, frozen=True, omit_defaults=True, gc=False):
    min: Millis | None = None
    p25: Millis | None = None
    median: Millis | None = None
    mean: Millis | None = None
    p75: Millis | None = None
    p95: Millis | None = None
    max: Millis | None = None

    @classmethod
    def of(cls, delays_ms: Sequence[float]) -> "Delay | None":
        return cls.of_sorted(ordered := sorted(delays_ms), sum(ordered)) if delays_ms else None

    @classmethod
    def of_sorted(cls, ordered: Sequence[float], total_ms: float) -> "Delay":
        """Nearest-rank quantiles of the packets that arrived."""

        def quantile(share: float) -> float:
            return round(ordered[max(0, math.ceil(share * len(ordered)) - 1)], 4)

        mean = round(total_ms / len(ordered), 4)
        return cls(quantile(0), quantile(0.25), quantile(0.5), mean, quantile(0.75), quantile(0.95), quantile(1))

    @property
    def typical(self) -> float | None:
        """The median, or the nearest thing to it that the tool gave."""
        if self.median is not None:
            return self.median
        return self.mean if self.mean is not None else self.min

    @property
    def jitter(self) -> float | None:
        """P95 - P50, as owping reports it."""
        if self.p95 is None or self.median is None:
            return None
        return round(self.p95 - self.median, 4)


class Interval(Struct, frozen=True, omit_defaults=True, gc=False):
    start_s: Amount
    throughput_bps: Amount | None = None
    retransmits: Count | None = None
    loss_percent: Amount | None = None
    window_bytes: Amount | None = None  # the congestion window, summed over streams
    rtt_ms: Amount | None = None
    cpu_percent: Amount | None = None  # of one core, used by the tool at the end that reports


class StoppedBy(Struct, frozen=True, gc=False):
    """The router that refused a trace, with traceroute's mark for why, such as !H."""

    ttl: Count
    address: Address
    mark: Address


class OwnTest(Struct, frozen=True, gc=False):
    """A throughput test that one of a path's own hosts ran meanwhile."""

    host: Address
    share: Annotated[float, Meta(ge=0, le=1)]  # of the result's time


class Pings(Struct, frozen=True, gc=False):
    """Round trips beside a throughput test."""

    sent: Count
    lost: Count
    delay_ms: Delay | None = None


def typical_ms(pings: Pings | None) -> float | None:
    return pings.delay_ms.typical if pings and pings.delay_ms else None


class Effect(Struct, frozen=True, gc=False):
    """Whether a throughput test really ran with one of its settings."""

    setting: Address  # its key in the mesh file
    wanted: Address
    seen: Address | None = None
    took: bool | None = None  # None: it could not be checked


class Result(Struct, frozen=True, kw_only=True, omit_defaults=True, gc=False):
    test: str | None = None
    source: str | None = None
    dest: str | None = None
    time: Annotated[datetime, Meta(tz=True)] | None = None
    kind: Kind | None = None
    outcome: Literal["measured", "failed"]
    ip_version: IpVersion | None = None
    error: str | None = None
    error_code: Address | None = None
    warning: Annotated[str, Meta(max_length=MAX_ERROR_LENGTH)] | None = None

    sent: Count | None = None
    lost: Count | None = None
    duplicates: Count | None = None
    reordered: Count | None = None
    # Packets that a host failed to send or dropped from its own buffer. They are in neither sent nor lost.
    host_dropped: Count | None = None
    during_throughput: OwnTest | None = None  # set by the centre, on a result that lost packets
    delay_ms: Delay | None = None
    jitter_ms: Millis | None = None
    # [bucket, packets] pairs; bucket n holds delays up to n * HISTOGRAM_BUCKET_MS.
    histogram: Annotated[list[tuple[Bucket, Count]], Meta(max_length=4096)] | None = None
    clock_trusted: bool | None = None
    clock_error_ms: Amount | None = None
    ipdv_ms: Amount | None = None  # interquartile range of the differences between successive delays
    conditional_loss_percent: Amount | None = None  # of packets after a lost one, the share also lost

    protocol: Protocol | None = None
    throughput_bps: Amount | None = None
    offered_bps: Amount | None = None
    retransmits: Count | None = None
    duration_s: Amount | None = None
    sender_cpu_percent: Amount | None = None
    receiver_cpu_percent: Amount | None = None
    congestion: Address | None = None  # the algorithm that the sender really used
    intervals: Annotated[list[Interval], Meta(max_length=1000)] | None = None
    at_rest: Pings | None = None
    under_load: Pings | None = None
    effects: Annotated[list[Effect], Meta(max_length=20)] | None = None
    capture: Annotated[bytes, Meta(max_length=MAX_CAPTURE_BYTES)] | None = None  # only from agent to centre

    # Latency and rtt: the number of routers. Trace: per TTL, the addresses that answered.
    hops: Annotated[int, Meta(ge=0, le=255)] | Hops | None = None
    hop_rtt_ms: Annotated[list[Millis | None], Meta(max_length=255)] | None = None
    reached: bool | None = None
    stopped_by: StoppedBy | None = None
    path_mtu: Count | None = None
    local_mtu: Count | None = None
    mtu_drop_reported_by: Address | None = None
    return_hops: Count | None = None

    # dns, http and plugin. An answer that says no, or no answer in time, is measured, with its status.
    status: Literal["ok", "warning", "critical"] | None = None
    answer: Annotated[str, Meta(max_length=MAX_ERROR_LENGTH)] | None = None  # such as "NXDOMAIN" or "200 OK"
    time_ms: Amount | None = None  # None if nothing answered
    # http: connect_ms, tls_ms, first_byte_ms and bytes. plugin: its performance data.
    values: Annotated[dict[Address, Annotated[float, Meta(ge=-1e30, le=1e30)]], Meta(max_length=100)] | None = None

    run: Count | None = None  # the booked run that gave this, if it was asked for on demand
    command: Annotated[list[Annotated[str, Meta(max_length=4096)]], Meta(max_length=100)] | None = None
    output: Annotated[str, Meta(max_length=MAX_OUTPUT_LENGTH)] | None = None


def failure(
    kind: Kind, error: ProbeError, *, source: str | None = None, dest: str | None = None, time: datetime | None = None
) -> Result:
    return Result(
        kind=kind,
        outcome="failed",
        error=str(error)[:MAX_ERROR_LENGTH],
        error_code=error.code,
        source=source,
        dest=dest,
        time=time,
    )


def contradiction(result: Result, kind: Kind) -> str | None:
    """Why this cannot be a result of a test of that kind, or None if it can."""
    if result.kind is not None and result.kind != kind:
        return f"the test is of kind {kind}, not {result.kind}"
    if result.outcome == "failed":
        return None if result.error else "a failed result needs an error"
    if kind in SERVICE_KINDS:
        return None if result.status else "a measured result needs a status"
    if kind == "trace":
        complete = isinstance(result.hops, list) and result.reached is not None
        return None if complete else "a measured trace needs a list of hops, and reached"
    if result.lost is not None and (result.sent is None or result.lost > result.sent):
        return "lost is more than sent"
    if kind == "throughput":
        return None if result.throughput_bps is not None else "a measured result needs throughput_bps"
    if result.lost is None:
        return "a measured result needs sent and lost"
    return f"hops is a number in a result of kind {kind}" if isinstance(result.hops, list) else None
