"""Before against after, as the API gives it."""

from collections.abc import Sequence
from datetime import datetime
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from probes.comparing.shift import ShiftKind
from probes.experiments.statistics import Estimate
from probes.results import IpVersion, Kind
from probes.text import plural

Detail = Literal["results", "hours", "days"]

_MIRRORED = 0.25  # of the step


class Span(Struct, frozen=True):
    start: datetime
    end: datetime

    @property
    def seconds(self) -> float:
        return (self.end - self.start).total_seconds()


class Side(Struct, frozen=True, kw_only=True):
    level: Estimate | None = None  # the median; for a share, of all its packets or checks
    results: int  # that the test measured
    failed: int
    points: tuple[tuple[datetime, float], ...] = ()


class Row(Struct, frozen=True, kw_only=True):
    """One measure of one test in one direction."""

    test: str
    kind: Kind
    source: str
    dest: str
    ip_version: IpVersion
    forward: bool
    measure: str
    title: str
    unit: str | None
    detail: Detail  # what it was worked out from
    before: Side
    after: Side
    verdict: ShiftKind
    sentence: str
    p_value: float | None = None
    cautions: tuple[str, ...] = ()


class Report(Struct, frozen=True, kw_only=True):
    simulated: bool
    at: datetime
    before: Span
    after: Span
    headline: str
    rows: tuple[Row, ...]


def _step(row: Row) -> float:
    return row.after.level.value - row.before.level.value if row.before.level and row.after.level else 0


def doubting_clocks(rows: Sequence[Row]) -> list[Row]:
    """A clock that steps adds to the delay one way just what it takes from the other."""
    moved = {
        (row.test, row.source, row.dest): row
        for row in rows
        if row.measure == "delay" and row.verdict in ("better", "worse")
    }
    doubt = "The other direction moved as far the opposite way, so this is probably a clock, not the path."
    return [
        replace(row, verdict="unclear", sentence=f"{row.sentence} {doubt}")
        if moved.get((row.test, row.source, row.dest)) is row
        and (back := moved.get((row.test, row.dest, row.source)))
        and abs(_step(row) + _step(back)) <= _MIRRORED * abs(_step(row))
        else row
        for row in rows
    ]


def _named(rows: Sequence[Row]) -> str:
    ways: dict[str, dict[str, None]] = {}
    for row in rows:
        ways.setdefault(f"{row.source} → {row.dest}", {})[row.title.lower()] = None
    return "; ".join(f"{', '.join(titles)} ({way})" for way, titles in ways.items())


def headline_of(rows: Sequence[Row]) -> str:
    untold = sum(row.verdict in ("too-few", "no-data") for row in rows)
    if untold == len(rows):
        return "Too little was measured on the two sides to compare them."
    openings = {"worse": "Worse after", "better": "Better after", "changed": "Changed", "unclear": "Unclear"}
    sentences = [
        f"{opening}: {_named(found)}."
        for verdict, opening in openings.items()
        if (found := [row for row in rows if row.verdict == verdict])
    ]
    lacking = f"{untold} of {plural(len(rows), 'measure')} had too few results to compare."
    if sentences:
        return " ".join([*sentences, lacking] if untold else sentences)
    usual = any(row.verdict == "usual" for row in rows)
    calm = "No difference beyond what earlier days show." if usual else "No real difference."
    # What is missing comes first, since it may be the change.
    return f"{lacking} In the rest, {calm.lower()}" if untold else calm
