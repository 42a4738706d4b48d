"""Sums of flows: kept by the period, the hour and the day, and read over any range."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator
from datetime import UTC, datetime, timedelta
from typing import Any

import msgspec
from django.db.models import QuerySet, TextField
from django.db.models.functions import Cast

from alerts.routers.models import FlowSum
from probes.routers.readings import Period, Traffic
from probes.routers.tally import summed

Span = FlowSum.Span

KEEP = {Span.PERIOD: timedelta(days=2), Span.HOUR: timedelta(days=35), Span.DAY: timedelta(days=400)}
MOST_LISTED = 100  # in an hour's or a day's tables, and in an answer

_MOST_ROWS, _MOST_POINTS = 750, 400
_decode = msgspec.json.Decoder(Traffic).decode


def collector_of(host: str) -> str:
    """No router's name has a slash."""
    return f"/{host}"


def _floor(time: datetime, step_s: float) -> datetime:
    return datetime.fromtimestamp(time.timestamp() // step_s * step_s, UTC)


def _seconds(period: Period) -> float:
    """With no flows, the link may be idle, or the router or the collector at fault. So that time is in no rate."""
    return period.seconds if any(period.traffic.sizes) else 0


def _with(traffic: Traffic, row: FlowSum) -> FlowSum:
    row.traffic = msgspec.to_builtins(traffic)
    return row


def store(source: str, periods: Collection[Period]) -> int:
    """Gives how many were new. Call it in a transaction that keeps out others who store for this source."""
    by_time = {one.time: one for one in periods}
    rows = FlowSum.objects.filter(source=source)
    known = set(rows.filter(span=Span.PERIOD, time__in=by_time).values_list("time", flat=True))
    new = [one for time, one in by_time.items() if time not in known]
    FlowSum.objects.bulk_create(
        _with(x.traffic, FlowSum(source=source, span=Span.PERIOD, time=x.time, seconds=_seconds(x), error=x.error))
        for x in new
    )
    within: dict[tuple[int, datetime], list[Period]] = defaultdict(list)
    for one in new:
        for span in (Span.HOUR, Span.DAY):
            within[span, _floor(one.time, span)].append(one)
    for (span_s, time), some in within.items():
        row = rows.filter(span=span_s, time=time).first()
        row = row or FlowSum(source=source, span=span_s, time=time, seconds=0, traffic={})
        row.seconds += sum(map(_seconds, some))
        row.error = next((one.error for one in some if one.error), row.error)
        _with(summed([msgspec.convert(row.traffic, Traffic), *(one.traffic for one in some)], MOST_LISTED), row).save()
    return len(new)


class Range:
    """At the finest grain that is still kept, and that makes few enough rows. Hours and days are taken whole."""

    def __init__(self, source: str, every_s: float, start: datetime, end: datetime, now: datetime) -> None:
        length_s = (end - start).total_seconds()
        fits = (span for span in Span if length_s / (span or every_s) <= _MOST_ROWS and start >= now - KEEP[span])
        self.span = next(fits, Span.DAY)
        self.start, self.end = _floor(start, self.span) if self.span else start, end
        self.unit_s = self.span or every_s
        self.step_s = self.unit_s * -(-length_s / _MOST_POINTS // self.unit_s)
        rows = FlowSum.objects.filter(source=source, span=self.span).order_by("time")
        bounds = {"time__gte": self.start, "time__lt": end} if self.span else {"time__gt": start, "time__lte": end}
        self.rows: QuerySet[FlowSum] = rows.filter(**bounds)

    def parts(self) -> Iterator[tuple[datetime, float, str, Traffic]]:
        rows = self.rows.values_list("time", "seconds", "error", Cast("traffic", TextField()))
        return ((time, seconds, error, _decode(text)) for time, seconds, error, text in rows.iterator(100))

    def total(self) -> Traffic:
        return summed((traffic for *_, traffic in self.parts()), MOST_LISTED)

    def over_time(
        self, totals: Collection[str], tables: Collection[str], keys: Collection[str]
    ) -> list[dict[str, Any]]:
        """The rate of these totals together, and of these keys in these tables. A step with no flows has no point."""
        steps: dict[datetime, dict[str, Any]] = {}
        for time, seconds, _, traffic in self.parts():
            moment = time if self.step_s == self.unit_s else _floor(time, self.step_s)
            step = steps.setdefault(moment, {"seconds": 0, "bytes": 0, "keys": Counter()})
            step["seconds"] += seconds
            step["bytes"] += sum(traffic.totals.get(name, 0) for name in totals)
            step["keys"].update({key: sum(traffic.tables.get(x, {}).get(key, 0) for x in tables) for key in keys})
        return [
            {"time": time, "seconds": round(step["seconds"], 3), "bps": step["bytes"] * 8 / step["seconds"]}
            | {"top_bps": [step["keys"][key] * 8 / step["seconds"] for key in keys]}
            for time, step in steps.items()
            if step["seconds"]
        ]
