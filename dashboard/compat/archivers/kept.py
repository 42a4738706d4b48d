"""Results that match no test: keeping them within bounds, and taking them in once the mesh has a place for them."""

import hashlib
from collections.abc import Sequence
from datetime import datetime, timedelta
from time import monotonic

import msgspec
from django.db import connection, transaction
from msgspec.structs import replace

from alerts.ingest import take_foreign, take_history
from dashboard.compat.archivers.matching import Match, match
from dashboard.compat.archivers.models import Unmatched
from probes.centre.catalog import Catalog, current_catalog
from probes.centre.locks import Lock, hold
from probes.pscheduler import traits
from probes.pscheduler.arrival import Arrival
from probes.storage.retention import pause_retention
from probes.storage.write import Entry

MOST_ROWS, MOST_BYTES, KEEP = 200_000, 200_000_000, timedelta(days=30)
_AT_ONCE = 2000
_TRIM_EVERY = 1000  # rows

decode = msgspec.json.Decoder(Arrival).decode


def _digest(*parts: object) -> str:
    return hashlib.sha256(msgspec.json.encode(parts, order="sorted")).hexdigest()[:20]


def stream_of(arrival: Arrival) -> str:
    """Everything that matching looks at."""
    result = arrival.result
    about = (result.kind, result.source, result.dest, result.ip_version, result.protocol)
    return _digest(about, arrival.source_names, arrival.dest_names, arrival.task, arrival.tool, arrival.settings)


def key_of(arrival: Arrival, reporter: str | None) -> str:
    """The `stream` of its row, which the esmond API reads it back by."""
    return _digest(stream_of(arrival), reporter)


def _group_of(arrival: Arrival) -> str:
    return _digest(arrival.result.kind, arrival.task, traits.family_asked(arrival), traits.traits_of(arrival))


def _revision(catalog: Catalog) -> int:
    return catalog.revision[0] if catalog.revision else 0


def own(found: Match, reporter: str | None) -> Match:
    """What a host's own token may fill."""
    series = [info for info in found.series if reporter in (None, info.source, info.dest)]
    refusal = f"the token of {reporter} may report only paths that start or end there"
    return Match(series, found.why_not or ("" if series else refusal))


def keep(
    arrivals: Sequence[tuple[Arrival, str]], catalog: Catalog, now: datetime, reporter: str | None, *, is_history: bool
) -> list[bool]:
    """Each comes with why it did not match. Says which were new."""
    if not arrivals:
        return []
    keys = [(key_of(arrival, reporter), arrival.result.time) for arrival, _ in arrivals]
    groups = {key[0]: arrival for key, (arrival, _) in zip(keys, arrivals, strict=True)}
    group_of = {stream: _group_of(arrival) for stream, arrival in groups.items()}
    blobs = [msgspec.json.encode(replace(x, result=replace(x.result, output=None))) for x, _ in arrivals]
    streams, times = map(list, zip(*keys, strict=True))
    columns = [streams, [group_of[stream] for stream in streams], times, blobs, [why for _, why in arrivals]]
    with connection.cursor() as cursor:
        cursor.execute(
            """INSERT INTO archivers_unmatched
                 (received, reporter, is_history, tried, stream, "group", time, arrival, why, size)
               SELECT %s::timestamptz, %s::text, %s::bool, %s::bigint, u.*, length(arrival)
               FROM unnest(%s::text[], %s::text[], %s::timestamptz[], %b::bytea[], %s::text[])
                 u(stream, family, at, arrival, why) ORDER BY at, stream
               ON CONFLICT DO NOTHING RETURNING id, stream, time""",
            [now, reporter, is_history, _revision(catalog), *columns],
        )
        added = {(stream, time): number for number, stream, time in cursor.fetchall()}
    if any(number % _TRIM_EVERY == 0 for number in added.values()):
        trim(now)
    return [added.pop(key, None) is not None for key in keys]


def trim(now: datetime) -> None:
    """Imported results go before live ones, since their source still has them. Then the first to have come."""
    with connection.cursor() as cursor:
        cursor.execute(
            """DELETE FROM archivers_unmatched WHERE id IN (
                 SELECT id FROM archivers_unmatched WHERE id IN (
                   SELECT id FROM (
                     SELECT id, received, count(*) OVER newer AS rows, sum(size) OVER newer AS bytes
                     FROM archivers_unmatched WINDOW newer AS (ORDER BY is_history, id DESC)) ranked
                   WHERE rows > %s OR bytes > %s OR received < %s)
                 FOR UPDATE SKIP LOCKED)""",
            [MOST_ROWS, MOST_BYTES, now - KEEP],
        )


def adopt(now: datetime, budget_s: float = 20) -> int:
    """Try the mesh in force on those that have not met it. Gives how many it took."""
    taken, deadline = 0, monotonic() + budget_s
    while monotonic() < deadline:
        with transaction.atomic():
            hold(Lock.MESH, shared=True)
            hold(Lock.UNMATCHED)
            catalog = current_catalog()
            revision = _revision(catalog)
            untried = Unmatched.objects.filter(tried__lt=revision) | Unmatched.objects.filter(tried__gt=revision)
            if not (rows := list(untried.order_by("time")[:_AT_ONCE])):
                break
            taken += _adopt(rows, catalog, now)
    return taken


def _adopt(rows: list[Unmatched], catalog: Catalog, now: datetime) -> int:
    samples = {row.stream: row for row in rows}
    found = {stream: own(match(decode(row.arrival), catalog), row.reporter) for stream, row in samples.items()}
    for stream, one in found.items():
        if not one.series:
            Unmatched.objects.filter(stream=stream).update(why=one.why_not, tried=_revision(catalog))
    taken = [row for row in rows if found[row.stream].series]
    entries: dict[bool, list[Entry]] = {True: [], False: []}
    for row in taken:
        result = decode(row.arrival).result
        entries[row.is_history] += (Entry(info, row.time.timestamp(), result) for info in found[row.stream].series)
    if taken:
        pause_retention("unmatched", now + timedelta(minutes=10))
        take_history(entries[True])
        take_foreign(entries[False], catalog, now)
        Unmatched.objects.filter(id__in=[row.id for row in taken]).delete()
    return len(taken)
