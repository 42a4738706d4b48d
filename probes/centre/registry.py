"""Putting a mesh in force: its revision, hosts and series. Call inside a transaction that holds Lock.MESH."""

from datetime import datetime
from typing import Literal, NamedTuple

import msgspec

from probes.centre import booking
from probes.centre.catalog import Catalog, current_catalog
from probes.mesh.model import Mesh
from probes.models import Host, MeshRevision, Series


class Source(NamedTuple):
    author: str = ""
    origin: Literal["file", "browser", "restore"] = "file"
    note: str = ""


def printable(note: str) -> str:
    return "".join(filter(str.isprintable, note[:300]))


def install(old: Catalog, mesh: Mesh, text: str, now: datetime, source: Source | None = None) -> Catalog:
    author, origin, note = source or Source()
    note = printable(note)
    encoded = msgspec.json.encode(mesh).decode()
    MeshRevision.objects.create(applied=now, text=text, mesh_json=encoded, author=author, origin=origin, note=note)
    Host.objects.bulk_create([Host(name=name) for name in mesh.hosts], ignore_conflicts=True)

    wanted = dict.fromkeys((test.name, test.kind, *path) for test in mesh.tests.values() for path in mesh.paths(test))
    known = {(info.test, info.kind, info.source, info.dest, info.ip_version): info for info in old.series.values()}
    for active in (True, False):
        flipped = [info.id for key, info in known.items() if (key in wanted) == active and info.active != active]
        for first in range(0, len(flipped), 10_000):
            Series.objects.filter(id__in=flipped[first : first + 10_000]).update(active=active, due=None)
    fields = ("test", "kind", "source", "dest", "ip_version")
    added = (Series(**dict(zip(fields, key, strict=True))) for key in wanted if key not in known)
    Series.objects.bulk_create(added, batch_size=5000)

    new = current_catalog()
    booking.reschedule(old.mesh, new, now)
    return new
