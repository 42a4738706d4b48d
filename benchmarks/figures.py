"""What the stream benchmark measures of each contender, and how it reads a process tree's cost."""

import subprocess
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field

import psutil

PACKETS_PER_S = 10


@dataclass(frozen=True)
class Cost:
    cores: float  # CPU seconds a second
    processes: int
    pss_bytes: int
    rss_bytes: int


@dataclass
class Figures:
    name: str
    cost: Cost
    packets_per_s: float = 0  # sent plus received, while the cost was measured
    noise_us: list[float] = field(default_factory=list)  # P95 - P50 of each session
    packets: int = 0
    lost: int = 0
    host_dropped: int | None = None
    failures: list[str] = field(default_factory=list)
    whole_life_us_per_packet: float | None = None  # for a program that runs one session and exits
    note: str = ""

    @property
    def cpu_us_per_packet(self) -> float | None:
        return self.cost.cores * 1e6 / self.packets_per_s if self.packets_per_s else None


def _trees(roots: Sequence[int]) -> list[psutil.Process]:
    children: dict[int, list[int]] = {}
    for process in psutil.process_iter(["ppid"]):
        children.setdefault(process.info["ppid"], []).append(process.pid)
    pids, found = list(roots), []
    for pid in pids:
        pids += children.get(pid, [])
        with suppress(psutil.NoSuchProcess):
            found.append(psutil.Process(pid))
    return found


def _cpu_s(processes: Sequence[psutil.Process]) -> dict[int, float]:
    used = {}
    for process in processes:
        with suppress(psutil.NoSuchProcess, OSError):
            times = process.cpu_times()
            # The process's CPU clock. /proc counts in steps of 10 ms, too coarse for a nearly idle owping.
            used[process.pid] = time.clock_gettime(~process.pid << 3 | 2) + times.children_user + times.children_system
    return used


def watch(roots: Sequence[int], seconds: float) -> Cost:
    """The CPU of these processes and their descendants over a period, and their memory at its end."""
    processes = _trees(roots)
    started, before = time.monotonic(), _cpu_s(processes)
    time.sleep(seconds)
    processes = _trees(roots)
    elapsed_s, after = time.monotonic() - started, _cpu_s(processes)
    memory = []
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            memory.append(process.memory_full_info())
    cores = (sum(after.values()) - sum(before.values())) / elapsed_s
    return Cost(cores, len(processes), sum(each.pss for each in memory), sum(each.rss for each in memory))


@contextmanager
def noticing_stalls() -> Iterator[list[float]]:
    """The seconds for which this idle process stood still. A paused machine makes every sender skip packets."""
    stalls_s: list[float] = []
    done = threading.Event()

    def notice() -> None:
        last = time.time()
        while not done.wait(0.1):
            if (gap_s := time.time() - last) > 0.8:
                stalls_s.append(gap_s)
            last += gap_s

    threading.Thread(target=notice, daemon=True).start()
    try:
        yield stalls_s
    finally:
        done.set()


def far_addresses(count: int) -> list[str]:
    return [f"127.1.{n // 250}.{n % 250 + 1}" for n in range(count)]


@contextmanager
def serving(argv: Sequence[str], address: str, port: int) -> Iterator[subprocess.Popen[bytes]]:
    """Run a server, from when it listens on that address. Afterwards, end it and its children."""
    with subprocess.Popen(argv, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        try:
            deadline, server = time.monotonic() + 60, psutil.Process(process.pid)
            while process.poll() is None and time.monotonic() < deadline:
                if any(tuple(each.laddr) == (address, port) for each in server.net_connections("tcp")):
                    break
                time.sleep(0.2)
            else:
                raise RuntimeError(f"{' '.join(argv)} did not start")
            yield process
        finally:
            if process.poll() is None:
                end([process.pid])


def end(roots: Sequence[int]) -> None:
    for process in _trees(roots):
        with suppress(psutil.NoSuchProcess):
            process.kill()
