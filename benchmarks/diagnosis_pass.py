"""What a whole pass of continuous diagnosis costs, from a real TimescaleDB to stored findings. The data is simulated.

python -m benchmarks.diagnosis_pass [HOSTS...]
"""

import multiprocessing
import os
import statistics
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from datetime import UTC, datetime
from functools import cache
from itertools import groupby
from pathlib import Path
from typing import Any, NamedTuple

import click
import django
import numpy as np
import psutil
from django.core.management import call_command

from meshglass.stack import postgres
from meshglass.stack.datadir import DataDir
from meshglass.stack.supervisor import Supervisor
from probes.mesh.model import LatencySpec, TraceSpec
from probes.simulation import noise
from probes.simulation.faults import Cause
from probes.simulation.generate import random_fault, random_network
from probes.simulation.latency import samples
from probes.simulation.measure import measure
from probes.simulation.world import World

_MINUTES, _PASSES = 45, 3
_TESTS = "tests:\n  owamp: {kind: latency, mesh: all, every: 60s}\n  path: {kind: trace, mesh: all, every: 10m}\n"
_PLANTED: list[tuple[Cause, float | None]] = [
    *(("link-loss", 0.002), ("link-loss", 0.004)),
    *(("route-change", None), ("host-down", None), ("clock", None)),
]


class Cost(NamedTuple):
    python_s: float
    database_s: float
    peak_mb: float
    causes: list[str]


@contextmanager
def database() -> Iterator[None]:
    with tempfile.TemporaryDirectory() as folder, (data := DataDir(Path(folder) / "data")).claimed():
        supervisor = Supervisor(data.path / "logs", click.echo)
        try:
            os.environ["MESHGLASS_DATABASE_URL"] = postgres.start(data, supervisor, click.echo)
            os.environ |= {"MESHGLASS_SECRET_KEY": data.secret("key"), "DJANGO_SETTINGS_MODULE": "meshglass.settings"}
            django.setup()
            call_command("migrate", verbosity=0)
            yield
        finally:
            supervisor.stop_all()


@cache
def _diagnoser() -> Any:
    from alerts.findings.diagnoser import Diagnoser
    from alerts.findings.process import map_large_arrays

    map_large_arrays()
    return Diagnoser()


def one_pass(now: float) -> Cost:
    """In a process that does nothing else, as the diagnoser's is."""
    from django.db import connection

    from alerts.findings.models import StoredFinding

    with connection.cursor() as cursor:
        cursor.execute("SET max_parallel_workers_per_gather = 0")  # so that one process has all the database's time
        backend = psutil.Process(connection.connection.info.backend_pid)
    began, database_began = time.process_time(), sum(backend.cpu_times()[:2])
    _diagnoser().run(datetime.fromtimestamp(now, UTC))
    return Cost(
        time.process_time() - began,
        sum(backend.cpu_times()[:2]) - database_began,
        int(Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0]) * 1024 / 1e6,
        sorted(row.finding.cause for row in StoredFinding.objects.open()),
    )


class Feed:
    """Rows are written a minute at a time, so that they lie in the table as real ones do."""

    def __init__(self, hosts: int, start: float) -> None:
        from django.db import connection

        from alerts.apply import apply_mesh
        from probes.centre.catalog import current_catalog

        network = random_network(hosts, 1, asymmetry=0.3, balanced=0.2, silent=0.1)
        faults = [
            random_fault(network, cause, n, start + 300 * (n + 1), size=size)
            for n, (cause, size) in enumerate(_PLANTED)
        ]
        world, self.start = World(network, faults, seed=1, missing_traces=0.05), start
        with connection.cursor() as cursor:
            cursor.execute("TRUNCATE latency, trace, findings_storedfinding, probes_meshrevision CASCADE")
            cursor.execute("TRUNCATE probes_series CASCADE")
        lines = "".join(f'  {name}: "{network.address(name, 6)}"\n' for name in network.hosts)
        apply_mesh(f"simulated: true\nhosts:\n{lines}{_TESTS}", "benchmark.yaml", datetime.fromtimestamp(start, UTC))
        series = current_catalog().active_by_test
        self.hops = sum(len(world.spell(info.source, info.dest, start).route) for info in series["owamp"])
        blocks, self._traces = [], []
        for info in series["owamp"]:
            times = start + int(60 * noise.fraction(*info.path)) + 60.0 * np.arange(_MINUTES + _PASSES)
            got = samples(world, info.path, LatencySpec(), times, 60)
            ids, sent = np.full((2, len(got.times)), [[info.id], [got.sent]])
            blocks.append(np.array([got.times, ids, sent, got.lost, got.routers, *got.delay_ms]))
        self._latency = np.concatenate(blocks, axis=1)
        for info in series["path"]:
            times = start + int(600 * noise.fraction(*info.path)) + 600.0 * np.arange(-2, 5)
            # A trace is simulated once for each state of its path, since that takes longer than all else here.
            for _, group in groupby(times.tolist(), lambda at: world.spell(info.source, info.dest, at).start):  # noqa: B023
                during = list(group)
                made = measure(world, info.path, TraceSpec(), during[:1])
                self._traces += [(info, at, trace) for trace in made for at in during]

    def write(self, first: int, after: int) -> None:
        from meshglass.demo.bulk import DELAYS, Loader
        from probes.storage.write import Entry

        loader, (times, *rest) = Loader(), self._latency
        columns = dict(zip(("series_id", "sent", "lost", "hops", *DELAYS), rest, strict=True))
        counts = {name: columns[name] for name in ("series_id", "sent", "lost")}
        minute, timed = (times - self.start) // 60, columns["lost"] < columns["sent"]
        for each in range(first, after):
            loader.add_columns("latency", times, columns, (minute == each) & timed)
            loader.add_columns("latency", times, counts, (minute == each) & ~timed)
        traces = (Entry(*x) for x in self._traces if first <= (x[1] - self.start) // 60 < after)
        loader.add_entries(sorted(traces, key=lambda entry: entry.time))
        loader.finish()


def report(feed: Feed) -> str:
    """The feed has written its first window."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), django.setup) as pool:
        costs = [pool.submit(one_pass, feed.start + 60 * _MINUTES).result()]
        for minute in range(_MINUTES, _MINUTES + _PASSES):
            feed.write(minute, minute + 1)
            costs.append(pool.submit(one_pass, feed.start + 60 * (minute + 1)).result())
    first_s, *later_s = (cost.python_s + cost.database_s for cost in costs)
    pass_s, database_s = statistics.median(later_s), statistics.median(cost.database_s for cost in costs[1:])
    return (
        f"{feed.hops:,} paths x hops; a pass {pass_s:.1f} s ({database_s:.1f} s in the database), "
        f"{pass_s / feed.hops * 1e6:.0f} us each; the first {first_s:.1f} s; at most {costs[-1].peak_mb:.0f} MB; "
        f"found {', '.join(costs[-1].causes)}"
    )


@click.command(help=__doc__)
@click.argument("sizes", type=click.IntRange(12), nargs=-1)
def main(sizes: tuple[int, ...]) -> None:
    with database():
        for hosts in sizes or (30, 100, 300):
            feed = Feed(hosts, time.time() // 86400 * 86400 + 3600)
            feed.write(-20, _MINUTES)
            click.echo(f"{hosts} hosts (simulated): {report(feed)}")


if __name__ == "__main__":
    main()
