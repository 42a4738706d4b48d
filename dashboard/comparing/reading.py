"""One series on one side of a moment, from its results or, where those have expired, from its rollups."""

import math
from dataclasses import dataclass
from datetime import datetime, timedelta

import numpy as np
from django.conf import settings
from django.db import connection

from probes.centre.catalog import SeriesInfo
from probes.comparing.blocks import Samples
from probes.comparing.measures import Measure
from probes.comparing.report import Detail, Span
from probes.storage import rollups
from probes.storage.tables import TABLE_OF

_MOST_POINTS = 360
_ROLLUPS = {"hours": (rollups.HOURLY, 3600), "days": (rollups.DAILY, 86400)}


def _median(value: str) -> str:
    return f"percentile_cont(0.5) WITHIN GROUP (ORDER BY {value})"


def _number(key: str) -> str:
    return f"(body ->> '{key}')::float8"


def _loss(lost: str, sent: str) -> dict[str, str]:
    return {"loss": f"100.0 * sum({lost}) / nullif(sum({sent}), 0)", "weight": f"sum({sent})"}


_TYPICAL_MS = "coalesce(d_median, d_mean, d_min)"
_FAILED = {"failed": "count(body -> 'error')", "results": "count(*) - count(body -> 'error')"}
_COLUMNS = {
    "latency": {
        "failed": "count(error)",
        "results": "count(*) - count(error)",
        "untrusted": "count(*) FILTER (WHERE NOT clock_trusted)",
        "delay": f"{_median(_TYPICAL_MS)} FILTER (WHERE clock_trusted IS NOT false)",
        "rtt": _median(_TYPICAL_MS),
        "jitter": _median("jitter"),
        **_loss("lost", "sent"),
    },
    "rollup": {
        "failed": "sum(failed)",
        "results": "sum(results - failed)",
        "delay": _median("d_median"),
        "rtt": _median("d_median"),
        "jitter": _median("jitter"),
        **_loss("lost", "sent"),
    },
    "throughput": {
        **_FAILED,
        "throughput": _median("bps"),
        "retransmits": _median("retransmits"),
        "jitter": _median(_number("jitter_ms")),
        **_loss(_number("lost"), _number("sent")),
    },
    "service": {
        **_FAILED,
        "response_time": _median(_number("time_ms")),
        "bad_answers": "100.0 * avg((body ->> 'status' <> 'ok')::int)",
        "weight": "count(body -> 'status')",
    },
    "trace": _FAILED,
}


@dataclass(frozen=True)
class Reading:
    span: Span
    columns: dict[str, np.ndarray]  # NaN where there is no value
    grain_s: float

    def total(self, name: str) -> int:
        return int(np.nansum(self.columns.get(name, 0)))

    def samples(self, measure: Measure, at: datetime) -> Samples:
        values, origin = self.columns[measure.name], at.timestamp()
        have = ~np.isnan(values)
        if measure.name == "jitter":
            values = np.maximum(values, 0)
        start, end = self.span.start.timestamp() - origin, self.span.end.timestamp() - origin
        return Samples(start, end, self.columns["time"] - origin, values, self.columns["weight"], self.grain_s).only(
            have
        )


def detail_since(start: datetime, now: datetime) -> Detail:
    """The finest that latency results still have from then on."""
    age = now - start
    return "results" if age <= settings.KEEP_RAW else "hours" if age <= settings.KEEP_HOURLY else "days"


def is_rolled_up(series: SeriesInfo) -> bool:
    return TABLE_OF[series.kind].name == "latency"


def read(series: SeriesInfo, span: Span, detail: Detail, now: datetime) -> Reading:
    """A rollup counts only if it lies wholly within the span, so none mixes the two sides."""
    source = TABLE_OF[series.kind].name
    columns, row_s = _COLUMNS[source], 0
    if detail != "results":
        table, row_s = _ROLLUPS[detail]
        source, columns = rollups.up_to_date(table, now), _COLUMNS["rollup"]
    last = span.end - (timedelta(seconds=row_s) or timedelta(microseconds=1))
    bin_s = math.ceil(span.seconds / _MOST_POINTS)
    with connection.cursor() as cursor:
        cursor.execute(
            f"""SELECT avg(extract(epoch FROM ts)) + %s, {", ".join(columns.values())} FROM {source}
                WHERE series_id = %s AND ts >= %s AND ts <= %s
                GROUP BY date_bin('{bin_s:d} s', ts, %s) ORDER BY 1""",
            [row_s / 2, series.id, span.start, last, span.start],
        )
        rows = np.array(cursor.fetchall(), dtype=float).reshape(-1, len(columns) + 1)
    return Reading(span, dict(zip(["time", *columns], rows.T, strict=True)), max(bin_s, row_s))
