"""Making and changing windows. A change is a new version, which holds from now on.

Each function gives the window's versions with the new one last and unsaved; `store` it in the same transaction.
"""

import time
from datetime import UTC, datetime

import msgspec
from django.db import connection
from msgspec import Struct

from alerts.grids.cells import NotFound
from alerts.maintenance.history import versions_of
from alerts.maintenance.models import Version, Window
from alerts.maintenance.schedule import Schedule, Span
from alerts.maintenance.selection import Selection
from alerts.maintenance.wish import LONGEST, Wish, read_duration, read_reason, read_schedule, read_selection, read_time
from probes.centre.catalog import Catalog
from probes.errors import MeshglassError

MOST_OPEN = 1000  # windows that are current or upcoming
_MOST_EXCEPTIONS = 100

Action = Version.Action
History = list[Version]  # of one window, oldest first


class Extension(Struct, frozen=True, forbid_unknown_fields=True):
    by: str | None = None
    end: str | None = None


def find(number: int) -> History:
    for versions in versions_of(Window.objects.filter(pk=min(number, 2**62))):
        return versions
    raise NotFound(f"there is no maintenance window {number}")


def _take_turn() -> int:
    """The time, in whole seconds. Versions must commit in the order of their ids, for readers watch the newest."""
    with connection.cursor() as cursor:
        cursor.execute("LOCK maintenance_version IN SHARE ROW EXCLUSIVE MODE")
    return int(time.time())


def _open(number: int) -> tuple[History, int]:
    now, versions = _take_turn(), find(number)
    now = max(now, int(versions[-1].made.timestamp()))  # another web server's clock may be ahead
    if versions[-1].window.finishes.timestamp() <= now:
        how = "was cancelled" if versions[-1].action == Action.CANCEL else "is over"
        raise MeshglassError(f"window {number} {how}, and the past is not changed; make a new one")
    return versions, now


def _add(
    versions: History, action: Action, by: str, now: int, reason: str, selection: Selection, schedule: Schedule
) -> History:
    if len(schedule.exceptions) > _MOST_EXCEPTIONS:
        raise MeshglassError(f"at most {_MOST_EXCEPTIONS} occurrences can be skipped; give it a later start instead")
    window = versions[-1].window if versions else Window()
    window.finishes = datetime.fromtimestamp(now if action == Action.CANCEL else schedule.finishes(now), UTC)
    version = Version(
        window=window,
        made=datetime.fromtimestamp(now, UTC),
        by=by,
        action=action,
        reason=reason,
        selection_json=msgspec.to_builtins(selection),
        schedule_json=msgspec.to_builtins(schedule),
    )
    return [*versions, version]


def store(version: Version) -> None:
    version.window.save()
    version.save()


def _reschedule(versions: History, action: Action, by: str, now: int, schedule: Schedule) -> History:
    return _add(versions, action, by, now, versions[-1].reason, versions[-1].selection, schedule)


def create(wish: Wish, by: str, catalog: Catalog) -> History:
    now = _take_turn()
    selection, schedule, reason = read_selection(wish, catalog), read_schedule(wish, now), read_reason(wish.reason)
    if Window.objects.filter(finishes__gt=datetime.fromtimestamp(now, UTC)).count() >= MOST_OPEN:
        raise MeshglassError(f"there are already {MOST_OPEN:,} current and upcoming windows, which is the limit")
    return _add([], Action.CREATE, by, now, reason, selection, schedule)


def edit(number: int, wish: Wish, by: str, catalog: Catalog) -> History:
    versions, now = _open(number)
    if wish == Wish():
        raise MeshglassError("say what to change")
    old = versions[-1]
    selection, schedule = read_selection(wish, catalog, old.selection), read_schedule(wish, now, old.schedule)
    reason = old.reason if wish.reason is None else read_reason(wish.reason)
    return _add(versions, Action.EDIT, by, now, reason, selection, schedule)


def _running(versions: History, now: int, instead: str) -> list[Span]:
    if spans := list(versions[-1].schedule.between(now, now + 1)):
        return spans
    raise MeshglassError(f"window {versions[-1].window_id} is not in force now; {instead}")


def extend(number: int, extension: Extension, by: str) -> History:
    """Only the occurrence in force."""
    versions, now = _open(number)
    schedule = versions[-1].schedule
    start, old_end = max(_running(versions, now, "edit it instead"), key=lambda span: span[1])
    if extension.by is not None and extension.end is None:
        end = old_end + read_duration("by", extension.by[:200])
    elif extension.end is not None and extension.by is None:
        local, fold = read_time("end", extension.end[:200], schedule.zone, schedule.local(now))
        end = schedule.moment(local, 1 if fold is None else fold)
    else:
        raise MeshglassError("give either a time to add, such as 1h, or a new end")
    if end <= old_end:
        raise MeshglassError(f"it already lasts until {schedule.local(old_end):%Y-%m-%d %H:%M} ({schedule.zone})")
    if end - start > LONGEST.total_seconds():
        raise MeshglassError(f"a window may last at most {LONGEST.days} days")
    return _reschedule(versions, Action.EXTEND, by, now, schedule.ending(start, end, now))


def end(number: int, by: str) -> History:
    """Only the occurrence in force; later ones stand."""
    versions, now = _open(number)
    schedule = versions[-1].schedule
    for start, _ in _running(versions, now, "cancel it, or skip its next occurrence"):
        schedule = schedule.ending(start, now, now)
    return _reschedule(versions, Action.END, by, now, schedule)


def skip(number: int, by: str) -> History:
    """The next occurrence that has not begun."""
    versions, now = _open(number)
    schedule = versions[-1].schedule
    if schedule.repeat == "once":
        raise MeshglassError(f"window {number} does not repeat; cancel it instead")
    for start, _ in schedule.between(now):
        if start > now:
            return _reschedule(versions, Action.SKIP, by, now, schedule.ending(start, start, now))
    raise MeshglassError(f"window {number} has no further occurrence")


def cancel(number: int, by: str) -> History:
    """The occurrence in force, and all to come."""
    versions, now = _open(number)
    return _reschedule(versions, Action.CANCEL, by, now, versions[-1].schedule)
