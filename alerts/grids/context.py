"""What the judge needs from outside a result, fetched for a whole batch and only if one of its results asks."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import UTC, datetime, timedelta
from functools import cached_property, partial

from alerts.grids import clocks
from alerts.grids.baseline import FIRST_RESULTS, Baseline, learned_from
from alerts.grids.judge import NO_CONTEXT, Context
from alerts.grids.memory import Memory
from alerts.grids.observe import NoValue, observe
from alerts.grids.predictions import forecasts_of
from probes.centre.catalog import Catalog, SeriesInfo
from probes.mesh.metrics import COUNTED, METRICS, is_dead
from probes.mesh.model import Grid, Mesh, ThroughputSpec
from probes.models import Host
from probes.predict.basis import Forecast, NoForecast
from probes.results import Result
from probes.storage import read
from probes.storage.write import Entry

_LEARN_FROM_DAYS = 7


def way_back(catalog: Catalog, series: SeriesInfo) -> SeriesInfo | None:
    back = catalog.by_name.get((series.test, series.dest, series.source))
    return back if back and back.active else None


class Contexts:
    def __init__(
        self,
        catalog: Catalog,
        results: Mapping[int, Sequence[Entry]],
        recall: Callable[[list[int]], Mapping[int, Mapping[str, Memory]]] = lambda _: {},
        *,
        mesh: Mesh | None = None,
        from_agent: bool = False,
    ) -> None:
        """`recall` gives series' memories as they were before `results`. `mesh` is one that is not yet in force."""
        self._catalog, self._mesh, self._results, self._recall = catalog, mesh or catalog.mesh, results, recall
        self._from_agent = from_agent
        self._trends: dict[tuple[str, int], clocks.TrendAt] = {}
        self._needs_capacity: dict[str, bool] = {}
        self._forecasts: dict[str, dict[tuple[int, float], Forecast | NoForecast]] = {}

    def of(self, grid: Grid, series: SeriesInfo) -> Context:
        if grid.metric == "delay":
            return Context(None, lambda time: self._back(grid, series)(time), self._from_agent)
        if grid.metric == "route_changes":
            return Context(flows_vary=self._mesh.tests[grid.test].spec.tool == "tracepath")
        if grid.metric == "throughput":
            if grid.name not in self._needs_capacity:
                self._needs_capacity[grid.name] = "capacity" in grid.references
            if self._needs_capacity[grid.name]:
                return Context(self._capacity(grid, series))
        if grid.metric == "predicted":
            return Context(forecast=partial(self.forecast, grid, series))
        return NO_CONTEXT

    def forecast(self, grid: Grid, series: SeriesInfo, time: float, result: Result) -> Forecast | NoForecast:
        if grid.name not in self._forecasts:
            runs = [run for some in self._results.values() for run in some if run.series.test == grid.test]
            found = forecasts_of(self._catalog, self._mesh, runs, grid)
            self._forecasts[grid.name] = {(run.series.id, run.time): x for run, x in zip(runs, found, strict=True)}
        known = self._forecasts[grid.name].get((series.id, time))
        return known or forecasts_of(self._catalog, self._mesh, [Entry(series, time, result)], grid)[0]

    def _capacity(self, grid: Grid, series: SeriesInfo) -> float | None:
        """One end's speed says too little: the other may be a hundred times slower."""
        spec, declared = self._mesh.tests[grid.test].spec, grid.capacity_for(series.source, series.dest)
        names = (series.source, series.dest)
        ends = [declared] if declared else [self._mesh.hosts[x].capacity_bps or self._speeds.get(x) for x in names]
        cap_bps = spec.cap_bps if isinstance(spec, ThroughputSpec) else None
        return min(filter(None, [cap_bps, *ends])) / 1e6 if cap_bps or all(ends) else None

    @cached_property
    def _speeds(self) -> dict[str, float]:
        return {
            name: max((one.get("speed_bps") or 0 for one in interfaces or ()), default=0)
            for name, interfaces in Host.objects.values_list("name", "facts__interfaces")
        }

    @cached_property
    def _memories_back(self) -> Mapping[int, Mapping[str, Memory]]:
        ways_back = (way_back(self._catalog, self._catalog.series[key]) for key in self._results)
        return self._recall([back.id for back in ways_back if back and back.kind == "latency"])

    def _back(self, grid: Grid, series: SeriesInfo) -> clocks.TrendAt:
        if (back := way_back(self._catalog, series)) is None:
            return lambda _: None
        if (grid.name, back.id) not in self._trends:
            memory = self._memories_back.get(back.id, {}).get(grid.name)
            results = ((time, result) for _, time, result in self._results.get(back.id, ()))
            every_s = self._mesh.tests[grid.test].every_s
            self._trends[grid.name, back.id] = clocks.trend_at(
                memory.trend if memory else None, results, 0.99 * every_s
            )
        return self._trends[grid.name, back.id]


def week_before(series: Sequence[SeriesInfo], end: float) -> list[Entry]:
    """Enough of each day's results to learn a baseline from."""
    start = datetime.fromtimestamp(end, UTC) - timedelta(days=_LEARN_FROM_DAYS)
    return read.daily_sample(series, start, _LEARN_FROM_DAYS, FIRST_RESULTS)


def baseline_from(grid: Grid, entries: Iterable[Entry], time: float) -> Baseline | None:
    if grid.metric in COUNTED:
        return None
    amounts = [
        100 * amount / (result.sent or 1) if grid.metric == "loss" else amount
        for _, _, result in entries
        if not result.during_throughput and not isinstance(amount := observe(grid, result), NoValue)
    ]
    return learned_from([x for x in amounts if not is_dead(grid.metric, x)], time, METRICS[grid.metric].low_is_bad)
