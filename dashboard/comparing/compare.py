"""Every test of a pair, before against after."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import cached_property, partial

from dashboard.comparing.reading import Reading, detail_since, is_rolled_up, read
from dashboard.pair.ends import Pair
from dashboard.pair.graphs import every_s
from probes.centre.catalog import SeriesInfo
from probes.comparing.blocks import DAY_S, Samples
from probes.comparing.measures import OF_KIND, Measure
from probes.comparing.report import Detail, Report, Row, Side, Span, doubting_clocks, headline_of
from probes.comparing.shift import EARLIER_DAYS, RISK, ShiftKind, shift_of
from probes.experiments.statistics import Estimate
from probes.storage import paths
from probes.text import plural

_SIDES = ("before", "after")
_HOURS_WILL_DO_S = 6 * 3600
_SPARSE = 0.75  # of the results that the test's interval should give


@dataclass(frozen=True)
class _Series:
    pair: Pair
    info: SeriesInfo
    at: datetime
    spans: tuple[Span, Span]
    now: datetime

    @cached_property
    def detail(self) -> Detail:
        return detail_since(self.spans[0].start, self.now) if is_rolled_up(self.info) else "results"

    @cached_property
    def sides(self) -> list[Reading]:
        return [read(self.info, span, self.detail, self.now) for span in self.spans]

    @cached_property
    def measures(self) -> list[Measure]:
        """The first even if it has no data, so that a silent test is not passed over."""
        first, *others = OF_KIND[self.info.kind]
        return [first, *(one for one in others if any(len(side.samples(one, self.at).values) for side in self.sides))]

    @cached_property
    def _earlier(self) -> dict[int, list[Reading]]:
        first = math.ceil((self.spans[1].end - self.spans[0].end).total_seconds() / DAY_S)
        readings = {}
        for days in range(first, first + EARLIER_DAYS):
            spans = [Span(span.start - timedelta(days), span.end - timedelta(days)) for span in self.spans]
            detail = detail_since(spans[0].start, self.now) if is_rolled_up(self.info) else "results"
            if is_rolled_up(self.info) and detail == "results" and min(s.seconds for s in spans) >= _HOURS_WILL_DO_S:
                detail = "hours"
            readings[days] = [read(self.info, span, detail, self.now) for span in spans]
        return readings

    def earlier(self, measure: Measure) -> dict[int, tuple[Samples, Samples]]:
        return {
            days: (before.samples(measure, self.at), after.samples(measure, self.at))
            for days, (before, after) in self._earlier.items()
        }

    @cached_property
    def cautions(self) -> tuple[str, ...]:
        found, interval_s = [], every_s(self.pair.catalog, self.info)
        for name, side in zip(_SIDES, self.sides, strict=True):
            measured, failed, due = side.total("results"), side.total("failed"), int(side.span.seconds / interval_s)
            if failed:
                found.append(
                    f"{plural(failed, 'run')} {name} failed, and say{'s' * (failed == 1)} nothing of the path."
                )
            if measured and measured + failed < _SPARSE * due:
                found.append(f"Only {measured:,} of about {due:,} results {name} could be used.")
        return tuple(found)


def _side(reading: Reading, level: Estimate | None = None, samples: Samples | None = None) -> Side:
    points: tuple[tuple[datetime, float], ...] = ()
    if samples:
        times = samples.times - samples.start + reading.span.start.timestamp()
        moments = (datetime.fromtimestamp(round(time), UTC) for time in times.tolist())
        points = tuple(zip(moments, samples.values.tolist(), strict=True))
    return Side(level=level, results=reading.total("results"), failed=reading.total("failed"), points=points)


def _row(series: _Series) -> partial[Row]:
    names = {name: value for name, value in series.pair.names(series.info).items() if name != "active"}
    return partial(Row, **names, detail=series.detail, cautions=series.cautions)


def _measure_rows(series: _Series, risk: float) -> Iterator[Row]:
    for measure in series.measures:
        before, after = (side.samples(measure, series.at) for side in series.sides)
        shift = shift_of(measure, before, after, partial(series.earlier, measure), risk)
        cautions = series.cautions
        if measure.name == "delay" and (untrusted := sum(side.total("untrusted") for side in series.sides)):
            cautions += (f"Left out: {plural(untrusted, 'result')} with a clock that could not be trusted.",)
        elif measure.name == "delay" and series.detail != "results":
            cautions += ("Rollups do not record whether the clocks could be trusted.",)
        yield _row(series)(
            measure=measure.name,
            title=measure.title,
            unit=measure.unit,
            before=_side(series.sides[0], shift.before, before),
            after=_side(series.sides[1], shift.after, after),
            verdict=shift.kind,
            sentence=shift.sentence,
            p_value=shift.p_value,
            cautions=cautions,
        )


def _route_words(series: _Series) -> tuple[ShiftKind, str]:
    before, after = series.spans
    paths.catch_up([series.info.id])
    grain = timedelta(seconds=max(1, (after.end - before.start).total_seconds() // 5000))
    if changes := paths.between([series.info.id], before.start, after.end, grain):
        nearest = min(changes, key=lambda change: abs(change.last - series.at))
        what = "route changed at" if nearest.kind == "route" else "path MTU changed"
        sentence = f"The {what} {nearest.summary}, seen at {nearest.last.astimezone(UTC):%F %H:%M} UTC."
        if (count := sum(change.amount for change in changes)) > 1:
            sooner = sum(change.amount for change in changes if change.last < series.at)
            sentence += f" That is the nearest of {count:,} changes: {sooner:,} before and {count - sooner:,} after."
        return "changed", sentence
    if empty := [name for name, side in zip(_SIDES, series.sides, strict=True) if not side.total("results")]:
        return "no-data", f"There is no trace {' or '.join(empty)}, so routes cannot be compared."
    return "same", "The traces show no change of route or path MTU."


def _route_row(series: _Series) -> Row:
    verdict, sentence = _route_words(series)
    before, after = map(_side, series.sides)
    return _row(series)(
        measure="route", title="Route", unit=None, before=before, after=after, verdict=verdict, sentence=sentence
    )


def compare(pair: Pair, at: datetime, spans: tuple[Span, Span], now: datetime) -> Report:
    every = (_Series(pair, info, at, spans, now) for info in pair.series)
    shown = [one for one in every if one.info.active or any(len(side.columns["time"]) for side in one.sides)]
    measured = [one for one in shown if one.info.kind != "trace"]
    risk = RISK / max(1, sum(len(one.measures) for one in measured))
    rows = doubting_clocks([row for one in measured for row in _measure_rows(one, risk)])
    rows += [_route_row(one) for one in shown if one.info.kind == "trace"]
    return Report(
        simulated=pair.catalog.mesh.simulated,
        at=at,
        before=spans[0],
        after=spans[1],
        headline=headline_of(rows),
        rows=tuple(rows),
    )
