"""The arithmetic of throughput tests, none of which may share a machine with another."""

import math
from bisect import insort
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence

from probes.mesh.model import Mesh, Path, Test, ThroughputSpec
from probes.units import format_seconds


class Calendar:
    """When each machine is taken, in seconds on any one clock."""

    def __init__(self) -> None:
        self._taken: dict[str, list[tuple[float, float]]] = defaultdict(list)

    def take(self, machine: str, start: float, end: float) -> None:
        insort(self._taken[machine], (start, end))

    def book(self, machines: Collection[str], earliest: float, length: float) -> float:
        """Take the first gap that all the machines have, and return its start."""
        start = earliest
        for taken_from, taken_to in sorted(span for machine in machines for span in self._taken[machine]):
            if taken_from >= start + length:
                break
            start = max(start, taken_to)
        for machine in machines:
            self.take(machine, start, start + length)
        return start


def rounds(ends: Sequence[tuple[str, str]]) -> list[int]:
    """A round for each pair of machines, such that no machine is twice in one round.

    Pairs are placed in round-robin tournament order, which gives a full mesh the fewest rounds
    possible: 2(n-1) for even n and 2n for odd.
    """
    index = {machine: number for number, machine in enumerate(sorted({end for pair in ends for end in pair}))}
    circle = len(index) - 1 + len(index) % 2

    def tournament_order(position: int) -> tuple[bool, int]:
        one, other = index[ends[position][0]], index[ends[position][1]]
        low, high = sorted((one, other))
        return one > other, (2 * low if high == circle else low + high) % circle

    used: dict[str, int] = defaultdict(int)  # a bit per round
    placed = [0] * len(ends)
    for position in sorted(range(len(ends)), key=tournament_order):
        one, other = ends[position]
        taken = used[one] | used[other]
        lowest_free = ~taken & (taken + 1)
        used[one] |= lowest_free
        used[other] |= lowest_free
        placed[position] = lowest_free.bit_length() - 1
    return placed


def timetables(mesh: Mesh) -> Iterator[tuple[Test, ThroughputSpec, dict[Path, int]]]:
    """For each throughput test, the round of every path that an agent can run."""
    machines = mesh.machines()
    for test in mesh.tests.values():
        if isinstance(test.spec, ThroughputSpec):
            paths = [path for path in mesh.paths(test) if mesh.runner(test.kind, path.source, path.dest)]
            ends = [(machines[path.source], machines[path.dest]) for path in paths]
            yield test, test.spec, dict(zip(paths, rounds(ends), strict=True))


def runs_by_machine(mesh: Mesh) -> dict[str, list[tuple[Test, ThroughputSpec, int]]]:
    """How many runs of each throughput test a machine takes part in, each interval."""
    machines, load = mesh.machines(), defaultdict(list)
    for test, spec, timetable in timetables(mesh):
        counts = Counter(end for path in timetable for end in {machines[path.source], machines[path.dest]})
        for machine, count in counts.items():
            load[machine].append((test, spec, count))
    return load


def busy_share(runs: list[tuple[Test, ThroughputSpec, int]]) -> float:
    return sum(count * spec.slot_s / test.every_s for test, spec, count in runs)


def overbooking(mesh: Mesh) -> tuple[str, str] | None:
    """The first test whose interval cannot be met, with the arithmetic."""
    for test, spec, timetable in timetables(mesh):
        slots = max(timetable.values(), default=-1) + 1
        if (needed_s := slots * spec.slot_s) > test.every_s:
            enough = f"{needed_s}s" if needed_s < 600 else f"{math.ceil(needed_s / 60)}m"
            return test.name, (
                f"{format_seconds(test.every_s)} cannot be met. A host runs one test at a time, so "
                f"{len(timetable):,} pairs need {slots} slots x {spec.slot_s} s ({spec.sending_s} s of data, "
                f"{spec.slot_s - spec.sending_s} s of set-up) = {needed_s} s. "
                f"Use `every: {enough}` or more, a shorter duration or fewer hosts."
            )
    for machine, runs in runs_by_machine(mesh).items():
        if (share := busy_share(runs)) > 1 + 1e-9:
            terms = " + ".join(
                f"{test.name} ({count} runs x {spec.slot_s} s / {test.every_s:g} s)" for test, spec, count in runs
            )
            return runs[-1][0].name, (
                f"this cannot be met. {machine} runs one test at a time, and would be busy {share:.0%} "
                f"of the time: {terms}. Raise `every` for one of these tests."
            )
    return None
