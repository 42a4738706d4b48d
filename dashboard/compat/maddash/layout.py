"""The mesh as MaDDash's grids, rows, columns and checks. Worked out once for each mesh, and only when asked for."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any, NamedTuple
from urllib.parse import quote_plus

from alerts.grids.cells import NotFound
from probes.centre.catalog import Catalog, SeriesInfo
from probes.madalert.builtin import DEFAULT_RULE, built_in
from probes.madalert.rules import Rule
from probes.mesh.maddash import MaddashCheck, MaddashGrid, Member
from probes.mesh.metrics import METRICS
from probes.mesh.model import Grid, Host
from probes.text import unknown

ROOT = "/maddash"


def uri_part(name: str) -> str:
    """As Java's URLEncoder writes it, so that a stored uri still compares equal."""
    return quote_plus(name, safe="*").replace("~", "%7E")


def title_of(grid: Grid) -> str:
    """Of what it measures."""
    title = METRICS[grid.metric].title
    return title[0].upper() + title[1:]


@dataclass(frozen=True, eq=False)
class Site:
    host: str
    id: str
    label: str
    props: dict[str, Any]
    part: str  # of a uri

    @classmethod
    def of(cls, host: Host, member: Member) -> "Site":
        own_id = member.id or host.name
        label = own_id if host.label == host.name else host.label
        props: dict[str, Any] = {key: value for key, value in member.properties.items() if key != "label"}
        props |= {key: value for key, value in (("label", label), ("map", member.map)) if value and value != own_id}
        return cls(host.name, own_id, label, props, uri_part(own_id))


@dataclass(frozen=True, eq=False)
class Band:
    """One of the checks that a grid's cells are split into."""

    check: MaddashCheck
    grid: Grid
    part: str
    series: dict[tuple[Site, Site], SeriesInfo]  # by row and column


class Check(NamedTuple):
    board: "Board"
    row: Site
    column: Site
    band: Band

    @property
    def series(self) -> SeriesInfo:
        return self.band.series[self.row, self.column]

    @property
    def uri(self) -> str:
        return f"{self.board.uri}/{self.row.part}/{self.column.part}/{self.band.part}"


class Board:
    """A MaDDash grid, which may draw on several of ours."""

    def __init__(self, layout: "Layout", name: str, written: MaddashGrid) -> None:
        self.layout, self.name, self.written = layout, name, written
        self.uri = f"{ROOT}/grids/{uri_part(name)}"
        self.grids = [layout.catalog.mesh.grids[grid] for grid in dict.fromkeys(one.grid for one in written.checks)]

    @cached_property
    def _listed(self) -> tuple[list[Site], list[Site]]:
        mesh, sites = self.layout.catalog.mesh, self.layout.sites
        tests = [mesh.tests[grid.test] for grid in self.grids]

        def ordered(given: Iterable[str] | None, usual: set[str]) -> list[Site]:
            if given is None:
                return sorted((sites[host] for host in usual), key=lambda site: (site.label, site.id))
            return [sites[host] for host in given]

        sources = {host for test in tests for host in test.sources}
        dests = {host for test in tests for host in test.dests}
        # With no check for the way back, those paths need rows of their own.
        if any(test.direction == "both" for test in tests) and not any(one.reverse for one in self.written.checks):
            sources = dests = sources | dests
        return ordered(self.written.rows, sources), ordered(self.written.columns, dests)

    @cached_property
    def bands(self) -> list[Band]:
        """By name, and without those that no cell has."""
        catalog, shown = self.layout.catalog, self.written.columns_shown
        rows, columns = ({site.host: site for site in sites} for sites in self._listed)
        places = {host: place for place, host in enumerate(columns)}
        bands = []
        for check in sorted(self.written.checks, key=lambda check: check.name):
            grid, series = catalog.mesh.grids[check.grid], {}
            for info in catalog.active_by_test[grid.test]:
                row, column = (info.dest, info.source) if check.reverse else (info.source, info.dest)
                if row in rows and column in columns:
                    side = "after" if places[column] >= places.get(row, len(places)) else "before"
                    if shown in ("all", side):
                        series[rows[row], columns[column]] = info
            if series:
                bands.append(Band(check, grid, uri_part(check.name), series))
        return bands

    def _used(self, end: int) -> dict[str, Site]:
        used = {cell[end] for band in self.bands for cell in band.series}
        return {site.id: site for site in self._listed[end] if site in used}

    @cached_property
    def rows(self) -> dict[str, Site]:
        return self._used(0)

    @cached_property
    def columns(self) -> dict[str, Site]:
        return self._used(1)

    @cached_property
    def places(self) -> tuple[dict[Site, int], dict[Site, int]]:
        """The number of each row, and of each column."""
        rows, columns = (enumerate(sites.values()) for sites in (self.rows, self.columns))
        return {site: place for place, site in rows}, {site: place for place, site in columns}

    def checks(self, rows: Iterable[Site], columns: Iterable[Site]) -> Iterator[Check]:
        columns = list(columns)
        for row in rows:
            for column in columns:
                yield from (Check(self, row, column, band) for band in self.bands if (row, column) in band.series)

    @cached_property
    def rule(self) -> Rule:
        section = self.layout.catalog.mesh.maddash
        report = self.written.report or section.default_report or ""
        return section.reports.get(report) or built_in(report) or DEFAULT_RULE


class Layout:
    def __init__(self, catalog: Catalog) -> None:
        self.catalog, mesh = catalog, catalog.mesh
        self.sites = {
            name: Site.of(host, mesh.maddash.members.get(name, Member())) for name, host in mesh.hosts.items()
        }
        self.boards = {name: Board(self, name, written) for name, written in mesh.maddash.grids.items()}
        self._showing: dict[str, list[str]] = defaultdict(list)  # our grid -> its boards
        for name, written in mesh.maddash.grids.items():
            for check in written.checks:
                self._showing[check.grid].append(name)
        for name, grid in mesh.grids.items():
            if name not in self._showing and name not in self.boards:
                self.boards[name] = Board(self, name, MaddashGrid((MaddashCheck(title_of(grid), name),)))
                self._showing[name].append(name)

    def board(self, name: str) -> Board:
        if name not in self.boards:
            raise NotFound(unknown("grid", name, self.boards))
        return self.boards[name]

    @cached_property
    def dashboards(self) -> dict[str, list[Board]]:
        mesh, listed = self.catalog.mesh, defaultdict[str, list[str]](list)
        if mesh.maddash.dashboards is None:
            for dashboard in mesh.dashboards.values():
                listed[dashboard.title] += [board for grid in dashboard.grids for board in self._showing[grid]]
        else:
            for name, grids in mesh.maddash.dashboards.items():
                listed[name] = [
                    board for one in grids for board in ([one] if one in self.boards else self._showing[one])
                ]
        return {name: [self.boards[board] for board in dict.fromkeys(boards)] for name, boards in listed.items()}


@lru_cache(maxsize=1)
def layout_of(catalog: Catalog) -> Layout:
    return Layout(catalog)
