"""Reading the current state. Staleness is decided here, against the time, so nothing can freeze on green."""

from collections.abc import Sequence
from dataclasses import dataclass

from alerts.grids.judge import Memory, State, state_at
from alerts.grids.state import limits_in_force, memories_in
from alerts.maintenance.active import STAMP, Active, Cover, cover_at
from probes.centre.catalog import Catalog, SeriesInfo
from probes.errors import MeshglassError
from probes.mesh.metrics import METRICS, Metric
from probes.mesh.model import Grid, Limits
from probes.storage.arrays import array_parameter, binary_cursor
from probes.text import unknown

WORST_FIRST: tuple[State, ...] = ("critical", "warning", "failed", "stale", "pending", "maintenance", "ok")


class NotFound(MeshglassError):
    pass


@dataclass(slots=True)
class Cell:
    grid: Grid
    series: SeriesInfo
    state: State
    memory: Memory
    maintenance: Active | None = None  # if so, `state` is "maintenance"
    measured_state: State = "pending"  # what it would be without maintenance

    @property
    def metric(self) -> Metric:
        return METRICS[self.grid.metric]

    @property
    def limits(self) -> Limits:
        return limits_in_force(self.grid, self.series, self.memory)

    @property
    def value(self) -> float | None:
        state = self.measured_state if self.state == "maintenance" else self.state
        return None if state in ("failed", "stale", "pending") else self.memory.value

    @property
    def since(self) -> float | None:
        return self.maintenance.start if self.maintenance and self.state == "maintenance" else self.measured_since

    @property
    def measured_since(self) -> float | None:
        if "stale" in (self.state, self.measured_state):
            return self.memory.time + self.grid.stale_after_s
        return self.memory.since or None

    @property
    def rank(self) -> tuple[int, float]:
        """Sorts the worst first."""
        return WORST_FIRST.index(self.state), (self.value or 0) * (1 if self.metric.low_is_bad else -1)


def find_grid(catalog: Catalog, name: str) -> Grid:
    if name not in catalog.mesh.grids:
        raise NotFound(unknown("grid", name, catalog.mesh.grids))
    return catalog.mesh.grids[name]


def select(catalog: Catalog, grid: Grid, source: str | None, dest: str | None) -> list[SeriesInfo]:
    """The grid's series, or those from or to a host. An empty selection is an error."""
    for name in (source, dest):
        if name is not None and name not in catalog.mesh.hosts:
            raise NotFound(unknown("host", name, catalog.mesh.hosts))
    if source is None and dest is None:
        return catalog.active_by_test[grid.test]
    if source is not None and dest is not None:
        candidates = [info] if (info := catalog.by_name.get((grid.test, source, dest))) else []
    else:
        candidates = catalog.by_host.get(source or dest or "", [])
    selected = [
        info
        for info in candidates
        if info.active and info.test == grid.test and source in (None, info.source) and dest in (None, info.dest)
    ]
    if not selected:
        raise NotFound(f"grid {grid.name} has no path from {source or 'any host'} to {dest or 'any host'}")
    return selected


def read_cells(wanted: Sequence[tuple[Grid, SeriesInfo]], now: float, cover: Cover | None = None) -> list[Cell]:
    """With maintenance laid over them: what is in force, or `cover` if the caller has already looked."""
    if not wanted:
        return []
    with binary_cursor() as cursor:
        cursor.execute(
            "SELECT series_id, memory FROM alerts_seriesstate WHERE series_id = ANY(%s::int[])"
            + ("" if cover else f" UNION ALL SELECT NULL, {STAMP}"),
            [array_parameter([series.id for _, series in wanted], "int")],
        )
        blobs = dict(cursor.fetchall())
    cover = cover or cover_at(now, blobs[None])
    cells = []
    for grid, series in wanted:
        memory = memories_in(blobs.get(series.id)).get(grid.name) or Memory()
        state = state_at(memory, grid, now)
        window = cover.mask(grid).get(series.id) if cover.windows else None
        cells.append(Cell(grid, series, "maintenance" if window else state, memory, window, state))
    return cells


def read_grid(grid: Grid, series: Sequence[SeriesInfo], now: float, cover: Cover | None = None) -> list[Cell]:
    return read_cells([(grid, info) for info in series], now, cover)
