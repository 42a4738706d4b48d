"""The topology page on a large simulated network, on a real stack: python -m benchmarks.topology"""

import argparse
import statistics
import tempfile
import time
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

import msgspec

from benchmarks.browser import wide_page
from benchmarks.running import running
from probes.mesh import model
from probes.simulation.generate import random_fault, random_network
from probes.simulation.measure import measure
from probes.simulation.world import World

_BATCH = 5000

# From a click until what it chose is painted.
_CHOOSE = """async (selector) => {
    const [content, began] = [document.getElementById("content"), performance.now()];
    document.querySelector(selector).dispatchEvent(new MouseEvent("click", { bubbles: true, cancelable: true }));
    await new Promise((resolve) => new MutationObserver(() => content.ariaBusy === "false" && resolve())
        .observe(content, { attributes: true }));
    await new Promise((resolve) => requestAnimationFrame(() => setTimeout(resolve)));
    return performance.now() - began;
}"""


def mesh(world: World, hubs: list[str]) -> str:
    addresses = {name: world.network.address(name, 6) for name in world.network.hosts}
    hosts = "".join(f"  {name}: '{address}'\n" for name, address in addresses.items())
    ends = f"from: {hubs}, to: {list(addresses)}, direction: both, ip_version: 6"
    tests = f"  owamp: {{kind: latency, {ends}, every: 10m}}\n  path: {{kind: trace, {ends}, every: 1h}}\n"
    grids = "  loss: {test: owamp, confirm: 1}\n"
    return f"name: Benchmark\nsimulated: true\nhosts:\n{hosts}tests:\n{tests}grids:\n{grids}"


def results(world: World, hubs: list[str], now: float) -> Iterator[dict[str, Any]]:
    pairs = {ends for hub in hubs for x in world.network.hosts if x != hub for ends in ((hub, x), (x, hub))}
    for test, spec in (("path", model.TraceSpec()), ("owamp", model.LatencySpec())):
        for pair in sorted(pairs):
            for one in measure(world, model.Path(*pair, 6), spec, [now], 600, detail=False):
                yield msgspec.to_builtins(one) | {"test": test}


def time_page(url: str, rounds: int, picture: Path | None) -> None:
    samples = []
    with wide_page() as page:
        session = page.context.new_cdp_session(page)

        def busy_ms() -> float:
            metrics = session.send("Performance.getMetrics")["metrics"]
            return 1000 * float(next(one["value"] for one in metrics if one["name"] == "TaskDuration"))

        for _ in range(rounds + 1):
            page.goto("about:blank")
            page.goto(f"{url}/topology", wait_until="commit")
            session.send("Performance.disable")
            session.send("Performance.enable", {"timeDomain": "threadTicks"})
            opened = page.wait_for_function("() => document.querySelector('#map text.host') && performance.now()")
            page.evaluate("new Promise((resolve) => requestAnimationFrame(() => setTimeout(resolve)))")
            opening = busy_ms()
            chosen = page.evaluate(_CHOOSE, "#map .link:is(.is-suspect, .is-bad)")
            samples.append([opened.json_value(), opening, chosen, busy_ms() - opening])
        print(page.locator("#coverage").inner_text())
        if picture:
            page.screenshot(path=picture)
    titles = ("Opening the page", "  the page's CPU", "Choosing a link", "  the page's CPU")
    for title, times in zip(titles, zip(*samples, strict=True), strict=True):
        print(f"{title:20}first {times[0]:6,.0f} ms, then a median of {statistics.median(times[1:]):6,.0f} ms")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--hosts", type=int, default=300)
    parser.add_argument("--hubs", type=int, default=30, help="hosts that test to and from every other")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--picture", type=Path, help="where to save a screenshot")
    options, now = parser.parse_args(), time.time()
    network = random_network(options.hosts, 1, asymmetry=0.3, balanced=0.2, silent=0.1)
    world = World(network, [random_fault(network, "link-loss", 1, now - 3600, size=0.01)], seed=1)
    hubs = list(network.hosts)[: options.hubs]
    with tempfile.TemporaryDirectory() as folder:
        Path(folder).chmod(0o755)
        with running(Path(folder, "data"), mesh(world, hubs)) as stack:
            every = results(world, hubs, time.time())
            while batch := list(islice(every, _BATCH)):
                if rejected := stack.centre.call("POST", "results", batch)["rejected"]:
                    raise RuntimeError(f"a result was rejected: {rejected[0]}")
            time_page(stack.url, options.rounds, options.picture)


if __name__ == "__main__":
    main()
