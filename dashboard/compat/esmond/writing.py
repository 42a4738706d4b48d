"""Turning written values into results. A run that comes in parts is not judged before it can be judged rightly."""

from dataclasses import dataclass, field
from datetime import datetime, timedelta

import msgspec
from django.db import transaction
from django.db.models import QuerySet

from alerts.grids.observe import NoValue, observe
from alerts.grids.state import grids_by_test
from dashboard.accounts.permissions import Denied
from dashboard.compat.archivers import kept, senders
from dashboard.compat.archivers.receiving import CLOCK_SLACK_S, receive
from dashboard.compat.esmond import registry, stored
from dashboard.compat.esmond.models import PartRun, Registration
from probes.centre.catalog import Catalog, current_catalog
from probes.centre.locks import Lock, hold
from probes.errors import MeshglassError
from probes.esmond.arrivals import arrival, is_enough, is_whole, kind_of, useful
from probes.esmond.events import NUMERIC, SHAPES, Values
from probes.esmond.values import value_of
from probes.pscheduler.arrival import Arrival
from probes.storage.read import BEGINNING
from probes.text import one_line

WAIT, KEEP = timedelta(seconds=60), timedelta(hours=1)
MOST_PART_RUNS, MOST_PART_BYTES = 10_000, 100_000
_MOST_STREAMS = 32


@dataclass
class Outcome:
    conflicts: int = 0
    problems: list[str] = field(default_factory=list)


class _Writer:
    """Use it in a transaction that holds the registration's row."""

    def __init__(self, row: Registration, catalog: Catalog, now: datetime, reporter: str | None) -> None:
        self.row, self.metadata, self.catalog, self.now, self.reporter = row, row.metadata, catalog, now, reporter
        self.series = registry.series_of(self.metadata, catalog, reporter)
        self.outcome = Outcome()
        self._arrivals: list[Arrival] = []
        self._parts: list[PartRun] = []
        self._room: int | None = None

    def add(self, runs: dict[int, Values], *, is_bulk: bool) -> None:
        parts = PartRun.objects.filter(registration=self.row, reporter=self.reporter or "", time__in=runs)
        begun = {part.time: part for part in parts.select_for_update()}
        known = stored.at(self.series[0] if self.series else None, self.row.streams, list(runs))
        for time, given in sorted(runs.items()):
            part = begun.get(time)
            before = msgspec.json.decode(part.values) if part else {}
            numbers = [name for name in given if SHAPES[name] in NUMERIC]
            if time in known and not (part and part.is_stored):
                self.outcome.conflicts += any(value_of(name, known[time]) is not None for name in numbers)
                continue
            self.outcome.conflicts += any(name in before for name in numbers)
            if new := {name: given[name] for name in useful(self.metadata) if name in given and name not in before}:
                # pScheduler's archiver sends each run in one request, with its URL.
                self._take(time, before | new, part, is_bulk, is_last=is_bulk and "pscheduler-run-href" in given)

    def _take(self, time: int, values: Values, part: PartRun | None, is_bulk: bool, *, is_last: bool) -> None:
        whole = is_last or is_whole(self.metadata, values)
        enough = is_enough(self.metadata, values)
        was_stored = bool(part and part.is_stored)
        one = arrival(self.metadata, time, values)
        ready = whole or (enough and (is_bulk or was_stored or self._can_be_judged(one, values)))
        if ready:
            if was_stored:
                stored.withdraw(self.series, self.row.streams, time)
            self._arrivals.append(one)
        if whole:
            if part:
                part.delete()
            return
        encoded = msgspec.json.encode(values)
        if len(encoded) <= MOST_PART_BYTES and (part or self._has_room()):
            part = part or PartRun(registration=self.row, reporter=self.reporter or "", time=time)
            part.values, part.changed, part.is_stored = encoded, self.now, ready
            part.due = self.now + WAIT if enough and not ready else None
            self._parts.append(part)
        elif not ready:
            raise Denied(429, "too many or too large parts of runs are waiting; send each run whole, with PUT")

    def _has_room(self) -> bool:
        if self._room is None:
            if PartRun.objects.count() >= MOST_PART_RUNS:
                _forget(PartRun.objects.filter(is_stored=True).exclude(registration=self.row))
            self._room = MOST_PART_RUNS - PartRun.objects.count()
        self._room -= 1
        return self._room >= 0

    def _can_be_judged(self, one: Arrival, values: Values) -> bool:
        """Whether every grid has its figure, and no part still to come would alter one."""
        if one.result.protocol == "udp" and one.result.lost is None:  # what arrived is the rate less the loss
            return False
        if "packet-trace-multi" in self.metadata.event_types and "packet-trace-multi" not in values:
            return False
        grids = (grid for info in self.series for grid in grids_by_test(self.catalog)[info.test])
        seen = (observe(grid, one.result) for grid in grids)
        return not any(isinstance(amount, NoValue) and amount.verdict == "failed" for amount in seen)

    def stop_waiting(self, part: PartRun) -> None:
        self._arrivals.append(arrival(self.metadata, part.time, msgspec.json.decode(part.values)))
        taken = stored.at(self.series[0] if self.series else None, self.row.streams, [part.time])
        PartRun.objects.filter(id=part.id).update(is_stored=not taken, due=None)

    def finish(self) -> Outcome:
        changing, identity = ["values", "changed", "is_stored", "due"], ["registration", "time", "reporter"]
        PartRun.objects.bulk_create(
            self._parts, 1000, update_conflicts=True, update_fields=changing, unique_fields=identity
        )
        if self._arrivals:
            counts = receive(self._arrivals, self.now, self.reporter)
            self.outcome.problems += (rejection.error for rejection in counts.rejected)
            streams = {kept.key_of(one, self.reporter) for one in self._arrivals} if counts.unmatched else set()
            if fresh := sorted(streams - set(self.row.streams)):
                streams_now = [*self.row.streams, *fresh][-_MOST_STREAMS:]
                Registration.objects.filter(id=self.row.id).update(streams=streams_now)
        return self.outcome


def _locked(key: str) -> Registration | None:
    hold(Lock.MESH, shared=True)
    return Registration.objects.select_for_update(no_key=True).filter(key=key).first()


def write(key: str, runs: dict[int, Values], now: datetime, reporter: str | None, *, is_bulk: bool) -> Outcome:
    """A run with a fault costs no other run."""
    timely = {
        time: one for time, one in runs.items() if BEGINNING.timestamp() <= time <= now.timestamp() + CLOCK_SLACK_S
    }
    with transaction.atomic():
        if (row := _locked(key)) is None:
            raise Denied(404, "no metadata was posted that has this key")
        registry.note_use(row, now)
        writer = _Writer(row, current_catalog(), now, reporter)
        sender = reporter or writer.metadata.sender or "unknown"
        if kind_of(writer.metadata) is None:
            test_type = one_line(writer.metadata.test_type or "unknown", 40)
            senders.note([senders.Word(sender, "ignored", test_type)] * len(runs), now)
            return Outcome()
        writer.add(timely, is_bulk=is_bulk)
        outcome = writer.finish()
        if untimely := sorted(runs.keys() - timely.keys()):
            problem = f"ts {untimely[0]} is in the future, or before {BEGINNING.year}; check the clocks"
            senders.note([senders.Word(sender, "rejected", "", problem)] * len(untimely), now)
            outcome.problems.append(problem)
    return outcome


def settle(now: datetime) -> None:
    """Store the runs whose other parts have not come, and forget old parts."""
    due = PartRun.objects.filter(due__lte=now)
    for key, reporter in due.values_list("registration__key", "reporter").distinct()[:1000]:
        with transaction.atomic():
            if (row := _locked(key)) is None:
                continue
            parts = due.filter(registration=row, reporter=reporter)
            try:
                writer = _Writer(row, current_catalog(), now, reporter or None)
            except MeshglassError:  # the mesh has changed, and the path is no longer this host's
                parts.delete()
                continue
            for part in parts:
                writer.stop_waiting(part)
            writer.finish()
    _forget(PartRun.objects.filter(changed__lt=now - KEEP, due=None))


def _forget(parts: QuerySet[PartRun]) -> None:
    """Except those being written to, so that two writers never wait for each other."""
    with transaction.atomic():
        PartRun.objects.filter(id__in=parts.select_for_update(skip_locked=True).values("id")).delete()
