"""What happened in a run, as the checks see it. Times called `at`, `start` and `end` are on the harness's own clock."""

from datetime import datetime
from typing import NamedTuple

from msgspec import Struct

from benchmarks.faults.schedule import Fault


class Key(NamedTuple):
    test: str
    source: str
    dest: str
    time: datetime


class Value(NamedTuple):
    """Enough of a result to tell it from another with the same key."""

    measured: bool
    sent: int | None
    lost: int | None
    throughput_bps: float | None


class Produced(Struct):
    host: str
    at: float
    key: Key
    value: Value
    generated: bool = False
    interrupted: bool = False  # its agent was killed while writing it, so it may be stored or not


class Row(Struct):
    key: Key
    value: Value
    least_ms: float | None = None
    most_ms: float | None = None


class Totals(NamedTuple):
    results: int
    failed: int
    sent: int
    lost: int
    least_ms: float | None
    most_ms: float | None


class Span(Struct):
    """A run of iperf3, or a slot in the calendar."""

    source: str
    dest: str
    start: float
    end: float


class Sample(Struct):
    start: float
    end: float
    test: str
    green: list[tuple[str, str]]
    cells: int


class Incident(Struct):
    id: int
    at: float
    scope: str
    summary: str
    announced: bool


class Notice(Struct):
    id: str
    incident: int
    type: str


class Done(Struct):
    fault: Fault
    start: float
    end: float


class Round(Struct):
    start: float
    end: float
    faults: list[Done]
    unwell: list[str]  # what had not recovered at its end


class Record(Struct):
    every_s: dict[str, float]  # by test
    rounds: list[Round] = []
    produced: list[Produced] = []
    transfers: list[Span] = []
    samples: list[Sample] = []
    notices: list[Notice] = []
    # The rest is read from the centre's database.
    stored: list[Row] = []
    hourly: list[tuple[Key, Totals]] = []
    daily: list[tuple[Key, Totals]] = []
    slots: list[Span] = []
    incidents: list[Incident] = []
