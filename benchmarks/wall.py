"""A 300 x 300 wall beside a 33 x 33 one, in Chromium, on a real `meshglass up` with generated results.

python -m benchmarks.wall [--hosts 300] [--loads 9]
"""

import gzip
import random
import shutil
import statistics
import tempfile
import urllib.request
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from itertools import permutations
from pathlib import Path

import click
from playwright.sync_api import Page, sync_playwright

from benchmarks.running import Running, running
from probes.results import MAX_BATCH

SMALL = 33
# From the start of navigation to the frame after the cells are drawn.
_DRAWN = """() => new Promise((done) => new PerformanceObserver(() => requestAnimationFrame(() => setTimeout(() =>
  done(performance.now())))).observe({type: "mark", buffered: true}))"""


def mesh_file(hosts: int) -> str:
    """Ten hosts a site, so that the large grid is grouped into about as many cells as the small one has."""
    lines = ["name: Benchmark (generated data)", "hosts:"]
    lines += [f"  host-{n}: {{address: '2001:db8::{n + 1:x}', site: Site {n // 10}}}" for n in range(hosts)]
    small = ", ".join(f"host-{n}" for n in range(SMALL))
    lines += ["tests:", f"  small: {{kind: latency, mesh: [{small}]}}", "  large: {kind: latency, mesh: all}", "grids:"]
    limits = "metric: loss, warning: 0.1%, critical: 5%, window: 1s, confirm: 1, stale_after: 1d"
    return "\n".join(lines + [f"  {name}: {{test: {name}, {limits}}}" for name in ("small", "large")])


def post(stack: Running, test: str, hosts: int, lost: Callable[[int, int], int | None]) -> None:
    """`lost` gives each path's loss out of 600 packets, or None for no result."""
    usual = {"test": test, "time": datetime.now(UTC).isoformat(), "outcome": "measured", "sent": 600}
    results = [
        usual | {"source": f"host-{source}", "dest": f"host-{dest}", "lost": count}
        for source, dest in permutations(range(hosts), 2)
        if (count := lost(source, dest)) is not None
    ]
    for first in range(0, len(results), MAX_BATCH):
        stack.centre.call("POST", "results", results[first : first + MAX_BATCH])


@contextmanager
def chromium() -> Iterator[Page]:
    quiet = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]
    with sync_playwright() as playwright:
        path = shutil.which("chromium") or shutil.which("chromium-browser")
        browser = playwright.chromium.launch(executable_path=path, args=quiet)
        yield browser.new_page(viewport={"width": 1920, "height": 1080})


def _drawn_ms(page: Page, url: str) -> float:
    page.goto("about:blank")
    page.goto(url, wait_until="commit")
    return float(page.evaluate(_DRAWN))


def _refresh_kb(stack: Running) -> tuple[float, float]:
    """Both requests of one refresh: as sent, and unpacked."""
    bodies = []
    for path in ("wall", "wall/news"):
        request = urllib.request.Request(f"{stack.url}/api/v1/{path}?grid=large", headers={"Accept-Encoding": "gzip"})
        with urllib.request.urlopen(request) as answer:
            bodies.append(answer.read())
    return sum(map(len, bodies)) / 1000, sum(len(gzip.decompress(body)) for body in bodies) / 1000


def _scattered(share: float) -> Callable[[int, int], int | None]:
    chance = random.Random(share)
    return lambda _source, _dest: chance.choice([12, 120]) if chance.random() < share else None


@click.command(help=__doc__)
@click.option("--hosts", default=300, type=click.IntRange(SMALL))
@click.option("--loads", default=9, type=click.IntRange(1))
def main(hosts: int, loads: int) -> None:
    faults = {"loss into one host": lambda _, dest: 120 * (dest == 7)}
    more = {f"and {share:.0%} more, scattered": _scattered(share) for share in (0.05, 0.3)}
    with tempfile.TemporaryDirectory() as folder, running(Path(folder, "data"), mesh_file(hosts)) as stack:
        print("Targets: the large wall drawn in 3 times the small one's time or less; a refresh under 50 KB")
        print(
            f"{'faults':26} {'bad':>7} {'small ms':>9} {'large ms':>9} {'ratio':>6} {'slowest':>8} {'KB':>5} unpacked"
        )
        with chromium() as page:
            for name, lost in (faults | more).items():
                post(stack, "small", SMALL, lost)
                post(stack, "large", hosts, lost)
                # They take turns, so that other load hits both alike.
                urls = [f"{stack.url}/wall?grid={grid}" for grid in ("small", "large")]
                small, large = zip(*([_drawn_ms(page, url) for url in urls] for _ in range(loads)), strict=True)
                counts = stack.centre.call("GET", "grids")["grids"][1]["counts"]
                one, other, (sent, unpacked) = statistics.median(small), statistics.median(large), _refresh_kb(stack)
                times = f"{one:9.0f} {other:9.0f} {other / one:6.2f} {max(large):8.0f}"
                print(f"{name:26} {counts['warning'] + counts['critical']:7,} {times} {sent:5.1f} {unpacked:8.1f}")


if __name__ == "__main__":
    main()
