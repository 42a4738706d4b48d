"""The TCP models against a packet simulator, or against Linux in the lab.

python -m benchmarks.predict simulator    needs Debian's ns2
python -m benchmarks.predict lab          needs root
"""

import json
import re
import subprocess
import time
from collections import defaultdict
from collections.abc import Iterator
from itertools import product
from pathlib import Path
from statistics import mean, median

import click
from msgspec.structs import replace

from meshglass.lab import faults
from meshglass.lab.network import Network, built
from probes.predict.basis import buffer_window_bytes
from probes.predict.models import Conditions, Congestion, in_flight_bytes, mean_bps, predict
from probes.tools.runner import find_program
from probes.units import format_bps, format_bytes

_SCRIPT = Path(__file__).with_name("predict.tcl")
_LOSS_BASED: tuple[Congestion, ...] = ("reno", "cubic")
_RTTS_MS = (10, 50, 200)
_SEEDS = (1, 2)
_LAB_S, _LAB_BPS, _FAR_END = 10, 50e6, "203.0.113.2"

Row = tuple[str, Conditions, float]  # regime, conditions and the bandwidth-delay products that the queue holds


def _simulated_rows() -> Iterator[Row]:
    for congestion, rtt_ms in product(_LOSS_BASED, _RTTS_MS):
        wide = Conditions(rtt_ms=rtt_ms, loss=0, window_bytes=2**23, capacity_bps=10e9, congestion=congestion)
        for loss in (1e-5, 1e-4, 1e-3, 1e-2, 0.03, 0.1):
            path = replace(wide, loss=loss)
            yield f"Loss, {congestion}, by {predict(path).model}{' at 10%' * (loss == 0.1)}", path, 1
        for streams in (4, 16):
            yield "Loss, 4 and 16 streams", replace(wide, loss=1e-3, streams=streams), 1
        for window_bytes, streams in ((2**16, 1), (2**20, 1), (2**16, 8)):
            yield "Window", replace(wide, window_bytes=window_bytes, streams=streams), 1
        narrow = replace(wide, capacity_bps=20e6)
        for streams in (1, 4):
            yield "Capacity, queue of one round trip", replace(narrow, streams=streams), 1
        yield "Capacity, queue of a tenth of that", narrow, 0.1
        lossy = replace(wide, loss=1e-3)
        meeting = in_flight_bytes(predict(lossy).throughput_bps, rtt_ms)
        yield "Loss and window limit alike", replace(lossy, window_bytes=meeting), 1


def _simulate(path: Conditions, queue: float, seed: int) -> float:
    """Long enough for some tens of losses, after a warm-up that outlasts slow start."""
    segments = max(30_000, 25 / path.loss if path.loss else 0)
    span_s = max(segments * 8 * path.mss_bytes / predict(path).throughput_bps, 0.3 * path.rtt_ms)
    span_s = span_s if path.loss or path.capacity_bps != 10e9 else 0.1 * path.rtt_ms
    packets = max(3, round(queue * in_flight_bytes(path.capacity_bps or 0, path.rtt_ms) / 1538))
    window = round((path.window_bytes or 0) / path.mss_bytes)
    values = (path.congestion, path.rtt_ms, path.loss, path.mss_bytes, window, path.streams, path.capacity_bps)
    argv = ["nice", "ns", _SCRIPT, *values, packets, span_s / 2, 1.5 * span_s, seed]
    printed = subprocess.run(list(map(str, argv)), capture_output=True, text=True, timeout=300, check=True).stdout
    return int(re.findall(r"segments (\d+)", printed)[0]) * 8 * path.mss_bytes / span_s


def _report(rows: Iterator[tuple[str, Conditions, float, float]]) -> None:
    shares = defaultdict(list)
    for regime, path, predicted_bps, got_bps in rows:
        shares[regime].append(got_bps / predicted_bps)
        click.echo(
            f"{regime}: {path.congestion} x {path.streams}, {path.rtt_ms:.1f} ms, loss {path.loss:g}, "
            f"window {format_bytes(path.window_bytes or 0)}: predicted {format_bps(predicted_bps)}, "
            f"got {format_bps(got_bps)} ({got_bps / predicted_bps:.0%})"
        )
    click.echo("\n| Regime | Cases | Median share of predicted | Least | Most |\n|---|---|---|---|---|")
    for regime, some in sorted(shares.items()):
        click.echo(f"| {regime} | {len(some)} | {median(some):.0%} | {min(some):.0%} | {max(some):.0%} |")


@click.group()
def main() -> None:
    pass


@main.command()
def simulator() -> None:
    if find_program("ns") is None:
        raise click.ClickException("this needs ns-2. On Debian: sudo apt-get install ns2")
    _report(
        (regime, path, predict(path).throughput_bps, mean(_simulate(path, queue, seed) for seed in _SEEDS))
        for regime, path, queue in _simulated_rows()
    )


def _lab_rows(rtt_ms: float) -> Iterator[tuple[str, Conditions, int, list[str]]]:
    """With the hosts' buffer size, and iperf3's further options."""
    ample = 2**22
    clean = Conditions(rtt_ms=rtt_ms, loss=0, mss_bytes=1448, capacity_bps=_LAB_BPS, congestion="cubic")
    for congestion in (*_LOSS_BASED, "bbr"):
        yield "Capacity", replace(clean, congestion=congestion), ample, []
        for loss in (0.001, 0.01, 0.05):
            path = replace(clean, loss=loss, congestion=congestion)
            regime = "Loss, bbr" if congestion == "bbr" else f"Loss of {loss:.1%}, reno and cubic"
            yield regime, path, ample, []
    yield "Loss of 1.0%, 4 streams", replace(clean, loss=0.01, streams=4), ample, []
    for size, streams in ((2**17, 1), (2**16, 4)):
        sized = replace(clean, streams=streams)
        yield "Window, from the hosts' buffers", replace(sized, window_bytes=buffer_window_bytes(size)), size, []
        yield "Window, set in the test", replace(sized, window_bytes=size // 2), ample, ["--window", str(size // 2)]


def _in_lab(network: Network) -> Iterator[tuple[str, Conditions, float, float]]:
    faults.delay(network, "r1", "r2", 20)
    faults.delay(network, "r3", "r2", 20)
    faults.limit(network, "r3", "h3", _LAB_BPS)
    network.run("h3", "iperf3", "--server", "--daemon", ends_with_lab=True)
    network.run("h1", "ping", "-c", "2", _FAR_END, check=False)
    pings = network.run("h1", "ping", "-c", "20", "-i", "0.1", _FAR_END)
    for regime, path, buffer_bytes, options in _lab_rows(median(map(float, re.findall(r"time=([\d.]+)", pings)))):
        for host in ("h1", "h3"):
            faults.set_window(network, host, buffer_bytes)
        network.run("h1", "sysctl", "-qw", "net.ipv4.tcp_no_metrics_save=1")
        faults.drop(network, "r2", "r3", 100 * (path.loss or 0), exact=False, owamp_only=False)
        argv = ["iperf3", "--json", "--client", _FAR_END, "--time", str(_LAB_S), "--congestion", path.congestion]
        report = json.loads(network.run("h1", *argv, "--parallel", str(path.streams), *options))
        predicted_bps = mean_bps(path, predict(path).throughput_bps, _LAB_S)
        yield regime, path, predicted_bps, report["end"]["sum_received"]["bits_per_second"]
        time.sleep(0.5)


@main.command()
def lab() -> None:
    with built() as network:
        _report(_in_lab(network))


if __name__ == "__main__":
    main()
