"""Who else suffers: a grid's other paths that share a host or a hop with one cell. It gives suspects, not proof."""

from datetime import datetime, timedelta
from typing import Any

from alerts.cells import Cell, NotFound, find_grid, read_grid
from dashboard.pair.ends import Pair
from dashboard.pair.routes import trace_at
from probes.addresses import canonical
from probes.catalog import Catalog, SeriesInfo
from probes.storage import paths

_BAD = ("warning", "critical")
_FRESH = timedelta(days=1)
_MOST_PATHS, _MOST_NAMED = 3000, 8


def _between_sites(catalog: Catalog, info: SeriesInfo) -> tuple[object, ...]:
    """A trace between two sites stands for the route of every test between them."""
    hosts = catalog.mesh.hosts
    near, far = (hosts[name].site if name in hosts else None for name in (info.source, info.dest))
    if near == far:
        return info.source, info.dest, info.ip_version
    return (near,) if near else info.source, (far,) if far else info.dest, info.ip_version


def _own_hops(pair: Pair, own: SeriesInfo, now: datetime) -> list[list[str]]:
    for info in pair.forward:
        if info.kind == "trace" and info.active and info.ip_version == own.ip_version:
            trace = trace_at(info, now)
            if trace and trace.time and trace.time > now - _FRESH and isinstance(trace.hops, list):
                return [list(map(canonical, hop)) for hop in (trace.hops[:-1] if trace.reached else trace.hops)]
    return []


def _share(what: str, name: str, cells: list[Cell], own_is_bad: bool) -> dict[str, Any]:
    """Cells that failed or are silent say nothing of the network, so they count for neither side."""
    bad = sorted((cell for cell in cells if cell.state in _BAD), key=lambda cell: cell.rank)
    good = [cell for cell in cells if cell.state == "ok"]

    def named(some: list[Cell]) -> list[dict[str, str]]:
        return [{"source": c.series.source, "dest": c.series.dest, "state": c.state} for c in some[:_MOST_NAMED]]

    verdict = "cleared" if good else "suspect" if bad and own_is_bad else "unknown"
    counts = {"bad": len(bad), "good": len(good), "bad_pairs": named(bad), "good_pairs": named(good)}
    return {"what": what, "name": name, "verdict": verdict} | counts


def neighbours(pair: Pair, grid_name: str, now: datetime) -> dict[str, Any]:
    catalog = pair.catalog
    grid = find_grid(catalog, grid_name)
    own = next((info for info in pair.forward if info.active and info.test == grid.test), None)
    if own is None:
        raise NotFound(f"grid {grid.name} has no path from {pair.source.name} to {pair.dest.name}")

    hops = _own_hops(pair, own, now)
    paths.catch_up(budget_s=0.2)
    crossing = paths.crossing([address for hop in hops for address in hop], now - _FRESH, _MOST_PATHS) if hops else {}
    routes: dict[tuple[object, ...], set[str]] = {}
    for series_id, addresses in crossing.items():
        if (trace := catalog.series.get(series_id)) and trace.active:
            routes.setdefault(_between_sites(catalog, trace), set()).update(addresses)
    related = [
        info
        for info in catalog.active_by_test[grid.test]
        if info.source == own.source or info.dest == own.dest or (routes and _between_sites(catalog, info) in routes)
    ]
    cells = read_grid(grid, related, now.timestamp())
    own_is_bad = any(cell.series == own and cell.state in _BAD for cell in cells)
    others = [(cell, routes.get(_between_sites(catalog, cell.series), set())) for cell in cells if cell.series != own]

    shares = [_share("source", own.source, [c for c, _ in others if c.series.source == own.source], own_is_bad)]
    for ttl, hop in enumerate(hops, 1):
        if hop:
            through = [cell for cell, route in others if not route.isdisjoint(hop)]
            shares.append(_share("hop", ", ".join(hop), through, own_is_bad) | {"ttl": ttl})
    shares.append(_share("dest", own.dest, [c for c, _ in others if c.series.dest == own.dest], own_is_bad))
    return {"grid": grid.name, "bad": own_is_bad, "traced": bool(hops), "shares": shares}
