"""How well and how fast faults are located, beside a rule that blames rows and columns as MadAlert does.

All data here is simulated, from seeds.
"""

import random
import time
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import permutations

import click
import numpy as np

from alerts.diagnosis.link_table import Table
from alerts.diagnosis.where import Located, locate_in
from probes.mesh.model import LatencySpec, Path, TraceSpec
from probes.simulation.faults import Fault
from probes.simulation.generate import random_fault, random_network
from probes.simulation.latency import samples
from probes.simulation.measure import measure
from probes.simulation.network import Hop
from probes.simulation.world import World

START = 13 * 3600  # of the day, so that congestion is near its peak
TIMES = START + 60.0 * np.arange(1, 41)
TRACE_TIMES = START + 600.0 * np.arange(5)
FAINT = 0.000046
KINDS = ("healthy", "faults", "faint")
Ends = tuple[str | None, str | None]


@dataclass
class Case:
    world: World
    planted: list[Fault]
    bursty: bool


def case(kind: str, hosts: int, seed: int) -> Case:
    chance = random.Random(f"{kind} {seed}")
    network = random_network(hosts, seed, asymmetry=0.3, balanced=0.2, silent=0.1)
    troubles = []
    if kind != "faint":
        if chance.random() < 0.5:
            troubles.append(random_fault(network, "route-change", seed, START + chance.uniform(600, 1800)))
        if chance.random() < 0.3:
            troubles.append(random_fault(network, "clock", seed, START + chance.uniform(300, 2000)))
        if chance.random() < 0.3:
            troubles.append(random_fault(network, "host-down", seed, START + chance.uniform(300, 2000)))
    planted: list[Fault] = []
    load = Counter(link.hop for pair in permutations(network.hosts, 2) for link in network.route(*pair))
    core = [hop for hop, _ in load.most_common() if all(node.startswith("core") for node in hop)]
    if kind == "faint":
        planted.append(Fault("link-loss", chance.choice(core[: max(1, len(core) // 4)]), size=FAINT))
    elif kind == "faults":
        cut = {hop for fault in troubles for hop in fault.hops}
        places = [hop for hop in load if hop not in cut]
        weights = [3 if hop in core else 1 for hop in places]
        for hop in dict.fromkeys(chance.choices(places, weights, k=chance.randint(1, 3))):
            start = START + chance.choice([-3600, chance.uniform(300, 1500)])
            end = max(start, START) + 800 if chance.random() < 0.2 else np.inf
            member = 0 if len(network.links[hop]) > 1 and chance.random() < 0.5 else None
            if chance.random() < 0.2:
                planted.append(Fault("congestion", hop, start, end, chance.uniform(5, 30), member=member))
            else:
                planted.append(Fault("link-loss", hop, start, end, 10 ** chance.uniform(-3.3, -1.3), member=member))
    background = 2e-5 if kind != "faint" and chance.random() < 0.25 else 2e-6
    world = World(network, troubles + planted, seed=seed, background_loss=background, missing_traces=0.05)
    return Case(world, [each for each in planted if world.paths_touched(each)], kind != "faint" and seed % 2 == 1)


def paths(world: World) -> Iterator[Path]:
    return (Path(source, dest, 6) for source, dest in permutations(world.network.hosts, 2))


def table_of(one: Case) -> Table:
    table, chance = Table(), np.random.default_rng(one.world.seed)
    for path in paths(one.world):
        table.add(measure(one.world, path, TraceSpec(), TRACE_TIMES))
        got = samples(one.world, path, LatencySpec(), TIMES, 60)
        count, lost = len(got.times), got.lost
        if one.bursty:  # one result in 500 loses a run of packets, 10 on average
            lost = np.minimum(got.sent, lost + (chance.random(count) < 0.002) * chance.geometric(0.1, count))
        if count:
            columns = [got.times, np.full(count, got.sent), lost, got.delay_ms[0], got.delay_ms[2], got.routers]
            table.series[(path.source, path.dest), False].append(np.array(columns, float).T)
    return table


def truth(world: World, fault: Fault) -> tuple[set[Ends], set[Ends], set[Hop]]:
    """The names in traces of the faulty link and of all that the same traced paths cross, and those links."""
    users: dict[Hop, set[tuple[Path, float]]] = defaultdict(set)
    names: dict[Hop, set[Ends]] = defaultdict(set)
    network, during = world.network, [at for at in TIMES[::4] if fault.is_active(at)]
    for path in paths(world):
        if not measure(world, path, TraceSpec(), TRACE_TIMES[:1]):
            continue
        for spell in {spell.start: spell for at in during if (spell := world.spell(*path[:2], at))}.values():
            before: list[str | None] = [network.address(path.source, 6)]
            for link in spell.route:
                here: list[str | None] = [each.ipv6 for each in network.links[link.hop]]
                here = [None] if link.dest in network.silent else here
                users[link.hop].add((path, spell.start))
                names[link.hop] |= {(start, end) for start in before for end in here}
                before = here
    hop = fault.hops[0]
    alike = {other for other in list(users) if users[other] == users.get(hop)}
    return names[hop], set().union(*(names[other] for other in alike)), alike


def madalert(table: Table) -> set[tuple[str, int]]:
    """The built-in rule: a row (0) or column (1) whose cells weigh 0.7 or more on average. Any loss over 0.001% is
    a warning and weighs 0.5; over 0.1% is critical and weighs 1."""
    weights = defaultdict(list)
    for (pair, _), (block,) in table.series.items():
        loss = block[:, 2].sum() / block[:, 1].sum()
        for end in (0, 1):
            weights[pair[end], end].append(1 if loss > 1e-3 else 0.5 if loss > 1e-5 else 0)
    return {line for line, cells in weights.items() if np.mean(cells) >= 0.7}


def score(one: Case, found: list[Located], blamed: set[tuple[str, int]]) -> Counter[str]:
    tally = Counter(networks=1, faults=len(one.planted))
    wrong, hosts = set(range(len(found))), one.world.network.hosts
    for fault in one.planted:
        own, alike, hops = truth(one.world, fault)
        naming = {n: {(link.start, link.end) for link in each.suspects} for n, each in enumerate(found)}
        naming = {n: links for n, links in naming.items() if links & own}
        wrong -= naming.keys()
        for what in ("loss", "delay") if fault.cause == "congestion" else ("loss",):
            hits = [n for n in naming if found[n].what == what]
            if what == "delay":
                tally.update({"queues": 1, "queues named by delay": bool(hits)})
            elif hits:
                beyond = len(set().union(*(naming[n] for n in hits)) - alike)
                tally.update({"named": 1, "named, none beyond": not beyond, "suspects beyond": beyond})
                late_s = abs(found[hits[0]].since.timestamp() - max(fault.start, START))
                tally["onset within 3 min"] += late_s <= 180
        lines = {(hop[end], end) for hop in hops for end in (0, 1) if hop[end] in hosts}
        tally["baseline named"] += bool(lines & blamed)
        blamed = blamed - lines
    tally.update({"other findings": len(wrong), "baseline other findings": len(blamed)})
    return tally


@click.group(help=__doc__)
def main() -> None:
    pass


@main.command()
@click.option("--first-seed", default=3000, help="Seeds below 1000 were used for tuning.")
@click.option("--sizes", default="16x60,24x25,32x10,50x3,100x2", help="Hosts x networks of each kind.")
@click.option("--kind", "kinds", type=click.Choice(KINDS), multiple=True, default=KINDS)
def accuracy(first_seed: int, sizes: str, kinds: tuple[str, ...]) -> None:
    """Planted against found."""
    plan = [int(hosts) for hosts, count in (each.split("x") for each in sizes.split(",")) for _ in range(int(count))]
    for kind in kinds:
        total: Counter[str] = Counter()
        for seed, hosts in enumerate(plan, first_seed):
            table = table_of(one := case(kind, hosts, seed))
            total.update(tally := score(one, locate_in(table), madalert(table)))
            if tally["named"] < tally["faults"] or tally["other findings"]:
                missed = tally["faults"] - tally["named"]
                click.echo(f"  seed {seed}, {hosts} hosts: {missed} missed, {tally['other findings']} other findings")
        click.echo(f"{kind} (simulated): " + "; ".join(f"{name} {count}" for name, count in total.items()))


@main.command()
@click.argument("sizes", type=click.IntRange(4), nargs=-1)
def speed(sizes: tuple[int, ...]) -> None:
    """CPU time of a pass over 40 minutes, from columns and traces to findings, with two lossy links."""
    for hosts in sizes or (30, 60, 100, 200, 300):
        network = random_network(hosts, 1, asymmetry=0.3, balanced=0.2, silent=0.1)
        faults = [random_fault(network, "link-loss", n, START + 600 * n, size=0.002 * n) for n in (1, 2)]
        world = World(network, faults, seed=1, missing_traces=0.05)
        table = table_of(Case(world, faults, False))
        hops = sum(len(world.spell(*path[:2], START).route) for path in paths(world))
        sample = [
            each
            for path in list(paths(world))[:500]
            for each in measure(world, path, LatencySpec(), TIMES, detail=False)
        ]
        began = time.process_time()
        Table().add(sample)
        read = time.process_time()
        found = locate_in(table)
        pass_s, read_s = time.process_time() - read, (read - began) / len(sample) * len(table.series) * len(TIMES)
        click.echo(
            f"{hosts} hosts (simulated): {hops:,} paths x hops, {pass_s:.2f} s, {pass_s / hops * 1e6:.1f} us each, "
            f"{len(found)} findings; results to columns about {read_s:.2f} s more"
        )


if __name__ == "__main__":
    main()
