"""Which series a pair's page shows, and their cells."""

from typing import Any

from alerts import explain
from alerts.cells import NotFound, read_cells
from alerts.state import grids_by_test
from dashboard.present import cell
from probes.catalog import Catalog, SeriesInfo
from probes.mesh.model import Host
from probes.text import unknown


def pair_series(catalog: Catalog, source: str, dest: str) -> list[SeriesInfo]:
    """Both directions, retired series included."""
    for name in (source, dest):
        if name not in catalog.by_host and name not in catalog.mesh.hosts:
            raise NotFound(unknown("host", name, catalog.mesh.hosts))
    series = catalog.between(source, dest) + catalog.between(dest, source)
    if not series:
        raise NotFound(f"no test has measured between {source} and {dest}")
    return series


def pair_ends(catalog: Catalog, source: str, dest: str) -> list[Host]:
    return [catalog.mesh.hosts.get(name) or Host(name=name, label=name) for name in (source, dest)]


def pair_cells(catalog: Catalog, source: str, dest: str, now: float) -> list[dict[str, Any]]:
    active = (info for info in pair_series(catalog, source, dest) if info.active)
    order = list(catalog.mesh.grids)
    wanted = [(grid, info) for info in active for grid in grids_by_test(catalog)[info.test]]
    cells = read_cells(sorted(wanted, key=lambda item: order.index(item[0].name)), now)
    return [
        cell(one, reason)
        | {"grid": one.grid.name, "title": one.grid.title, "test": one.grid.test, "metric": one.grid.metric}
        for one, reason in zip(cells, explain.reasons(cells, catalog, now), strict=True)
    ]
