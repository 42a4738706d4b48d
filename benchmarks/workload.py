"""Generated results for a full mesh. Nothing is probed: no host has an agent running."""

import random
from datetime import UTC, datetime

from probes.results import Delay, Result

_LOSSY_SHARE = 0.02


def mesh_file(hosts: int) -> str:
    """A latency test with the two grids that it gets by default."""
    lines = ["name: Benchmark (generated data)", "hosts:"]
    lines += [f"  h{n}: 2001:db8::{n + 1:x}" for n in range(hosts)]
    lines += ["tests:", "  owamp: {kind: latency, mesh: all, every: 60s}", "grids:"]
    lines += [f"  {metric}: {{test: owamp, metric: {metric}, stale_after: 1d}}" for metric in ("loss", "delay")]
    return "\n".join(lines)


class Workload:
    def __init__(self, hosts: int, first_minute: float) -> None:
        self._random = random.Random(1)
        self._time = first_minute
        pairs = [(f"h{source}", f"h{dest}") for dest in range(hosts) for source in range(hosts) if source != dest]
        self._paths = [(*pair, self._random.uniform(1, 120), self._random.random() < _LOSSY_SHARE) for pair in pairs]

    def next_minute(self) -> list[Result]:
        """A result for every path, grouped by the host that would report it."""
        self._time += 60
        return [self._result(*path) for path in self._paths]

    def _result(self, source: str, dest: str, base_ms: float, lossy: bool) -> Result:
        lost = self._random.randrange(6) if lossy else 0
        delay = Delay(*(round(base_ms + step * self._random.uniform(0.05, 0.06), 4) for step in range(7)))
        counts = [80, 400 - lost, 100, 17, 3]
        return Result(
            test="owamp",
            source=source,
            dest=dest,
            time=datetime.fromtimestamp(self._time, UTC),
            kind="latency",
            outcome="measured",
            ip_version=6,
            sent=600,
            lost=lost,
            duplicates=0,
            reordered=0,
            delay_ms=delay,
            jitter_ms=delay.jitter,
            histogram=list(enumerate(counts, int(base_ms * 10))),
            hops=9,
            clock_trusted=True,
            clock_error_ms=0.25,
        )
