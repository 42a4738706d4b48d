"""What the long view shows of a path's day, and the bands that its values fall in."""

import math
from bisect import bisect_right
from dataclasses import dataclass
from itertools import pairwise

from probes.units import format_bps, plain

MSS_BYTES = 1460


@dataclass(frozen=True)
class Measure:
    title: str
    unit: str
    of_a_day: str  # how a path's value for a day comes about
    edges: tuple[float, ...]  # between its bands, ascending; a value on an edge is in the band above
    least_change: float  # that is worth listing
    low_is_bad: bool = False
    words: tuple[str, ...] = ()  # for its bands

    def number(self, value: float) -> str:
        if self.unit == "%" and self.low_is_bad:
            return f"{math.floor(round(value * 1000, 6)) / 1000:g}"  # so that 100 means all
        return plain(value, 3 if value >= 1 else 2)

    def show(self, value: float) -> str:
        if self.unit == "Mbit/s":
            return format_bps(value * 1e6)
        return f"{self.number(value)}{' ' * (self.unit != '%')}{self.unit}"

    def band(self, value: float) -> int:
        """1 is the best."""
        place = bisect_right(self.edges, value)
        return 1 + (len(self.edges) - place if self.low_is_bad else place)

    @property
    def bands(self) -> list[str]:
        """In words, the best first."""
        edges = [self.show(edge) for edge in self.edges]
        between = (f"{low} to {high}" for low, high in pairwise(edges))
        ranges = [f"under {edges[0]}", *between, f"{edges[-1]} or more"][:: -1 if self.low_is_bad else 1]
        return [f"{word}: {text}" for word, text in zip(self.words, ranges, strict=True)] if self.words else ranges


_RATES = (8, 80, 800, 8000)  # so that a full link of a usual speed is not just under an edge
_DISORDER = (0.001, 0.01, 0.1, 1)
_EITHER = " It comes from one-way streams, or on a day with none from round trips."

MEASURES = {
    "rtt": Measure(
        "Round-trip time",
        "ms",
        "the mean of its results' median round trips. On a day with none, it is the sum of the two one-way delays, "
        "in which the clocks' errors cancel.",
        (64, 128, 256, 512),
        1,
    ),
    "loss": Measure(
        "Packet loss",
        "%",
        f"the share of all its packets that were lost, outages included.{_EITHER} "
        "Bulk TCP on a long path suffers even within the first band.",
        (0.01, 0.1, 1, 2.5, 5, 12),
        0.005,
    ),
    "reachability": Measure(
        "Reachability",
        "%",
        "the share of its results in which any packet arrived. A test that failed to run counts on neither side. "
        "It comes from round trips, or on a day with none from one-way streams.",
        (90, 99, 99.9, 99.99),
        0.01,
        low_is_bad=True,
    ),
    "jitter": Measure(
        "Jitter",
        "ms",
        "the mean of its results' interquartile ranges of the differences between successive delays (IPDV). "
        "It comes from round trips, or on a day with none from one-way streams. The bands are for speech.",
        (75, 125, 225),
        0.5,
        words=("good", "medium", "poor", "bad"),
    ),
    "reordering": Measure(
        "Reordering", "%", f"packets out of order, as a share of those that arrived.{_EITHER}", _DISORDER, 0.005
    ),
    "duplicates": Measure(
        "Duplicates", "%", f"extra copies, as a share of the packets that arrived.{_EITHER}", _DISORDER, 0.005
    ),
    "burstiness": Measure(
        "Burstiness of loss",
        "%",
        "the chance that the packet after a lost one is lost too: the mean over its results, weighted by the packets "
        f"that each lost. Results that lost everything are left out, and a day with no loss has no value.{_EITHER}",
        (5, 10, 25, 50),
        5,
    ),
    "throughput": Measure(
        "Throughput",
        "Mbit/s",
        "the mean of its TCP tests. UDP tests count only if asked for by name.",
        _RATES,
        1,
        low_is_bad=True,
    ),
    "derived": Measure(
        "Throughput that loss and RTT allow",
        "Mbit/s",
        f"calculated, not measured: the Mathis limit for one Reno stream with an MSS of {MSS_BYTES}, from the day's "
        "round-trip time and loss. A day with no loss counts as one lost packet, so its value is a lower bound. "
        "No link's capacity is taken into account.",
        _RATES,
        1,
        low_is_bad=True,
    ),
}
