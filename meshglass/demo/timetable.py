"""When each series gives a result."""

import math

import numpy as np

from probes.centre.catalog import Catalog, SeriesInfo
from probes.mesh.calendar import timetables
from probes.simulation import noise
from probes.simulation.measure import Simulable
from probes.simulation.network import Network
from probes.simulation.noise import Floats

_SLOTS_A_ROUND = 3  # which leaves room for tests on demand


class Timetable:
    """Of the series that can be simulated: not those of a host that somebody has since added."""

    def __init__(self, catalog: Catalog, network: Network, anchor: float) -> None:
        self._tests = tests = catalog.mesh.tests
        self.series = [
            info
            for info in catalog.series.values()
            if catalog.mesh.simulated
            and info.active
            and isinstance(tests[info.test].spec, Simulable)
            and {info.source, info.dest} <= network.hosts.keys()
            and catalog.runner(info)
        ]
        self._phase = {x.id: math.floor(noise.fraction(x.test, *x.path) * tests[x.test].every_s) for x in self.series}
        for test, spec, rounds in timetables(catalog.mesh):
            count = max(rounds.values(), default=0) + 1
            step_s = min(_SLOTS_A_ROUND * spec.slot_s, test.every_s // count)
            for info in catalog.active_by_test[test.name]:  # half of the rounds are still to come at the first start
                self._phase[info.id] = round(anchor + (rounds.get(info.path, 0) - count // 2) * step_s)

    def latest(self, info: SeriesInfo, time: float) -> float:
        return time - (time - self._phase[info.id]) % self._tests[info.test].every_s

    def between(self, info: SeriesInfo, after: float, until: float) -> Floats:
        every_s, phase = self._tests[info.test].every_s, self._phase[info.id]
        return phase + every_s * np.arange((after - phase) // every_s + 1, (until - phase) // every_s + 1, dtype=float)
