"""What a self-test measured and what was made of it. What was not measured is None."""

from datetime import datetime
from typing import Literal

from msgspec import Struct

from probes.results import IpVersion, Pings

Direction = Literal["download", "upload"]
Confidence = Literal["sure", "likely", "possible"]
Cause = Literal[
    "link", "bottleneck", "loss", "sender", "receiver", "policy", "unknown", "unfinished",  # what limited it
    "mss", "path-mtu", "tcp-options", "bufferbloat",  # only ever noted beside that
]  # fmt: skip


class Sample(Struct, frozen=True):
    """The server's socket at one moment. Counts are since the transfer began."""

    elapsed_s: float
    bytes: int  # that the receiver acknowledged
    rtt_ms: float | None = None  # smoothed by the kernel
    window_bytes: int | None = None  # that the receiver offered
    out_of_order: int | None = None  # packets; only a receiver has it
    silent_ms: int | None = None  # since data last arrived; likewise


class Transfer(Struct, frozen=True, kw_only=True):
    direction: Direction
    problem: str | None = None  # why it gives no result
    samples: list[Sample] = []
    tcp_info: dict[str, int] = {}  # at the end
    under_load: Pings | None = None
    ip_version: IpVersion = 4
    congestion: str | None = None  # the server's
    cap_bps: float | None = None  # from the host's policy
    server_busy: float | None = None  # the share of the time that our process ran, or waited for a core
    server_stalled: float | None = None  # the share by which it overslept: this also shows a quota or a paused VM
    server_link_bps: float | None = None
    server_mtu: int | None = None

    @property
    def throughput_bps(self) -> float | None:
        if self.problem or not self.samples:
            return None
        return self.samples[-1].bytes * 8 / self.samples[-1].elapsed_s


class Finding(Struct, frozen=True):
    cause: Cause
    confidence: Confidence | None
    summary: str
    evidence: str
    advice: str


class Judged(Struct, frozen=True):
    throughput_bps: float | None
    limit: Finding
    notes: list[Finding]
    measured: Transfer


class Report(Struct, frozen=True, kw_only=True):
    format: int = 1
    id: str
    time: datetime
    expires: datetime
    client: str
    server: str
    user_agent: str
    metadata: dict[str, str]  # from an ndt7 client's query string
    at_rest: Pings | None = None
    download: Judged | None = None
    upload: Judged | None = None
