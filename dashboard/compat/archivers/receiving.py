"""Taking in results that perfSONAR measured."""

from collections.abc import Sequence
from datetime import datetime

import msgspec
from django.db import transaction
from msgspec import Struct

from alerts.ingest import Rejection, take_foreign, take_history
from dashboard.compat.archivers import kept, senders
from dashboard.compat.archivers.matching import Match, hosts_at, match
from probes.centre.catalog import Catalog, current_catalog
from probes.centre.locks import Lock, hold
from probes.pscheduler.arrival import Arrival
from probes.pscheduler.traits import ends_of
from probes.results import Result, contradiction
from probes.storage.read import BEGINNING
from probes.storage.write import Entry
from probes.text import one_line

CLOCK_SLACK_S = 300
_LONGEST_NAME = 2048


class Counts(Struct):
    stored: int = 0
    duplicates: int = 0
    unmatched: int = 0
    rejected: list[Rejection] = []


def receive(
    arrivals: Sequence[Arrival], now: datetime, reporter: str | None = None, *, is_history: bool = False
) -> Counts:
    """Store and judge in one transaction. `reporter` is the host to whose paths the sender's token is limited.

    History is stored and not judged, and is no sign of life from its sender.
    """
    problems = {index: why for index, arrival in enumerate(arrivals) if (why := _flaw(arrival, now))}
    outcomes: dict[int, senders.Outcome] = {}
    with transaction.atomic():
        hold(Lock.MESH, shared=True)
        catalog = current_catalog()
        matches: dict[str, Match] = {}
        entries: dict[int, list[Entry]] = {}
        strays: dict[int, tuple[Arrival, str]] = {}
        for index, arrival in enumerate(arrivals):
            if index in problems or (time := arrival.result.time) is None:
                continue
            if (stream := kept.stream_of(arrival)) not in matches:
                matches[stream] = kept.own(match(arrival, catalog), reporter)
            if (found := matches[stream]).series:
                entries[index] = [Entry(info, time.timestamp(), arrival.result) for info in found.series]
            elif reporter and is_between_others(arrival, reporter, catalog):
                problems[index] = kept.own(Match([]), reporter).why_not
            else:
                strays[index] = arrival, one_line(found.why_not, 500)

        offered = [entry for some in entries.values() for entry in some]
        new = take_history(offered) if is_history else take_foreign(offered, catalog, now)
        fresh = {(entry.series.id, entry.time) for entry in new}
        for index, some in entries.items():
            keys = {(entry.series.id, entry.time) for entry in some}
            outcomes[index] = "stored" if keys & fresh else "duplicate"
            fresh -= keys
        added = kept.keep(list(strays.values()), catalog, now, reporter, is_history=is_history)
        outcomes |= {index: "unmatched" if is_new else "duplicate" for index, is_new in zip(strays, added, strict=True)}
        if not is_history:
            names = (reporter or arrival.sender or arrival.result.source or "unknown" for arrival in arrivals)
            words = (senders.Word(x, outcomes.get(i, "rejected"), "", problems.get(i, "")) for i, x in enumerate(names))
            senders.note(words, now)
    ends = list(outcomes.values())
    rejected = [Rejection(index, problems[index]) for index in sorted(problems)]
    return Counts(ends.count("stored"), ends.count("duplicate"), ends.count("unmatched"), rejected)


def flaw_in(result: Result, now: datetime) -> str | None:
    if not (result.kind and result.source and result.dest and result.time):
        return "a result needs kind, source, dest and time"
    if (ahead_s := (result.time - now).total_seconds()) > CLOCK_SLACK_S:
        return f"its time is {ahead_s:.0f} s in the future; check the clocks"
    if result.time < BEGINNING:
        return f"its time is before {BEGINNING.year}; check the clock"
    return contradiction(result, result.kind) or _unstorable(result)


def _flaw(arrival: Arrival, now: datetime) -> str | None:
    names = (arrival.result.source, arrival.result.dest, arrival.task, *arrival.source_names, *arrival.dest_names)
    if any(name and (len(name) > _LONGEST_NAME or not name.isprintable()) for name in names):
        return "a name is too long, or holds a control character"
    return flaw_in(arrival.result, now) or _unstorable((arrival.settings, arrival.tool, arrival.test_type))


def _unstorable(value: object) -> str | None:
    """Found here, since one value that the database refused would cost the whole batch."""
    try:
        text = msgspec.json.encode(value)
    except UnicodeError:
        return "it holds text that is not Unicode"
    return "it holds a NUL character" if b"\\u0000" in text.replace(b"\\\\", b"") else None


def is_between_others(arrival: Arrival, reporter: str, catalog: Catalog) -> bool:
    """An end that no host has may yet turn out to be the reporter's other address."""
    ends = [hosts_at(end, catalog) for end in ends_of(arrival)]
    return reporter not in catalog.mesh.hosts or all(hosts and reporter not in hosts for hosts in ends)
