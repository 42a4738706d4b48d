"""What can be wrong with a simulated network. A planted fault is also the truth to score a diagnosis against."""

import math
from dataclasses import dataclass
from typing import Literal

from probes.simulation.network import Hop, Link

Cause = Literal[
    "link-loss",
    "firewall",
    "window-limited",
    "cpu-limited",
    "rate-limited",
    "small-buffers",
    "congestion",
    "route-change",
    "mtu",
    "host-down",
    "clock",
]
OF_HOSTS: tuple[Cause, ...] = ("window-limited", "cpu-limited", "host-down", "clock")

USUAL_SIZE: dict[Cause, float] = {
    "link-loss": 0.005,  # share of all packets lost
    "firewall": 0.0015,  # share of a fast flow's packets lost
    "window-limited": 2**21,  # bytes in flight, for each stream
    "cpu-limited": 3e9,  # bit/s that the host manages on a usual run
    "rate-limited": 1e9,  # bit/s that the policer lets through
    "small-buffers": 0.0003,  # share of packets lost on a usual run from a sender faster than the link
    "congestion": 20,  # ms of queue at the day's peak
    "route-change": 8,  # seconds of loss before routing converges
    "mtu": 1500,  # bytes
    "host-down": 0,
    "clock": 12,  # ms that the host's clock is ahead
}


@dataclass(frozen=True)
class Fault:
    cause: Cause
    where: str | Hop  # a host for the causes in OF_HOSTS, and else a link
    start: float = -math.inf  # Unix seconds
    end: float = math.inf
    size: float | None = None  # see USUAL_SIZE
    both_ways: bool = False
    member: int | None = None  # of parallel links, the one at fault; None for all
    black_hole: bool = False  # mtu: large packets vanish, and nothing says why

    def __post_init__(self) -> None:
        if self.cause not in USUAL_SIZE:
            raise ValueError(f"'{self.cause}' is not a cause")
        if isinstance(self.where, str) != (self.cause in OF_HOSTS):
            raise ValueError(f"{self.cause} is a fault of a {'host' if self.cause in OF_HOSTS else 'link'}")

    @property
    def amount(self) -> float:
        return USUAL_SIZE[self.cause] if self.size is None else self.size

    @property
    def hops(self) -> tuple[Hop, ...]:
        if isinstance(self.where, str):
            return ()
        return (self.where, self.where[::-1]) if self.both_ways else (self.where,)

    def is_on(self, link: Link) -> bool:
        return link.hop in self.hops and self.member in (None, link.member)

    def is_active(self, time: float) -> bool:
        return self.start <= time < self.end
