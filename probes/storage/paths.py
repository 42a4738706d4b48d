"""Changes of route and path MTU. Ingest notes which series received traces, and from when; this works through them."""

import time
from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta
from typing import NamedTuple

import msgspec
from django.db import connection, transaction

from probes.centre.catalog import Catalog, SeriesInfo, current_catalog
from probes.centre.locks import Lock
from probes.mesh.model import TraceSpec
from probes.pathwatch import Change, Route, Watch
from probes.results import Result
from probes.storage import read
from probes.storage.arrays import array_parameter

_WARM_UP = 200  # traces replayed before a late one, to learn which hops are balanced
_FIRST_PAGE, _PAGE = 20, 5000
_SERIES_AT_ONCE = 200

Page = list[tuple[datetime, str]]  # of one series: times, and traces as JSON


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
    for first in range(0, len(due), _SERIES_AT_ONCE):
        if time.monotonic() >= deadline:
            return
        _catch_up(sorted(due[first : first + _SERIES_AT_ONCE]), deadline)


@transaction.atomic
def _catch_up(ids: list[int], deadline: float) -> None:
    """A few statements for them all, since a large mesh has hundreds of traces a second."""
    catalog, wanted = current_catalog(), array_parameter(ids, "int")
    with connection.cursor() as cursor:
        cursor.execute(
            "SELECT pg_advisory_xact_lock(%s::int, id) FROM unnest(%s::int[]) id", [int(Lock.ROLLUP), wanted]
        )
        cursor.execute(
            """WITH taken AS (DELETE FROM trace_due WHERE series_id = ANY(%s::int[]) RETURNING series_id, since)
               SELECT series_id, since, CASE WHEN ts < since THEN memory END
               FROM (SELECT series_id, min(since) AS since FROM taken GROUP BY 1) due
               LEFT JOIN path_state USING (series_id) ORDER BY since""",
            [wanted],
        )
        due = [row for row in cursor.fetchall() if row[0] in catalog.series]
        pages, states = _first_pages({series_id: since for series_id, since, _ in due}), []
        fresh = _without_past({series_id: since for series_id, since, memory in due if not memory})
        for series_id, since, memory in due:
            if time.monotonic() >= deadline:
                cursor.execute("INSERT INTO trace_due (since, series_id) VALUES (%s, %s)", [since, series_id])
            elif page := pages.get(series_id):
                watch = msgspec.msgpack.decode(memory, type=Watch) if memory else None
                watch = Watch() if series_id in fresh else watch
                moment, watch = _follow(catalog, catalog.series[series_id], page, watch)
                addresses = [address for hop in watch.last.hops for address in hop] if watch.last else []
                states.append((moment, series_id, msgspec.msgpack.encode(watch), addresses))
        cursor.execute(
            """INSERT INTO path_state SELECT (x ->> 0)::timestamptz, (x ->> 1)::int, decode(x ->> 2, 'base64'),
                 ARRAY(SELECT jsonb_array_elements_text(x -> 3)) FROM jsonb_array_elements(%s::jsonb) x
               ON CONFLICT (series_id)
               DO UPDATE SET ts = excluded.ts, memory = excluded.memory, addresses = excluded.addresses""",
            [msgspec.json.encode(states).decode()],
        )


def _without_past(since: dict[int, datetime]) -> set[int]:
    """Those with no earlier trace to learn from, and no change to work out again. In a new mesh, that is all."""
    if not since:
        return set()
    with connection.cursor() as cursor:
        cursor.execute(
            """SELECT id FROM unnest(%s::int[], %s::timestamptz[]) due(id, since)
               LEFT JOIN LATERAL (SELECT ts FROM trace WHERE series_id = id AND ts < since LIMIT 1) earlier ON true
               LEFT JOIN LATERAL (SELECT ts FROM path_change WHERE series_id = id LIMIT 1) changed ON true
               WHERE earlier.ts IS NULL AND changed.ts IS NULL""",
            [list(since), list(since.values())],
        )
        return {series_id for (series_id,) in cursor.fetchall()}


def _first_pages(since: dict[int, datetime]) -> dict[int, Page]:
    pages: dict[int, Page] = {}
    if since:
        with connection.cursor() as cursor:
            cursor.execute(
                f"""SELECT id, ts, body FROM unnest(%s::int[], %s::timestamptz[]) due(id, since), LATERAL (
                      SELECT ts, body FROM trace WHERE series_id = due.id AND ts >= due.since
                      AND ts >= '{min(since.values())}' ORDER BY ts LIMIT {_FIRST_PAGE}) found ORDER BY id, ts""",
                [list(since), list(since.values())],
            )
            for series_id, moment, body in cursor.fetchall():
                pages.setdefault(series_id, []).append((moment, body))
    return pages


def _traces(series: SeriesInfo, page: Page) -> Iterator[tuple[datetime, Result]]:
    """Those of its first page, and all after them."""
    full = _FIRST_PAGE
    while True:
        yield from ((moment, msgspec.json.decode(body, type=Result)) for moment, body in page)
        if len(page) < full:
            return
        with connection.cursor() as cursor:
            cursor.execute(
                "SELECT ts, body FROM trace WHERE series_id = %s AND ts > %s ORDER BY ts LIMIT %s",
                [series.id, page[-1][0], _PAGE],
            )
            page, full = cursor.fetchall(), _PAGE


def _follow(catalog: Catalog, series: SeriesInfo, page: Page, watch: Watch | None) -> tuple[datetime, Watch]:
    """How far it got. With no `watch`, everything from the start of the page is worked out again."""
    since = moment = page[0][0]
    test = catalog.mesh.tests.get(series.test)
    flows_vary = test is not None and isinstance(test.spec, TraceSpec) and test.spec.tool == "tracepath"
    again, void = watch is None, []
    if watch is None:
        watch = Watch()
        for entry in read.between([series], read.BEGINNING, since - timedelta(microseconds=1), _WARM_UP):
            watch.see(entry.result.time or since, entry.result, flows_vary)

    changes: list[Change] = []
    withdrawn: set[datetime] = set()
    for moment, result in _traces(series, page):
        found, balanced = watch.see(moment, result, flows_vary)
        changes += found
        withdrawn.update(balanced)
        if again:  # changes whose traces have expired cannot be found again, so they stay
            void.append(moment)
    if not (void or changes or withdrawn):
        return moment, watch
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
    return moment, watch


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
