"""What a request for the topology settles on: a time, an address family, a grid, and the findings of that time."""

from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np
from numpy.typing import NDArray

from alerts.diagnosis.finding import Finding
from alerts.diagnosis.names import Names
from alerts.findings import report
from alerts.findings.models import StoredFinding
from alerts.findings.naming import current_names
from alerts.grids.cells import find_grid
from alerts.grids.past import Past, catalog_at
from alerts.grids.snapshot import LETTERS, NOT_TESTED, Snapshot, layout_of, snapshot
from dashboard.topology import briefs
from dashboard.topology.graph import Graph, Key, graph_of
from dashboard.topology.routes import Paths, Routes, routes_of
from probes.centre.catalog import Catalog
from probes.mesh.model import Grid
from probes.results import SERVICE_KINDS, IpVersion

GOOD, BAD = [ord(LETTERS["ok"])], [ord(LETTERS["warning"]), ord(LETTERS["critical"])]

_SHOWN_BY = {
    "clock": ("delay",),
    "route-change": ("route", "delay", "rtt"),
    "mtu": ("mtu", "throughput"),
    "congestion": ("loss", "delay"),
} | dict.fromkeys(["firewall", "window-limited", "cpu-limited", "rate-limited", "small-buffers"], ("throughput",))


@lru_cache(maxsize=8)
def _positions(routes: Routes, catalog: Catalog, test: str, version: IpVersion) -> tuple[Paths, Paths]:
    """Each path's place among a grid's letters, and its series; -1 if the test does not take it."""
    places, ids = np.full((2, len(routes.pairs)), -1, np.intp)
    positions = layout_of(catalog, test).positions
    for info in catalog.active_by_test[test]:
        if info.ip_version == version and (place := routes.places.get((info.source, info.dest))) is not None:
            places[place], ids[place] = positions[info.id], info.id
    return places, ids


@lru_cache(maxsize=3)
def _versions(catalog: Catalog) -> dict[str, set[IpVersion]]:
    return {test: {info.ip_version for info in series} for test, series in catalog.active_by_test.items()}


@lru_cache(maxsize=4)
def _past_snapshot(present: Catalog, grid: str, at: float, minute: int) -> Snapshot:
    return Past.of(present, grid, at).snapshot()


def traced_versions(catalog: Catalog) -> list[IpVersion]:
    tests = catalog.mesh.tests
    return sorted({x for test, some in _versions(catalog).items() if tests[test].kind == "trace" for x in some})


def grids_of(catalog: Catalog, version: IpVersion) -> list[Grid]:
    """Those that say something of the network in that family."""
    tests, grids = catalog.mesh.tests, catalog.mesh.grids.values()
    return [x for x in grids if version in _versions(catalog)[x.test] and tests[x.test].kind not in SERVICE_KINDS]


@dataclass(frozen=True)
class Scene:
    present: Catalog
    catalog: Catalog  # of that time
    now: float
    at: float | None
    version: IpVersion
    grid: Grid | None
    names: Names
    graph: Graph
    chosen: StoredFinding | None

    @cached_property
    def findings(self) -> dict[int, Finding]:
        stored = [*briefs.at_moment(self.at).order_by("id")[: briefs.MOST], *([self.chosen] if self.chosen else [])]
        return {one.id: one.finding for one in stored}

    def suspects(self, finding: Finding) -> list[Key]:
        """Those of this family."""
        keys = self.graph.suspects(finding)
        return [key for key in keys if key in self.graph.edges or (":" in key[1]) == (self.version == 6)]

    @cached_property
    def blame(self) -> dict[Key, list[int]]:
        found: dict[Key, list[int]] = {}
        for number, finding in self.findings.items():
            for key in self.suspects(finding):
                found.setdefault(key, []).append(number)
        return found

    @cached_property
    def series(self) -> Paths:
        if self.grid is None:
            return np.full(len(self.graph.routes.pairs), -1, np.intp)
        return _positions(self.graph.routes, self.catalog, self.grid.test, self.version)[1]

    @cached_property
    def letters(self) -> NDArray[np.uint8]:
        """Each path's state on the grid."""
        routes = self.graph.routes
        if self.grid is None:
            return np.full(len(routes.pairs), ord(NOT_TESTED), np.uint8)
        if self.at is None:
            shot = snapshot(self.catalog, self.grid, self.now)
        else:
            shot = _past_snapshot(self.present, self.grid.name, self.at, int(self.now // 60))
        places = _positions(routes, self.catalog, self.grid.test, self.version)[0]
        return np.frombuffer((shot.letters + NOT_TESTED).encode(), np.uint8)[places]

    @cached_property
    def good(self) -> NDArray[np.bool_]:
        """A path on an old route may no longer cross the links that it would clear."""
        return np.isin(self.letters, GOOD) & self.graph.routes.fresh

    @cached_property
    def bad(self) -> NDArray[np.bool_]:
        return np.isin(self.letters, BAD)


def _moment_of(stored: StoredFinding) -> float | None:
    """An open finding is of the present, and a closed one of the middle of its time."""
    if stored.closed is None:
        return None
    finding = stored.finding
    return float(
        round(((finding.since or stored.opened).timestamp() + (finding.until or stored.closed).timestamp()) / 2)
    )


def _grid_for(catalog: Catalog, grids: list[Grid], finding: Finding | None) -> Grid | None:
    metrics = (*_SHOWN_BY.get(finding.cause if finding else "", ()), "loss")

    def rank(grid: Grid) -> tuple[bool, int]:
        pairs = finding.pairs[:20] if finding else []
        elsewhere = not any((grid.test, *pair) in catalog.by_name for pair in pairs)
        return elsewhere, metrics.index(grid.metric) if grid.metric in metrics else len(metrics)

    return min(grids, key=rank, default=None)


def scene(
    present: Catalog,
    now: float,
    *,
    at: float | None = None,
    version: IpVersion | None = None,
    grid: str | None = None,
    finding: int | None = None,
    infer: bool = True,
) -> Scene:
    """Whatever is not given is chosen to suit the finding, or else the grid."""
    stored = None if finding is None else report.find(finding)
    found = stored.finding if stored else None
    if at is None and stored:
        at = _moment_of(stored)
    catalog = present if at is None else catalog_at(present, at)
    asked = find_grid(catalog if grid in catalog.mesh.grids else present, grid) if grid else None
    if version is None:
        ends = [end for link in (found.suspects if found else ()) if (end := link.end or link.start)]
        hinted: set[IpVersion] = {6 if ":" in end else 4 for end in ends}
        of_grid = _versions(catalog).get(asked.test, set()) if asked else set()
        version = min(of_grid & hinted or of_grid or hinted or traced_versions(catalog) or [4])
    grids = grids_of(catalog, version)
    names = current_names(catalog.mesh)
    graph = graph_of(routes_of(catalog, version, now, at), names, infer)
    chosen = asked if asked in grids else _grid_for(catalog, grids, found)
    return Scene(present, catalog, now, at, version, chosen, names, graph, stored)
