"""Ingest beside a bare INSERT, and reads beside /healthz, on a real `meshglass up`.

python -m benchmarks.centre [--hosts 100] [--rounds 7]
"""

import http.client
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import click
import msgspec
import psycopg

from benchmarks.running import Running, running
from benchmarks.workload import Workload, mesh_file
from probes.results import MAX_BATCH, Result
from probes.storage.arrays import array_parameter
from probes.storage.tables import LATENCY

_WARM_UP_MINUTES = 16  # fills every loss window
_READS = 500
_COLUMNS = {"ts": "timestamptz", "series_id": "int", **LATENCY.columns}


class Http:
    def __init__(self, stack: Running) -> None:
        self._connection = http.client.HTTPConnection(urlsplit(stack.url).netloc)
        self._headers = {"Authorization": f"Bearer {stack.token}"}

    def post(self, body: bytes, expected: int) -> None:
        self._connection.request("POST", "/api/v1/results", body, self._headers)
        answer = self._connection.getresponse().read()
        if msgspec.json.decode(answer)["stored"] != expected:
            raise RuntimeError(f"not all were stored: {answer[:300]!r}")

    def get(self, path: str) -> None:
        self._connection.request("GET", path, headers={"Accept-Encoding": "gzip"})
        response = self._connection.getresponse()
        body = response.read()
        if response.status != 200 and not body.startswith((b"MESHGLASS WARNING", b"MESHGLASS CRITICAL")):
            raise RuntimeError(f"{path} answered {response.status}: {body[:300]!r}")


class BareInsert:
    """The same rows into a copy of the hypertable, one committed statement a batch, and nothing else."""

    def __init__(self, database: psycopg.Connection[Any], table: str) -> None:
        self._database, self._table = database, table
        database.execute(f"CREATE TABLE {table} (LIKE latency INCLUDING ALL)")
        chunks = "by_range('ts', interval '6 hours'), create_default_indexes => false"
        database.execute(f"SELECT create_hypertable('{table}', {chunks})")
        self._ids = {(a, b): key for key, a, b in database.execute("SELECT id, source, dest FROM probes_series")}

    def columns(self, batch: Sequence[Result]) -> list[list[Any]]:
        rows = [(one.time, self._ids[one.source, one.dest], *LATENCY.to_row(one)) for one in batch]
        return [list(column) for column in zip(*rows, strict=True)]

    def plain(self, columns: list[list[Any]]) -> None:
        """Python lists, adapted by psycopg."""
        self._insert(list(_COLUMNS.values()), ", ".join(_COLUMNS), columns)

    def tuned(self, columns: list[list[Any]]) -> None:
        """With the quicker array encoding that Meshglass itself uses."""
        kinds = ["text" if kind == "bytea" else kind for kind in _COLUMNS.values()]
        values = ", ".join(f"decode({name}, 'base64')" if kind == "bytea" else name for name, kind in _COLUMNS.items())
        self._insert(kinds, values, list(map(array_parameter, columns, _COLUMNS.values())))

    def _insert(self, kinds: list[str], values: str, parameters: list[Any]) -> None:
        arrays, names = ", ".join(f"%s::{kind}[]" for kind in kinds), ", ".join(_COLUMNS)
        self._database.execute(
            f"INSERT INTO {self._table} ({names}) SELECT {values} FROM unnest({arrays}) u({names})"
            " ON CONFLICT DO NOTHING",
            parameters,
        )


def _timed(action: Callable[[], object]) -> float:
    start = time.perf_counter()
    action()
    return time.perf_counter() - start


def _batches(results: list[Result], size: int) -> Iterator[list[Result]]:
    return (results[first : first + size] for first in range(0, len(results), size))


def _ingest_minute(http: Http, plain: BareInsert, tuned: BareInsert, results: list[Result], size: int) -> list[float]:
    """Results a second, by each way. They take turns batch by batch, so that other load hits all alike."""
    spent = [0.0, 0.0, 0.0]
    for batch in _batches(results, size):
        body, columns = msgspec.json.encode(batch), plain.columns(batch)
        ways = (partial(http.post, body, len(batch)), partial(plain.plain, columns), partial(tuned.tuned, columns))
        spent = [total + _timed(way) for total, way in zip(spent, ways, strict=True)]
    return [len(results) / seconds for seconds in spent]


def _ingest(stack: Running, workload: Workload, hosts: int, rounds: int) -> None:
    with psycopg.connect(stack.database_url, autocommit=True) as database:
        minute = partial(_ingest_minute, Http(stack), BareInsert(database, "plain"), BareInsert(database, "tuned"))
        for _ in range(_WARM_UP_MINUTES):
            minute(workload.next_minute(), MAX_BATCH)
        print("\nResults stored and judged a second (target: 0.25 of a bare INSERT or more)")
        print(f"{'batch':>6} {'over HTTP':>10} {'bare':>10} {'share':>6} {'bare, tuned':>12} {'share':>6}")
        for size in (hosts - 1, 1000, MAX_BATCH):
            rates = [minute(workload.next_minute(), size) for _ in range(rounds)]
            ours, plain, tuned = map(statistics.median, zip(*rates, strict=True))
            print(f"{size:6} {ours:10,.0f} {plain:10,.0f} {ours / plain:6.2f} {tuned:12,.0f} {ours / tuned:6.2f}")
        ((size,),) = database.execute("SELECT hypertable_size('latency') / count(*) FROM latency").fetchall()
        print(f"A raw latency row takes {size} bytes, with its indexes")


def _reads(stack: Running, hosts: int) -> None:
    http = Http(stack)
    targets = {"/healthz": 1, "/api/v1/wall?grid=loss": 10, "/nagios/loss/h1/h2": 3, "/nagios/loss/h1": 3}
    targets["/nagios/loss"] = 3
    times: dict[str, list[float]] = {path: [] for path in targets}
    for _ in range(_READS):
        for path in targets:
            times[path].append(_timed(partial(http.get, path)))

    # A cell changes state before every request, so the shared snapshot is never simply reused.
    for path in ("/api/v1/wall?grid=loss", "/nagios/loss"):
        name = f"{path}, just after a change"
        targets[name], times[name] = targets[path], []
        for turn in range(_READS // 5):
            outcome: dict[str, Any] = {"outcome": "failed", "error": "generated"}
            if turn % 2:
                outcome = {"outcome": "measured", "sent": 600, "lost": 0}
            change = Result(test="owamp", source="h0", dest="h1", time=datetime.now(UTC), **outcome)
            http.post(msgspec.json.encode([change]), 1)
            times[name].append(_timed(partial(http.get, path)))

    print(f"\nReads of a {hosts} x {hosts} grid\n{'':45} {'median ms':>9} {'x healthz':>9} {'target':>6}")
    for name, samples in times.items():
        median, baseline = statistics.median(samples), statistics.median(times["/healthz"])
        print(f"{name:45} {median * 1000:9.2f} {median / baseline:9.1f} {targets[name]:6}")


@click.command(help=__doc__)
@click.option("--hosts", type=click.IntRange(3, 500), default=100)
@click.option("--rounds", type=click.IntRange(1, 100), default=7)
def main(hosts: int, rounds: int) -> None:
    workload = Workload(hosts, time.time() // 60 * 60 - 60 * (_WARM_UP_MINUTES + 3 * rounds + 1))
    print(f"Generated data: {hosts} hosts, {hosts * (hosts - 1):,} paths, two grids")
    with tempfile.TemporaryDirectory() as scratch, running(Path(scratch, "data"), mesh_file(hosts)) as stack:
        _ingest(stack, workload, hosts, rounds)
        _reads(stack, hosts)


if __name__ == "__main__":
    main()
