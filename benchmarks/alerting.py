"""How often the loss rule pages on a healthy mesh and how soon on a fault, beside MaDDash's defaults.

All data here is generated, from a seed. It goes through the centre's own judge, with no database.
"""

import math
import random
from bisect import bisect_right
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from itertools import pairwise

import click

from alerts.grids.judge import Memory, State, judge
from probes.mesh.reader import parse_mesh
from probes.results import Result

PATHS, SENT, WEEK = 33 * 32, 600, 7 * 1440  # packets a minute; minutes
BACKGROUND = 2e-6
_LEAD, _FAULT = 720, 1440  # minutes of health before a fault, and of the fault

Losses = Counter[int]  # minute -> packets
Changes = list[tuple[int, State]]
Rule = Callable[[Losses, int], Changes]


def losses(chance: random.Random, rate: float, start: int, end: int, burst: float = 1) -> Losses:
    """Each packet is lost with that chance. With `burst`, they go in runs of that mean length, at the same rate."""
    lost: Losses = Counter()
    packet = start * SENT - 1
    while (packet := packet + 1 + int(math.log(1 - chance.random()) / math.log1p(-rate / burst))) < end * SENT:
        lost[packet // SENT] += 1
        while burst > 1 and chance.random() > 1 / burst:
            lost[packet // SENT] += 1
    return lost


@lru_cache
def _result(lost: int) -> Result:
    return Result(outcome="measured", sent=SENT, lost=lost)


def meshglass(settings: str = "", *, skip_quiet: bool = True) -> Rule:
    """The loss grid that a mesh file with these settings gets."""
    text = "hosts: {a: 192.0.2.1, b: 192.0.2.2}\ntests: {owamp: {kind: latency, mesh: all}}\n"
    grid = parse_mesh(text + f"grids: {{loss: {{test: owamp, {settings}}}}}").mesh.grids["loss"]
    window = int(grid.window_s // 60)

    def run(lost: Losses, minutes: int) -> Changes:
        memory, lossy, minute = Memory(state="ok"), [*sorted(lost), minutes], 0
        changes: Changes = []
        while minute < minutes:
            was = memory.state
            judge(memory, grid, grid.limits, _result(lost[minute]), 60 * (minute + 1))
            if memory.state != was:
                changes.append((minute, memory.state))
            # Clean results do nothing to a calm cell but count. Those that fill the next window are still judged.
            if skip_quiet and memory.state == "ok" and not memory.votes and not memory.flips:
                following = lossy[bisect_right(lossy, minute)]
                if (skipped := following - window - minute - 1) > 0:
                    memory.clean_results += skipped
                    memory.clean_packets += skipped * SENT
                    memory.time += 60 * skipped
                    minute += skipped
            minute += 1
        return changes

    return run


def maddash(chance: random.Random) -> Rule:
    """A model of its default loss check: every 30 minutes, the mean of the last 45, against 0.001% and 0.1%."""

    def run(lost: Losses, minutes: int) -> Changes:
        phase, seen = chance.randrange(30), Counter[int]()
        for minute, packets in lost.items():
            for check in range(minute + (phase - minute) % 30, minute + 45, 30):
                seen[check] += packets
        changes: Changes = []
        for check in range(phase, minutes, 30):
            percent = 100 * seen[check] / (45 * SENT)
            state: State = "critical" if percent > 0.1 else "warning" if percent > 0.001 else "ok"
            if state != (changes[-1][1] if changes else "ok"):
                changes.append((check, state))
        return changes

    return run


def pages(changes: Changes) -> list[int]:
    """The minutes at which a cell left OK."""
    return [minute for (_, was), (minute, _) in pairwise([(0, "ok"), *changes]) if was == "ok"]


def false_pages(rule: Rule, seed: int, weeks: int, burst: float = 1) -> Iterator[int]:
    """For each week of a healthy mesh."""
    for week in range(weeks):
        chance = random.Random(f"{seed} week {week}")
        yield sum(len(pages(rule(losses(chance, BACKGROUND, 0, WEEK, burst), WEEK))) for _ in range(PATHS))


def _first(changes: Changes, start: int, bad: bool) -> float:
    """How many results from `start` until the cell is bad, or OK. If it already is, one."""
    before = [state for minute, state in changes if minute <= start]
    if (before[-1:] not in ([], ["ok"])) == bad:
        return 1
    return next((m - start + 1 for m, state in changes if m > start and (state != "ok") == bad), math.inf)


def faults(rule: Rule, seed: int, rate: float, trials: int, lasting: int = _FAULT) -> list[tuple[float, float]]:
    """For each trial, the results until the page, and from the repair until OK. Infinite if it never came."""
    outcomes, end = [], _LEAD + lasting
    for trial in range(trials):
        chance = random.Random(f"{seed} fault {rate} {trial}")
        changes = rule(losses(chance, BACKGROUND, 0, end + _FAULT) + losses(chance, rate, _LEAD, end), end + _FAULT)
        paged = _first(changes, _LEAD, True)
        outcomes.append((paged if paged <= lasting else math.inf, _first(changes, end, False)))
    return outcomes


def share_within(outcomes: Sequence[tuple[float, float]], results: int) -> float:
    return sum(paged <= results for paged, _ in outcomes) / len(outcomes)


def _quantiles(minutes: Sequence[float]) -> str:
    ordered = sorted(minutes)
    picked = (ordered[math.ceil(share * len(ordered)) - 1] for share in (0.5, 0.95))
    return " / ".join("never" if x == math.inf else f"{x:.0f}" for x in picked)


def _row(*cells: object) -> None:
    click.echo(f"| {' | '.join(map(str, cells))} |")


def _head(title: str, *cells: str) -> None:
    click.echo(f"\n{title}\n")
    _row(*cells)
    click.echo("|---" * len(cells) + "|")


@click.command(help=__doc__)
@click.option("--seed", default=1, show_default=True)
@click.option("--weeks", type=click.IntRange(1), default=52, show_default=True, help="A tenth for the variations.")
@click.option("--trials", type=click.IntRange(10), default=2000, show_default=True, help="A tenth for faint leaks.")
def main(seed: int, weeks: int, trials: int) -> None:
    rules = {"Meshglass": meshglass(), "MaDDash": maddash(random.Random(seed))}
    variations = {
        f"Meshglass, `{settings}`": meshglass(settings)
        for settings in ("confirm: 2", "min_lost: 10", "warning: 0.01%, critical: 0.1%")
    }
    click.echo(f"Generated data, seed {seed}: {PATHS:,} paths, {SENT} packets a minute, 2 lost per million")
    _head("Healthy mesh", "Background", "Rule", "Weeks", "Pages a week", "Weeks with at most one", "Worst week")
    for burst, background in ((1, "single packets"), (2, "bursts, mean 2")):
        for name, rule in (rules | variations).items():
            many = weeks if burst == 1 and name in rules else max(1, weeks // 10)
            counts = list(false_pages(rule, seed, many, burst))
            calm = f"{sum(count <= 1 for count in counts) / many:.0%}"
            _row(background, name, many, f"{sum(counts) / many:,.2f}", calm, f"{max(counts):,}")
    times = ("Minutes to page", "Minutes to clear")
    _head("Faults (median / 95th percentile)", "Loss", "Rule", "Trials", "In 2 results", "In 15 min", *times)
    for percent in (1, 0.1, 0.02, 0.01, 0.0046):
        many, lasting = (trials, 90) if percent >= 0.1 else (trials // 10, _FAULT)
        for name, rule in (rules | dict(list(variations.items())[:2]) if percent >= 0.1 else rules).items():
            outcomes = faults(rule, seed, percent / 100, many, lasting)
            shares = (f"{share_within(outcomes, results):.2%}" for results in (2, 15))
            _row(f"{percent}%", name, f"{many:,}", *shares, *map(_quantiles, zip(*outcomes, strict=True)))


if __name__ == "__main__":
    main()
