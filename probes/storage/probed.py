"""What a path's light tests said shortly before given moments. Each function is one query, however many are asked."""

from collections.abc import Collection
from typing import Any, NamedTuple

from django.db import connection

from probes.predict.basis import Probed
from probes.storage.arrays import array_parameter

POOLED_RESULTS = 60  # for loss
_TIMED_RESULTS = 5  # for delay, which a reroute changes at once
_FRESH_RESULTS = 3  # as for a cell

_ASKED = "unnest(%s::int[], %s::float8[], %s::float8[]) WITH ORDINALITY asked(id, at, every, n)"
_BEFORE = "series_id = asked.id AND ts <= to_timestamp(at) AND ts >= to_timestamp(at - {} * every)"


class Ask(NamedTuple):
    series_id: int
    time: float
    every_s: float
    test: str


def _rows(asks: Collection[Ask], query: str) -> list[tuple[Ask, list[Any]]]:
    if not (ordered := list(asks)):
        return []
    ids, times, intervals, _ = zip(*ordered, strict=True)
    with connection.cursor() as cursor:
        cursor.execute(query, list(map(array_parameter, (ids, times, intervals), ("int", "float8", "float8"))))
        return [(ordered[n - 1], row) for n, *row in cursor.fetchall()]


def pooled(asks: Collection[Ask]) -> dict[Ask, Probed]:
    """Nothing for a series that had gone stale. Loss during a host's own throughput test is left out."""
    query = f"""SELECT n, p.* FROM {_ASKED}, LATERAL (
          SELECT count(*), sum(sent), sum(lost), max(lost),
            percentile_cont(0.5) WITHIN GROUP (ORDER BY delay) FILTER (WHERE age <= {_TIMED_RESULTS})
          FROM (SELECT ts, sent, lost, coalesce(d_median, d_mean, d_min) AS delay,
                  row_number() OVER (ORDER BY ts DESC) AS age
                FROM latency WHERE {_BEFORE.format(POOLED_RESULTS)}
                  AND sent > 0 AND lost IS NOT NULL AND own_test_host IS NULL) r
          HAVING max(ts) >= to_timestamp(at - {_FRESH_RESULTS} * every)) p"""
    return {ask: Probed(ask.test, *row) for ask, row in _rows(asks, query)}


def path_mtus(asks: Collection[Ask]) -> dict[Ask, int]:
    query = f"""SELECT n, t.* FROM {_ASKED}, LATERAL (
          SELECT (body ->> 'path_mtu')::int FROM trace
          WHERE {_BEFORE.format(_FRESH_RESULTS)} AND body ->> 'path_mtu' IS NOT NULL ORDER BY ts DESC LIMIT 1) t"""
    return {ask: mtu for ask, (mtu,) in _rows(asks, query)}
