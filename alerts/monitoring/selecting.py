"""The paths that a question is about. An empty selection is an error."""

from alerts.grids.cells import NotFound, find_grid
from alerts.monitoring.question import Question
from probes.centre.catalog import Catalog, SeriesInfo
from probes.mesh.model import Grid, Mesh
from probes.text import unknown


def sites(mesh: Mesh) -> dict[str, set[str]]:
    hosts: dict[str, set[str]] = {}
    for host in mesh.hosts.values():
        if host.site:
            hosts.setdefault(host.site, set()).add(host.name)
    return hosts


def chosen_grids(catalog: Catalog, question: Question) -> list[Grid]:
    """Also refuses a host or site that the mesh does not have."""
    mesh = catalog.mesh
    grids = list(mesh.grids.values()) if question.grid is None else [find_grid(catalog, question.grid)]
    if not grids:
        raise NotFound("no mesh has been applied")
    for name in (question.source, question.dest, question.host):
        if name is not None and name not in mesh.hosts:
            raise NotFound(unknown("host", name, mesh.hosts))
    if question.site is not None and question.site not in sites(mesh):
        raise NotFound(unknown("site", question.site, sites(mesh)))
    return grids


def chosen_paths(catalog: Catalog, question: Question) -> list[tuple[Grid, list[SeriesInfo]]]:
    grids = chosen_grids(catalog, question)
    by_test = _by_test(catalog, question)
    if chosen := [(grid, series) for grid in grids if (series := by_test.get(grid.test))]:
        return chosen
    owner = "the mesh" if question.grid is None else f"grid {question.grid}"
    if question.host is None and question.site is None:
        raise NotFound(f"{owner} has no path from {question.source or 'any host'} to {question.dest or 'any host'}")
    raise NotFound(f"{owner} has no path{ends(question)}")


def _by_test(catalog: Catalog, question: Question) -> dict[str, list[SeriesInfo]]:
    source, dest = question.source, question.dest
    if question.host is not None or question.site is not None:
        inside = {question.host} if question.host is not None else sites(catalog.mesh)[question.site or ""]
        outbound, inbound = question.direction != "in", question.direction != "out"
        # A path within a site counts in either direction, and once.
        found = {
            info.id: info
            for name in sorted(inside)
            for info in catalog.by_host.get(name, ())
            if (outbound and info.source == name) or (inbound and info.dest == name)
        }
    elif source is not None and dest is not None:
        found = {info.id: info for test in catalog.mesh.tests if (info := catalog.by_name.get((test, source, dest)))}
    elif source is not None or dest is not None:
        near = catalog.by_host.get(source or dest or "", ())
        found = {info.id: info for info in near if source in (None, info.source) and dest in (None, info.dest)}
    else:
        return catalog.active_by_test
    by_test: dict[str, list[SeriesInfo]] = {}
    for info in found.values():
        if info.active:
            by_test.setdefault(info.test, []).append(info)
    return by_test


def ends(question: Question) -> str:
    """Such as " from ams", or nothing."""
    if question.host is None and question.site is None:
        return "".join(f" {way} {name}" for way, name in (("from", question.source), ("to", question.dest)) if name)
    way = {"both": "to or from", "in": "to", "out": "from"}[question.direction]
    return f" {way} {question.host or f'site {question.site}'}"
