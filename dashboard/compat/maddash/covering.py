"""Maintenance windows that cover just the cells which an event's filters choose."""

from collections.abc import Iterator

from msgspec.structs import replace

from alerts.maintenance.wish import MOST_NAMES, Wish
from dashboard.compat.maddash.filters import Filters, named
from dashboard.compat.maddash.layout import Layout

_Pairs = set[tuple[str, str]]


def wishes_for(filters: Filters, layout: Layout) -> Iterator[Wish]:
    """Usually one. A window is some grids by some paths, so an uneven choice takes several."""
    catalog = layout.catalog
    wanted = {grid: {(one.source, one.dest) for one in series} for grid, series in filters.cells(layout).items()}
    tested = {
        grid.name: {(one.source, one.dest) for one in catalog.active_by_test[grid.test]}
        for grid in catalog.mesh.grids.values()
    }
    ids = named(filters.dimension_name) or set()
    hosts = [site.host for site in layout.sites.values() if site.id in ids]
    for grids, pairs in _groups(wanted, tested):
        spared = set().union(*(tested[grid] for grid in grids)) - pairs
        if not spared and not hosts:
            yield Wish(whole_mesh=True) if len(grids) == len(tested) else Wish(grids=grids)
            continue
        partly = {host for pair in spared for host in pair}
        whole = [host for host in hosts if host not in partly]
        rest = sorted(pair for pair in pairs if pair[0] not in whole and pair[1] not in whole)
        one_way = any(pair[::-1] in spared for pair in rest)
        wish = Wish(grids=grids, hosts=whole, one_way=one_way)
        for first in range(0, max(1, len(rest)), MOST_NAMES):
            yield replace(wish, pairs=rest[first : first + MOST_NAMES], hosts=[] if first else whole)


def _groups(wanted: dict[str, _Pairs], tested: dict[str, _Pairs]) -> list[tuple[list[str], _Pairs]]:
    """Grids can share a window if neither has a path that only the other wants covered."""
    groups: list[tuple[list[str], _Pairs, _Pairs]] = []
    for grid, pairs in wanted.items():
        spared = tested[grid] - pairs
        for grids, covered, left in groups:
            if spared.isdisjoint(covered) and pairs.isdisjoint(left):
                grids.append(grid)
                covered |= pairs
                left |= spared
                break
        else:
            groups.append(([grid], set(pairs), spared))
    return [(grids, covered) for grids, covered, _ in groups]
