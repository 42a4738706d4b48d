"""The memory and CPU of a running centre's processes."""

import os
import threading
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import psutil
import psycopg

from benchmarks.running import Running

CACHE = "database cache"

_MARKS = {"gunicorn": "web", "diagnose": "diagnoser", " beat": "beat", "celery": "worker", "redis": "Redis"}
_SAMPLE_EVERY_S = 4


def _processes(stack: Running) -> Iterator[tuple[str, psutil.Process]]:
    """Each with the part that it belongs to."""
    yield "up", (root := psutil.Process(stack.process.pid))
    for child in root.children():
        with suppress(psutil.NoSuchProcess):
            command = " ".join(child.cmdline())
            part = next((part for mark, part in _MARKS.items() if mark in command), "other")
            part = "PostgreSQL" if child.name() == "postgres" else part
            yield from ((part, one) for one in (child, *child.children(recursive=True)))


def _memory_mb(stack: Running) -> dict[str, float]:
    """PSS by part. PostgreSQL's shared memory counts as its cache."""
    parts: dict[str, float] = defaultdict(float)
    for part, process in _processes(stack):
        with suppress(OSError, KeyError):  # it has just ended
            lines = Path(f"/proc/{process.pid}/smaps_rollup").read_text().splitlines()[1:]
            mb = {name: int(kb) * 1024 / 1e6 for name, kb, _ in map(str.split, lines)}
            cache = mb["Pss_Shmem:"] if part == "PostgreSQL" else 0
            parts[part] += mb["Pss:"] - cache
            parts[CACHE] += cache
    return parts


@contextmanager
def watching_memory(stack: Running) -> Iterator[list[dict[str, float]]]:
    samples: list[dict[str, float]] = []
    done = threading.Event()

    def watch() -> None:
        os.nice(19)  # of this thread alone, on Linux. Walking page tables takes a tenth of a second
        while not done.wait(_SAMPLE_EVERY_S):
            samples.append(_memory_mb(stack))

    (thread := threading.Thread(target=watch)).start()
    try:
        yield samples
    finally:
        done.set()
        thread.join()


def cpu_s(stack: Running) -> dict[str, float]:
    parts: dict[str, float] = {}
    for part, process in _processes(stack):
        with suppress(psutil.NoSuchProcess):
            parts[part] = parts.get(part, 0) + sum(process.cpu_times()[:4])
    return parts


def serving_cpu_s(stack: Running, database: psycopg.Connection[Any]) -> float:
    """Of the web processes, and of the database's processes that they are connected to."""
    web = [process for part, process in _processes(stack) if part == "web"]
    ports = [one.laddr.port for process in web for one in process.net_connections("tcp") if one.laddr]
    backends = database.execute("SELECT pid FROM pg_stat_activity WHERE client_port = ANY(%s)", [ports])
    return sum(sum(one.cpu_times()[:2]) for one in (*web, *(psutil.Process(pid) for (pid,) in backends)))
