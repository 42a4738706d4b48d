"""Failed runs with their reasons, and loss during a host's own test, tallied by the hour as results are stored."""

from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import NamedTuple

from django.db import connection

# Reasons that differ only in numbers, such as ports, share a row. One order of rows, so that uploads cannot deadlock.
TALLY = """, tallied AS (INSERT INTO mishap AS old (ts, series_id, kind, likeness, first, last, amount, detail)
    SELECT date_bin('1 hour', ts, 'epoch'), series_id, kind,
           hashtext(CASE kind WHEN 'failed' THEN translate(detail, '0123456789', '') ELSE detail END),
           min(ts), max(ts), sum(amount), max(detail)
    FROM (SELECT ts, series_id, 'failed' AS kind, error AS detail, 1 AS amount FROM new WHERE error IS NOT NULL
          UNION ALL SELECT ts, series_id, 'own_test', own_test_host, lost FROM new
                    WHERE own_test_host IS NOT NULL AND lost > 0) found
    GROUP BY 1, 2, 3, 4 ORDER BY 2, 1, 3, 4
    ON CONFLICT (series_id, ts, kind, likeness) DO UPDATE
    SET first = least(old.first, excluded.first), last = greatest(old.last, excluded.last),
        amount = old.amount + excluded.amount)"""


class Mishap(NamedTuple):
    series_id: int
    kind: str  # "failed" or "own_test"
    first: datetime
    last: datetime
    amount: int  # runs that failed, or packets lost
    detail: str  # the reason, or the host that ran the test


def between(series_ids: Sequence[int], start: datetime, end: datetime, grain: timedelta) -> list[Mishap]:
    """Merged to one for each reason and `grain`. An hour that the range cuts is counted whole."""
    with connection.cursor() as cursor:
        cursor.execute(
            """SELECT series_id, kind, min(first), max(last), sum(amount)::bigint, max(detail) FROM mishap
               WHERE series_id = ANY(%(ids)s::int[]) AND ts > %(start)s - interval '1 hour' AND ts < %(end)s
                 AND last >= %(start)s AND first < %(end)s
               GROUP BY series_id, kind, likeness, date_bin(%(grain)s::interval, ts, 'epoch')
               ORDER BY series_id, kind, likeness, 3""",
            {"ids": list(series_ids), "start": start, "end": end, "grain": f"{grain.total_seconds()} s"},
        )
        return list(map(Mishap._make, cursor.fetchall()))
