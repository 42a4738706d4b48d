"""How busy a tool was in each interval. iperf3 itself gives only the average of a whole run."""

import time
from bisect import bisect_left
from contextlib import suppress

import psutil
from msgspec.structs import replace

from probes.mesh.model import ThroughputSpec
from probes.results import Result


class CpuLog:
    def __init__(self) -> None:
        self._started = time.monotonic()
        self._samples = [(0.0, 0.0)]  # seconds since the start, and seconds of CPU used by then

    def sample(self, pid: int) -> None:
        with suppress(psutil.Error):
            times = psutil.Process(pid).cpu_times()
            self._samples.append((time.monotonic() - self._started, times.user + times.system))

    def _used_by(self, at_s: float) -> float:
        after = max(1, bisect_left(self._samples, (at_s,)))
        (earlier, less), (later, more) = self._samples[after - 1 : after + 1]
        return less + (more - less) * (at_s - earlier) / (later - earlier)

    def added_to(self, result: Result, spec: ThroughputSpec) -> Result:
        if not result.intervals:
            return result
        last_s = self._samples[-1][0]
        # Set-up and teardown each take a few round trips, so the transfer is about in the middle.
        offset_s = max(0, last_s - spec.sending_s) / 2 + spec.omit_s
        intervals = []
        for interval in result.intervals:
            start_s = offset_s + interval.start_s
            end_s = min(start_s + 1, last_s)
            if end_s - start_s > 0.5:
                share = max(0, self._used_by(end_s) - self._used_by(start_s)) / (end_s - start_s)
                interval = replace(interval, cpu_percent=round(100 * share, 1))
            intervals.append(interval)
        return replace(result, intervals=intervals)
