"""Memory and CPU of the agent's router process at a usual rate of flows and at ten times it, beside nfacctd alone.

python -m benchmarks.flows [SECONDS]. The flows are generated: nearly all are between addresses never seen before.
"""

import random
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import msgspec
import psutil

from benchmarks.exports import export
from meshglass.cli.options import print_table
from probes.addresses import free_port
from probes.agent.messages import Plan
from probes.agent.spool import readings_spool
from probes.mesh.routers import Export, Router
from probes.routers.readings import Period
from probes.routers.tally import Flow, summed
from probes.tools.runner import find_program

USUAL_PER_S = 2000  # of a busy campus border, unsampled
_PER_PACKET, _PERIOD_S, _DRAIN_S = 25, 60, 4
_HEAVY = [f"10.0.0.{number}" for number in range(1, 6)]


def _flows(rng: random.Random) -> list[Flow]:
    def address(first: int) -> str:
        return socket.inet_ntoa((first << 24 | rng.getrandbits(24)).to_bytes(4))

    def flow() -> Flow:
        heavy, ports = rng.random() < 0.01, (rng.randrange(1024, 65536), rng.choice([443, rng.randrange(65536)]))
        ends = (rng.choice(_HEAVY) if heavy else address(10), address(rng.randrange(11, 100)))
        size = min(2**31, int((200_000 if heavy else 100) * rng.paretovariate(1.2)))
        interfaces = rng.randrange(1, 49), rng.randrange(1, 49)
        return Flow(*(ends if heavy or rng.random() < 0.5 else ends[::-1]), 6, *ports, *interfaces, size)

    return [flow() for _ in range(_PER_PACKET)]


@contextmanager
def _ours(folder: Path, port: int) -> Iterator[int]:
    flows = Export(sources=("127.0.0.1",), port=port, inside=("10.0.0.0/8",))
    router = Router(name="r", address="127.0.0.1", agent="a", snmp=False, every_s=_PERIOD_S, flows=flows)
    argv = [sys.executable, "-m", "probes.routers.process", str(folder), ""]
    with subprocess.Popen(argv, stdin=subprocess.PIPE, bufsize=0) as process:
        assert process.stdin
        process.stdin.write(msgspec.json.encode(Plan(addresses=(("127.0.0.1", 4),), routers=(router,))) + b"\n")
        yield process.pid


@contextmanager
def _alone(folder: Path, port: int) -> Iterator[int]:
    """As it is usually set up: sums by conversation and port, written to a file each period."""
    settings = f"nfacctd_ip: 127.0.0.1\nnfacctd_port: {port}\nplugins: print\nprint_output: csv\n"
    settings += f"print_refresh_time: {_PERIOD_S}\nprint_output_file: {folder}/flows.csv\n"
    settings += "aggregate: src_host, dst_host, proto, src_port, dst_port, in_iface, out_iface\n"
    (folder / "settings").write_text(settings)
    argv = [find_program("nfacctd") or "nfacctd", "-f", str(folder / "settings")]
    with subprocess.Popen(argv, stderr=subprocess.DEVNULL) as process:
        yield process.pid
        process.send_signal(signal.SIGINT)


def _usage(pid: int) -> tuple[float, float]:
    """Megabytes in use (PSS), and seconds of CPU, with its children."""
    size = cpu_s = 0.0
    for process in (psutil.Process(pid), *psutil.Process(pid).children(recursive=True)):
        with suppress(psutil.Error):
            size, cpu_s = size + process.memory_full_info().pss / 1e6, cpu_s + sum(process.cpu_times()[:4])
    return size, cpu_s


def _run(ours: bool, per_s: int, seconds: int) -> list[str]:
    rng, port, sent, sizes = random.Random(1), free_port(["127.0.0.1"]), Counter[str](), list[float]()
    with tempfile.TemporaryDirectory() as folder, socket.socket(type=socket.SOCK_DGRAM) as udp:
        with (_ours if ours else _alone)(Path(folder), port) as pid:
            time.sleep(3)
            began, cpu_before, packets = time.monotonic(), _usage(pid)[1], per_s * seconds // _PER_PACKET
            for number in range(packets):
                flows = _flows(rng)
                for flow in flows:
                    sent[flow.source if flow.source in _HEAVY else ""] += flow.bytes
                udp.sendto(export(10, flows), ("127.0.0.1", port))
                time.sleep(max(0, began + number * _PER_PACKET / per_s - time.monotonic()))
                if time.monotonic() - began > len(sizes):
                    sizes.append(_usage(pid)[0])
            took_s = time.monotonic() - began
            time.sleep(_DRAIN_S)
            cores = (_usage(pid)[1] - cpu_before) / took_s
        bodies = readings_spool(Path(folder)).newest().values()
    half = len(sizes) // 2
    row = ["Meshglass" if ours else "nfacctd alone", f"{packets * _PER_PACKET / took_s:,.0f}"]
    row += [f"{max(sizes[:half]):.0f} MB", f"{max(sizes[half:]):.0f} MB", f"{cores:.0%}"]
    if not ours:
        return [*row, "", "", ""]
    traffic = summed((msgspec.json.decode(body, type=Period).traffic for body in bodies), 100)
    worst = min(traffic.tables["out/senders"].get(one, 0) / sent[one] for one in _HEAVY)
    counted = (traffic.totals["in"] + traffic.totals["out"]) / sent.total()
    return [*row, f"{counted:.2%}", f"{worst:.2%}", f"{max(map(len, bodies)) / 1000:.0f} kB"]


def main() -> None:
    seconds = int(sys.argv[1]) if sys.argv[1:] else 4 * _PERIOD_S
    rows = [_run(ours, times * USUAL_PER_S, seconds) for ours in (True, False) for times in (1, 10)]
    print_table([["", "Flows/s", "Peak, first half", "Second half", "A core", "Bytes", "Top 5", "A period"], *rows])


if __name__ == "__main__":
    main()
