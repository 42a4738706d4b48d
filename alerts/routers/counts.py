"""Interfaces' counts: a row for each poll, and their sums by the hour, added up as the rows arrive."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from datetime import datetime, timedelta
from typing import Any, NamedTuple

from django.conf import settings
from django.db import connection
from msgspec.structs import astuple

from probes.mesh.routers import Router
from probes.routers.readings import Counts

RAW, HOURLY = "interface_count", "interface_count_hourly"

_SUMMED = Counts.__struct_fields__
_MOST_POINTS, _LONGEST_RAW = 500, timedelta(days=3)
_PEAKS = "max(in_bytes * 8.0 / seconds), max(out_bytes * 8.0 / seconds)"
_SUMS = ", ".join(f"sum({name})::float8" for name in _SUMMED)
_STORE = f"""
WITH new AS (
  INSERT INTO {RAW} (ts, interface_id, {", ".join(_SUMMED)})
  SELECT %s, * FROM unnest(%s::bigint[], %s::real[], {", ".join(["%s::bigint[]"] * (len(_SUMMED) - 1))})
  ON CONFLICT DO NOTHING RETURNING *),
summed AS (
  INSERT INTO {HOURLY} AS old (ts, interface_id, {", ".join(_SUMMED)}, in_peak_bps, out_peak_bps)
  SELECT date_bin('1 hour', ts, 'epoch'), interface_id, {", ".join(_SUMMED)},
    in_bytes * 8.0 / seconds, out_bytes * 8.0 / seconds FROM new
  ON CONFLICT (interface_id, ts) DO UPDATE SET
    {", ".join(f"{x} = coalesce(old.{x} + excluded.{x}, old.{x}, excluded.{x})" for x in _SUMMED)},
    in_peak_bps = greatest(old.in_peak_bps, excluded.in_peak_bps),
    out_peak_bps = greatest(old.out_peak_bps, excluded.out_peak_bps))
SELECT count(*) FROM new"""


class Sample(NamedTuple):
    time: datetime  # of the poll that ended it
    counts: Counts


def store(time: datetime, counted: Sequence[tuple[int, Counts]]) -> int:
    """By interface id. Gives how many were new."""
    if not counted:
        return 0
    columns = zip(*((number, *astuple(counts)) for number, counts in counted), strict=True)
    with connection.cursor() as cursor:
        cursor.execute(_STORE, [time, *map(list, columns)])
        return int(cursor.fetchall()[0][0])


def samples(interfaces: Collection[int], start: datetime, end: datetime) -> defaultdict[int, list[Sample]]:
    """Oldest first."""
    found = defaultdict(list)
    with connection.cursor() as cursor:
        cursor.execute(
            f"""SELECT interface_id, ts, {", ".join(_SUMMED)} FROM {RAW}
                WHERE interface_id = ANY(%s::bigint[]) AND ts > %s AND ts <= %s ORDER BY ts""",
            [list(interfaces), start, end],
        )
        for number, time, *counts in cursor.fetchall():
            found[number].append(Sample(time, Counts(*counts)))
    return found


def latest(interfaces: Collection[int], router: Router, start: datetime, end: datetime) -> dict[int, Counts]:
    """Each one's sums over the router's window, which ends at its newest count between those times.

    So it holds as many polls just before the next one as just after the last.
    """
    reach = timedelta(seconds=router.window_s - router.every_s / 2)
    with connection.cursor() as cursor:
        cursor.execute(
            f"""SELECT interface_id, sum(seconds), {", ".join(f"sum({x})::bigint" for x in _SUMMED[1:])} FROM (
                  SELECT *, max(ts) OVER (PARTITION BY interface_id) AS newest FROM {RAW}
                  WHERE interface_id = ANY(%s::bigint[]) AND ts > %s AND ts <= %s) recent
                WHERE newest >= %s AND newest - ts < make_interval(secs => %s) GROUP BY 1""",
            [list(interfaces), start - reach, end, start, reach.total_seconds()],
        )
        return {number: Counts(*sums) for number, *sums in cursor.fetchall()}


def history(interface: int, every_s: float, start: datetime, end: datetime, now: datetime) -> dict[str, Any]:
    """Up to about 500 points. Each has the means over the time that was counted, and the busiest poll."""
    hourly = end - start > _LONGEST_RAW or start < now - settings.KEEP_RAW
    unit_s = 3600 if hourly else every_s
    step_s = unit_s * -(-(end - start).total_seconds() / _MOST_POINTS // unit_s)
    peaks = "max(in_peak_bps), max(out_peak_bps)" if hourly else _PEAKS
    # Polls come a little early or late, so bins of one interval would hold none or two.
    moment = "ts" if step_s == every_s and not hourly else "date_bin(make_interval(secs => %(step)s), ts, 'epoch')"
    first = start - timedelta(hours=1) if hourly else start
    with connection.cursor() as cursor:
        cursor.execute(
            f"""SELECT {moment}, {peaks}, {_SUMS} FROM {HOURLY if hourly else RAW}
                WHERE interface_id = %(id)s AND ts > %(first)s AND ts <= %(end)s GROUP BY 1 ORDER BY 1""",
            {"id": interface, "step": float(step_s), "first": first, "end": end},
        )
        points = [_point(*row) for row in cursor.fetchall()]
    return {"step_s": step_s, "points": points}


def _point(time: datetime, in_peak: float, out_peak: float, seconds: float, *sums: float | None) -> dict[str, Any]:
    counted = {name: None if one is None else round(one) for name, one in zip(_SUMMED[1:], sums, strict=True)}
    rates = {f"{way}_bps": (counted[f"{way}_bytes"] or 0) * 8 / seconds for way in ("in", "out")}
    peaks = {"in_peak_bps": float(in_peak), "out_peak_bps": float(out_peak)}
    return {"time": time, "seconds": round(seconds, 3), **rates, **peaks, **counted}
