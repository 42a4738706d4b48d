"""Each limit, at it and past it, on a real stack whose web process has a cap on memory. The data is generated.

python -m benchmarks.limits
"""

import json
import resource
import tempfile
import time
from collections.abc import Callable, Iterator
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

import click
import psutil
import psycopg
import requests

from benchmarks.running import Running, running
from probes.centre.locks import Lock
from probes.mesh.hostreader import MAX_HOSTS
from probes.mesh.reader import MAX_FILE_BYTES
from probes.mesh.testreader import MAX_PAIRS, MAX_TESTS
from probes.results import MAX_BATCH

# As docs/security.md states them.
BODY_BYTES, MOST_VALUES, MOST_RESULTS, MOST_GUESSES, QUERY_S = 20_000_000, 2_000_000, 200_000, 5, 30
ARCHIVE = "/esmond/perfsonar/archive/"
# No agent runs for these hosts, and the larger meshes are only dry runs, so nothing is measured.
MESH = """\
hosts: {a: 192.0.2.1, b: 192.0.2.2}
tests:
  owamp: {kind: latency, mesh: all, every: 5s}
"""
Trial = tuple[str, int, Callable[[], int]]  # what is tried, the status that is right, and the try


def _results(count: int, skip: int = 0) -> bytes:
    end = datetime.now(UTC).replace(hour=0, minute=0, second=0, microsecond=0)
    usual = {"test": "owamp", "source": "a", "dest": "b", "outcome": "measured", "sent": 50, "lost": 0}
    usual["delay_ms"] = {"min": 12.0, "median": 12.2, "p95": 12.6, "max": 14.1}
    times = (end - timedelta(seconds=number) for number in range(skip, skip + count))
    return json.dumps([usual | {"time": moment.isoformat()} for moment in times]).encode()


def _mesh(hosts: int, tests: int) -> bytes:
    lines = ["hosts:", *(f"  h{n}: '2001:db8::{n + 1:x}'" for n in range(hosts)), "tests:"]
    return "\n".join([*lines, *(f"  t{n}: {{kind: rtt, mesh: all, every: 1h}}" for n in range(tests))]).encode()


def _objects(values: int) -> bytes:
    """The JSON that costs most memory for its size."""
    return b"[" + b",".join([b"{}"] * (values // 2)) + b"]"


class Tries:
    def __init__(self, stack: Running, cap_s: float) -> None:
        self.stack, self.cap_s, self.session = stack, cap_s, requests.Session()
        self.session.trust_env = False
        self.host, self.other = (stack.centre.call("POST", f"hosts/{name}/token")["token"] for name in "ab")

    def status(self, method: str, path: str, body: Any = None, token: str | None = None) -> int:
        url = self.stack.url + (path if path[0] == "/" else f"/api/v1/{path}")
        headers = {"Authorization": f"Bearer {token or self.stack.token}"}
        return self.session.request(method, url, data=body, headers=headers, timeout=self.cap_s).status_code

    def one(self, what: str, wanted: int, *request: Any) -> Trial:
        return what, wanted, lambda: self.status(*request)

    def sending(self) -> Iterator[Trial]:
        for past, taken in enumerate((200, 413)):
            count = MAX_BATCH + past
            yield self.one(f"Batch of {count:,} results", taken, "POST", "results", _results(count))
        for past, taken in enumerate((200, 413)):
            size = BODY_BYTES + past
            yield self.one(f"Body of {size:,} bytes", taken, "POST", "results", b"[]".ljust(size))
        for name, method, path, at_limit in (
            ("results", "POST", "results", 413),
            ("pScheduler", "PUT", "/ingest/pscheduler", 400),
            ("esmond", "PUT", f"{ARCHIVE}0/", 400),
        ):
            most = MOST_VALUES
            yield self.one(f"{most:,} values, to {name}", at_limit, method, path, _objects(most))
            yield self.one(f"20 MB of `{{}},`, to {name}", 413, method, path, _objects(BODY_BYTES * 2 // 3 - 2))
        yield self.one("JSON 500,000 deep", 400, "POST", "results", b"[" * 500_000)
        yield self.one("20 MB of `{},`, as a maintenance window", 413, "POST", "maintenance", _objects(13_000_000))
        yield self.one("Request line of 5,000 bytes", 414, "GET", "grids?" + "x" * 5000)

    def rates(self) -> Iterator[Trial]:
        def flood(most: int, *request: Any) -> int:
            return next((status for _ in range(most) if (status := self.status(*request)) != 200), 200)

        upload = ("POST", "results", b"[]".ljust(2_000_000))
        yield "196 MB at once from one host", 200, lambda: flood(98, *upload, self.host)
        yield "More from that host", 429, lambda: flood(100, *upload, self.host)
        yield self.one("Its check-in meanwhile", 200, "POST", "agent/check-in", b"{}", self.host)
        yield self.one("Another host meanwhile", 200, *upload, self.other)

        def guess(times: int) -> int:
            url, login = f"{self.stack.url}/maddash/admin/events/1", ("noc", "a wrong password")
            return [self.session.delete(url, auth=login, timeout=self.cap_s) for _ in range(times)][-1].status_code

        most = MOST_GUESSES
        yield f"{most} wrong passwords", 401, lambda: guess(most)
        yield "One more", 429, lambda: guess(1)

    def reading(self) -> Iterator[Trial]:
        for skip in range(MAX_BATCH, MOST_RESULTS, MAX_BATCH):
            self.stack.centre.call("POST", "results", _results(MAX_BATCH, skip), 120)
        export = "pairs/a/b/export?what=results&range=7d"
        yield self.one(f"CSV of {MOST_RESULTS:,} results", 200, "GET", export)
        self.stack.centre.call("POST", "results", _results(1, MOST_RESULTS))
        yield self.one("CSV of one more", 400, "GET", export)
        occurrences = "maintenance/occurrences?start=2026-01-01T00:00Z&end={}T00:00Z"
        for what, at_limit, past, path in (
            ("Page of {} results", "5000", "5001", "results?limit={}"),
            ("Graphs of {}", "7300d", "7301d", "pairs/a/b?range={}"),
            ("Graphs of {} in buckets of 1s", "5000s", "5001s", "pairs/a/b?bucket=1s&range={}"),
            ("Graphs from 1970 to {}", "2200", "2201", "pairs/a/b?start=1970-01-01T00:00Z&end={}-01-01T00:00Z"),
            ("Results from 1970 to {}", "2200", "2201", "results?start=1970-01-01T00:00Z&end={}-01-01T00:00Z"),
            ("Maintenance from 2026-01-01 to {}", "2027-02-05", "2027-02-06", occurrences),
        ):
            yield self.one(what.format(at_limit), 200, "GET", path.format(at_limit))
            yield self.one(what.format(past), 400, "GET", path.format(past))
        grid = self.stack.centre.call("GET", "grids")["grids"][0]["name"]
        for days, wanted in ((31, 200), (32, 400)):
            yield self.one(
                f"Preview of {days} days", wanted, "POST", f"grids/{grid}/preview", json.dumps({"days": days})
            )
        key = self.session.get(self.stack.url + ARCHIVE, timeout=self.cap_s).json()[0]["metadata-key"]
        points = f"{ARCHIVE}{key}/packet-count-lost/base"
        yield self.one("esmond page of 50,000 points", 200, "GET", f"{points}?limit=50000")
        yield self.one("esmond range of more, unpaged", 400, "GET", f"{points}?time-range=604800")

        def blocked() -> int:
            with psycopg.connect(self.stack.database_url) as database:
                database.execute("SELECT pg_advisory_xact_lock(%s)", [int(Lock.MESH)])
                return self.status("POST", "results", _results(1))

        yield f"Query held up for over {QUERY_S} s", 503, blocked

    def meshes(self) -> Iterator[Trial]:
        for what, wanted, text in (
            (f"Mesh file of {MAX_FILE_BYTES:,} bytes", 200, MESH.encode().ljust(MAX_FILE_BYTES, b"#")),
            ("Mesh file of one more", 400, MESH.encode().ljust(MAX_FILE_BYTES + 1, b"#")),
            (f"{MAX_TESTS} tests", 200, _mesh(2, MAX_TESTS)),
            (f"{MAX_TESTS + 1} tests", 400, _mesh(2, MAX_TESTS + 1)),
            (f"{MAX_HOSTS:,} hosts, {MAX_HOSTS * (MAX_HOSTS - 1):,} pairs", 200, _mesh(MAX_HOSTS, 1)),
            (f"{MAX_HOSTS + 1:,} hosts", 400, _mesh(MAX_HOSTS + 1, 1)),
            (f"Over {MAX_PAIRS:,} pairs", 400, _mesh(MAX_HOSTS, 2)),
        ):
            yield self.one(f"{what}, as a dry run", wanted, "PUT", "mesh?dry_run=true", text)


def _web_process(stack: Running) -> psutil.Process:
    children = psutil.Process(stack.process.pid).children()
    return next(child for child in children if "gunicorn" in child.cmdline()).children()[0]


def _peak_mb(process: psutil.Process) -> float:
    return int(Path(f"/proc/{process.pid}/status").read_text().split("VmHWM:")[1].split()[0]) * 1024 / 1e6


@click.command()
@click.option("--memory-mb", default=1000, show_default=True, help="The cap on the web process's data.")
@click.option("--seconds", default=180, show_default=True, help="The cap on each request.")
def main(memory_mb: int, seconds: int) -> None:
    wrong = 0
    with (
        tempfile.TemporaryDirectory() as folder,
        running(Path(folder, "data"), MESH, environment={"MESHGLASS_WEB_WORKERS": "1"}) as stack,
    ):
        web, tries = _web_process(stack), Tries(stack, seconds)
        web.rlimit(resource.RLIMIT_DATA, (memory_mb * 10**6,) * 2)
        print("| Tried | Status | Seconds | Web CPU s | Peak MB |\n|---|---|---|---|---|")
        for group in (tries.sending, tries.rates, tries.reading, tries.meshes):
            for what, wanted, attempt in group():
                Path(f"/proc/{web.pid}/clear_refs").write_text("5")  # starts the peak afresh
                began, cpu_s = time.monotonic(), sum(web.cpu_times()[:2])
                try:
                    outcome = str(attempt())
                except requests.RequestException as error:
                    outcome = type(error).__name__
                if outcome != str(wanted):
                    wrong, outcome = wrong + 1, f"**{outcome}, not {wanted}**"
                cost = f"{time.monotonic() - began:.1f} | {sum(web.cpu_times()[:2]) - cpu_s:.1f} | {_peak_mb(web):.0f}"
                print(f"| {what} | {outcome} | {cost} |", flush=True)
    if wrong:
        raise click.ClickException(f"{wrong} of the outcomes were wrong")


if __name__ == "__main__":
    main()
