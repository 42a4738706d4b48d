"""How quickly the esmond API answers, on generated results: python -m benchmarks.esmond [HOSTS]"""

import itertools
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import requests

from benchmarks.running import running
from benchmarks.workload import Workload, mesh_file
from probes.esmond.events import BASE_PATH

_MINUTES, _POLLS, _MOST_S = 45, 100, 5
_RUN = {"packet-loss-rate": {"numerator": 0, "denominator": 600}, "histogram-owdelay": {"12.34": 590, "12.5": 10}}


def _measure(name: str, ask: Callable[[], requests.Response]) -> None:
    times: list[float] = []
    while len(times) < _POLLS and sum(times) < _MOST_S:
        start_s = time.perf_counter()
        answer = ask()
        times.append(time.perf_counter() - start_s)
        answer.raise_for_status()
    print(f"{1000 * statistics.median(times):7.1f} {1000 * max(times):7.1f} {len(answer.content):>10,} B  {name}")


def main(hosts: int) -> None:
    with tempfile.TemporaryDirectory() as folder, running(Path(folder, "data"), mesh_file(hosts)) as stack:
        workload = Workload(hosts, time.time() - 60 * (_MINUTES + 1))
        for _ in range(_MINUTES):
            minute = workload.next_minute()
            for start in range(0, len(minute), 5000):
                stack.centre.call("POST", "results", minute[start : start + 5000])
        session = requests.Session()
        session.trust_env = False
        archive, recent = stack.url + BASE_PATH, f"time-range={60 * _MINUTES}"
        pair = f"?source=2001:db8::1&destination=2001:db8::2&event-type=packet-loss-rate&{recent}"
        key = session.get(archive + pair).json()[0]["metadata-key"]
        print(f"{hosts * (hosts - 1):,} series, generated data. Median and slowest answer, in ms")
        _measure("/healthz", partial(session.get, f"{stack.url}/healthz"))
        for name, path in {
            "a check's metadata": pair,
            "its loss": f"/{key}/packet-loss-rate/base?{recent}",
            "its delay statistics": f"/{key}/histogram-owdelay/statistics/0?{recent}",
            "one host's metadata": f"?source=h1&{recent}",
            "the first page of all metadata": f"?{recent}",
        }.items():
            _measure(name, partial(session.get, archive + path))

        session.headers["Authorization"] = f"Token {stack.token}"
        ends = {"subject-type": "point-to-point", "source": "2001:db8::1", "destination": "2001:db8::2"}
        post = partial(session.post, archive, json=ends | {"event-types": [{"event-type": name} for name in _RUN]})
        url, times = post().json()["url"], itertools.count(int(time.time()) + 1)
        values = [{"event-type": name, "val": value} for name, value in _RUN.items()]
        _measure("an archiver's POST", post)
        _measure("an archiver's PUT", lambda: session.put(url, json={"data": [{"ts": next(times), "val": values}]}))


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 101)
