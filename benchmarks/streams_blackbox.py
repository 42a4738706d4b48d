"""Prometheus's blackbox exporter, asked for ICMP probes as a Prometheus server would ask."""

import http.client
import itertools
import re
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from benchmarks.figures import PACKETS_PER_S, Figures, far_addresses, serving, watch
from probes.addresses import free_port
from probes.results import Delay

PROGRAM = "prometheus-blackbox-exporter"
_CONFIG = "modules: {icmp: {prober: icmp, timeout: 2s, icmp: {preferred_ip_protocol: ip4}}}"
_RTT = re.compile(rb'^probe_icmp_duration_seconds\{phase="rtt"\} (\S+)', re.MULTILINE)
# Every raw socket is handed every reply, so many probes at once would count against the exporter.
_CONNECTIONS = 4


def measure(streams: int, seconds: float, folder: Path) -> Figures:
    targets, port, config = far_addresses(streams), free_port(["127.0.0.1"]), folder / "blackbox.yml"
    config.write_text(_CONFIG)
    rtts_ms: dict[str, list[float]] = defaultdict(list)
    unanswered: list[str] = []
    turns = itertools.count()

    def scrape(began: float) -> None:
        connection = http.client.HTTPConnection("127.0.0.1", port, timeout=10)
        while time.monotonic() < began + seconds:
            turn = next(turns)
            time.sleep(max(0, began + turn / (streams * PACKETS_PER_S) - time.monotonic()))
            target = targets[turn % streams]
            connection.request("GET", f"/probe?module=icmp&target={target}")
            page = connection.getresponse().read()
            if b"\nprobe_success 1" in page and (rtt := _RTT.search(page)):
                rtts_ms[target].append(float(rtt[1]) * 1000)
            else:
                unanswered.append(target)
        connection.close()

    argv = [PROGRAM, f"--config.file={config}", f"--web.listen-address=127.0.0.1:{port}"]
    with serving(argv, "127.0.0.1", port) as exporter, ThreadPoolExecutor(_CONNECTIONS) as pool:
        scrapers = [pool.submit(scrape, time.monotonic()) for _ in range(_CONNECTIONS)]
        figures = Figures("blackbox exporter", watch([exporter.pid], seconds))
        for scraper in scrapers:
            scraper.result()

    answered = sum(map(len, rtts_ms.values()))
    if not answered:
        figures.failures = ["no probe answered (may it open ICMP sockets?)"] * len(unanswered)
        return figures
    figures.packets, figures.lost = 2 * answered + len(unanswered), len(unanswered)
    figures.packets_per_s = figures.packets / seconds
    figures.noise_us = [(delay.jitter or 0) * 1000 for rtts in rtts_ms.values() if (delay := Delay.of(rtts))]
    figures.note = (
        "It measures round trips, not one-way delay or loss. A probe counts as two packets; "
        f"it made {answered / seconds:,.0f} a second of the {streams * PACKETS_PER_S:,} asked. "
        "Its CPU leaves out the scraper."
    )
    return figures
