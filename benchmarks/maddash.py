"""How quickly MaDDash's clients are answered, on generated results: python -m benchmarks.maddash [HOSTS]"""

import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from datetime import UTC, datetime
from itertools import cycle
from pathlib import Path

import requests
from msgspec.structs import replace

from benchmarks.running import running
from benchmarks.workload import Workload, mesh_file
from probes.results import MAX_BATCH, Result

_SECTION = """
maddash:
  grids:
    Both: {checks: [{name: Loss, grid: loss}, {name: Loss Reverse, grid: loss, reverse: true}]}
    One: {checks: [{name: Loss, grid: loss}]}
"""
_POLLS = 50
_IDLE_S = 31  # after which every cell is read and worded again


def main(hosts: int) -> None:
    with tempfile.TemporaryDirectory() as folder, running(Path(folder, "data"), mesh_file(hosts) + _SECTION) as stack:
        workload = Workload(hosts, time.time() - 17 * 60)
        for _ in range(16):
            minute = workload.next_minute()
            for start in range(0, len(minute), MAX_BATCH):
                stack.centre.call("POST", "results", minute[start : start + MAX_BATCH])
        session, failing = requests.Session(), cycle([True, False])
        session.trust_env = False

        def change_a_cell() -> None:
            path = Result(test="owamp", source="h0", dest="h1", time=datetime.now(UTC), outcome="measured")
            failed = replace(path, outcome="failed", error="generated")
            stack.centre.call("POST", "results", [failed if next(failing) else replace(path, sent=600, lost=0)])

        def measure(route: str, when: str = "", before: Callable[[], None] = lambda: None, polls: int = _POLLS) -> None:
            times = []
            for _ in range(polls):
                before()
                start_s = time.perf_counter()
                answer = session.get(f"{stack.url}/{route}", timeout=60)
                times.append(1000 * (time.perf_counter() - start_s))
                answer.raise_for_status()
            print(f"{statistics.median(times):7.1f} {max(times):7.1f} {len(answer.content):>10,} B  /{route} {when}")

        print(f"{hosts} hosts, generated data. Median and slowest answer, in ms")
        for route in ("healthz", "maddash/grids/One", "maddash/grids/Both", "maddash/report?grid=One"):
            measure(route)
        measure("maddash/grids/One/h1/h2/Loss")
        measure("maddash/grids/One", "just after a change", change_a_cell)
        measure("maddash/report?grid=One", "just after a change", change_a_cell)
        measure("maddash/grids/One", f"after {_IDLE_S} s", lambda: time.sleep(_IDLE_S), 3)


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 100)
