"""The days, hosts and paths that a report is about. History outlives the mesh, so hosts that have left count too."""

from collections import defaultdict
from collections.abc import Collection
from datetime import datetime
from functools import lru_cache
from urllib.parse import quote, urlencode

import msgspec
from msgspec import Struct

from dashboard.reports.periods import DAY, Period, midnight, read_period
from dashboard.reports.question import Question
from dashboard.reports.report import Cell
from probes.centre.catalog import Catalog, SeriesInfo
from probes.errors import MeshglassError
from probes.mesh.model import Host, Path
from probes.models import MeshRevision
from probes.text import unknown

NO_REGION = "No region"


class _Hosts(Struct):
    hosts: dict[str, Host] = {}


@lru_cache(maxsize=1)
def every_host(catalog: Catalog) -> dict[str, Host]:
    """In the mesh's order, and then those that have left it, as they last were."""
    hosts = dict(catalog.mesh.hosts)
    gone = catalog.by_host.keys() - hosts.keys()
    for text in MeshRevision.objects.order_by("-id").values_list("mesh_json", flat=True).iterator(20) if gone else ():
        earlier = msgspec.json.decode(text, type=_Hosts).hosts
        hosts |= {name: earlier[name] for name in sorted(gone & earlier.keys())}
        if not (gone := gone - earlier.keys()):
            break
    return hosts | {name: Host(name=name, label=name) for name in sorted(gone)}


class Scope:
    def __init__(self, question: Question, catalog: Catalog, now: datetime) -> None:
        self.question, self.catalog, self.now, self.hosts = question, catalog, now, every_host(catalog)
        self.asked = read_period(question.period, question.first_day, question.last_day, now.date())
        self.period: Period = self.asked.so_far(now.date())
        self._sources, self._dests, self.place = map(self._hosts_of, (question.source, question.dest, question.place))
        if question.test and question.test not in (tests := {info.test for info in catalog.series.values()}):
            raise MeshglassError(unknown("test", question.test, sorted(tests)))
        if question.grid and question.grid not in catalog.mesh.grids:
            raise MeshglassError(unknown("grid", question.grid, catalog.mesh.grids))

    def _hosts_of(self, name: str) -> set[str]:
        """A name that is both a host's and a site's means both."""
        names = {host: [self.group(host, by) for by in ("host", "site", "region")] for host in self.hosts}
        if name and not any(name in some for some in names.values()):
            raise MeshglassError(unknown("host, site or region", name, [x for some in names.values() for x in some]))
        return {host for host, some in names.items() if not name or name in some}

    def group(self, host: str, by: str) -> str:
        """A host with no site is one by itself, as it is in incidents."""
        known = self.hosts[host]
        return {"host": host, "site": known.site or host, "region": known.region or NO_REGION}[by]

    def series(self, kinds: Collection[str]) -> dict[Path, list[SeriesInfo]]:
        """Of every path, whatever its ends."""
        test, version, found = self.question.test, self.question.ip_version, defaultdict(list)
        for info in self.catalog.series.values():
            if info.kind in kinds and test in ("", info.test) and version in ("", str(info.ip_version)):
                found[info.path].append(info)
        return dict(found)

    def includes(self, path: Path) -> bool:
        return path.source in self._sources and path.dest in self._dests

    def path_cell(self, path: Path, arrow: str = "→") -> Cell:
        """It links to the pair's graphs, whose longest range is five years."""
        source, dest = (self.hosts[name].label for name in path[:2])
        start = max(midnight(self.period.start), midnight(self.period.end) - 1800 * DAY)
        days = urlencode({"start": f"{start:%F}T00:00:00Z", "end": f"{self.period.end}T00:00:00Z"})
        link = f"/pairs/{quote(path.source, safe='')}/{quote(path.dest, safe='')}?{days}"
        text = f"{source} {arrow} {dest}{', IPv6' * (path.ip_version == 6)}"
        return Cell(text, link=link if {path.source, path.dest} <= self.catalog.mesh.hosts.keys() else "")

    def __str__(self) -> str:
        words = {"source": "from {}", "dest": "to {}", "place": "at {}", "test": "test {}", "ip_version": "IPv{}"}
        return ", ".join(form.format(value) for name, form in words.items() if (value := getattr(self.question, name)))
