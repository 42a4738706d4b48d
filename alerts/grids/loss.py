"""Judging packet loss: hard faults, faint leaks, repairs, and what a host's own throughput test causes."""

import math

from alerts.grids.memory import SEVERITY, Leak, Lossy, Memory, OwnLoss, crossed
from alerts.grids.observe import State
from probes.mesh.model import Grid, Limits
from probes.results import OwnTest

_HARD_FAULT_PACKETS = 10  # or, of a short run, half and at least three
# If the old loss had gone on, this many more packets would be missing: under one chance in 1,000 of none.
_REPAIR_PACKETS = 7
# A 33-host mesh gives ten million results a week, and any of them may begin a run of bad luck.
_BEYOND_CHANCE = -math.log(1e-8)
_MOST_LOSSY = 32
_RECENT_LOSSY = 8

# A test is blamed for two heavy results in a row or thirty light ones. Clean results earn that back.
_MOST_BLAMED, _LIGHT = 0.1, 0.015  # shares of a result's packets
_HEAVY_STRAIN, _MOST_STRAIN, _RELIEF = 15, 30, 3


def put_down_to_own_test(memory: Memory, grid: Grid, lost: int, sent: int, test: OwnTest | None) -> bool:
    """Whether to leave this result out. Loss that is too heavy, or that keeps coming, counts like any other."""
    before = memory.own_loss
    if test and lost:
        strain = (before.strain if before else 0) + (_HEAVY_STRAIN if lost > _LIGHT * sent else 1)
        counted = strain > _MOST_STRAIN or lost > sent * min(_MOST_BLAMED, test.share / 2)
        memory.own_loss = OwnLoss(memory.time, test.host, lost, min(strain, _MOST_STRAIN + _HEAVY_STRAIN), counted)
        return not counted
    if before and not lost:
        before.strain = max(0, before.strain - _RELIEF)
        if not before.strain and before.time <= memory.time - grid.window_s:
            memory.own_loss = None
    return False


def judge_loss(memory: Memory, grid: Grid, limits: Limits, lost: int, sent: int) -> State:
    """Pool the window's packets, but restart the window where the path plainly broke or was repaired."""
    memory.slide(grid.window_s, lost, sent)
    lossy = memory.lossy
    if lost and grid.background_percent:
        lossy.append(Lossy(round(memory.time), lost, sent, memory.clean_packets))
    while lossy and (
        len(lossy) > _MOST_LOSSY or lossy[0].time <= round(memory.time) - max(grid.window_s, grid.leak_window_s, 1)
    ):
        del lossy[0]
    memory.clean_results = 0 if lost else memory.clean_results + 1
    memory.clean_packets = 0 if lost else memory.clean_packets + sent
    all_lost, all_sent = sum(memory.amounts), sum(memory.weights)
    # Unconfirmed loss waits out the window, and no longer: a stray packet hours later must not confirm it.
    in_trouble = not grid.whole_window and (memory.state != "ok" or (memory.votes and not all_lost))

    if lost and not grid.whole_window and lost >= max(min(_HARD_FAULT_PACKETS, max(3, sent / 2)), grid.min_lost):
        full_size = 2 * sent * len(memory.times) >= all_sent  # a short run may not outweigh long ones
        alone, pooled = (crossed(100 * n / of, limits, False) for n, of in ((lost, sent), (all_lost, all_sent)))
        if full_size and alone == "critical" != pooled:
            memory.times, memory.amounts, memory.weights = [round(memory.time)], [lost], [sent]
            all_lost, all_sent = lost, sent
    elif in_trouble and memory.clean_results >= grid.clear_after and _repaired(memory, grid):
        while any(memory.amounts):
            del memory.times[0], memory.amounts[0], memory.weights[0]
        if not memory.times:
            memory.slide(grid.window_s, 0, sent)
        lossy.clear()
        all_lost, all_sent = 0, sum(memory.weights)

    memory.value, memory.leak = 100 * all_lost / all_sent, None
    verdict = "ok" if 0 < all_lost < min(grid.min_lost, all_sent) else crossed(memory.value, limits, False)
    if not grid.background_percent or all_lost == all_sent:
        return verdict
    if not lossy or (not lost and memory.state == "ok" and not memory.votes):
        return "ok"
    return _weigh(memory, grid, limits, verdict)


def _repaired(memory: Memory, grid: Grid) -> bool:
    if memory.lossy:
        run, _ = _likeliest_run(memory.lossy[-_RECENT_LOSSY:], grid)
        lost, sent = float(run.lost), run.sent
    else:
        lost, sent = sum(memory.amounts), sum(memory.weights) - memory.clean_packets
    return lost > 0 and memory.clean_packets * lost >= _REPAIR_PACKETS * sent


def _weigh(memory: Memory, grid: Grid, limits: Limits, by_window: State) -> State:
    """Loss counts once it is too much to be chance, and then until it is repaired or falls within the limits."""
    if by_window != "ok" and _surprise(int(sum(memory.amounts)), sum(memory.weights), grid) > _BEYOND_CHANCE:
        return by_window
    run, surprise = _likeliest_run(memory.lossy, grid)
    if run.lost < grid.min_lost or not (SEVERITY.get(memory.state) or surprise > _BEYOND_CHANCE):
        return "ok"
    if run.time >= memory.times[0]:
        return by_window
    run.sent += memory.clean_packets
    if (by_run := crossed(100 * run.lost / run.sent, limits, False)) == "ok":
        return by_run
    memory.value, memory.leak = 100 * run.lost / run.sent, run
    return by_run


def _likeliest_run(lossy: list[Lossy], grid: Grid) -> tuple[Leak, float]:
    """Of the stretches that end with the newest loss, the one that chance explains worst."""
    best, most, lost, sent = Leak(0, 0, 0), -math.inf, 0, 0
    for one in reversed(lossy):
        lost, sent = lost + one.lost, sent + one.sent
        if (surprise := _surprise(lost, sent, grid)) > most:
            best, most = Leak(one.time, lost, sent), surprise
        sent += one.clean_before
    return best, most


def _surprise(lost: int, sent: int, grid: Grid) -> float:
    """Minus the logarithm of the chance that a healthy path loses so many: a close bound on the Poisson tail."""
    expected = sent * grid.background_percent / 100
    if lost <= expected or not expected:
        return 0
    return expected - lost * math.log(expected) + math.lgamma(lost + 1) + math.log1p(-expected / (lost + 1))
