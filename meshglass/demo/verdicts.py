"""Putting a history through the real judge, in memory. Stretches in which nothing changes are passed over."""

from bisect import bisect_right
from collections.abc import Iterable
from typing import NamedTuple

import msgspec
import numpy as np

from alerts.grids.clocks import TrendAt
from alerts.grids.context import Contexts
from alerts.grids.judge import Context, Memory, State, judge
from alerts.grids.memory import Trend
from alerts.grids.state import grids_by_test, limits_for, memories_in
from probes.centre.catalog import Catalog, SeriesInfo
from probes.results import Result
from probes.simulation.latency import Samples

# How many results in a row are judged:
_AFTER_A_CHANGE = 6
_OF_A_FAULT = 200
_AT_THE_END = 16

_encode = msgspec.msgpack.Encoder().encode


class Standing(NamedTuple):
    """A series' row of the state table, from `time` on."""

    time: float
    series: SeriesInfo
    newest: float | None
    states: dict[str, State]
    memory: bytes | None


class Change(NamedTuple):
    time: float
    series: int
    grid: str
    old: State
    new: State


class Verdicts:
    def __init__(self, catalog: Catalog, contexts: Contexts, start: Standing) -> None:
        self._series = series = start.series
        self._every_s = catalog.mesh.tests[series.test].every_s
        self._newest, self._states, self._memories = start.newest, dict(start.states), memories_in(start.memory)
        self._checks = [
            (grid, self._memories.setdefault(grid.name, Memory()), limits_for(grid, series), contexts.of(grid, series))
            for grid in grids_by_test(catalog)[series.test]
        ]
        self._flapping = False
        self.standings: list[Standing] = []
        self.changes: list[Change] = []

    def standing(self, time: float) -> Standing:
        return Standing(time, self._series, self._newest, dict(self._states), _encode(self._memories))

    def take(self, result: Result, time: float, back: TrendAt | None = None) -> None:
        self.sweep(time)
        self._newest, changed, flapping = time, False, False
        for grid, memory, limits, context in self._checks:
            judge(memory, grid, limits, result, time, Context(back=back) if grid.metric == "delay" else context)
            flapping |= memory.flapping
            if memory.state != self._states.get(grid.name):
                changed = True
                self._change(time, grid.name, memory.state)
        if changed or flapping != self._flapping:
            self.standings.append(self.standing(time))
        self._flapping = flapping

    def sweep(self, now: float) -> None:
        for grid, *_ in self._checks:
            if (
                self._newest
                and (at := self._newest + grid.stale_after_s) < now
                and self._states.get(grid.name) != "stale"
            ):
                self._change(at, grid.name, "stale")
                self.standings.append(self.standing(at))

    def _change(self, time: float, grid: str, state: State) -> None:
        if (old := self._states.get(grid, "pending")) != state:
            self.changes.append(Change(time, self._series.id, grid, old, state))
        self._states[grid] = state

    def pass_over(self, until: float) -> None:
        """As if the results up to that time had been like the last."""
        if self._newest is None or (gap := round(until - self._newest)) <= 0:
            return
        self._newest = until
        for _, memory, *_ in self._checks:
            memory.time, memory.times, memory.flips = until, [time + gap for time in memory.times], []
            if memory.state == "ok":
                memory.lossy, memory.amounts = [], [0 if memory.weights[0] > 1 else x for x in memory.amounts]
            for lossy in memory.lossy:
                lossy.time += gap

    @property
    def _is_calm(self) -> bool:
        return all(memory.state == "ok" and not memory.votes and not memory.flapping for _, memory, *_ in self._checks)

    def take_samples(self, samples: Samples, back: Samples | None) -> None:
        times, disturbed, count = samples.times, samples.disturbed, len(samples.times)
        breaks = np.flatnonzero((disturbed[1:] != disturbed[:-1]) | (np.diff(times) > 1.5 * self._every_s)) + 1
        trend, first = _trend(back) if back and len(back.times) else None, 0
        for end in [*breaks.tolist(), count]:
            is_fault, index = bool(disturbed[first]), first
            resume = end - (1 if end < count else _AT_THE_END * (1 + 3 * is_fault))
            while index < end:
                enough = index - first >= (_OF_A_FAULT if is_fault else _AFTER_A_CHANGE)
                if enough and index < resume and (is_fault or self._is_calm):
                    self.pass_over(float(times[resume - 1]))
                    index = resume
                self.take(samples.result(index), float(times[index]), trend)
                index += 1
            first = end

    def take_thinned(self, results: Iterable[tuple[float, Result]], silences: Iterable[float]) -> None:
        """Results with repeats left out. `silences` are the times at which the source died."""
        for time, result in results:
            if not any((self._newest or time) < silence < time for silence in silences):
                self.pass_over(time - self._every_s)
            self.take(result, time)


def _trend(samples: Samples) -> TrendAt:
    medians = samples.delay_ms[2]

    def at(time: float) -> Trend:
        index = max(0, bisect_right(samples.times, time) - 1)
        return Trend(float(samples.times[index]), float(medians[index]), float(medians[samples.disturbed.argmin()]))

    return at
