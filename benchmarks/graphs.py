"""What a year's graphs cost beside a day's, on a real stack with generated history: python -m benchmarks.graphs"""

import argparse
import math
import random
import shutil
import statistics
import tempfile
import time
from collections.abc import Iterator
from datetime import UTC, datetime
from itertools import islice
from pathlib import Path
from typing import Any

import psycopg
from playwright.sync_api import sync_playwright

from benchmarks.running import Running, running

MESH = """name: Benchmark (generated data)
simulated: true
hosts: {a: 192.0.2.1, b: 192.0.2.2}
tests:
  owamp: {kind: latency, mesh: all, every: 60s}
  bulk: {kind: throughput, mesh: all, every: 4h}
  path: {kind: trace, mesh: all, every: 10m, tool: tracepath}
"""
_DAY_S = 86400
_RAW_DAYS = 7
_BATCH = 5000


def _latency(at: float, chance: random.Random) -> dict[str, Any]:
    base = 20 + 6 * _detour(at)
    queue = 0.3 + 0.2 * math.sin(at / _DAY_S * math.tau)
    steps = {"min": 0, "p25": queue / 2, "median": queue, "p75": 2 * queue, "max": 2 * queue + chance.expovariate(1)}
    lost = chance.randrange(1, 5) if chance.random() < 0.01 else 0
    return {"sent": 600, "lost": lost, "delay_ms": {name: round(base + step, 3) for name, step in steps.items()}}


def _throughput(at: float, chance: random.Random) -> dict[str, Any]:
    return {"throughput_bps": chance.uniform(8e9, 9.4e9), "retransmits": chance.randrange(40)}


def _detour(at: float) -> bool:
    """For two days in every fourteen."""
    return at // _DAY_S % 14 < 2


def _trace(at: float, chance: random.Random) -> dict[str, Any]:
    hops = [[f"198.51.100.{ttl + 100 * (_detour(at) and ttl in (4, 5))}"] for ttl in range(1, 11)]
    return {"hops": hops, "reached": True, "path_mtu": 1500 if _detour(at) else 9000}


def history(now: float, days: int) -> Iterator[dict[str, Any]]:
    """Latency older than raw results are kept has one result an hour, which leaves as many rollup rows."""
    chance = random.Random(1)
    minutes = [*range(days * _DAY_S, _RAW_DAYS * _DAY_S, -3600), *range(_RAW_DAYS * _DAY_S, 0, -60)]
    for test, ages, measure in (
        ("path", range(days * _DAY_S, 0, -600), _trace),
        ("bulk", range(days * _DAY_S, 0, -4 * 3600), _throughput),
        ("owamp", minutes, _latency),
    ):
        for age in ages:
            for source, dest in ("ab", "ba"):
                moment = datetime.fromtimestamp(now - age, UTC).isoformat()
                names = {"test": test, "source": source, "dest": dest, "time": moment}
                if chance.random() < 0.001:
                    yield names | {"outcome": "failed", "error": "the far end did not answer"}
                else:
                    yield names | {"outcome": "measured"} | measure(now - age, chance)


def fill(stack: Running, days: int) -> None:
    results, stored = history(time.time(), days), 0
    while batch := list(islice(results, _BATCH)):
        stored += stack.centre.call("POST", "results", batch)["stored"]
    print(f"{stored:,} generated results are stored; waiting for the rollups", flush=True)
    with psycopg.connect(stack.database_url, autocommit=True) as database:
        while database.execute("SELECT 1 FROM rollup_due UNION ALL SELECT 1 FROM trace_due LIMIT 1").fetchone():
            time.sleep(1)
        database.execute("ANALYZE")


# From the click until the graphs, marks, list and routes are drawn and painted.
_SWITCH = """async (name) => {
    const began = performance.now();
    performance.clearResourceTimings();
    const drawn = new Promise((resolve) => new PerformanceObserver(resolve).observe({ type: "mark" }));
    [...document.querySelectorAll("#ranges a")].find((link) => link.textContent === name).click();
    await drawn;
    await new Promise((resolve) => requestAnimationFrame(() => setTimeout(resolve)));
    const calls = performance.getEntriesByType("resource");
    const sum = (part) => calls.reduce((total, call) => total + part(call), 0);
    return [performance.now() - began, sum((c) => c.responseStart - c.requestStart), sum((c) => c.encodedBodySize)];
}"""


def measure(url: str, rounds: int) -> None:
    ranges = {"Day": "1d", "Year": "1y"}
    samples: dict[str, list[list[float]]] = {name: [] for name in ranges}
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 1920, "height": 1080})
        for _ in range(rounds + 1):
            for name, length in ranges.items():
                page.goto(f"{url}/pairs/a/b?range={length}")
                drawn = page.wait_for_function("() => performance.getEntriesByName('drawn')[0]?.startTime")
                page.get_by_role("link", name="Hour", exact=True).click()
                page.locator("#graphs[aria-busy=false]").wait_for()
                samples[name].append([drawn.json_value(), *page.evaluate(_SWITCH, name)])
    day, year = ([statistics.median(one) for one in zip(*samples[name][1:], strict=True)] for name in ranges)
    print(f"{f'Median of {rounds}':32}{'day':>10}{'year':>10}{'ratio':>8}")
    titles = ("Opening the page, ms", "Changing the range, ms", "  of which the server, ms", "  bytes fetched")
    for title, short, long in zip(titles, day, year, strict=True):
        print(f"{title:32}{short:10,.0f}{long:10,.0f}{long / short:8.2f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=9)
    rounds = parser.parse_args().rounds
    with tempfile.TemporaryDirectory() as folder:
        Path(folder).chmod(0o755)
        # Traces are kept for the whole year, so that the year has all that it could have.
        with running(Path(folder, "data"), MESH, environment={"MESHGLASS_KEEP_TRACES": "400d"}) as stack:
            fill(stack, 365)
            measure(stack.url, rounds)


if __name__ == "__main__":
    main()
