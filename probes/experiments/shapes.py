"""What the API says of experiments. No Django."""

from datetime import datetime
from typing import Any, Literal, NamedTuple

from msgspec import Struct

from probes.experiments.design import Design, Trial

State = Literal["running", "paused", "done", "stopped", "failed"]
UNDER_WAY = ("running", "paused")
Basis = Literal["cap", "measured", "interface", "unknown"]


class Export(NamedTuple):
    content_type: str
    ending: str  # of the file's name


EXPORTS = {
    **{table: Export("text/csv; charset=utf-8", f"-{table}.csv") for table in ("runs", "seconds", "summary")},
    "json": Export("application/json", ".json"),
    "file": Export("application/yaml; charset=utf-8", ".yaml"),
}


class Cost(Struct, frozen=True, kw_only=True):
    runs: int
    slots_s: float  # of the calendar, summed over the runs
    time_s: float  # from start to end, with the calendar's other load
    bytes: int | None  # None: the rate of some path is unknown
    bytes_from: tuple[Basis, ...]  # where the rates come from
    summary: str


class Refusal(Struct, frozen=True, kw_only=True):
    variant: str | None = None  # its label. None: whatever the variant
    source: str | None = None
    dest: str | None = None
    reason: str

    def __str__(self) -> str:
        what = " on ".join(filter(None, (self.variant, self.source and f"{self.source} → {self.dest}")))
        return f"{what}: {self.reason}" if what else self.reason


class Plan(Struct, frozen=True, kw_only=True):
    design: Design
    cost: Cost
    refusals: list[Refusal]  # with any, it cannot start
    warnings: list[str]
    file: str  # YAML that gives this design again


class Progress(Struct, frozen=True, kw_only=True):
    total: int
    ended: int  # runs that are neither waiting nor booked
    done: int
    failed: int
    missed: int
    stopped: int
    remaining_s: float | None  # None once it has ended, and while it is paused


class Summary(Struct, frozen=True, kw_only=True):
    id: int
    name: str
    status: State
    reason: str | None  # why it is paused, stopped or failed
    asked_by: str
    created: datetime
    ended: datetime | None
    paths: tuple[tuple[str, str], ...]
    factors: dict[str, tuple[str, ...]]
    progress: Progress
    version: int  # rises whenever a trial or the status changes
    simulated: bool = False


class Report(Summary, frozen=True, kw_only=True):
    design: Design
    cost: Cost  # as estimated at the start
    trials: list[Trial]
    analysis: Any  # probes.experiments.analysis.analyse(design, trials)
