"""The directory with generated hosts, on a real stack: python -m benchmarks.directory"""

import argparse
import json
import random
import statistics
import tempfile
import time
from datetime import UTC, datetime
from itertools import islice, permutations
from pathlib import Path
from typing import Any

from benchmarks.browser import wide_page
from benchmarks.running import running
from probes.results import MAX_BATCH

_REGIONS = [(48, 10), (39, -95), (33, 125), (-20, -50), (-28, 140), (0, 25)]

# From a key until the map is painted.
_PRESS = """async (key) => {
    const began = performance.now();
    document.getElementById("map").dispatchEvent(new KeyboardEvent("keydown", { key }));
    await new Promise((resolve) => requestAnimationFrame(() => setTimeout(resolve)));
    document.querySelector("#map canvas").getContext("2d").getImageData(0, 0, 1, 1);
    return performance.now() - began;
}"""


def _place(dice: random.Random) -> list[float]:
    latitude, longitude = dice.choice(_REGIONS)
    return [round(latitude + dice.uniform(-12, 12), 3), round(longitude + dice.uniform(-22, 22), 3)]


def mesh(count: int, dice: random.Random) -> str:
    hosts = "".join(f"  h{n}: {{address: '2001:db8::{n + 1}', location: {_place(dice)}}}\n" for n in range(count))
    tests = "tests:\n  owamp: {kind: latency, mesh: all, every: 1h}\ngrids:\n  loss: {test: owamp, confirm: 1}\n"
    return f"name: Benchmark\nsimulated: true\nhosts:\n{hosts}{tests}"


def result(source: int, dest: int, when: str) -> dict[str, Any]:
    """Everything into the first host is lossy."""
    ends = {"test": "owamp", "source": f"h{source}", "dest": f"h{dest}", "time": when}
    return ends | {"outcome": "measured", "sent": 600, "lost": 30 * (dest == 0)}


def records(count: int, dice: random.Random) -> bytes:
    """For each host, a record of its own, one of an interface, and three of services."""
    made: list[dict[str, Any]] = []
    for n in range(count):
        name, (latitude, longitude), uri = f"ps{n}.example.net", _place(dice), f"lookup/host/{n}"
        place = {"location-latitude": [str(latitude)], "location-longitude": [str(longitude)]}
        place |= {"location-sitename": [f"Generated site {n}"], "group-communities": [f"Community {n % 200}"]}
        made.append({"type": ["host"], "uri": uri, "host-name": [name], "host-net-interfaces": [f"{uri}/0"], **place})
        made.append({"type": ["interface"], "uri": f"{uri}/0", "interface-addresses": [f"2001:db8:1::{n:x}"]})
        service = {"type": ["service"], "service-host": [uri], "service-locator": [name], **place}
        made += [service | {"service-type": [kind]} for kind in ("owamp", "twamp", "pscheduler")]
    return json.dumps(made).encode()


def time_page(url: str, rounds: int, picture: Path | None) -> None:
    samples = []
    with wide_page() as page:
        for number in range(rounds):
            page.goto(f"{url}/hosts", wait_until="commit")
            shown = "() => document.getElementById('legend')?.textContent.includes('other sites') && performance.now()"
            times = [page.wait_for_function(shown).json_value()]
            page.wait_for_load_state("networkidle")
            if number == 0:
                print(" ".join(page.locator("#legend").inner_text().split()))
            if picture:
                page.screenshot(path=picture)
            times += [page.evaluate(_PRESS, key) for key in ("ArrowLeft", "+")]
            began = time.perf_counter()
            page.get_by_label("Search hosts").fill("ps123.")
            page.wait_for_function("() => document.querySelectorAll('.hosts tbody tr').length === 1")
            samples.append([*times, 1000 * (time.perf_counter() - began)])
    titles = ("Opening the page, until the map is whole", "Panning", "Zooming", "A search, from the last key")
    for title, column in zip(titles, zip(*samples, strict=True), strict=True):
        print(f"{title:42}median {statistics.median(column):6,.0f} ms, worst {max(column):6,.0f} ms")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--hosts", type=int, default=300, help="in a full mesh")
    parser.add_argument("--far", type=int, default=5000)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--picture", type=Path, help="where to save a screenshot")
    options, dice = parser.parse_args(), random.Random(1)
    with tempfile.TemporaryDirectory() as folder:
        Path(folder).chmod(0o755)
        with running(Path(folder, "data"), mesh(options.hosts, dice)) as stack:
            when = datetime.now(UTC).isoformat()
            every = (result(*ends, when) for ends in permutations(range(options.hosts), 2))
            while batch := list(islice(every, MAX_BATCH)):
                if rejected := stack.centre.call("POST", "results", batch, 120)["rejected"]:
                    raise RuntimeError(f"a result was rejected: {rejected[0]}")
            body, began = records(options.far, dice), time.perf_counter()
            count = stack.centre.call("PUT", "directory/sources/Generated", body, 120)["hosts"]
            print(f"Imported {count:,} hosts, {len(body) / 1e6:.1f} MB, in {time.perf_counter() - began:.1f} s")
            time_page(stack.url, options.rounds, options.picture)


if __name__ == "__main__":
    main()
