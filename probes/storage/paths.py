"""Changes of route and path MTU. Ingest notes which series received traces, and from when; this works through them."""

import time
from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta
from typing import NamedTuple

import msgspec
from django.db import connection, transaction

from probes.catalog import Catalog, SeriesInfo, current_catalog
from probes.locks import Lock
from probes.mesh.model import TraceSpec
from probes.pathwatch import Change, Route, Watch
from probes.results import Result
from probes.storage import read

_WARM_UP = 200  # traces replayed before a late one, to learn which hops are balanced
_PAGE = 5000
_SERIES_AT_ONCE = 20


class Changes(NamedTuple):
    series_id: int
    kind: str
    first: datetime
    last: datetime
    amount: int
    summary: str  # of the last


def catch_up(only: Sequence[int] | None = None, budget_s: float = 20) -> None:
    deadline = time.monotonic() + budget_s
    with connection.cursor() as cursor:
        chosen, parameters = ("", []) if only is None else ("WHERE series_id = ANY(%s::int[])", [list(only)])
        cursor.execute(f"SELECT series_id FROM trace_due {chosen} GROUP BY 1 ORDER BY min(since)", parameters)
        due = [series_id for (series_id,) in cursor.fetchall()]
    while due and time.monotonic() < deadline:
        catalog = current_catalog()
        with transaction.atomic(), connection.cursor() as cursor:
            for series_id in sorted(due[:_SERIES_AT_ONCE]):
                cursor.execute("SELECT pg_advisory_xact_lock(%s::int, %s::int)", [int(Lock.ROLLUP), series_id])
                cursor.execute(
                    """WITH taken AS (DELETE FROM trace_due WHERE series_id = %(id)s RETURNING since)
                       SELECT since, ts, memory FROM (SELECT min(since) AS since FROM taken) due
                       LEFT JOIN path_state ON series_id = %(id)s""",
                    {"id": series_id},
                )
                since, reached, memory = cursor.fetchall()[0]
                if since and (series := catalog.series.get(series_id)):
                    in_order = reached is not None and reached < since
                    _follow(catalog, series, since, msgspec.msgpack.decode(memory, type=Watch) if in_order else None)
        due = due[_SERIES_AT_ONCE:]


def _traces(series: SeriesInfo, since: datetime) -> Iterator[tuple[datetime, Result]]:
    while True:
        with connection.cursor() as cursor:
            cursor.execute(
                "SELECT ts, body FROM trace WHERE series_id = %s AND ts >= %s ORDER BY ts LIMIT %s",
                [series.id, since, _PAGE],
            )
            rows = cursor.fetchall()
        yield from ((moment, msgspec.json.decode(body, type=Result)) for moment, body in rows)
        if len(rows) < _PAGE:
            return
        since = rows[-1][0] + timedelta(microseconds=1)


def _follow(catalog: Catalog, series: SeriesInfo, since: datetime, watch: Watch | None) -> None:
    """With no `watch`, everything from `since` is worked out again."""
    test = catalog.mesh.tests.get(series.test)
    flows_vary = test is not None and isinstance(test.spec, TraceSpec) and test.spec.tool == "tracepath"
    again, void = watch is None, []
    if watch is None:
        watch = Watch()
        for entry in read.between([series], read.BEGINNING, since - timedelta(microseconds=1), _WARM_UP):
            watch.see(entry.result.time or since, entry.result, flows_vary)

    changes: list[Change] = []
    withdrawn: set[datetime] = set()
    moment = None
    for moment, result in _traces(series, since):
        found, balanced = watch.see(moment, result, flows_vary)
        changes += found
        withdrawn.update(balanced)
        if again:  # changes whose traces have expired cannot be found again, so they stay
            void.append(moment)
    if moment is None:
        return
    with connection.cursor() as cursor:
        if void:
            cursor.execute("DELETE FROM path_change WHERE series_id = %s AND ts = ANY(%s)", [series.id, void])
        if changes:
            cursor.executemany(
                "INSERT INTO path_change VALUES (%s, %s, %s, %s, %s, %s) ON CONFLICT DO NOTHING",
                [(c.after.time, series.id, c.kind, c.summary, _json(c.before), _json(c.after)) for c in changes],
            )
        if withdrawn:
            cursor.execute(
                "DELETE FROM path_change WHERE series_id = %s AND kind = 'route' AND ts = ANY(%s)",
                [series.id, list(withdrawn)],
            )
        addresses = [address for hop in watch.last.hops for address in hop] if watch.last else []
        cursor.execute(
            """INSERT INTO path_state VALUES (%s, %s, %s, %s::text[]) ON CONFLICT (series_id)
               DO UPDATE SET ts = excluded.ts, memory = excluded.memory, addresses = excluded.addresses""",
            [moment, series.id, msgspec.msgpack.encode(watch), addresses],
        )


def _json(route: Route) -> str:
    return msgspec.json.encode(route).decode()


def between(series_ids: Sequence[int], start: datetime, end: datetime, grain: timedelta) -> list[Changes]:
    """Merged to one of each kind for each `grain`."""
    with connection.cursor() as cursor:
        cursor.execute(
            """SELECT series_id, kind, min(ts), max(ts), count(*), (array_agg(summary ORDER BY ts DESC))[1]
               FROM path_change WHERE series_id = ANY(%s::int[]) AND ts >= %s AND ts < %s
               GROUP BY series_id, kind, date_bin(%s::interval, ts, 'epoch')""",
            [list(series_ids), start, end, f"{grain.total_seconds()} s"],
        )
        return list(map(Changes._make, cursor.fetchall()))


def change_near(series_id: int, moment: datetime, slack: timedelta) -> tuple[Route, Route] | None:
    """The routes before and after the change nearest to that time."""
    with connection.cursor() as cursor:
        cursor.execute(
            """SELECT before, after FROM path_change WHERE series_id = %s AND ts BETWEEN %s AND %s
               ORDER BY abs(extract(epoch FROM ts - %s)), kind DESC LIMIT 1""",
            [series_id, moment - slack, moment + slack, moment],
        )
        row = cursor.fetchone()
    return (msgspec.json.decode(row[0], type=Route), msgspec.json.decode(row[1], type=Route)) if row else None


def crossing(addresses: Sequence[str], since: datetime, most: int) -> dict[int, list[str]]:
    """The series whose newest trace shows one of the addresses, with all that it shows."""
    with connection.cursor() as cursor:
        cursor.execute(
            "SELECT series_id, addresses FROM path_state WHERE addresses && %s::text[] AND ts > %s LIMIT %s",
            [list(addresses), since, most],
        )
        return dict(cursor.fetchall())
