"""MaDDash's events. Every current or upcoming maintenance window is one, and one that changes status is a window."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import UTC, datetime
from itertools import islice
from typing import Annotated, Any

import msgspec
from django.db import connection
from django.db.models import Q
from msgspec import Meta, Struct
from msgspec.structs import replace

from alerts.grids.cells import NotFound
from alerts.maintenance import changes
from alerts.maintenance.history import occurrences_of, versions_of
from alerts.maintenance.models import Version, Window
from alerts.maintenance.schedule import FOREVER
from alerts.maintenance.selection import Selection
from alerts.maintenance.wish import LONGEST, LONGEST_REASON, read_reason
from dashboard.compat.maddash.covering import wishes_for
from dashboard.compat.maddash.filters import Filters
from dashboard.compat.maddash.layout import ROOT, Check, Layout
from dashboard.compat.maddash.models import Event
from probes.centre.catalog import SeriesInfo
from probes.errors import MeshglassError

MOST_WINDOWS = 20  # for one event
MOST_NOTES = 1000
_NO_END = -1
_TEXT = r"^[^\x00]*\Z"  # as PostgreSQL takes it

Time = Annotated[int, Meta(ge=_NO_END, le=int(FOREVER))]


class NewEvent(Struct, frozen=True, rename="camel"):
    check_filters: Filters
    name: Annotated[str, Meta(max_length=LONGEST_REASON, pattern=_TEXT)]
    description: Annotated[str, Meta(max_length=2000, pattern=_TEXT)]
    start_time: Time
    end_time: Time | None = None
    change_status: bool = False


@dataclass
class Listed:
    id: int
    name: str
    description: str
    start: int
    end: int
    windows: dict[int, Selection] = field(default_factory=dict)
    filters: Filters = field(default_factory=Filters)  # of a note, which has no windows

    def reply(self) -> dict[str, Any]:
        words = {"uri": f"{ROOT}/events/{self.id}", "name": self.name, "description": self.description}
        return words | {"startTime": self.start, "endTime": self.end, "changeStatus": bool(self.windows)}

    def cells(self, layout: Layout) -> dict[str, set[SeriesInfo]]:
        """By our grid."""
        if not self.windows:
            return self.filters.cells(layout)
        catalog, cells = layout.catalog, defaultdict[str, set[SeriesInfo]](set)
        for selection in self.windows.values():
            covered = selection.series(catalog)
            for grid in catalog.mesh.grids.values():
                if selection.on_grid(grid.name):
                    cells[grid.name].update(catalog.series[key] for key in covered.get(grid.test, ()))
        return cells

    def checks(self, layout: Layout) -> Iterator[Check]:
        cells = self.cells(layout)
        return (check for check in self.filters.checks(layout) if check.series in cells[check.band.grid.name])

    def touches(self, cells: dict[str, set[SeriesInfo]], layout: Layout) -> bool:
        return any(not own.isdisjoint(cells.get(grid, ())) for grid, own in self.cells(layout).items())


def _open_windows(now: float) -> list[list[Version]]:
    return versions_of(Window.objects.filter(finishes__gt=datetime.fromtimestamp(now, UTC)))


def _notes(now: float) -> Q:
    return Q(windows=[]) & (Q(end__isnull=True) | Q(end__gt=now))


def events(now: float) -> dict[int, Listed]:
    """Those that are not over. A window that repeats is shown as its current or next occurrence."""
    windows, listed = _open_windows(now), dict[int, Listed]()
    stored = Event.objects.filter(_notes(now) | Q(windows__overlap=[versions[0].window_id for versions in windows]))
    owners = {window: event for event in stored for window in event.windows}
    for versions in windows:
        for one in islice(occurrences_of(versions, now), 1):
            shown = Listed(one.id, one.reason, f"Maintenance of {one.selection}", int(one.start), int(one.end))
            if event := owners.get(one.id):
                shown.id, shown.description = event.id, event.description
                shown.name = event.name if one.reason == versions[0].reason else one.reason
                shown.start = event.start if versions[-1].schedule.start == versions[0].schedule.start else shown.start
            listed.setdefault(shown.id, shown).windows[one.id] = one.selection
    for note in stored:
        if not note.windows:
            filters = msgspec.json.decode(note.filters, type=Filters)
            listed[note.id] = Listed(note.id, note.name, note.description, note.start, note.end or _NO_END, {}, filters)
    return dict(sorted(listed.items()))


def find(number: int, now: float) -> Listed:
    if (event := events(now).get(number)) is None:
        raise NotFound(f"there is no event {number}; it may be over")
    return event


def create(new: NewEvent, by: str, layout: Layout, now: float) -> tuple[Event, list[Version]]:
    """Call it in a transaction."""
    reason, end = read_reason(new.name), None if new.end_time == _NO_END else new.end_time
    if end is not None and end <= max(now, new.start_time):
        raise MeshglassError("endTime must be after startTime, and still to come")
    if not any(new.check_filters.checks(layout)):
        raise MeshglassError("no check matches checkFilters, so no event was made. Rows and columns go by their ids")
    still_open = [versions[0].window_id for versions in _open_windows(now)]
    Event.objects.exclude(_notes(now) | Q(windows__overlap=still_open)).delete()
    made = _make_windows(new, reason, end, by, layout, now) if new.change_status else []
    if not made and Event.objects.filter(windows=[]).count() >= MOST_NOTES:
        raise MeshglassError(f"there are already {MOST_NOTES:,} events that change no status, which is the limit")
    event = Event.objects.create(
        id=made[0].window_id if made else _spare_window_number(),
        name=new.name,
        description=new.description,
        start=new.start_time,
        end=end,
        filters=msgspec.json.encode(new.check_filters).decode(),
        windows=[version.window_id for version in made],
    )
    return event, made


def _make_windows(new: NewEvent, reason: str, end: int | None, by: str, layout: Layout, now: float) -> list[Version]:
    wishes = list(islice(wishes_for(new.check_filters, layout), MOST_WINDOWS + 1))
    if len(wishes) > MOST_WINDOWS:
        raise MeshglassError(f"those checks would take over {MOST_WINDOWS} maintenance windows; make an event a grid")
    start = max(int(now), new.start_time)
    first, last = (
        datetime.fromtimestamp(at, UTC).isoformat() for at in (start, end or start + LONGEST.total_seconds())
    )
    made = []
    for wish in wishes:
        made.append(changes.create(replace(wish, reason=reason, start=first, end=last), by, layout.catalog)[-1])
        changes.store(made[-1])
    return made


def _spare_window_number() -> int:
    with connection.cursor() as cursor:
        cursor.execute("SELECT nextval(pg_get_serial_sequence('maintenance_window', 'id'))")
        return int(cursor.fetchall()[0][0])


def delete(event: Listed, by: str) -> list[Version]:
    """Call it in a transaction."""
    cancelled = [changes.cancel(window, by)[-1] for window in event.windows]
    for version in cancelled:
        changes.store(version)
    Event.objects.filter(pk=event.id).delete()
    return cancelled
