"""Whether a host is sound, and how its paths are."""

from collections import Counter, defaultdict
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from alerts.grids import explain
from alerts.grids.cells import WORST_FIRST, Cell, read_cells
from alerts.grids.snapshot import snapshot
from dashboard.directory.own import entry_of, shadowed
from probes.centre.catalog import Catalog
from probes.mesh import model
from probes.models import Host
from probes.units import format_seconds, plain

_MOST_EXPLAINED = 5
_MARKS = {
    "critical": ("✕", "Critical"),
    "warning": ("!", "Warning"),
    "failed": ("?", "Test failed"),
    "stale": ("◷", "Stale"),
    "pending": ("\N{EN DASH}", "Never measured"),
    "maintenance": ("⚙\ufe0e", "In maintenance"),
    "ok": ("✓", "OK"),
}


@dataclass(frozen=True)
class Mark:
    state: str
    text: str = ""

    @property
    def sign(self) -> str:
        return _MARKS[self.state][0]

    @property
    def word(self) -> str:
        return _MARKS[self.state][1]


def tally(counts: Counter[str]) -> list[Mark]:
    return [Mark(state, f"{counts[state]:,}") for state in WORST_FIRST if counts[state]]


def vitals(host: model.Host, agent: Host, check_in_s: float, now: datetime) -> dict[str, Any]:
    """What a silent agent last said of itself is never shown as good."""
    facts, silent = agent.facts or {}, agent.is_silent(now, check_in_s)
    known = {"host": host, "entry": entry_of(host, agent), "problems": []}
    if not host.agent:
        return known
    if agent.last_seen is None:
        return known | {"agent": Mark("pending", "Not joined")}
    age_s = max(0, round((now - agent.last_seen).total_seconds()))
    clock = None
    if (synchronised := facts.get("clock_synchronised")) is not None:
        error_ms = facts.get("clock_error_ms")
        good = "Synchronised" if error_ms is None else f"± {plain(error_ms, 2)} ms"
        state = "stale" if silent else "ok" if synchronised else "warning"
        clock = Mark(state, good if synchronised else "Not synchronised")
    return known | {
        "agent": Mark("stale", "Silent") if silent else Mark("warning" if agent.problem else "ok", "Checking in"),
        "heard": f"{format_seconds(age_s if age_s < 120 else age_s - age_s % (60 if age_s < 7200 else 3600))} ago",
        "clock": clock,
        "shadowed": shadowed(host, agent),
        "problems": [agent.problem] if agent.problem else [],
    }


def states_by_host(catalog: Catalog, now: float) -> dict[str, Counter[str]]:
    """Each host's cells, counted in the snapshots that walls share."""
    counts: dict[str, Counter[str]] = defaultdict(Counter)
    for grid in catalog.mesh.grids.values():
        shot = snapshot(catalog, grid, now)
        width = len(shot.layout.dests)
        lines = [(name, shot.letters[row * width : (row + 1) * width]) for row, name in enumerate(shot.layout.sources)]
        lines += [(name, shot.letters[column::width]) for column, name in enumerate(shot.layout.dests)]
        for name, letters in lines:
            counts[name].update({state: letters.count(state[0]) for state in WORST_FIRST})
    return counts


def _mark(cell: Cell) -> Mark:
    return Mark(cell.state, "" if cell.value is None or cell.grid.metric == "status" else cell.metric.show(cell.value))


def paths_of(catalog: Catalog, name: str, now: float, most_peers: int | None) -> dict[str, Any]:
    """A row for each peer, the worst first, with its cells out and in on each grid."""
    mesh, by_test = catalog.mesh, defaultdict(list)
    for info in catalog.by_host.get(name, ()):
        if info.active:
            by_test[info.test].append(info)
    grids = [grid for grid in mesh.grids.values() if grid.test in by_test]
    cells = read_cells([(grid, info) for grid in grids for info in by_test[grid.test]], now)
    cells.sort(key=lambda cell: WORST_FIRST.index(cell.state))
    by_peer: dict[str, dict[tuple[str, bool], Cell]] = defaultdict(dict)
    counts: dict[tuple[str, bool], Counter[str]] = defaultdict(Counter)
    for cell in cells:
        out = cell.series.source == name
        by_peer[cell.series.dest if out else cell.series.source][cell.grid.name, out] = cell
        counts[cell.grid.name, out][cell.state] += 1
    columns = [(grid.name, out) for grid in grids for out in (True, False)]
    bad = [cell for cell in cells if cell.state in ("critical", "warning", "failed", "stale")]
    worst = bad[:_MOST_EXPLAINED]
    return {
        "grids": grids,
        "all": tally(Counter(cell.state for cell in cells)),
        "totals": [tally(counts[column]) for column in columns],
        "rows": [
            (mesh.hosts[peer], [(own[key], _mark(own[key])) if key in own else (None, None) for key in columns])
            for peer, own in list(by_peer.items())[:most_peers]
        ],
        "peers": len(by_peer),
        "worst": list(zip(worst, map(_mark, worst), explain.reasons(worst, catalog, now), strict=True)),
        "unexplained": len(bad) - len(worst),
    }
