"""The services of the mesh in force, and their present results."""

from collections.abc import Iterator
from functools import cache
from urllib.parse import parse_qsl, quote

from alerts.grids.cells import NotFound, find_grid
from alerts.models import SeriesState
from alerts.monitoring import nagios
from alerts.monitoring.objects import Level, Objects, Selection, Service, object_name
from alerts.monitoring.passive import CheckResult
from alerts.monitoring.paths import check_pairs
from alerts.monitoring.question import WORDS, Question
from alerts.monitoring.selecting import sites
from probes.centre.catalog import Catalog, SeriesInfo
from probes.errors import MeshglassError
from probes.mesh.model import Grid

MOST_SERVICES = 20_000


def objects(catalog: Catalog, selection: Selection) -> Objects:
    services = selection.of_the_centre()
    if set(selection.levels) - {"self", "incidents", "router"}:
        services += _of_the_mesh(catalog, selection)
    if "router" in selection.levels:
        services += _of_the_routers(catalog, selection)
    used = {service.host for service in services}
    hosts = {selection.prefix: f"Meshglass: {catalog.mesh.name}"}
    for host in catalog.mesh.hosts.values():
        if (name := f"{selection.prefix}-{object_name(host.name)}") in used:
            hosts[name] = f"Meshglass: {host.label}"
    return Objects(selection.prefix, hosts, services)


def _of_the_mesh(catalog: Catalog, selection: Selection) -> Iterator[Service]:
    mesh, prefix, levels = catalog.mesh, selection.prefix, selection.levels
    grids = [find_grid(catalog, name) for name in selection.grids] or list(mesh.grids.values())
    if not grids and not mesh.routers:
        raise NotFound("no mesh has been applied")
    if "pair" in levels and (pairs := sum(len(catalog.active_by_test[grid.test]) for grid in grids)) > MOST_SERVICES:
        raise MeshglassError(
            f"that is {pairs:,} pair checks, and the limit is {MOST_SERVICES:,}. "
            "Check by host or site, or name fewer grids"
        )
    safe, in_url = cache(object_name), cache(lambda name: quote(name, safe=""))
    # Results may come from elsewhere than an agent.
    reported = cache(lambda: set(SeriesState.objects.exclude(newest=None).values_list("series_id", flat=True)))

    def measurable(info: SeriesInfo) -> bool:
        return info.active and (catalog.is_measured(info) or info.id in reported())

    def of_hosts(
        level: Level, hosts: set[str], on: str, word: str, title: str, page: str, **query: str
    ) -> Iterator[Service]:
        """One for all grids, or one for each that was named. None where there is no path, as it could never be OK."""
        tests = {info.test for name in hosts for info in catalog.by_host.get(name, ()) if measurable(info)}
        tested: list[Grid] = [grid for grid in grids if grid.test in tests]
        if tested and not selection.grids:
            yield selection.service(level, on, word, title, page, **query)
        for grid in tested if selection.grids else ():
            name = f"{word} grid {safe(grid.name)}"
            yield selection.service(level, on, name, f"{title}: {grid.title}", page, grid=grid.name, **query)

    for grid in grids if "grid" in levels else ():
        if catalog.active_by_test[grid.test]:
            page = f"/grids/{in_url(grid.name)}"
            yield selection.service(
                "grid", prefix, f"grid {safe(grid.name)}", f"Grid {grid.name}: {grid.title}", page, grid=grid.name
            )
    for site, hosts in sites(mesh).items() if "site" in levels else ():
        yield from of_hosts("site", hosts, prefix, f"site {safe(site)}", f"Site {site}", "/", site=site)
    for host in mesh.hosts if "host" in levels else ():
        yield from of_hosts(
            "host", {host}, f"{prefix}-{safe(host)}", "paths", f"Paths of {host}", f"/hosts/{in_url(host)}", host=host
        )
    for grid in grids if "pair" in levels else ():
        for info in filter(measurable, catalog.active_by_test[grid.test]):
            on, name = f"{prefix}-{safe(info.source)}", f"{safe(grid.name)} to {safe(info.dest)}"
            page = f"/pairs/{in_url(info.source)}/{in_url(info.dest)}?grid={in_url(grid.name)}"
            title = f"Path to {info.dest}: {grid.name}"
            yield selection.service("pair", on, name, title, page, grid=grid.name, source=info.source, dest=info.dest)


def _of_the_routers(catalog: Catalog, selection: Selection) -> Iterator[Service]:
    for name in (router.name for router in catalog.mesh.routers.values() if router.snmp):
        title, page = f"Interfaces of {name}", f"/interfaces?q={quote(name, safe='')}"
        yield selection.service("router", selection.prefix, f"router {object_name(name)}", title, page, router=name)


def results(catalog: Catalog, selection: Selection, now: float) -> list[CheckResult]:
    asked = {
        service: Question.parse(dict(parse_qsl(service.query))) for service in objects(catalog, selection).services
    }
    pairs = {
        service: (question, grid, catalog.by_name[grid.test, question.source, question.dest])
        for service, question in asked.items()
        if question.source and question.dest and (grid := catalog.mesh.grids[question.grid or ""])
    }
    answers = dict(zip(pairs, check_pairs(catalog, list(pairs.values()), now), strict=True))
    found = []
    for service, question in asked.items():
        try:
            answer = answers.get(service) or nagios.check(catalog, question, now)
        except MeshglassError as error:
            answer = nagios.unknown(str(error))
        found.append(CheckResult(service.host, service.name, WORDS.index(answer.word), answer.text))
    return found
