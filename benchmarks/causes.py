"""Planted against found, for each cause, on simulated networks. No real packet is involved.

python -m benchmarks.causes [FIRST_SEED [NETWORKS]]
"""

import math
import random
import sys
from collections import Counter
from collections.abc import Sequence
from itertools import permutations
from typing import get_args

from msgspec.structs import replace

from alerts.diagnosis.diagnose import diagnose
from alerts.diagnosis.finding import Finding
from probes.mesh.model import LatencySpec, Path, ThroughputSpec, TraceSpec
from probes.results import Delay, Result
from probes.simulation.faults import Cause, Fault
from probes.simulation.generate import random_fault, random_network
from probes.simulation.measure import measure
from probes.simulation.world import World

START = 1_772_452_800  # a noon, so that the afternoon's congestion is in view
_LENGTH_S = 7200
CAUSES: tuple[Cause, ...] = get_args(Cause)


def planted(causes: Sequence[Cause], seed: int, *, hosts: int = 10, start: float = START + 3000) -> World:
    network = random_network(hosts, seed, asymmetry=0.3, balanced=0.2, silent=0.1)
    return World(network, [random_fault(network, x, seed, start) for x in causes], seed=seed, missing_traces=0.05)


def observe(world: World, *, sparse: bool = False, cap_bps: float | None = None) -> list[Result]:
    """Two hours: latency every 2 minutes, traces every 10 and TCP every 15."""
    plan = ((LatencySpec(), 120), (TraceSpec(tool="tracepath"), 600), (ThroughputSpec(bandwidth_bps=cap_bps), 900))
    results = []
    for index, (source, dest) in enumerate(permutations(world.network.hosts, 2)):
        for spec, every_s in plan:
            times = range(START + index * 37 % every_s, START + _LENGTH_S, every_s)
            results += measure(world, Path(source, dest, 4), spec, times, every_s, detail=False)
    return [_bare(one) for one in results] if sparse else results


def _bare(result: Result) -> Result:
    """With only the fields that every source of results has."""
    unknown = ["sender_cpu_percent", "receiver_cpu_percent", "duration_s", "protocol", "congestion", "hop_rtt_ms"]
    unknown += ["local_mtu", "mtu_drop_reported_by", "return_hops", "clock_error_ms", "ip_version"]
    delay = result.delay_ms and Delay(min=result.delay_ms.min, median=result.delay_ms.median)
    hops = result.hops if result.kind == "trace" else None
    return replace(result, delay_ms=delay, hops=hops, **dict.fromkeys(unknown))


def is_placed(world: World, fault: Fault, finding: Finding) -> bool:
    if isinstance(fault.where, str):
        return finding.hosts == [fault.where]
    near, far = fault.where
    addresses = {link.address(4) for link in world.network.links[near, far]}
    ends = {link.end for link in finding.suspects}
    return bool(ends & addresses) or (far in world.network.silent and None in ends) or far in finding.hosts


def main(first_seed: int = 7000, networks: int = 30) -> None:
    print("| Planted (simulated) | Faults | Named | And placed | Other findings |\n|---|---|---|---|---|")
    for row in (*CAUSES, "two at once", "healthy"):
        faults = named = placed = 0
        others: Counter[str] = Counter()
        for seed in range(first_seed, first_seed + networks):
            causes = [x for x in CAUSES if x == row] or random.Random(seed).sample(CAUSES, 2 * (row != "healthy"))
            # A third are there from the first result, which a reroute cannot be.
            start = -math.inf if seed % 3 == 0 and not {"route-change", "host-down"} & {*causes} else START + 3000
            world = planted(causes, seed, start=start)
            cap_bps = 500e6 if not causes and seed % 3 == 0 else None
            findings = diagnose(observe(world, sparse=seed % 2 == 1, cap_bps=cap_bps))
            for fault in world.faults:
                faults += 1
                if same := [one for one in findings if one.cause == fault.cause]:
                    best = max(same, key=lambda one: is_placed(world, fault, one))
                    named, placed = named + 1, placed + is_placed(world, fault, best)
                    findings.remove(best)
            others.update(one.cause for one in findings)
        extra = ", ".join(f"{count} `{cause}`" for cause, count in others.most_common()) or "none"
        print(f"| {f'`{row}`' if row in CAUSES else row} | {faults} | {named} | {placed} | {extra} |", flush=True)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:3]))
