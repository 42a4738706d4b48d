"""The figures in words, and each target as met or missed."""

import math
from collections.abc import Iterator, Mapping, Sequence
from statistics import median

from benchmarks.scale.history import ROLLED_MINUTES
from benchmarks.scale.readers import CHECKS
from benchmarks.scale.run import EQUAL_BATCH, Figures
from benchmarks.scale.usage import CACHE

Target = tuple[bool, str]  # whether it is met, and the figure

_SAME_SPEED = 1.2  # medians of one read differ by up to this, with nothing changed


def _p99(times: Sequence[float]) -> float:
    return sorted(times)[math.ceil(0.99 * len(times)) - 1]


def _listed(parts: Mapping[str, float], form: str) -> str:
    return ", ".join(f"{name} {amount:{form}}" for name, amount in parts.items())


def _without_cache(one: Figures) -> float:
    return sum(one.memory_mb.values()) - one.memory_mb[CACHE]


def describe(one: Figures) -> Iterator[str]:
    rates, steady = one.rates, one.steady
    yield f"\n{one.hosts} hosts, {one.hosts * (one.hosts - 1):,} paths (generated data)"
    yield f"  Flat out: {one.results_a_second:,.0f} results/s, {one.times_real_time:.1f} times real time"
    yield (
        f"  One client, batches of {EQUAL_BATCH}: {rates.ours:,.0f} results/s at {rates.cpu_us:.0f} µs of CPU each;"
        f" bare INSERT {rates.bare:,.0f}, tuned {rates.bare_tuned:,.0f}"
    )
    yield f"  In real time: {sum(steady.cores.values()):.2f} cores ({_listed(steady.cores, '.2f')})"
    yield f"  Slowest check-in and upload: {steady.slowest_upload_s:.2f} s"
    yield f"  {'Reads, ms':10}{'idle median':>12}{'real time: median':>19}{'p99':>8}{'of':>6}{'flat out: median':>18}"
    for kind, busy in steady.busy.items():
        idle, flooded = median(steady.idle[kind]), median(one.flooded[kind] or [math.nan])
        busy_ms = f"{1000 * median(busy):19.1f}{1000 * _p99(busy):8.1f}{len(busy):6}"
        yield f"  {kind:10}{1000 * idle:12.1f}{busy_ms}{1000 * flooded:18.1f}"
    just_after = {kind: 1000 * _p99(times) for kind, times in one.catching_up.items()}
    yield f"  p99 in the minute after the flood, ms: {_listed(just_after, '.0f')}"
    if one.slowdown:
        yield f"  With ten times the history, times as long: {_listed(one.slowdown, '.2f')}"
    yield f"  Peak PSS: {_without_cache(one):,.0f} MB and the cache ({_listed(one.memory_mb, ',.0f')})"
    yield f"  Found: {_listed(one.found, ',')}"


def _of_every_size(one: Figures) -> Iterator[Target]:
    for name, floor in (("bare", one.rates.bare), ("tuned bare", one.rates.bare_tuned)):
        yield (share := one.rates.ours / floor) >= 0.25, f"{share:.2f} of a {name} INSERT's rate (0.25 or more)"
    for kind, routes in (("wall", ["wall"]), ("check", list(CHECKS))):
        idle = {route: median(one.steady.idle[route]) for route in routes}
        ratio = _p99([took / idle[route] for route in routes for took in one.steady.busy[route]])
        yield ratio <= 5, f"a {kind}'s 99th percentile in real time is {ratio:.1f} times its idle median (5 at most)"
    if one.slowdown:
        worst = max(one.slowdown.values())
        yield worst <= _SAME_SPEED, f"with ten times the history, no read takes over {worst:.2f} times as long"
    yield one.row_bytes <= 170, f"{one.row_bytes:.0f} bytes a raw latency row (170 at most)"
    rolled = "are not rolled up" if one.rollup_s is None else f"are rolled up in {one.rollup_s:.1f} s"
    yield one.rollup_s is not None, f"{ROLLED_MINUTES} minutes of results {rolled}"
    dropped = "is not dropped" if one.expiry_s is None else f"is dropped in {one.expiry_s:.1f} s"
    yield one.expiry_s is not None, f"an expired chunk {dropped}"


def _of_one_size(one: Figures, maddash_s: float) -> Iterator[Target]:
    if one.hosts == 30:
        yield (whole := sum(one.memory_mb.values())) < 1000, f"{whole:,.0f} MB with the database's cache (under 1,000)"
    if one.hosts == 100:
        ratio = maddash_s / median(one.steady.busy["wall"])
        yield ratio >= 20, f"a wall is served {ratio:.0f} times faster than MaDDash's {maddash_s:.2f} s (20 or more)"
    if one.hosts == 300:
        yield one.times_real_time >= 7, f"{one.times_real_time:.1f} times real time (7 or more)"
        yield (mb := _without_cache(one)) < 2000, f"{mb:,.0f} MB without the database's cache (under 2,000)"


def targets(sizes: Sequence[Figures], maddash_s: float) -> Iterator[str]:
    found = [
        (met, f"{one.hosts} hosts: {text}")
        for one in sizes
        for met, text in (*_of_one_size(one, maddash_s), *_of_every_size(one))
    ]
    if len(sizes) > 1:
        costs = [one.rates.cpu_us for one in sizes]
        spread = max(costs) / min(costs) - 1
        found.append((spread <= 0.3, f"CPU a result differs by {spread:.0%} between sizes (30% at most)"))
    return (f"{'met' if met else 'MISSED':8}{text}" for met, text in found)
