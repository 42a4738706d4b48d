"""Which cells a window covers."""

from collections import defaultdict
from collections.abc import Collection

from msgspec import Struct

from probes.centre.catalog import Catalog
from probes.mesh.model import Mesh


class Selection(Struct, frozen=True, cache_hash=True):
    """Sites, hosts and pairs add up, and grids narrow them. With no names at all it is the whole mesh."""

    grids: tuple[str, ...] = ()
    sites: tuple[str, ...] = ()
    hosts: tuple[str, ...] = ()
    pairs: tuple[tuple[str, str], ...] = ()
    one_way: bool = False  # a pair is then only the path from its first host to its second

    @property
    def all_paths(self) -> bool:
        return not (self.sites or self.hosts or self.pairs)

    @property
    def whole_mesh(self) -> bool:
        return self.all_paths and not self.grids

    def on_grid(self, grid: str) -> bool:
        return not self.grids or grid in self.grids

    def _has(self, name: str, mesh: Mesh) -> bool:
        return self.all_paths or name in self.hosts or (name in mesh.hosts and mesh.hosts[name].site in self.sites)

    def covers(self, grid: str, source: str, dest: str, mesh: Mesh) -> bool:
        return self.on_grid(grid) and (
            self._has(source, mesh)
            or self._has(dest, mesh)
            or (source, dest) in self.pairs
            or (not self.one_way and (dest, source) in self.pairs)
        )

    def covers_host(self, name: str, mesh: Mesh) -> bool:
        if not self._has(name, mesh):
            return False
        if not self.grids:
            return True
        tests = {test.name for test in mesh.tests.values() if name in test.sources or name in test.dests}
        return bool(tests) and all(grid.name in self.grids for grid in mesh.grids.values() if grid.test in tests)

    def series(self, catalog: Catalog) -> dict[str, Collection[int]]:
        """The ids of the active series that it covers, by test, whatever the grid."""
        if self.all_paths:
            return {test: [info.id for info in series] for test, series in catalog.active_by_test.items()}
        whole = {*self.hosts, *(name for name, host in catalog.mesh.hosts.items() if host.site in self.sites)}
        pairs = {*self.pairs, *(pair[::-1] for pair in self.pairs if not self.one_way)}
        found: dict[str, set[int]] = defaultdict(set)
        for name in whole | {one for one, _ in self.pairs}:
            for info in catalog.by_host.get(name, ()):
                if info.active and (name in whole or (info.source, info.dest) in pairs):
                    found[info.test].add(info.id)
        return dict(found)

    def cells(self, catalog: Catalog) -> int:
        series = catalog.active_by_test if self.all_paths else self.series(catalog)
        return sum(len(series.get(grid.test, ())) for grid in catalog.mesh.grids.values() if self.on_grid(grid.name))

    def __str__(self) -> str:
        if self.whole_mesh:
            return "the whole mesh"
        pairs = [f"{one} {'→' if self.one_way else '↔'} {other}" for one, other in self.pairs]
        kinds = (("site", self.sites), ("host", self.hosts), ("pair", pairs))
        paths = "; ".join(_some(noun, names) for noun, names in kinds if names)
        grids = _some("grid", self.grids) if self.grids else ""
        return f"{paths}, on {grids}" if paths and grids else paths or grids


def _some(noun: str, names: Collection[str]) -> str:
    more = f" and {len(names) - 8:,} more" if len(names) > 8 else ""
    return f"{noun}{'s' if len(names) > 1 else ''} {', '.join(list(names)[:8])}{more}"
