"""How quickly Nagios and Prometheus are answered, on generated results: python -m benchmarks.checks [HOSTS]"""

import re
import statistics
import sys
import tempfile
import time
from pathlib import Path

import requests

from benchmarks.running import running
from benchmarks.workload import Workload, mesh_file

_ROUTES = (
    *("nagios/loss/h1/h2", "nagios?host=h1", "nagios?site=S1", "nagios?site=Half", "nagios/loss", "nagios?check=paths"),
    *("nagios/loss?warning=1", "nagios?check=incidents", "nagios?check=self"),
    *("metrics?paths=none", "metrics?paths=problems", "metrics?grid=loss&paths=all"),
    *("api/v1/monitoring/results?checks=grid,site,host", "api/v1/monitoring/results?checks=pair&grid=loss"),
)
_POLLS, _MOST_S = 30, 5


def main(hosts: int) -> None:
    def with_site(host: re.Match[str]) -> str:
        site = "Half" if int(host[1]) >= hosts / 2 else f"S{int(host[1]) // 2}"
        return f"h{host[1]}: {{address: '{host[2]}', site: {site}}}"

    mesh = re.sub(r"h(\d+): (\S+)", with_site, mesh_file(hosts))
    with tempfile.TemporaryDirectory() as folder, running(Path(folder, "data"), mesh) as stack:
        workload = Workload(hosts, time.time() - 300)
        for _ in range(4):
            minute = workload.next_minute()
            for start in range(0, len(minute), 5000):
                stack.centre.call("POST", "results", minute[start : start + 5000])
        session = requests.Session()
        session.trust_env = False
        print(f"{hosts} hosts, generated data. Median and slowest answer, in ms")
        for route in _ROUTES:
            times: list[float] = []
            while len(times) < _POLLS and sum(times) < _MOST_S:
                start_s = time.perf_counter()
                answer = session.get(f"{stack.url}/{route}", timeout=60)
                times.append(time.perf_counter() - start_s)
            figures = f"{1000 * statistics.median(times):7.1f} {1000 * max(times):7.1f}"
            print(f"{figures}  HTTP {answer.status_code} {len(answer.content):>10,} B  /{route}")


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 100)
