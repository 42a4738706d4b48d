"""The database's size and the room that it has, measured and put into words."""

import os
import shutil
from datetime import datetime, timedelta
from typing import NamedTuple

from django.conf import settings
from django.db import connection

from alerts.health.forecast import REST, YEAR_DAYS, Forecast, Sizes, expected_growth, forecast
from alerts.health.models import DiskSample
from alerts.routers.growth import router_days, router_growth
from probes.centre.catalog import current_catalog
from probes.mesh.model import Mesh
from probes.storage import retention
from probes.text import plural
from probes.units import format_bytes

_LOCAL = ("", "localhost", "127.0.0.1", "::1")
_EVERY, _REMEMBER = timedelta(hours=1), timedelta(days=4)


class Room(NamedTuple):
    name: str
    used_bytes: float
    free_bytes: float
    holds_database: bool


class Outlook(NamedTuple):
    room: Room
    forecast: Forecast

    def words(self) -> str:
        stored, most, days_left, measured = self.forecast
        text = f"the database holds {format_bytes(stored)} and will reach {format_bytes(most)} within a year"
        text += ", at its measured growth" if measured else ", as estimated from the mesh"
        if not self.room.holds_database:
            return f"{text}; its own disk cannot be seen from here, so give the size in MESHGLASS_DATABASE_DISK_GB"
        if days_left is None or days_left > YEAR_DAYS:
            return f"{text}, which fits"
        return f"{text}; the disk will be full {_when(days_left)}"


def _when(days: float) -> str:
    return f"in about {plural(round(days), 'day')}" if days >= 1 else "within a day"


def _measure(now: datetime) -> Sizes:
    catalog = current_catalog()
    expected = expected_growth((test, len(catalog.active_by_test[name])) for name, test in catalog.mesh.tests.items())
    expected |= router_growth(catalog.mesh)
    with connection.cursor() as cursor:
        cursor.execute(  # a hypertable's chunks inherit from it
            """SELECT name, pg_total_relation_size(name::regclass) + coalesce(
                 (SELECT sum(pg_total_relation_size(inhrelid))::bigint FROM pg_inherits
                  WHERE inhparent = name::regclass), 0)
               FROM unnest(%s::text[]) name UNION ALL SELECT %s, pg_database_size(current_database())""",
            [list(expected), REST],
        )
        stored = dict(cursor.fetchall())
    stored[REST] = max(0, stored[REST] - sum(stored[table] for table in expected))
    return Sizes(now.timestamp(), stored, expected)


def note_sizes(now: datetime) -> None:
    """Once an hour, however often it is called."""
    if not DiskSample.objects.filter(time__gt=now - _EVERY, time__lte=now).exists():
        _, stored, expected = _measure(now)
        DiskSample.objects.bulk_create([DiskSample(now, stored, expected)], ignore_conflicts=True)
        DiskSample.objects.exclude(time__range=(now - _REMEMBER, now + _EVERY)).delete()


def _data_folder() -> str | None:
    """If the database is on this machine, and this process may know where."""
    server = connection.settings_dict["HOST"]
    if server not in _LOCAL and not server.startswith("/"):
        return None
    with connection.cursor() as cursor:
        cursor.execute("SELECT (SELECT setting FROM pg_settings WHERE name = 'data_directory')")
        ((folder,),) = cursor.fetchall()
    return folder if folder and not folder.startswith("/proc/") and os.access(folder, os.F_OK) else None


def _room(stored_bytes: float) -> Room:
    if size := settings.DATABASE_DISK_BYTES:
        return Room(f"the database's disk of {format_bytes(size)}", stored_bytes, max(0, size - stored_bytes), True)
    path = os.environ.get("MESHGLASS_DISK_PATH") or _data_folder()
    usage = shutil.disk_usage(path or "/")
    return Room(f"the disk at {path or '/'}", usage.used, usage.free, path is not None)


def outlook(now: datetime, mesh: Mesh | None = None) -> Outlook:
    """With that mesh in place of the one in force. Raises OSError if the disk cannot be measured."""
    present = _measure(now)
    samples = DiskSample.objects.filter(time__range=(now - _REMEMBER, now)).order_by("time")
    past = [Sizes(one.time.timestamp(), one.stored, one.expected) for one in samples]
    expected = present.expected
    if mesh is not None:
        expected = expected_growth((test, len(mesh.paths(test))) for test in mesh.tests.values())
        expected |= router_growth(mesh)
    room = _room(sum(present.stored.values()))
    free_bytes = room.free_bytes if room.holds_database else None
    return Outlook(room, forecast([*past, present], expected, retention.longest_days() | router_days(), free_bytes))


def summary(now: datetime) -> str:
    try:
        return outlook(now).words()
    except OSError as error:
        return cannot_measure(error)


def cannot_measure(error: OSError) -> str:
    return f"cannot measure the disk at {error.filename}: {error.strerror}"


def misfit(mesh: Mesh, now: datetime) -> list[str]:
    """A warning, if the mesh would fill the disk within a year."""
    try:
        room, (_, most, days_left, _) = outlook(now, mesh)
    except OSError:  # the centre's own check says so
        return []
    if days_left is None or days_left > YEAR_DAYS:
        return []
    return [
        f"this mesh will not fit: the database would reach {format_bytes(most)} within a year, and the "
        f"{format_bytes(room.free_bytes)} free would be gone {_when(days_left)}. "
        "Test less often, shorten MESHGLASS_KEEP_RAW or MESHGLASS_KEEP_TRACES, or add disk"
    ]
