"""Everything stored, a page at a time, in an order that a centre in use can give without loss."""

from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from functools import partial
from itertools import islice, takewhile

import msgspec
from django.db import connection
from django.utils import timezone

from alerts.apply import in_force
from dashboard.compat.archivers.importing import PERIODS, name_of
from dashboard.compat.archivers.models import Unmatched
from probes.centre.catalog import SeriesInfo, current_catalog
from probes.errors import MeshglassError
from probes.history.records import FORMAT, Figures
from probes.results import MAX_BATCH
from probes.storage import read
from probes.storage.tables import LATENCY, TABLE_OF
from probes.storage.uptime import SPAN_COLUMNS

Place = tuple[int, int]  # an id, and microseconds
Page = tuple[list[object], Place | None]

_EPOCH, _FOREVER = datetime.fromtimestamp(0, UTC), datetime(9999, 1, 1, tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)
_SERIES_AT_ONCE = 100
_LARGE_AT_ONCE = 500  # results that may come with what their tool printed


def _series_from(first: int, most: int) -> list[SeriesInfo]:
    return list(islice((info for info in current_catalog().series.values() if info.id >= first), most))


def _opening(after: Place) -> Page:
    revision = in_force()
    return [{"meshglass_export": FORMAT, "time": timezone.now(), "mesh": revision.text if revision else None}], None


def _series(after: Place) -> Page:
    series = _series_from(after[0], MAX_BATCH)
    return [{"series": name_of(info)} for info in series], (series[-1].id + 1, 0) if series else None


def _unmatched(after: Place) -> Page:
    rows = list(Unmatched.objects.filter(id__gt=after[0]).order_by("id").values_list("id", "arrival")[:_LARGE_AT_ONCE])
    return [{"unmatched": msgspec.Raw(bytes(blob))} for _, blob in rows], (rows[-1][0], 0) if rows else None


def _results(after: Place) -> Page:
    if not (series := _series_from(after[0], _SERIES_AT_ONCE)):
        return [], None
    table = TABLE_OF[series[0].kind]
    series = list(takewhile(lambda info: TABLE_OF[info.kind] is table, series))
    most = MAX_BATCH if table is LATENCY else _LARGE_AT_ONCE
    entries = read.page(series, _EPOCH, _FOREVER, (after[0], _EPOCH + after[1] * _MICROSECOND), most)
    if len(entries) < most:
        return [*read.with_raw_output(entries)], (series[-1].id + 1, 0)
    last = entries[-1]
    return [*read.with_raw_output(entries)], (last.series.id, ((last.result.time or _EPOCH) - _EPOCH) // _MICROSECOND)


def _rollups(period: str, after: Place) -> Page:
    spans = {name: f"{name}::text" if period == "day" else "NULL" for name in SPAN_COLUMNS}
    columns = ", ".join(spans.get(name, name) for name in Figures.__struct_fields__)
    with connection.cursor() as cursor:
        cursor.execute(
            f"""SELECT series_id, ts, {columns} FROM {PERIODS[period][0]}
                WHERE (series_id, ts) > (%s, %s) ORDER BY series_id, ts LIMIT {MAX_BATCH}""",
            [after[0], _EPOCH + after[1] * _MICROSECOND],
        )
        rows = cursor.fetchall()
    series = current_catalog().series
    records: list[object] = [
        {"rollup": {"of": name_of(series[number]), "period": period, "time": time, "figures": Figures(*figures)}}
        for number, time, *figures in rows
    ]
    return records, (rows[-1][0], (rows[-1][1] - _EPOCH) // _MICROSECOND) if rows else None


# Unmatched results become results, and those become rollups, so each is read before what it may turn into.
_PARTS: tuple[Callable[[Place], Page], ...] = (
    *(_opening, _series, _unmatched, _results),
    *(partial(_rollups, period) for period in PERIODS),
)


def page(after: str) -> tuple[list[object], str | None]:
    """A page may be empty and still have a next."""
    try:
        part, number, microseconds = map(int, (after or "0_0_0").split("_"))
        if not (0 <= part < len(_PARTS) and 0 <= number < 2**62 and 0 <= microseconds < 2**57):
            raise ValueError(after)
    except ValueError as error:
        raise MeshglassError("`after` must come from the `next` of an earlier page") from error
    records, place = _PARTS[part]((number, microseconds))
    if place:
        return records, f"{part}_{place[0]}_{place[1]}"
    return records, f"{part + 1}_0_0" if part + 1 < len(_PARTS) else None
