"""When a path or a site was available, unavailable or in maintenance. Pure functions of ordered, disjoint spans."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import NamedTuple

from probes.storage.uptime import Span, Uptime


class Timeline(NamedTuple):
    """The three never overlap, and the time that is in none of them was not measured."""

    up: list[Span]
    down: list[Span]
    maintenance: list[Span]


def seconds(spans: Iterable[Span]) -> float:
    return sum(end - start for start, end in spans)


def union(spans: Iterable[Span]) -> list[Span]:
    """These may come in any order."""
    merged: list[Span] = []
    for start, end in sorted(spans):
        if merged and start <= merged[-1][1]:
            merged[-1] = merged[-1][0], max(end, merged[-1][1])
        elif start < end:
            merged.append((start, end))
    return merged


def without(spans: Sequence[Span], holes: Sequence[Span]) -> list[Span]:
    left, first = [], 0
    for start, end in spans:
        while first < len(holes) and holes[first][1] <= start:
            first += 1
        hole = first
        while hole < len(holes) and holes[hole][0] < end:
            if holes[hole][0] > start:
                left.append((start, holes[hole][0]))
            start, hole = holes[hole][1], hole + 1
        if start < end:
            left.append((start, end))
    return left


def of_path(witnesses: Iterable[Sequence[Uptime]], maintenance: list[Span]) -> Timeline:
    """Each group of witnesses speaks only where those before it were silent. Within a group, down wins."""
    up: list[Span] = []
    down: list[Span] = []
    for group in filter(None, witnesses):
        down += without(union(span for one in group for span in one.down), union([*up, *down, *maintenance]))
        up += without(union(span for one in group for span in one.up), union([*up, *down, *maintenance]))
    return Timeline(union(up), union(down), maintenance)


def of_site(inbound: Sequence[Timeline], outbound: Sequence[Timeline]) -> Timeline:
    """Down while most measured paths into it, or most out of it, are. So one dead site does not count against all."""
    steps: dict[float, list[int]] = defaultdict(lambda: [0] * 6)
    for way, paths in enumerate((inbound, outbound)):
        for path in paths:
            for state, spans in enumerate(path):
                for start, end in spans:
                    steps[start][3 * way + state] += 1
                    steps[end][3 * way + state] -= 1
    site, counts = Timeline([], [], []), [0] * 6
    for start, end in pairwise(sorted(steps)):
        counts = [count + step for count, step in zip(counts, steps[start], strict=True)]
        up_in, down_in, planned_in, up_out, down_out, planned_out = counts
        if down_in > up_in or down_out > up_out:
            site.down.append((start, end))
        elif up_in or up_out:
            site.up.append((start, end))
        elif planned_in + planned_out == len(inbound) + len(outbound):
            site.maintenance.append((start, end))
    return Timeline(*map(union, site))
