"""What the map draws of the mesh: where its hosts are, and the state of each path between them."""

from collections.abc import Collection, Sequence
from typing import Any

import numpy as np

from alerts.grids.cells import WORST_FIRST
from alerts.grids.snapshot import LETTERS, NOT_TESTED, snapshot
from probes.centre.catalog import Catalog
from probes.mesh.model import Grid

_ORDER = np.frombuffer("".join([*(LETTERS[state] for state in WORST_FIRST), NOT_TESTED]).encode(), np.uint8)
_RANK = np.zeros(256, np.uint8)
_RANK[_ORDER] = range(len(_ORDER))


def on_the_map(catalog: Catalog, grids: Sequence[Grid], found: Collection[str], now: float) -> dict[str, Any]:
    """`states` has a letter for each ordered pair of hosts: its worst cell, where missing data is worse than OK."""
    hosts = [host for host in catalog.mesh.hosts.values() if host.location]
    index, size = {host.name: number for number, host in enumerate(hosts)}, len(hosts)
    ranks = np.full((size + 1, size + 1), len(_ORDER) - 1, np.uint8)  # the spare row and column take the unplaced
    for grid in grids if hosts else ():
        shot = snapshot(catalog, grid, now)
        rows, columns = ([index.get(name, size) for name in side] for side in (shot.layout.sources, shot.layout.dests))
        if rows:
            cells = _RANK[np.frombuffer(shot.letters.encode(), np.uint8)].reshape(len(rows), len(columns))
            ranks[np.ix_(rows, columns)] = np.minimum(ranks[np.ix_(rows, columns)], cells)
    return {
        "hosts": [[host.name, host.label, host.location, host.name in found] for host in hosts],
        "states": _ORDER[ranks[:size, :size]].tobytes().decode(),
    }
