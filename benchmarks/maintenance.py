"""What maintenance windows add to reads, on a real `meshglass up` with a 100 x 100 grid.

python -m benchmarks.maintenance
"""

import statistics
import tempfile
import time
from datetime import UTC, datetime, timedelta
from pathlib import Path

import msgspec

from benchmarks.connection import Http
from benchmarks.running import running
from benchmarks.workload import Workload, mesh_file
from probes.results import MAX_BATCH

_HOSTS = 100
_READS = 500
_PATHS = ("/healthz", "/api/v1/wall?grid=loss", "/nagios/loss/h1/h2", "/nagios/loss/h1", "/nagios/loss")


def _timed_ms(http: Http, path: str) -> float:
    start = time.perf_counter()
    http.get(path)
    return 1000 * (time.perf_counter() - start)


def _row(http: Http, name: str) -> None:
    rounds = [[_timed_ms(http, path) for path in _PATHS] for _ in range(_READS)]
    medians = "".join(f"{statistics.median(column):24.2f}" for column in zip(*rounds, strict=True))
    print(f"{name:34}{medians}{rounds[0][1]:16.0f}")


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch, running(Path(scratch, "data"), mesh_file(_HOSTS)) as stack:
        http, centre, results = Http.as_admin(stack), stack.centre, Workload(_HOSTS, time.time() - 120).next_minute()
        for batch in (results[:MAX_BATCH], results[MAX_BATCH:]):
            http.post(msgspec.json.encode(batch), len(batch))
        print(f"{'Generated data; median ms':34}{''.join(f'{path:>24}' for path in _PATHS)}{'first wall':>16}")
        _row(http, "no windows")
        window = {"reason": "generated", "duration": "2h", "zone": "Europe/Amsterdam"}
        centre.call("POST", "maintenance", window | {"hosts": ["h2"]})
        _row(Http.as_admin(stack), "one host")
        next_week = f"{datetime.now(UTC) + timedelta(days=7):%Y-%m-%d} 22:00"
        for n in range(1, 1000):
            when = {"repeat": "daily", "start": "now" if n < 50 else next_week}
            centre.call("POST", "maintenance", window | when | {"hosts": [f"h{2 + n % 50}"]})
        _row(Http.as_admin(stack), "1,000 windows, 50 hosts in force")


if __name__ == "__main__":
    main()
