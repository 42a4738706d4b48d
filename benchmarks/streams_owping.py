"""The reference: an owping for each stream and direction, against one owampd."""

import math
import os
import resource
import subprocess
import time
from pathlib import Path

from benchmarks.figures import PACKETS_PER_S, Figures, end, serving, watch
from probes.addresses import free_port
from probes.results import Delay

_NEAR, _FAR = "127.2.0.2", "127.2.0.3"
_PORTS = "20000-29999"  # the usual 1,201 are too few
_STARTS_PER_S = 50
_SETTLE_S = 5


def _children_cpu_s() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def measure(streams: int, seconds: float, folder: Path) -> Figures:
    port, store = free_port([_FAR]), folder / "owampd"
    store.mkdir()
    (store / "owamp-server.conf").touch()
    user = []
    if os.geteuid() == 0:
        folder.chmod(0o711)
        os.chown(store, 65534, 65534)
        user = ["-U", "-65534", "-G", "-65534"]
    server = ["owampd", "-Z", "-S", f"{_FAR}:{port}", "-P", _PORTS, *(f"-{flag}{store}" for flag in "cdR"), *user]
    outputs = [folder / f"owping-{n}" for n in range(2 * streams)]
    clients: list[subprocess.Popen[bytes]] = []
    packets_asked = 0
    with serving(server, _FAR, port):
        cpu_before_s, began = _children_cpu_s(), time.monotonic()
        steady_at = began + len(outputs) / _STARTS_PER_S + _SETTLE_S
        try:
            for n, output in enumerate(outputs):
                time.sleep(max(0, began + n / _STARTS_PER_S - time.monotonic()))
                # Gaps are random, so ask for enough that hardly any session ends while it is watched.
                needed = (max(_SETTLE_S, steady_at - time.monotonic()) + seconds) * PACKETS_PER_S
                count = math.ceil(needed + 3 * math.sqrt(needed))
                packets_asked += count
                test = [
                    "-f" if n % 2 else "-t",
                    "-c",
                    str(count),
                    "-i",
                    str(1 / PACKETS_PER_S),
                    "-L",
                    "2",
                    "-P",
                    _PORTS,
                ]
                with output.open("wb") as file:
                    argv = ["owping", *test, "-R", "-S", _NEAR, f"{_FAR}:{port}"]
                    clients.append(subprocess.Popen(argv, stdout=file, stderr=subprocess.DEVNULL))
            time.sleep(max(1, steady_at - time.monotonic()))
            alive = [client.pid for client in clients if client.poll() is None]
            figures = Figures("owping", watch(alive, seconds), len(alive) * PACKETS_PER_S)
            deadline = time.monotonic() + 60 + 2 * math.sqrt(seconds)
            while time.monotonic() < deadline and any(client.poll() is None for client in clients):
                time.sleep(0.5)
        finally:
            end([client.pid for client in clients if client.poll() is None])
            for client in clients:
                client.wait()
        whole_life_s = _children_cpu_s() - cpu_before_s

    for output in outputs:
        _count(output.read_text(), figures)
    figures.host_dropped = None if figures.failures else packets_asked - figures.packets
    figures.whole_life_us_per_packet = whole_life_s * 1e6 / figures.packets if figures.packets else None
    figures.note = "Its CPU is that of mid-session, unless marked as from start to exit. Both leave out owampd."
    return figures


def _count(raw: str, figures: Figures) -> None:
    """Each line has a number, then time, sync and error as sent and as received, then a TTL. Lost: received at 0."""
    records = [words for line in raw.splitlines() if len(words := line.split()) == 8 and words[0].isdecimal()]
    delays_ms = [(int(words[4]) - int(words[1])) * 1000 / 2**32 for words in records if int(words[4])]
    figures.packets += len(records)
    figures.lost += len(records) - len(delays_ms)
    if (delay := Delay.of(delays_ms)) and delay.jitter is not None:
        figures.noise_us.append(delay.jitter * 1000)
    elif not records:
        figures.failures.append("no records")
