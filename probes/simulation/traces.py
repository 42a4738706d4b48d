"""Traces: the interfaces on a path's route, with their round-trip times and the path MTU."""

from collections.abc import Iterator
from datetime import UTC, datetime

import numpy as np

from probes.mesh.model import Path, TraceSpec
from probes.results import Result
from probes.simulation import noise
from probes.simulation.noise import Floats
from probes.simulation.world import World, rush

_UNANSWERED = 3  # hops tried after the last answer


def traces(world: World, path: Path, spec: TraceSpec, times: Floats) -> Iterator[Result]:
    """A balanced hop shows every member's address. Each answer is taken to come back the way that its probe went."""
    source, dest, ip_version = path
    if noise.fraction(world.seed, "untraced", source, dest) < world.missing_traces:
        return
    network, sizes = world.network, spec.tool == "tracepath"
    draws = noise.uniform(times, world.seed, "trace", *path)
    for time, draw, full in np.array([times, draws, rush(times)]).T.tolist():
        spell = world.spell(source, dest, time)
        down = [fault.where for fault in spell.having("host-down")]
        if source in down:
            continue
        hole = world.black_hole(source, dest, spell) if sizes and spell.faults else None
        hops: list[list[str]] = []
        rtts_ms: list[float | None] = []
        rtt_ms, narrowed_by = 0.0, None
        for link in spell.route[: spec.max_hops]:
            faults = [fault for fault in spell.faults if fault.is_on(link)]
            if link.dest in down or hole in faults or any(f.cause == "link-loss" and f.amount >= 1 for f in faults):
                break
            rtt_ms += 2 * link.delay_ms
            for fault in faults:
                if fault.cause == "congestion":
                    rtt_ms += fault.amount * full * (0.5 + draw / 2)
                elif fault.cause == "mtu" and hops and hops[-1] and fault.amount < network.hosts[source].mtu:
                    narrowed_by = hops[-1][0]
            answers = link.dest not in network.silent
            hops.append([member.address(ip_version) for member in network.links[link.hop]] if answers else [])
            rtts_ms.append(round(rtt_ms + 0.1 + 0.25 * (draw * 97 * len(hops) % 1), 3) if answers else None)
        reached = 0 < len(hops) == len(spell.route)
        unanswered = 0 if reached else min(_UNANSWERED, spec.max_hops - len(hops))
        yield Result(
            outcome="measured",
            time=datetime.fromtimestamp(time, UTC),
            hops=hops + [[] for _ in range(unanswered)],
            hop_rtt_ms=rtts_ms + [None] * unanswered,
            reached=reached,
            path_mtu=world.path_mtu(source, dest, spell) if sizes and reached else None,
            local_mtu=network.hosts[source].mtu if sizes else None,
            mtu_drop_reported_by=narrowed_by if sizes else None,
            return_hops=len(world.spell(dest, source, time).route) if sizes and reached else None,
        )
