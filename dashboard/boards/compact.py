"""Grids in the pages' own form, a letter a cell."""

import re
from collections.abc import Sequence
from typing import Any

from alerts.grids import explain
from alerts.grids.cells import find_grid
from alerts.grids.past import Past
from alerts.grids.snapshot import Snapshot, snapshot
from probes.centre.catalog import Catalog
from probes.mesh.metrics import METRICS

_MOST_SPELLED_OUT = 2500  # above this, "ooooo" is sent as "o5"
_RUN = re.compile("|".join(f"{letter}{{3,}}" for letter in (*"ocwfspm", r"\.")))


def snapshots(catalog: Catalog, names: Sequence[str], now: float, at: float | None) -> tuple[Snapshot, ...]:
    if at is None:
        return tuple(snapshot(catalog, find_grid(catalog, name), now) for name in names)
    return tuple(Past.of(catalog, name, at).snapshot() for name in names)


def boards(shots: Sequence[Snapshot], at: float | None) -> dict[str, Any]:
    hosts = {
        name: shot.catalog.mesh.hosts[name] for shot in shots for name in (*shot.layout.sources, *shot.layout.dests)
    }
    return {
        "at": at,
        "hosts": {name: [host.label, host.site or "", host.region or ""] for name, host in hosts.items()},
        "grids": list(map(_board, shots)),
    }


def _board(shot: Snapshot) -> dict[str, Any]:
    grid, metric, letters = shot.grid, METRICS[shot.grid.metric], shot.letters
    test = shot.catalog.mesh.tests[grid.test]
    if len(letters) > _MOST_SPELLED_OUT:
        letters = _RUN.sub(lambda run: f"{run[0][0]}{len(run[0])}", letters)
    return {
        "name": grid.name,
        "title": grid.title,
        "method": explain.method(grid, shot.catalog),
        "legend": explain.legend(grid),
        "sources": shot.layout.sources,
        "dests": shot.layout.dests,
        # With both directions in one cell, these rows and columns are enough.
        "folded": [test.sources, test.dests] if test.direction == "both" and test.sources != test.dests else None,
        "states": letters,
        "values": shot.values and [None if value is None else metric.show(value) for value in shot.values],
        "counts": shot.counts,
        "problems": [
            {"source": cell.series.source, "dest": cell.series.dest, "state": cell.state, "reason": reason}
            for cell, reason in shot.problems
        ],
    }
