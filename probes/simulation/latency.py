"""One-way streams and pings, many results at a time."""

import math
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property
from itertools import pairwise

import numpy as np

from probes.mesh.model import LatencySpec, Path, RttSpec
from probes.results import HISTOGRAM_BUCKET_MS, Delay, Result
from probes.simulation import noise
from probes.simulation.noise import Flags, Floats, Ints
from probes.simulation.world import World

CLOCK_ERROR_MS = 0.25

# For each field of Delay: how far above the wire's delay, in units of the path's own jitter and of a standing queue.
_BY_JITTER = np.array([[0.02], [0.3], [0.7], [1], [1.4], [3], [6]])
_BY_QUEUE = np.array([[0.02], [0.45], [0.75], [0.72], [0.95], [1.15], [1.3]])
_QUANTILES = (0, 0.25, 0.5, 0.75, 0.95, 1)
_MOST_BUCKETS = 400


@dataclass(frozen=True)
class Samples:
    """A path's results as columns. Times at which a dead host could report nothing are left out."""

    one_way: bool
    times: Floats
    sent: int
    lost: Ints
    delay_ms: Floats  # a row for each field of Delay; meaningless where all were lost
    routers: Ints
    disturbed: Flags  # the truth: a fault bore on the result

    @cached_property
    def ipdv_ms(self) -> Floats:
        """Packets are independent, so the difference of two delays spreads √2 times as widely as one."""
        spread: Floats = (math.sqrt(2) * (self.delay_ms[4] - self.delay_ms[1])).round(4)
        return spread

    @cached_property
    def conditional_loss_percent(self) -> Floats:
        """As expected of independent losses; meaningless where there were none."""
        percent: Floats = (100 * np.maximum(0, self.lost - 1) / max(1, self.sent - 1)).round(4)
        return percent

    def result(self, index: int, *, detail: bool = False) -> Result:
        lost = int(self.lost[index])
        delay = Delay(*self.delay_ms[:, index].tolist()) if lost < self.sent else None
        return Result(
            outcome="measured",
            time=datetime.fromtimestamp(self.times[index], UTC),
            sent=self.sent,
            lost=lost,
            duplicates=0,
            reordered=0,
            delay_ms=delay,
            jitter_ms=delay.jitter if delay else None,
            ipdv_ms=float(self.ipdv_ms[index]) if delay else None,
            conditional_loss_percent=float(self.conditional_loss_percent[index]) if lost else None,
            histogram=_histogram(self.delay_ms[:, index], self.sent - lost) if delay and detail else None,
            clock_trusted=self.one_way or None,
            clock_error_ms=CLOCK_ERROR_MS if self.one_way else None,
            hops=int(self.routers[index]) if delay else None,
        )


def _histogram(delay_ms: Floats, arrived: int) -> list[tuple[int, int]]:
    points = np.delete(delay_ms, 3) / HISTOGRAM_BUCKET_MS  # all but the mean
    first, last = int(np.ceil(points[0])), int(np.ceil(points[-1]))
    buckets = [*range(first, last, 1 + (last - first) // _MOST_BUCKETS), last]
    reached = [0, *np.rint(arrived * np.interp(buckets, points, _QUANTILES)).astype(int).tolist()]
    return [
        (bucket, upto - below) for bucket, (below, upto) in zip(buckets, pairwise(reached), strict=True) if upto > below
    ]


def samples(world: World, path: Path, spec: LatencySpec | RttSpec, times: Floats, every_s: float) -> Samples:
    """A stream's result covers the `every_s` before its time."""
    if isinstance(spec, LatencySpec):
        sent, there = round(spec.packets_per_s * every_s), world.conditions(path.source, path.dest, times, every_s)
        loss, wire_ms, queue_ms, clock_ms = there.loss, there.wire_ms, there.queue_ms, there.clock_ms
        reported = there.source_up & there.dest_up
    else:
        sent, over_s = spec.count, spec.count * spec.interval_s
        there = world.conditions(path.source, path.dest, times, over_s)
        back = world.conditions(path.dest, path.source, times, over_s)
        loss = 1 - (1 - there.loss) * (1 - back.loss) * there.dest_up
        wire_ms, queue_ms = there.wire_ms + back.wire_ms, there.queue_ms + back.queue_ms
        clock_ms, reported = np.zeros(len(times)), there.source_up
    key = (world.seed, spec.kind, *path)
    lost = noise.losses(sent, loss + world.background_loss, noise.uniform(times, *key, "loss"))
    draws = noise.uniform(times, *key, "delay")
    jitter_ms = (0.02 + 0.008 * there.routers) * (0.7 + 0.6 * draws)
    delay_ms = _BY_JITTER * jitter_ms + (wire_ms + clock_ms)
    if queue_ms.any():
        delay_ms += _BY_QUEUE * queue_ms
    delay_ms[-1] += 0.03 / (0.01 + draws)  # now and then a host is slow to take one packet
    moved = np.zeros(len(times), bool)
    for one, other in ((path.source, path.dest), (path.dest, path.source))[: 1 + (spec.kind == "rtt")]:
        for fault in {fault for spell in world.spells(one, other) for fault in spell.having("route-change")}:
            moved |= (times >= fault.start) & (times < fault.end)
    disturbed = (loss > 0) | (queue_ms > 0) | (clock_ms != 0) | moved
    keep = slice(None) if reported.all() else reported
    one_way = spec.kind == "latency"
    return Samples(
        one_way, times[keep], sent, lost[keep], delay_ms.round(4)[:, keep], there.routers[keep], disturbed[keep]
    )
