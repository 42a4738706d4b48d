"""The lines of an export, and the batches in which an import reaches the centre."""

from datetime import datetime
from typing import Annotated, Literal

from msgspec import Meta, Struct

from probes.pscheduler.arrival import Arrival
from probes.results import MAX_BATCH, Count, IpVersion, Kind, Millis, Result

FORMAT = 1
Name = Annotated[str, Meta(pattern=r"^[^\x00-\x1f/]{1,110}\Z")]
Total = Annotated[int, Meta(ge=0, le=2**53)]
Sum = Annotated[float, Meta(ge=0, le=1e25)]
Spans = Annotated[str, Meta(max_length=500_000)]  # of Unix seconds: {[start,end),[start,end)}


class SeriesName(Struct, frozen=True):
    test: Name
    kind: Kind
    source: Name
    dest: Name
    ip_version: IpVersion


class Figures(Struct, frozen=True, omit_defaults=True):
    """Named as the columns of the rollup tables are."""

    results: Count
    failed: Count
    timed: Count
    sent: Total | None = None
    lost: Total | None = None
    duplicates: Total | None = None
    reordered: Total | None = None
    worst_loss: Annotated[float, Meta(ge=0, le=100)] | None = None
    d_min: Millis | None = None
    d_p25: Millis | None = None
    d_median: Millis | None = None
    d_p75: Millis | None = None
    d_p95: Millis | None = None
    d_max: Millis | None = None
    jitter: Millis | None = None
    probed: Count | None = None
    answered: Count | None = None
    ipdv_results: Count | None = None
    ipdv_sum: Sum | None = None
    burst_lost: Total | None = None
    burst_again: Sum | None = None
    up: Spans | None = None  # only of a day
    down: Spans | None = None


class Rollup(Struct, frozen=True):
    of: SeriesName
    period: Literal["hour", "day"]
    time: Annotated[datetime, Meta(tz=True)]
    figures: Figures


Item = SeriesName | Result | Arrival | Rollup


class Batch(Struct, forbid_unknown_fields=True, omit_defaults=True):
    series: Annotated[list[SeriesName], Meta(max_length=MAX_BATCH)] = []
    results: Annotated[list[Result], Meta(max_length=MAX_BATCH)] = []
    arrivals: Annotated[list[Arrival], Meta(max_length=MAX_BATCH)] = []
    rollups: Annotated[list[Rollup], Meta(max_length=MAX_BATCH)] = []
    # Part of the source -> how far it will have been read, once this is stored.
    positions: Annotated[dict[Name, Total], Meta(max_length=MAX_BATCH)] = {}


class Tally(Struct):
    stored: int = 0
    duplicates: int = 0
    unmatched: int = 0
    rollups: int = 0
    rejected: int = 0
    problems: list[str] = []  # the first few reasons

    def reject(self, problem: str) -> None:
        self.rejected += 1
        self._note(problem)

    def _note(self, problem: str) -> None:
        if len(self.problems) < 5 and problem not in self.problems:
            self.problems.append(problem)

    def add(self, other: "Tally") -> None:
        for name in self.__struct_fields__[:-1]:
            setattr(self, name, getattr(self, name) + getattr(other, name))
        for problem in other.problems:
            self._note(problem)
