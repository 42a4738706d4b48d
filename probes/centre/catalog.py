"""The mesh in force with its series, kept in memory until the next apply."""

import sys
import threading
from collections import defaultdict
from datetime import datetime
from functools import cached_property
from typing import NamedTuple

import msgspec
from django.db import connection

from probes.mesh.model import IPV6_SUFFIX, Mesh, Path
from probes.models import MeshRevision, Series
from probes.results import IpVersion, Kind

Revision = tuple[int, datetime] | None  # with its time, because a restored database reuses ids


class SeriesInfo(NamedTuple):
    id: int
    test: str
    kind: Kind
    source: str
    dest: str
    ip_version: IpVersion
    active: bool

    @property
    def path(self) -> Path:
        return Path(self.source, self.dest, self.ip_version)

    def touches(self, ends: set[tuple[str, IpVersion]]) -> bool:
        return (self.source, self.ip_version) in ends or (self.dest, self.ip_version) in ends


class Catalog:
    def __init__(self, revision: Revision, mesh: Mesh, series: list[SeriesInfo]) -> None:
        self.revision, self.mesh = revision, mesh
        self.series = {info.id: info for info in series}
        # Where an old series and an active one share a name, the active one wins.
        self.by_name = {
            (info.test, info.source, info.dest): info for info in sorted(series, key=lambda info: info.active)
        }

    def find(self, test: str, source: str, dest: str, ip_version: IpVersion | None) -> SeriesInfo | None:
        info = self.by_name.get((test, source, dest))
        if info is None or ip_version is None or ip_version == info.ip_version:
            return info
        names = (test, test + IPV6_SUFFIX)
        twins = [info for info in self.between(source, dest) if info.test in names and info.ip_version == ip_version]
        return max(twins, key=lambda info: info.active, default=None)

    def between(self, source: str, dest: str) -> list[SeriesInfo]:
        return [info for info in self.by_host.get(source, ()) if (info.source, info.dest) == (source, dest)]

    @cached_property
    def by_host(self) -> dict[str, list[SeriesInfo]]:
        index = defaultdict(list)
        for info in self.series.values():
            index[info.source].append(info)
            index[info.dest].append(info)
        return dict(index)

    @cached_property
    def active_by_test(self) -> dict[str, list[SeriesInfo]]:
        """In the order of the mesh's hosts."""
        index: dict[str, list[SeriesInfo]] = {name: [] for name in self.mesh.tests}
        order = {name: position for position, name in enumerate(self.mesh.hosts)}
        active = (info for info in self.series.values() if info.active)
        for info in sorted(active, key=lambda info: (order[info.source], order[info.dest])):
            index[info.test].append(info)
        return index

    @cached_property
    def machines(self) -> dict[str, str]:
        return self.mesh.machines()

    def runner(self, info: SeriesInfo) -> str | None:
        return self.mesh.runner(info.kind, info.source, info.dest)

    def is_measured(self, info: SeriesInfo) -> bool:
        return self.mesh.is_measured(info.kind, info.source, info.dest)


_cached = Catalog(None, Mesh(), [])
_loading = threading.Lock()


def _newest_revision() -> Revision:
    with connection.cursor() as cursor:
        cursor.execute("SELECT id, applied FROM probes_meshrevision ORDER BY id DESC LIMIT 1")
        row = cursor.fetchone()
    return (row[0], row[1]) if row else None


def current_catalog() -> Catalog:
    """One small query, unless the mesh has changed."""
    global _cached
    if (catalog := _cached).revision == _newest_revision():
        return catalog
    with _loading:
        # Asking again afterwards catches an apply that landed between reading the mesh and its series.
        while _cached.revision != (revision := _newest_revision()):
            loaded = _load(revision)
            if revision == _newest_revision():
                _cached = loaded
        return _cached


def last_catalog() -> Catalog:
    """The one that `current_catalog` last gave, with no query."""
    return _cached


def _load(revision: Revision) -> Catalog:
    if revision is None:
        return Catalog(None, Mesh(), [])
    mesh = msgspec.json.decode(MeshRevision.objects.get(pk=revision[0]).mesh_json, type=Mesh)
    rows = Series.objects.order_by("id").values_list(*SeriesInfo._fields).iterator(20_000)
    series = [SeriesInfo._make(sys.intern(x) if isinstance(x, str) else x for x in row) for row in rows]
    return Catalog(revision, mesh, series)
