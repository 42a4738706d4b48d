"""Planted against found, from real packets. Each row has a lab of its own, and all run one mesh. Needs root.

python -m benchmarks.lab_faults [FAULT...] [--jobs N] [--save FOLDER | --replay FOLDER]
"""

import gzip
import subprocess
import tempfile
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass
from importlib.resources import files
from itertools import pairwise, permutations
from pathlib import Path
from typing import Any

import click
import msgspec
from msgspec.structs import replace

from alerts.diagnosis.diagnose import diagnose
from alerts.diagnosis.finding import Finding
from alerts.diagnosis.observed import when
from benchmarks.running import MESHGLASS, Running, running
from probes.results import Result

_MESH = files("meshglass.lab").joinpath("causes.yaml").read_text(encoding="utf-8")
_IDLE_MESH = _MESH.partition("tests:")[0] + "tests: {}\n"
_HEALTHY_S, _HELD_S, _PATIENCE_S = 75, 90, 150
_STARTING = threading.Lock()  # stacks that start together can choose the same free port

Hop = tuple[str, str]
_ROUTER = {"h1": "r1", "h2": "r1", "h3": "r3", "h4": "r3"}
# A trace shows a link by the address at which it arrives.
_ARRIVES_AT = {
    ("h1", "r1"): "192.0.2.1",
    ("r1", "h1"): "192.0.2.2",
    ("h2", "r1"): "192.0.2.5",
    ("r1", "h2"): "192.0.2.6",
    ("h3", "r3"): "203.0.113.1",
    ("r3", "h3"): "203.0.113.2",
    ("h4", "r3"): "203.0.113.5",
    ("r3", "h4"): "203.0.113.6",
    ("r2", "r1"): "198.51.100.1",
    ("r1", "r2"): "198.51.100.2",
    ("r3", "r2"): "198.51.100.5",
    ("r2", "r3"): "198.51.100.6",
}


def _pairs_over(hop: Hop) -> set[Hop]:
    def route(source: str, dest: str) -> list[str]:
        near, far = _ROUTER[source], _ROUTER[dest]
        return [source, near, dest] if near == far else [source, near, "r2", far, dest]

    return {(source, dest) for source, dest in permutations(_ROUTER, 2) if hop in pairwise(route(source, dest))}


@dataclass(frozen=True)
class Planted:
    command: str  # of `meshglass lab`
    cause: str
    links: tuple[Hop, ...] = ()
    hosts: tuple[str, ...] = ()

    def is_placed(self, finding: Finding) -> bool:
        ends = {link.end for link in finding.suspects}
        return all(_ARRIVES_AT[hop] in ends for hop in self.links) and tuple(finding.hosts) == self.hosts

    def beyond(self, finding: Finding) -> int:
        """Suspects that carry other paths than the faulty link does, and so could have been cleared."""
        faulty = [_pairs_over(hop) for hop in self.links]
        alike = {address for hop, address in _ARRIVES_AT.items() if _pairs_over(hop) in faulty}
        return sum(link.end not in alike for link in finding.suspects)


_CORE = (("r2", "r3"),)
ROWS: dict[str, list[Planted]] = {
    "window": [Planted("window h3 64KiB", "window-limited", hosts=("h3",))],
    "firewall": [Planted("firewall r2 r3 10Mbps", "firewall", _CORE, ("h3", "h4"))],
    "policer": [Planted("policer r3 h4 30Mbps", "rate-limited", (("r3", "h4"),))],
    "black-hole": [Planted("black-hole r2 r3", "mtu", (*_CORE, ("r3", "r2")))],
    "congestion": [Planted("congest r2 r1 20Mbps", "congestion", (("r2", "r1"),))],
    "two-losses": [
        Planted("loss r2 r3 2%", "link-loss", _CORE),
        Planted("loss r3 h4 3%", "link-loss", (("r3", "h4"),)),
    ],
    "healthy": [],
    "loss": [Planted("loss r2 r3 1%", "link-loss", _CORE)],
    "reroute": [Planted("route r1 r4", "route-change", (("r1", "r2"),))],
    "dead-host": [Planted("kill h4 --unplug", "host-down", hosts=("h4",))],
    "dead-agent": [Planted("kill h4", "host-down", hosts=("h4",))],
    "clock": [Planted("clock h2 8ms", "clock", hosts=("h2",))],
}
_BEFOREHAND = {"window": ["delay r1 r2 10ms", "delay r3 r2 10ms"]}  # a long path, from before the first result
_REPAIR = {"window": "window h3 6MiB"}  # the path stays long


def matched(planted: Sequence[Planted], findings: dict[int, Finding]) -> dict[Planted, int]:
    """For each fault, a finding of its own with its cause and place."""
    found: dict[Planted, int] = {}
    for fault in planted:
        for key, one in findings.items():
            if key not in found.values() and one.cause == fault.cause and fault.is_placed(one):
                found.setdefault(fault, key)
    return found


class Recording(msgspec.Struct):
    """Times are Unix seconds."""

    planted: float
    repaired: float
    results: list[Result]

    @classmethod
    def load(cls, file: Path) -> "Recording":
        return msgspec.json.decode(gzip.decompress(file.read_bytes()), type=cls)

    def save(self, file: Path) -> None:
        lean = [replace(one, histogram=None, command=None, output=None) for one in self.results]
        file.write_bytes(gzip.compress(msgspec.json.encode(replace(self, results=lean)), mtime=0))

    def findings(self, at: float) -> list[Finding]:
        return diagnose([one for one in self.results if when(one).timestamp() <= at])

    def passes(self) -> Iterator[tuple[float, list[Finding]]]:
        """What a pass every 10 s would have found, and when."""
        times = [round(when(one).timestamp()) for one in self.results]
        return ((at, self.findings(at)) for at in range(min(times), max(times) + 11, 10))


def _replay(file: Path) -> None:
    recording, last = Recording.load(file), None
    click.echo(f"{file.name}: planted at 0 s, repaired at {recording.repaired - recording.planted:.0f} s")
    for at, findings in recording.passes():
        if (now := [(one.cause, one.suspects, one.hosts, not one.until) for one in findings]) != last:
            said = "; ".join(one.summary + " (ended)" * bool(one.until) for one in findings)
            click.echo(f"{at - recording.planted:6.0f} s  {said or 'nothing'}")
        last = now


def _do(lab: Running, command: str) -> None:
    name, *arguments = command.split()
    subprocess.run([MESHGLASS, "lab", name, "--data", str(lab.data.path), *arguments], check=True)


def _findings(lab: Running, state: str) -> dict[int, Finding]:
    found = lab.centre.call("GET", f"findings?state={state}")["findings"]
    return {one["id"]: msgspec.convert(one, Finding) for one in found}


def _seconds_until(done: Callable[[], bool]) -> float | None:
    began = time.monotonic()
    while not done():
        if time.monotonic() - began > _PATIENCE_S:
            return None
        time.sleep(3)
    return time.monotonic() - began


def _results(lab: Running) -> Iterator[dict[str, Any]]:
    page: dict[str, Any] = {"next": "/api/v1/results?limit=5000&start=2000-01-01T00:00:00Z"}
    while page["next"]:
        page = lab.centre.call("GET", page["next"].partition("/api/v1/")[2])
        yield from page["results"]


def _row(name: str, save: Path | None) -> str:
    planted = ROWS[name]
    with ExitStack() as stack:
        data = Path(stack.enter_context(tempfile.TemporaryDirectory())) / "lab"
        with _STARTING:
            lab = stack.enter_context(running(data, _IDLE_MESH, [MESHGLASS, "lab", "up"]))
        for command in _BEFOREHAND.get(name, ()):
            _do(lab, command)
        lab.centre.call("PUT", "mesh", _MESH.encode())
        time.sleep(_HEALTHY_S)
        early = _findings(lab, "all")
        began = time.time()
        for fault in planted:
            _do(lab, fault.command)

        def later(state: str) -> dict[int, Finding]:
            return {key: one for key, one in _findings(lab, state).items() if key not in early}

        named_s = _seconds_until(lambda: len(matched(planted, later("open"))) == len(planted))
        time.sleep(max(0, began + (_HELD_S if planted else _PATIENCE_S) - time.time()))
        shown, repaired = later("open"), time.time()
        _do(lab, _REPAIR.get(name, "repair"))
        closed_s = _seconds_until(lambda: not _findings(lab, "open"))
        every = _findings(lab, "all")
        if save:
            results = msgspec.convert(list(_results(lab)), list[Result])
            Recording(began, repaired, results).save(save / f"{name}.json.gz")
    found = matched(planted, shown)
    others = [f"`{one.cause}`" for key, one in every.items() if key not in found.values()]
    cells = [
        name,
        ", ".join(f"`{fault.command}`" for fault in planted) or "nothing",
        "; ".join(f"`{x.cause}`: {shown[found[x]].summary}" if x in found else "**missed**" for x in planted),
        str(sum(fault.beyond(shown[key]) for fault, key in found.items())) if found else "",
        ", ".join(others) or "none",
        *(("no" if took is None else f"{took:.0f} s") if planted else "" for took in (named_s, closed_s)),
    ]
    return f"| {' | '.join(cells)} |"


@click.command()
@click.argument("names", metavar="[FAULT]...", type=click.Choice(list(ROWS)), nargs=-1)
@click.option("--jobs", type=click.IntRange(1, len(ROWS)), default=3, help="Labs at a time.")
@click.option("--save", type=click.Path(file_okay=False, path_type=Path), help="Keep the results here.")
@click.option("--replay", type=click.Path(True, False, path_type=Path), help="Diagnose kept results, with no lab.")
def main(names: tuple[str, ...], jobs: int, save: Path | None, replay: Path | None) -> None:
    """Plant each fault in a healthy lab, and score what GET /api/v1/findings says."""
    if replay:
        for file in sorted(replay.glob("*.json.gz")):
            if not names or file.name.removesuffix(".json.gz") in names:
                _replay(file)
        return
    if save:
        save.mkdir(parents=True, exist_ok=True)
    click.echo("| Row | Planted | Found | Suspects beyond | Other findings | Named after | Closed after repair |")
    click.echo("|---" * 7 + "|")
    with ThreadPoolExecutor(jobs) as labs:
        for line in labs.map(lambda name: _row(name, save), names or ROWS):
            click.echo(line)


if __name__ == "__main__":
    main()
