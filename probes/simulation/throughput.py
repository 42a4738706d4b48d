"""Throughput runs: the least of what the links, the window, the CPUs and the loss allow."""

import math
from collections.abc import Iterator
from datetime import UTC, datetime
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from probes.mesh.model import Path, ThroughputSpec
from probes.predict.models import BBR_MOST_LOSS, in_flight_bytes, mathis_bps, window_bps
from probes.results import Interval, Result
from probes.simulation import noise
from probes.simulation.noise import Floats
from probes.simulation.world import Spell, World

_FRAMING_BYTES = 38
_LIGHT_BPS = 10e6  # a firewall keeps up with this
_POLICED_LOSS = 0.00055  # of a sender that bursts past a policer


class _Limits(NamedTuple):
    """What holds through a spell."""

    mss_bytes: int
    line_bps: float
    window_bytes: float
    load_loss: float  # lost only by a flow like this one
    erratic: bool
    cpu_bps: tuple[float, float]  # what each end could do with a whole core


def _limits(world: World, path: Path, spec: ThroughputSpec, spell: Spell) -> _Limits:
    ends = [world.network.hosts[name] for name in (path.source, path.dest)]
    mtu = world.path_mtu(path.source, path.dest, spell)
    headers = 52 if path.ip_version == 4 else 72
    mss_bytes = min(mtu - headers, spec.mss_bytes or mtu)
    payload = mss_bytes / (mss_bytes + headers + _FRAMING_BYTES)
    line_bps = min(link.capacity_bps for link in spell.route)
    # A rate set in the tool still sends in bursts; only the kernel's pacing, or UDP, is smooth.
    burst_bps = min(ends[0].capacity_bps, (spec.cap_bps if spec.protocol == "udp" else spec.pacing_bps) or math.inf)
    window_bytes: float = min(spec.window_bytes or math.inf, *(end.window_bytes for end in ends))
    load_loss, cpu_bps = 0.0, [1.6 * max(end.capacity_bps, 15e9) for end in ends]
    for fault in spell.faults:
        match fault.cause:
            case "firewall" if (spec.cap_bps or math.inf) > _LIGHT_BPS:
                load_loss += fault.amount
            case "rate-limited":
                line_bps = min(line_bps, fault.amount)
                load_loss += _POLICED_LOSS * (burst_bps > fault.amount)
            case "small-buffers":
                load_loss += fault.amount * any(fault.is_on(x) and burst_bps > x.capacity_bps for x in spell.route)
            case "window-limited":
                window_bytes = min(window_bytes, fault.amount)
            case "cpu-limited":
                cpu_bps[fault.where == path.dest] = fault.amount
    erratic = bool(spell.having("cpu-limited") or (load_loss and spell.having("small-buffers")))
    return _Limits(mss_bytes, line_bps * payload, window_bytes, load_loss, erratic, (cpu_bps[0], cpu_bps[1]))


def runs(world: World, path: Path, spec: ThroughputSpec, times: Floats, detail_from: float) -> Iterator[Result]:
    """Runs from `detail_from` on have per-second intervals. The background loss is the probes' own, and slows none."""
    source, dest, _ = path
    there, back = world.conditions(source, dest, times), world.conditions(dest, source, times)
    rtts_ms = there.wire_ms + there.queue_ms + back.wire_ms + back.queue_ms
    draws = [noise.uniform(times, world.seed, "throughput", *path, use) for use in range(2)]
    columns = np.array([times, there.loss, back.loss, rtts_ms, *draws])[:, there.source_up & there.dest_up]
    known: dict[float, _Limits] = {}
    for time, loss, back_loss, rtt_ms, draw, luck in columns.T.tolist():
        spell, moment = world.spell(source, dest, time), datetime.fromtimestamp(time, UTC)
        if loss >= 1 or back_loss >= 1:
            yield Result(outcome="failed", time=moment, error=f"cannot reach {dest}: timed out", error_code="timeout")
            continue
        limits = known.get(spell.start) or known.setdefault(spell.start, _limits(world, path, spec, spell))
        swing = 2.3 ** (2 * luck - 1) if limits.erratic else 1
        cpu_bps = [bps * swing for bps in limits.cpu_bps] if spell.having("cpu-limited") else limits.cpu_bps
        hole = world.black_hole(source, dest, spell) if spell.faults else None
        loss = 1 if hole and limits.mss_bytes > hole.amount - 52 else min(1, loss + limits.load_loss * swing)
        if spec.protocol == "udp":
            yield _udp(spec, limits, moment, loss, min(cpu_bps), draw)
            continue
        by_window = spec.streams * window_bps(limits.window_bytes, rtt_ms)
        by_loss = spec.streams * mathis_bps(limits.mss_bytes, rtt_ms, loss) * (0.87 + 0.3 * luck) * (loss < 1)
        if spec.congestion == "bbr" and 0 < loss <= BBR_MOST_LOSS:
            by_loss = limits.line_bps * (1 - loss) * (0.8 + 0.15 * luck)
        ramp = 1 - min(0.5, 0 if spec.omit_s else 0.006 * rtt_ms / spec.duration_s)  # slow start
        bps = min(limits.line_bps, spec.cap_bps or math.inf, by_window, by_loss, *cpu_bps) * ramp * (1 - 0.03 * draw**3)
        segments = bps * spec.duration_s / 8 / limits.mss_bytes
        result = Result(
            outcome="measured",
            time=moment,
            protocol="tcp",
            throughput_bps=float(round(bps)),
            retransmits=round(segments * loss * (0.9 + 0.5 * draw)) if bps else 5,
            duration_s=float(spec.duration_s),
            sender_cpu_percent=round(min(99.8, 1 + 100 * bps / cpu_bps[0]), 1),
            receiver_cpu_percent=round(min(99.8, 2 + 100 * bps / cpu_bps[1]), 1),
            congestion=spec.congestion or "cubic",
        )
        if time >= detail_from:
            seconds = noise.uniform(time + np.arange(spec.duration_s, dtype=float), world.seed, "seconds", *path)
            ragged = (bool(loss) and spec.congestion != "bbr") or limits.erratic
            result = replace(result, intervals=_intervals(result, seconds, rtt_ms, ramp, ragged))
        yield result


def _udp(spec: ThroughputSpec, limits: _Limits, time: datetime, loss: float, cpu_bps: float, draw: float) -> Result:
    offered_bps = min(spec.cap_bps or 1e6, cpu_bps)
    sent = max(1, min(2**31 - 1, round(offered_bps * spec.duration_s / 8 / limits.mss_bytes)))
    share = 1 - (1 - loss) * min(1, limits.line_bps / offered_bps)
    lost = int(noise.losses(sent, np.array([share]), np.array([draw]))[0])
    return Result(
        outcome="measured",
        time=time,
        protocol="udp",
        throughput_bps=offered_bps * (1 - lost / sent),
        offered_bps=offered_bps,
        sent=sent,
        lost=lost,
        jitter_ms=round(0.005 + 0.02 * draw, 4),
        duration_s=float(spec.duration_s),
    )


def _intervals(result: Result, draws: Floats, rtt_ms: float, ramp: float, ragged: bool) -> list[Interval]:
    """They add up to the run's totals."""
    shape = 0.55 + 0.9 * draws if ragged else 1 - 0.004 * draws
    shape[0] *= max(0.1, 1 - (1 - ramp) * len(draws))
    shape /= shape.mean()
    resent = np.diff(np.rint((result.retransmits or 0) * np.cumsum(1 - draws) / (1 - draws).sum()), prepend=0)
    return [
        Interval(
            start_s=float(second),
            throughput_bps=float(round(bps := share * (result.throughput_bps or 0))),
            retransmits=int(count),
            window_bytes=float(round(in_flight_bytes(bps, rtt_ms))),
            rtt_ms=round(rtt_ms + 0.3 * draw, 2),
            cpu_percent=round(min(100, share * (result.sender_cpu_percent or 0)), 1),
        )
        for second, (share, count, draw) in enumerate(np.array([shape, resent, draws]).T.tolist())
    ]
