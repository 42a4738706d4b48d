"""The centre's side of `meshglass import`."""

from datetime import datetime, timedelta
from functools import lru_cache

import msgspec
from django.db import DataError, connection, transaction
from django.db.models import Max
from msgspec.structs import astuple, replace

from alerts.ingest import take_history
from dashboard.compat.archivers.models import Bookmark
from dashboard.compat.archivers.receiving import flaw_in, receive
from probes.centre.catalog import Catalog, SeriesInfo, current_catalog
from probes.centre.locks import Lock, hold
from probes.errors import MeshglassError
from probes.history.records import Batch, Figures, Rollup, SeriesName, Tally
from probes.models import MeshRevision, Series
from probes.pscheduler.arrival import Arrival
from probes.results import Result
from probes.storage.read import BEGINNING
from probes.storage.retention import pause_retention, resume_retention
from probes.storage.rollups import DAILY, HOURLY
from probes.storage.uptime import SPAN_COLUMNS
from probes.storage.write import Entry

PERIODS = {"hour": (HOURLY, 3600), "day": (DAILY, 86400)}
_PATIENCE = timedelta(days=7)  # for an interrupted import to be taken up again


def name_of(info: SeriesInfo) -> SeriesName:
    return SeriesName(info.test, info.kind, info.source, info.dest, info.ip_version)


@lru_cache(maxsize=1)
def _by_name(catalog: Catalog) -> dict[tuple[object, ...], SeriesInfo]:
    return {astuple(name_of(info)): info for info in catalog.series.values()}


def positions(job: str, now: datetime) -> dict[str, int]:
    """None once retention has gone on, since it may have dropped half of an hour. The import then starts afresh."""
    expire(now)
    return dict(Bookmark.objects.filter(job=job).values_list("part", "position"))


def expire(now: datetime) -> None:
    idle = Bookmark.objects.values("job").annotate(last=Max("moved")).filter(last__lt=now - _PATIENCE)
    Bookmark.objects.filter(job__in=idle.values("job")).delete()


def end(job: str) -> bool:
    Bookmark.objects.filter(job=job).delete()
    return resume_retention(job)


def take(job: str, batch: Batch, author: str, now: datetime) -> Tally:
    _add_series(batch.series, author, now)
    tally = Tally()
    try:
        with transaction.atomic():
            hold(Lock.MESH, shared=True)
            if batch.rollups:
                hold(Lock.ROLLUP)
            pause_retention(job, now + _PATIENCE)
            catalog = current_catalog()
            strangers = _take_results(batch.results, catalog, now, tally)
            counts = receive([*batch.arrivals, *strangers], now, is_history=True)
            tally.add(Tally(counts.stored, counts.duplicates, counts.unmatched))
            for rejection in counts.rejected:
                tally.reject(rejection.error)
            _take_rollups(batch.rollups, catalog, now, tally)
            Bookmark.objects.bulk_create(
                [Bookmark(job=job, part=part, position=at, moved=now) for part, at in batch.positions.items()],
                update_conflicts=True,
                update_fields=["position", "moved"],
                unique_fields=["job", "part"],
            )
    except DataError as error:
        raise MeshglassError(f"a value cannot be stored: {str(error).splitlines()[0]}") from error
    return tally


def _add_series(names: list[SeriesName], author: str, now: datetime) -> None:
    """Those that the mesh lacks are inactive until a mesh names them. Only a new revision makes them known."""
    if all(astuple(name) in _by_name(current_catalog()) for name in names):
        return
    with transaction.atomic():
        hold(Lock.MESH)
        catalog, newest = current_catalog(), MeshRevision.objects.order_by("id").last()
        missing = (name for name in dict.fromkeys(names) if astuple(name) not in _by_name(catalog))
        Series.objects.bulk_create(Series(active=False, **msgspec.structs.asdict(name)) for name in missing)
        MeshRevision.objects.create(
            applied=now,
            text=newest.text if newest else "",
            mesh_json=msgspec.json.encode(catalog.mesh).decode(),
            author=author,
            origin="restore",
            note="import the history of other tests",
        )


def _take_results(results: list[Result], catalog: Catalog, now: datetime, tally: Tally) -> list[Arrival]:
    """Gives those that name no series, to be matched as perfSONAR's are."""
    entries, strangers, exact = [], [], _by_name(catalog)
    for result in results:
        test, source, dest = result.test or "", result.source or "", result.dest or ""
        info = exact.get((test, result.kind, source, dest, result.ip_version))
        info = info or catalog.find(test, source, dest, result.ip_version)
        if info is None:
            strangers.append(Arrival(result, task=result.test))
        elif problem := flaw_in(result if result.kind == info.kind else replace(result, kind=info.kind), now):
            tally.reject(problem)
        elif result.kind not in (None, info.kind) or result.time is None:
            tally.reject(f"test {info.test} is of kind {info.kind}, not {result.kind}")
        else:
            entries.append(Entry(info, result.time.timestamp(), result))
    stored = len(take_history(entries))
    tally.add(Tally(stored, len(entries) - stored))
    return strangers


def _take_rollups(rollups: list[Rollup], catalog: Catalog, now: datetime, tally: Tally) -> None:
    """As in the rollup job, a row is never replaced by one made from fewer results."""
    rows: dict[str, dict[tuple[int, datetime], dict[str, object]]] = {HOURLY: {}, DAILY: {}}
    for one in rollups:
        table, length_s = PERIODS[one.period]
        if (info := _by_name(catalog).get(astuple(one.of))) is None:
            tally.reject(f"a rollup of test {one.of.test} is of a series that the dump does not list")
        elif one.time.timestamp() % length_s or not BEGINNING <= one.time <= now + timedelta(days=1):
            tally.reject(f"a rollup's time is not the start of a past {one.period}")
        else:
            key = {"series_id": info.id, "ts": one.time}
            rows[table][info.id, one.time] = key | msgspec.structs.asdict(one.figures)
    with connection.cursor() as cursor:
        for table in filter(rows.get, rows):
            columns = (name for name in Figures.__struct_fields__ if table == DAILY or name not in SPAN_COLUMNS)
            updates = ", ".join(f"{name} = excluded.{name}" for name in columns)
            cursor.execute(
                f"""INSERT INTO {table} AS old SELECT * FROM json_populate_recordset(NULL::{table}, %s::json)
                    ON CONFLICT (series_id, ts) DO UPDATE SET {updates} WHERE excluded.results > old.results""",
                [msgspec.json.encode(list(rows[table].values())).decode()],
            )
            tally.rollups += cursor.rowcount
