"""Gathering what was known of paths at given moments, from which their TCP throughput is predicted."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import product
from typing import NamedTuple

import msgspec

from probes.centre.catalog import Catalog
from probes.facts import Facts
from probes.mesh.model import Grid, Mesh, Path, ThroughputSpec
from probes.models import Host
from probes.predict.basis import Forecast, Known, NoForecast, Probed, forecast
from probes.results import Kind
from probes.storage.probed import Ask, path_mtus, pooled
from probes.storage.write import Entry

_FACTS_HOLD_S = 3600  # after an agent was last heard


class Moment(NamedTuple):
    path: Path
    time: float
    test: str | None = None  # of TCP throughput
    congestion: str | None = None  # what the run used


class _Finder:
    """The light tests of a path: its own first, then those between other hosts of its two sites."""

    def __init__(self, catalog: Catalog, mesh: Mesh) -> None:
        self._catalog, self._mesh = catalog, mesh
        self._tests = sorted(mesh.tests.values(), key=lambda test: (test.every_s, test.name))
        self._sites: dict[str | None, list[str]] = defaultdict(list)
        for host in mesh.hosts.values():
            self._sites[host.site].append(host.name)

    def _ends(self, path: Path) -> Iterator[tuple[str, str]]:
        yield path.source, path.dest
        sites = [host.site if (host := self._mesh.hosts.get(name)) else None for name in path[:2]]
        if sites[0] != sites[1]:
            near, far = (self._sites[site] if site else [name] for site, name in zip(sites, path[:2], strict=True))
            yield from (ends for ends in product(near, far) if ends != path[:2])

    def _of(self, kind: Kind, ends: tuple[str, str], moment: Moment) -> list[Ask]:
        found = ((test, self._catalog.by_name.get((test.name, *ends))) for test in self._tests if test.kind == kind)
        return [
            Ask(info.id, moment.time, test.every_s, test.name)
            for test, info in found
            if info and info.active and info.ip_version == moment.path.ip_version
        ]

    def probes(self, moment: Moment) -> tuple[list[Ask], list[Ask], list[Ask]]:
        """One-way there, one-way back, and round trips. Both ways are between the same hosts, whose clocks cancel."""
        there: list[Ask] = []
        back: list[Ask] = []
        pings: list[Ask] = []
        for ends in self._ends(moment.path):
            if not there and (there := self._of("latency", ends, moment)):
                back = self._of("latency", (ends[1], ends[0]), moment)
            pings = pings or self._of("rtt", ends, moment) + self._of("rtt", (ends[1], ends[0]), moment)
        return there, back, pings

    def traces(self, moment: Moment) -> list[Ask]:
        """Only its own: a site's other hosts may have another MTU."""
        return self._of("trace", (moment.path.source, moment.path.dest), moment)


def _declared_bps(mesh: Mesh, moment: Moment, first: Grid | None) -> float | None:
    grids = [grid for grid in (first, *mesh.grids.values()) if grid and grid.test == moment.test]
    return next(filter(None, (grid.capacity_for(moment.path.source, moment.path.dest) for grid in grids)), None)


def known_at(catalog: Catalog, mesh: Mesh, moments: Sequence[Moment], grid: Grid | None = None) -> list[Known]:
    """In three queries at most. Hosts' facts are today's. A capacity set in `grid` comes before the other grids'."""
    if not moments:
        return []
    finder = _Finder(catalog, mesh)
    probes, traces = [finder.probes(one) for one in moments], [finder.traces(one) for one in moments]
    probed = pooled({ask for ways in probes for asks in ways for ask in asks})
    mtus = path_mtus({ask for asks in traces for ask in asks})
    agents = Host.objects.filter(name__in={name for one in moments for name in one.path[:2]})
    heard = {
        name: (seen.timestamp(), msgspec.convert(facts, Facts))
        for name, seen, facts in agents.values_list("name", "last_seen", "facts")
        if seen and facts
    }

    def first(asks: list[Ask]) -> Probed | None:
        return next((probed[ask] for ask in asks if ask in probed), None)

    def facts_of(name: str, time: float) -> Facts:
        return heard[name][1] if name in heard and heard[name][0] >= time - _FACTS_HOLD_S else Facts()

    def capacity_of(name: str) -> float | None:
        return mesh.hosts[name].capacity_bps if name in mesh.hosts else None

    known = []
    for moment, (there, back, pings), traced in zip(moments, probes, traces, strict=True):
        path, test = moment.path, mesh.tests.get(moment.test or "")
        known.append(
            Known(
                path=path,
                spec=test.spec if test and isinstance(test.spec, ThroughputSpec) else None,
                there=first(there),
                back=first(back),
                ping=first(pings),
                path_mtu=next((mtus[ask] for ask in traced if ask in mtus), None),
                sender=facts_of(path.source, moment.time),
                receiver=facts_of(path.dest, moment.time),
                declared_bps=_declared_bps(mesh, moment, grid),
                ends_bps=(capacity_of(path.source), capacity_of(path.dest)),
                congestion=moment.congestion,
            )
        )
    return known


def forecasts_of(
    catalog: Catalog, mesh: Mesh, runs: Sequence[Entry], grid: Grid | None = None
) -> list[Forecast | NoForecast]:
    moments = [Moment(series.path, time, series.test, result.congestion) for series, time, result in runs]
    return [forecast(known) for known in known_at(catalog, mesh, moments, grid)]
