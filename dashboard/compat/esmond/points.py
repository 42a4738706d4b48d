"""The points of one event type of one test."""

import heapq
from collections.abc import Iterator
from datetime import datetime
from itertools import groupby
from operator import itemgetter
from typing import Any

import msgspec

from dashboard.compat.esmond import stored
from dashboard.compat.esmond.listing import Listed
from dashboard.compat.esmond.models import PartRun
from probes.esmond import summaries
from probes.esmond.events import LAST_TIME, as_read
from probes.esmond.query import Span
from probes.esmond.values import value_of

Point = tuple[int, Any]


def base(test: Listed, event_type: str, span: Span) -> Iterator[Point]:
    results = stored.results(test.series, test.streams, span)
    points = ((int(one.time.timestamp()), value_of(event_type, one)) for one in results if one.time)
    return heapq.merge(
        (one for one in points if one[1] is not None), _waiting(test, event_type, span), key=itemgetter(0)
    )


def _waiting(test: Listed, event_type: str, span: Span) -> Iterator[Point]:
    """A point can be read back before the rest of its run has come."""
    if test.registration:
        parts = PartRun.objects.filter(registration=test.registration, is_stored=False, time__range=span)
        for time, values in parts.order_by("time").values_list("time", "values").iterator(100):
            if (value := msgspec.json.decode(values).get(event_type)) is not None:
                yield time, as_read(event_type, value)


def summarised(test: Listed, event_type: str, kind: str, window_s: int, span: Span, now: datetime) -> Iterator[Point]:
    """Whole windows, that start within the span."""
    if window_s:
        first, last = -(-span.start // window_s) * window_s, (span.end // window_s + 1) * window_s - 1
        span = Span(first, min(last, LAST_TIME))
        if span.start > span.end:
            return
    rows = stored.rolled_up(test.series, window_s, span, now) if test.series else []
    offered = test.series is not None and summaries.is_rolled_up(event_type, test.series.kind)
    old = (summaries.of_rollup(event_type, kind, row) for row in rows if offered)
    fresh = summaries.windows(event_type, kind, window_s, stored.results(test.series, test.streams, span))
    for start, versions in groupby(heapq.merge(fresh, old, key=itemgetter(0)), itemgetter(0)):
        # Some of a window's results may have expired. Then its rollup was made from more.
        if (value := max(versions, key=lambda window: window.runs).value) is not None:
            yield start, value
