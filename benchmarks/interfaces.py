"""What polled interfaces cost the centre, beside /healthz: python -m benchmarks.interfaces [ROUTERS].

Each router has 100 interfaces with an address, and ten minutes of generated polls.
"""

import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from pathlib import Path

import psycopg
import requests

from benchmarks.running import running
from meshglass.cli.options import print_table
from probes.routers.readings import Counts, Poll, Port

_PORTS, _POLLS = 100, 10


def _poll(router: int, at: datetime) -> Poll:
    counts = Counts(60, 10**9, 2 * 10**9, 10**6, 10**6, 0, 0, 0, 0)
    ports = (
        Port(name=f"xe-{n}", index=n, speed_bps=1e10, addresses=(f"10.{router}.{n}.1/30",), counts=counts)
        for n in range(_PORTS)
    )
    return Poll(router=f"r{router}", time=at, interfaces=tuple(ports))


def _ms(action: Callable[[], object]) -> float:
    began = time.perf_counter()
    action()
    return 1000 * (time.perf_counter() - began)


def main() -> None:
    count = int(sys.argv[1]) if sys.argv[1:] else 50
    routers = "".join(f"  r{n}: {{address: 10.{n}.0.1, agent: a}}\n" for n in range(count))
    mesh = f"simulated: true\nhosts: {{a: 192.0.2.1}}\nrouters:\n{routers}"
    with tempfile.TemporaryDirectory() as folder, running(Path(folder, "data"), mesh) as stack:
        centre, now, session = stack.centre, datetime.now(UTC), requests.Session()
        polls = [_poll(n, now - timedelta(minutes=ago)) for ago in reversed(range(_POLLS)) for n in range(count)]
        times = {"Storing a poll": [_ms(lambda one=one: centre.call("POST", "readings", [one])) for one in polls]}  # type: ignore[misc]
        paths = ["/healthz", "/api/v1/interfaces", "/api/v1/interfaces?router=r0", "/api/v1/findings"]
        for path in (*paths, "/nagios?check=interfaces", "/nagios?router=r0&interface=xe-1"):
            times[path] = [_ms(lambda url=stack.url + path: session.get(url).raise_for_status()) for _ in range(9)]  # type: ignore[misc]
        with psycopg.connect(stack.database_url) as database:
            ((size,),) = database.execute("SELECT hypertable_size('interface_count') / count(*) FROM interface_count")
    print_table([["", "Median ms"], *([name, f"{statistics.median(some):.1f}"] for name, some in times.items())])
    print(f"{count * _PORTS:,} interfaces; {size} bytes for each in a poll")


if __name__ == "__main__":
    main()
