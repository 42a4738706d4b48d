"""One size of mesh, from starting the centre to stopping it."""

import math
import tempfile
import time
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import msgspec
import psycopg

from benchmarks.connection import Http, timed
from benchmarks.running import Running, running
from benchmarks.scale import history, usage
from benchmarks.scale.agents import Agents
from benchmarks.scale.floor import BareInsert
from benchmarks.scale.readers import Times, reading
from benchmarks.workload import Workload, mesh_file
from probes.results import Result

EQUAL_BATCH = 290
MOST_HOSTS_WITH_HISTORY = 100  # beyond that, copying it takes minutes

_WARM_UP_MINUTES = 15  # fills every loss window
_FLOOD_RESULTS, _FLOOD_MINUTES = 100_000, range(3, 31)
_COMPARED_RESULTS = 25_000
_IDLE_S, _CATCH_UP_S = 10, 60


@dataclass(frozen=True)
class Rates:
    """Latency results a second from one client, in batches of one size whatever the mesh's."""

    ours: float
    bare: float
    bare_tuned: float
    cpu_us: float  # for each result, of ours


@dataclass(frozen=True)
class Steady:
    idle: Times
    busy: Times
    slowest_upload_s: float
    cores: dict[str, float]


@dataclass(frozen=True)
class Figures:
    hosts: int
    times_real_time: float
    results_a_second: float
    flooded: Times
    catching_up: Times  # in real time, while the worker and diagnoser work through the flood
    rates: Rates
    steady: Steady
    rollup_s: float | None
    expiry_s: float | None
    row_bytes: float
    slowdown: dict[str, float]  # of each read, with ten times the history
    memory_mb: dict[str, float]  # at its peak
    found: dict[str, int]  # proof that alerts and diagnosis were at work


def _beside_bare(stack: Running, database: history.Database, minutes: list[list[Result]]) -> Rates:
    """The three take turns batch by batch, so that other load hits all alike."""
    http, plain, tuned = Http.as_admin(stack), BareInsert(database, "plain"), BareInsert(database, "tuned")
    batches = [one[first : first + EQUAL_BATCH] for one in minutes for first in range(0, len(one), EQUAL_BATCH)]
    spent, results, cpu_before = [0.0, 0.0, 0.0], sum(map(len, batches)), usage.serving_cpu_s(stack, database)
    for batch in batches:
        body, columns = msgspec.json.encode(batch), plain.columns(batch)
        ways = (partial(http.post, body, len(batch)), partial(plain.plain, columns), partial(tuned.tuned, columns))
        spent = [total + timed(way) for total, way in zip(spent, ways, strict=True)]
    cpu_s = usage.serving_cpu_s(stack, database) - cpu_before
    plain.drop()
    tuned.drop()
    ours, bare, bare_tuned = (results / seconds for seconds in spent)
    return Rates(ours, bare, bare_tuned, 1e6 * cpu_s / results)


def steady(stack: Running, agents: Agents, hosts: int, seconds: int) -> Steady:
    with reading(stack.url, hosts) as idle:
        time.sleep(_IDLE_S)
    batches, before = agents.prepare_steady(seconds), usage.cpu_s(stack)
    with reading(stack.url, hosts) as busy:
        slowest_s = agents.keep_time(batches)
    cores = {part: (spent - before.get(part, 0)) / seconds for part, spent in usage.cpu_s(stack).items()}
    return Steady(idle, busy, slowest_s, cores)


def _found(database: history.Database) -> dict[str, int]:
    tables = {
        "changes of state": "alerts_transition",
        "incidents": "incidents_incident",
        "findings": "findings_storedfinding",
        "traced paths still to be searched for changes": "(SELECT DISTINCT series_id FROM trace_due) due",
        "paths in the last diagnosis": "findings_diagnosispass, generate_series(1, paths)",
    }
    return {name: database.execute(f"SELECT count(*) FROM {rows}").fetchall()[0][0] for name, rows in tables.items()}


def _measure(stack: Running, database: history.Database, hosts: int, steady_s: int) -> Figures:
    paths = hosts * (hosts - 1)
    flooding = min(max(_FLOOD_RESULTS // paths, _FLOOD_MINUTES[0]), _FLOOD_MINUTES[-1])
    comparing = min(math.ceil(_COMPARED_RESULTS / paths), _FLOOD_MINUTES[-1])
    now = time.time()
    minutes = [now - 60 * ago for ago in reversed(range(_WARM_UP_MINUTES + comparing + flooding))]
    workload = Workload(hosts, minutes[_WARM_UP_MINUTES - 1])
    agents = Agents(stack, hosts, workload)
    with usage.watching_memory(stack) as memory:
        agents.empty_spools(minutes[:_WARM_UP_MINUTES])
        rates = _beside_bare(stack, database, [workload.next_minute() for _ in range(comparing)])
        batches = agents.prepare(minutes[-flooding:])
        with reading(stack.url, hosts) as flooded:
            flood_s = timed(partial(agents.flood, batches))
        agents.join()
        with reading(stack.url, hosts) as catching_up:
            agents.keep_time(agents.prepare_steady(_CATCH_UP_S))
        rollup_s = history.rollup_s(stack, database, minutes[0])
    in_real_time = steady(stack, agents, hosts, steady_s)  # unwatched: reading a process's memory map stalls it
    found = _found(database)
    return Figures(
        hosts=hosts,
        times_real_time=60 * flooding / flood_s,
        results_a_second=sum(count for minute in batches for _, count in minute) / flood_s,
        flooded=flooded,
        catching_up=catching_up,
        rates=rates,
        steady=in_real_time,
        rollup_s=rollup_s,
        found=found,
        expiry_s=history.expiry_s(stack, database, minutes[0]),
        row_bytes=history.row_bytes(database),
        slowdown=history.slowdown_with_tenfold(stack, database) if hosts <= MOST_HOSTS_WITH_HISTORY else {},
        memory_mb=max(memory, key=lambda parts: sum(parts.values()) - parts[usage.CACHE]),
    )


def measure(hosts: int, steady_s: int) -> Figures:
    with (
        tempfile.TemporaryDirectory() as scratch,
        running(Path(scratch, "data"), mesh_file(hosts, traces=True)) as stack,
        psycopg.connect(stack.database_url, autocommit=True) as database,
    ):
        return _measure(stack, database, hosts, steady_s)
