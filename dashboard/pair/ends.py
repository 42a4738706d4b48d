"""Which series a pair's page shows, and their cells."""

from dataclasses import dataclass
from itertools import product
from typing import Any

from alerts.grids import explain
from alerts.grids.cells import NotFound, read_cells
from alerts.grids.state import grids_by_test
from dashboard import present
from probes.centre.catalog import Catalog, SeriesInfo
from probes.mesh.model import Host, Mesh
from probes.text import unknown


@dataclass(frozen=True)
class Pair:
    catalog: Catalog
    source: Host
    dest: Host
    forward: list[SeriesInfo]
    back: list[SeriesInfo]

    @property
    def series(self) -> list[SeriesInfo]:
        return self.forward + self.back

    @property
    def traces(self) -> list[SeriesInfo]:
        return [info for info in self.series if info.kind == "trace"]

    @property
    def sides(self) -> tuple[list[str], list[str]]:
        """The names of the hosts at each end, those asked for first."""
        near = [self.source.name, *(one.source for one in self.forward), *(one.dest for one in self.back)]
        far = [self.dest.name, *(one.dest for one in self.forward), *(one.source for one in self.back)]
        return list(dict.fromkeys(near)), list(dict.fromkeys(far))

    def names(self, info: SeriesInfo) -> dict[str, Any]:
        names = {name: getattr(info, name) for name in ("test", "kind", "source", "dest", "ip_version", "active")}
        return names | {"forward": info in self.forward}


def _site_mates(mesh: Mesh, host: Host) -> list[str]:
    others = (one.name for one in mesh.hosts.values() if host.site and one.site == host.site and one is not host)
    return [host.name, *others]


def find_pair(catalog: Catalog, source: str, dest: str, join: bool = False) -> Pair:
    """Both directions, retired series included. With `join`, other hosts of the two sites fill in missing kinds."""
    mesh = catalog.mesh
    for name in (source, dest):
        if name not in catalog.by_host and name not in mesh.hosts:
            raise NotFound(unknown("host", name, mesh.hosts))
    one, other = (mesh.hosts.get(name) or Host(name=name, label=name) for name in (source, dest))
    pair = Pair(catalog, one, other, catalog.between(source, dest), catalog.between(dest, source))
    if join and one.site != other.site:
        for near, far in product(_site_mates(mesh, one), _site_mates(mesh, other)):
            for own, ends in ((pair.forward, (near, far)), (pair.back, (far, near))):
                have = {(info.kind, info.ip_version) for info in own if info.active}
                own += [x for x in catalog.between(*ends) if x.active and (x.kind, x.ip_version) not in have]
    if not pair.series:
        raise NotFound(f"no test has measured between {source} and {dest}")
    return pair


def pair_cells(pair: Pair, now: float) -> list[dict[str, Any]]:
    catalog = pair.catalog
    order = {name: position for position, name in enumerate(catalog.mesh.grids)}
    wanted = [(grid, info) for info in pair.series if info.active for grid in grids_by_test(catalog)[info.test]]
    cells = read_cells(sorted(wanted, key=lambda item: order[item[0].name]), now)
    return [
        present.cell(one, reason)
        | {name: getattr(one.grid, name) for name in ("title", "test", "metric", "label")}
        | {"grid": one.grid.name, "forward": one.series in pair.forward}
        for one, reason in zip(cells, explain.reasons(cells, catalog, now), strict=True)
    ]
