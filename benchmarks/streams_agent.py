"""A real agent, under a real centre, measuring both ways to hosts that run no agent."""

import sys
import time
from datetime import UTC, datetime
from pathlib import Path
from urllib.parse import urlencode

import msgspec
import psutil

from benchmarks.figures import PACKETS_PER_S, Figures, far_addresses, serving, watch
from benchmarks.running import running
from probes.addresses import free_port
from probes.client import Centre
from probes.results import Result

_EVERY_S = 60
# A stream's first session is cut short to find its phase; after this, every one is whole.
_WARM_UP_S = _EVERY_S + 10
_UPLOAD_S = 10


def _mesh(addresses: list[str], port: int) -> str:
    names = [f"far{n}" for n in range(len(addresses))]
    test = f"kind: latency, every: {_EVERY_S}s, packets_per_second: {PACKETS_PER_S}, direction: both"
    lines = ["name: Stream benchmark", "hosts:", "  near: 127.2.0.1"]
    for name, address in zip(names, addresses, strict=True):
        lines.append(f"  {name}: {{address: {address}, agent: false, owamp_port: {port}}}")
    return "\n".join([*lines, "tests:", f"  owamp: {{{test}, from: [near], to: [{', '.join(names)}]}}"])


def _streaming_agent(up_pid: int) -> int:
    deadline = time.monotonic() + 60
    while time.monotonic() < deadline:
        for child in psutil.Process(up_pid).children():
            if "agent" in child.cmdline() and any(part.net_connections("udp") for part in child.children()):
                return child.pid
        time.sleep(0.5)
    raise RuntimeError("the agent started no stream")


def _results(centre: Centre, since: datetime) -> list[Result]:
    results: list[Result] = []
    path = f"results?{urlencode({'test': 'owamp', 'start': since.isoformat(), 'limit': 5000})}"
    while path:
        page = centre.call("GET", path, timeout_s=120)
        results += msgspec.convert(page["results"], list[Result])
        path = (page["next"] or "").partition("/api/v1/")[2]
    return results


def measure(streams: int, seconds: float, folder: Path) -> Figures:
    addresses, began = far_addresses(streams), datetime.now(UTC)
    port = free_port(addresses)
    far_end = [sys.executable, "-m", "benchmarks.far_end", str(streams), str(port)]
    with serving(far_end, addresses[-1], port), running(folder / "centre", _mesh(addresses, port)) as up:
        agent = _streaming_agent(up.process.pid)
        time.sleep(_WARM_UP_S)
        steady_from = datetime.now(UTC)
        figures = Figures("Meshglass agent", watch([agent], seconds), host_dropped=0)
        time.sleep(_UPLOAD_S)
        results = _results(up.centre, began)

    # Losses and failures count from the very start, when every stream connects at once.
    figures.packets = sum(result.sent or 0 for result in results)
    figures.lost = sum(result.lost or 0 for result in results)
    figures.host_dropped = sum(result.host_dropped or 0 for result in results)
    figures.failures = [result.error_code or "failed" for result in results if result.outcome == "failed"]
    figures.failures += ["no result"] * (2 * streams - len({(result.source, result.dest) for result in results}))
    if steady := [result for result in results if result.time and result.time > steady_from]:
        figures.packets_per_s = 2 * streams * sum(result.sent or 0 for result in steady) / len(steady) / _EVERY_S
    figures.noise_us = [result.jitter_ms * 1000 for result in steady if result.jitter_ms is not None]
    figures.note = (
        "Its CPU includes setting up, summarising, spooling and uploading a session a minute for each stream."
    )
    if figures.host_dropped:
        late = sum(result.host_dropped or 0 for result in steady)
        figures.note += f" Of the packets dropped or skipped, {late:,} were after the warm-up."
    return figures
