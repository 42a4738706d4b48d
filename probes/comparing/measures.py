"""What is compared before and after a moment, and how small a change is not worth naming."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import numpy as np

from probes.experiments.statistics import Values
from probes.results import SERVICE_KINDS, Kind
from probes.units import format_bps, plain


@dataclass(frozen=True, kw_only=True)
class Measure:
    name: str
    title: str
    unit: Literal["bit/s", "ms", "%", "a run"]
    least_share: float  # of the smaller side
    least: float  # in the unit; for a share, in things counted
    scale: Callable[[Values], Values] = np.asarray  # on which its noise is about as large at any level
    counts: str = ""  # for a share, what it is a share of
    more_is_better: bool = False

    def show(self, value: float) -> str:
        if self.unit == "bit/s":
            return format_bps(value)
        return f"{plain(value, 3)}%" if self.unit == "%" else f"{plain(round(value, 3), 4)} {self.unit}"


THROUGHPUT = Measure(
    name="throughput", title="Throughput", unit="bit/s", least_share=0.05, least=0, scale=np.log1p, more_is_better=True
)
RETRANSMITS = Measure(name="retransmits", title="Retransmits", unit="a run", least_share=0.5, least=10, scale=np.log1p)
LOSS = Measure(name="loss", title="Loss", unit="%", least_share=0.5, least=8, scale=np.sqrt, counts="packets")
DELAY = Measure(name="delay", title="One-way delay", unit="ms", least_share=0.02, least=0.2)
RTT = Measure(name="rtt", title="Round trip", unit="ms", least_share=0.02, least=0.2)
JITTER = Measure(name="jitter", title="Jitter", unit="ms", least_share=0.25, least=0.2, scale=np.log1p)
RESPONSE = Measure(name="response_time", title="Response time", unit="ms", least_share=0.1, least=1, scale=np.log1p)
BAD = Measure(
    name="bad_answers", title="Bad answers", unit="%", least_share=0.5, least=3, scale=np.sqrt, counts="checks"
)

MEASURES = {one.name: one for one in (THROUGHPUT, RETRANSMITS, LOSS, DELAY, RTT, JITTER, RESPONSE, BAD)}
OF_KIND: dict[Kind, tuple[Measure, ...]] = {
    "throughput": (THROUGHPUT, RETRANSMITS, LOSS, JITTER),
    "latency": (LOSS, DELAY, JITTER),
    "rtt": (LOSS, RTT, JITTER),
    **dict.fromkeys(SERVICE_KINDS, (RESPONSE, BAD)),
}
