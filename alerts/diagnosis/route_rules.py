"""Faults of the path itself: it moved, or it does not carry large packets."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import datetime, timedelta
from itertools import combinations, product, zip_longest
from statistics import median
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from alerts.diagnosis.blame import Group, groups, shared_links
from alerts.diagnosis.finding import BLACK_HOLE, LOOKS_THE_SAME, Finding, Link
from alerts.diagnosis.observed import FOREVER, NEVER, Observed, Pair, floor_ms, hops_of, packets, percent, when
from alerts.diagnosis.onset import Episode, episode, extent
from alerts.diagnosis.place import place
from probes.results import Result
from probes.text import plural
from probes.units import format_bps, plain

_STEP_MS, _BURST = 0.3, 0.01
_SLACK = timedelta(seconds=90)  # a latency result is stamped at one end of its minute
_STEADY_TRACES = 4
_NOTHING_BPS = 50e3


class _Move(NamedTuple):
    """Between two results of one path."""

    pair: Pair
    before: datetime
    after: datetime
    left: frozenset[str] = frozenset()
    joined: frozenset[str] = frozenset()
    step_ms: float = 0
    lost: int = 0
    sure: bool = False  # enough for a finding by itself

    def coincides(self, other: "_Move") -> bool:
        return self.before - other.after < _SLACK and other.before - self.after < _SLACK

    def undoes(self, other: "_Move") -> bool:
        return self.pair == other.pair and bool(self.left & other.joined and self.joined & other.left)


def _answered(hops: list[list[str]]) -> int:
    """The last TTL that drew an answer."""
    return max((ttl for ttl, hop in enumerate(hops, 1) if hop), default=0)


def _lengths(hops: list[list[str]]) -> set[int]:
    """That a route may have. Silence just before the end may be the destination's own answers going missing."""
    return set(range(_answered(hops[:-1]) + 1, len(hops) + 1))


def _trace_moves(seen: Observed) -> list[_Move]:
    """A silent hop matches any. Addresses that share a TTL in one trace, or take turns at it, are balanced."""
    balanced = {frozenset(two) for one in seen.traces for hop in hops_of(one) for two in combinations(hop, 2)}
    moves: list[tuple[_Move, set[frozenset[str]]]] = []
    for (pair, _), traces in seen.streams("trace").items():
        known: list[list[str]] = []
        found, last = [], 0
        length: set[int] = set()
        for index, trace in enumerate(traces):
            if not any(hops := hops_of(trace)):
                continue
            both: list[tuple[list[str], list[str]]] = list(zip_longest(known, hops, fillvalue=[]))
            differing = [(old, new) for old, new in both if old and new and set(old).isdisjoint(new)]
            longer = bool(trace.reached and length and length.isdisjoint(_lengths(hops)))
            if differing or longer:
                old, new = (frozenset(address for hop in route for address in hop) for route in (known, hops))
                steady = min(index, len(traces) - index) >= _STEADY_TRACES
                sure = steady or longer or len(differing) > 1
                move = _Move(pair, when(traces[last]), when(trace), old - new, new - old, sure=sure)
                if move.left or move.joined or longer:
                    found.append((move, {frozenset(two) for hop in differing for two in product(*hop)}))
                known, length = hops, set()
            else:
                known = [new or old for old, new in both]
            length, last = _lengths(hops) if trace.reached else length, index
        if len(found) > max(2, len(traces) / 10):
            balanced.update(*(swaps for _, swaps in found))
        else:
            moves += found
    return [move for move, swaps in moves if not swaps or not swaps <= balanced]


def _delay_moves(seen: Observed) -> Iterator[_Move]:
    """Steps in the least delay from one steady level to another, and changes in the count of routers."""
    for (pair, _), results in (seen.streams("latency") or seen.streams("rtt")).items():
        timed = [index for index, one in enumerate(results) if floor_ms(one) is not None]
        floors = np.array([floor_ms(results[index]) for index in timed], float)
        routers = [results[index].hops for index in timed]
        recounted = [at for at in range(1, len(timed)) if routers[at] != routers[at - 1]]
        for at in sorted({*(np.flatnonzero(abs(np.diff(floors)) > _STEP_MS) + 1).tolist(), *recounted}):
            if at < 2 or at > len(timed) - 2:
                continue
            before, after = slice(max(0, at - 4), at), slice(at, at + 4)
            step_ms = float(np.median(floors[after]) - np.median(floors[before]))
            stepped = abs(step_ms) > max(_STEP_MS, 4 * np.ptp(floors[before]), 4 * np.ptp(floors[after]))
            counts = [{x for x in routers[side] if isinstance(x, int)} for side in (before, after)]
            longer = len(counts[0]) == len(counts[1]) == 1 and counts[0] != counts[1]
            if stepped or longer:
                lost, sent = packets(results[timed[at - 1] : timed[at] + 2])
                later, later_sent = packets(results[timed[at] + 2 : timed[at] + 7])
                earlier, earlier_sent = packets(results[max(0, timed[at - 1] - 5) : timed[at - 1]])
                usual = max(later / (later_sent or 1), earlier / (earlier_sent or 1))
                burst = lost > 2 and lost > sent * max(_BURST / 3, 4 * usual)
                times = when(results[timed[at - 1]]), when(results[timed[at]])
                yield _Move(pair, *times, step_ms=step_ms * bool(stepped), lost=lost * burst, sure=longer or burst)


def _events(seen: Observed) -> list[list[_Move]]:
    """Moves at one time that left or joined the same routers, or are the two ways of one pair."""
    events: list[list[_Move]] = []
    for move in sorted(_trace_moves(seen), key=lambda move: move.after):
        akin = [
            event
            for event in events
            if any(
                move.coincides(x) and (move.left & x.left or move.joined & x.joined or {*move.pair} == {*x.pair})
                for x in event
            )
            and not any(map(move.undoes, event))
        ]
        events = [event for event in events if event not in akin] + [[*(x for event in akin for x in event), move]]
    merged: list[list[_Move]] = []
    for event in sorted(events, key=len, reverse=True):  # behind a silent hop, one link's paths share no address
        near = (y for y in merged if y[0].coincides(event[0]) and not any(a.undoes(b) for a, b in product(event, y)))
        pairs = {x.pair for x in event}
        still = set(seen.by_pair("trace")) - {x.pair for other in events for x in other}
        same = (y for y in near if shared_links(seen, pairs | {x.pair for x in y}, still, event[0].before))
        if other := next(same, None):
            other += event
        else:
            merged.append(event)
    for move in sorted(_delay_moves(seen), key=lambda move: not move.sure):
        near_by = [event for event in merged if event[0].coincides(move)]
        own = [event for event in near_by if any(x.pair == move.pair for x in event)]
        traced = [when(one) for one in seen.of("trace", move.pair)]
        if own or (near_by and (move.sure or not traced)):
            (own or near_by)[0].append(move)
        elif move.sure:
            merged.append([move])
    return sorted((event for event in merged if len(event) > 2 or any(x.sure or x.step_ms for x in event)), key=_onset)


def _onset(event: list[_Move]) -> datetime:
    timed = sorted(x.after for x in event if x.step_ms or x.lost)
    return timed[len(timed) // 2] if timed else min(x.after for x in event)


def route_change(seen: Observed) -> Iterator[Finding]:
    """The trace differs, or the least delay steps after a burst of loss. Moving back ends the finding."""
    found: list[tuple[Finding, list[_Move]]] = []
    for event in _events(seen):
        pairs, since = {x.pair for x in event}, _onset(event)
        steps = {x.pair: x.step_ms for x in event if x.step_ms}
        joined = {address for x in event for address in x.joined}
        for index, (finding, earlier) in enumerate(found):
            undone = (x.left & joined or abs(x.step_ms + steps.get(x.pair, 1e9)) < _STEP_MS for x in earlier)
            if not finding.until and len(pairs & set(finding.pairs)) > len(pairs) / 2 and any(undone):
                found[index] = replace(finding, until=since), earlier
                break
        else:
            found.append((_rerouted(seen, event, since), event))
    return (finding for finding, _ in found)


def _links_left(seen: Observed, moves: list[_Move], moved: set[Pair]) -> list[Link]:
    """That all the moved paths stopped using, and that no path traced since still does."""
    before, after = min(x.before for x in moves), min(x.after for x in moves)
    still = {pair for pair, traces in seen.by_pair("trace").items() if when(traces[-1]) >= after} - moved
    shared = shared_links(seen, {x.pair for x in moves}, still, before)
    left = {address for x in moves for address in x.left}
    return [link for link in shared if link.end is None or link.end in left] or shared


def _rerouted(seen: Observed, event: list[_Move], since: datetime) -> Finding:
    pairs, traced = {x.pair for x in event}, [x for x in event if x.left or x.joined]
    evidence, against, cost = [], [], "None seen: the least delay did not change."
    suspects = []
    if traced:
        left, joined = (", ".join(sorted(side)[:4]) or "nothing" for side in (traced[0].left, traced[0].joined))
        evidence.append(
            f"Traces changed on {plural(len({x.pair for x in traced}), 'path')}: "
            f"{' to '.join(traced[0].pair)} left {left} for {joined}."
        )
        suspects = _links_left(seen, traced, pairs)
    else:
        against.append("No trace shows the change.")
    if steps := [x for x in event if x.step_ms]:
        worst = max(steps, key=lambda x: x.step_ms)
        evidence.append(
            f"The least delay stepped by {median(x.step_ms for x in steps):+.1f} ms on {plural(len(steps), 'path')}."
        )
        cost = "None: the new route is no longer."
        if worst.step_ms > 0:
            cost = f"Up to {plain(worst.step_ms, 3)} ms more ({' to '.join(worst.pair)}); "
            cost += "a stream limited by loss or by its window slows in proportion to the round trip."
    elif not traced:
        evidence.append(f"The count of routers changed on {plural(len(pairs), 'path')}.")
    if lost := sum(x.lost for x in event):
        evidence.append(f"A burst of {plural(lost, 'lost packet')} came with it.")
    if alone := sum(pair[::-1] not in pairs and bool(seen.probes(pair[::-1])) for pair in pairs):
        evidence.append(f"On {plural(alone, 'path')} the other direction did not move.")
    return Finding(
        cause="route-change",
        summary=f"A route change {place(suspects, [], sorted(pairs))}",
        suspects=suspects,
        pairs=sorted(pairs),
        since=since,
        evidence=evidence,
        against=against,
        cost=cost,
        next_step="Look for a link or a routing session that went down then, where the old and new routes part.",
    )


def _cleared(bad: Mapping[Pair, Episode], passed: Mapping[Pair, list[Result]]) -> list[Pair]:
    """A path last tested before the fault began clears nothing."""
    if not bad:
        return []
    since = NEVER if any(one.whole for one in bad.values()) else extent(bad.values())[0]
    return [pair for pair, results in passed.items() if any(when(one) >= since for one in results)]


def mtu(seen: Observed, holes: Sequence[Finding] = ()) -> Iterator[Finding]:
    """The path MTU is less than it was, than the other way's, or than both ends manage elsewhere.

    A narrow link that says so to only some senders is already among the `holes`.
    """
    sized = {pair: known for pair, all in seen.by_pair("trace").items() if (known := [x for x in all if x.path_mtu])}
    widest = {pair: max(x.path_mtu or 0 for x in traces) for pair, traces in sized.items()}
    of_host: Counter[str] = Counter()
    for pair, size in widest.items():
        of_host |= Counter(dict.fromkeys(pair, size))
    narrow: dict[int, dict[Pair, Episode]] = defaultdict(dict)
    for pair, traces in sized.items():
        due = min(of_host[host] for host in pair)
        # Jumbo frames come in several sizes, and only the fall to a much smaller one matters.
        shows = [(x.path_mtu or 0) < max(widest[pair], due * (0.9 if due > 1500 else 1)) for x in traces]
        if found := episode(traces, shows):
            narrow[found.results[-1].path_mtu or 0][pair] = found
    for size, bad in narrow.items():
        wider = {pair: [x for x in traces if (x.path_mtu or 0) > size] for pair, traces in sized.items()}
        for group, where in _both_ways(groups(seen, bad, _cleared(bad, wider))):
            if any(_is_part_of(group, hole) for hole in holes):
                continue
            due = max(min(of_host[host] for host in pair) for pair in group.pairs)
            back = sum((sized[x[::-1]][-1].path_mtu or 0) > size for x in group.pairs if x[::-1] in sized)
            routers = {x.mtu_drop_reported_by for one in group.episodes.values() for x in one.results}
            yield group.finding(
                "mtu",
                f"The path MTU is {size}, not {due}, {where}",
                against=[],
                evidence=[
                    f"Their ends have carried {due} bytes; on {back} of them the other direction carries more.",
                    *(f"{router} says that larger packets do not fit." for router in sorted(filter(None, routers))[:3]),
                ],
                cost=f"A stream limited by loss reaches {percent(size / due)} of what it would at {due} bytes.",
                next_step="Compare the MTU at both ends of the narrow link; tracepath shows where it falls.",
            )


def _is_part_of(group: Group, hole: Finding) -> bool:
    holed = {frozenset(pair) for pair in hole.pairs}
    together = group.since <= (hole.until or FOREVER) and (hole.since or NEVER) <= (group.until or FOREVER)
    return together and sum(frozenset(pair) in holed for pair in group.pairs) > len(group.pairs) / 2


def _where_traces_stop(seen: Observed, group: Group) -> Group:
    """Large probes die on the link after the last hop that answers them, or beyond it if the next hops are silent."""
    ends: set[str | None] = set()
    for pair in group.pairs:
        traces = seen.of("trace", pair)
        whole = next((hops_of(x) for x in reversed(traces) if x.reached and when(x) <= group.since), [])
        stopped = [x for x in traces if x.local_mtu and not x.reached and when(x) >= group.since]
        depth = max((_answered(hops_of(x)) for x in stopped if when(x) < (group.until or FOREVER)), default=None)
        for hop in whole[depth:] if depth is not None else ():
            ends.update(hop or [None])
            if hop:
                break
    narrowed = [link for link in group.suspects if link.end in ends]
    return Group(group.episodes, narrowed or group.suspects, group.since, group.until)


def _both_ways(found: Iterable[Group]) -> Iterator[tuple[Group, str]]:
    """A narrow link is narrow both ways as a rule, and is one fault. Each comes with its place in words."""
    left = list(found)
    while left:
        one = left.pop(0)
        mirrored = {pair[::-1] for pair in one.pairs}
        if not (back := next((x for x in left if len(mirrored & {*x.pairs}) >= len(x.pairs) / 2), None)):
            yield one, one.where
            continue
        left.remove(back)
        episodes = one.episodes | back.episodes
        yield Group(episodes, one.suspects + back.suspects, *extent(episodes.values())), f"{one.where}, both ways"


def _at_most(rates_bps: list[float]) -> str:
    return f"at most {format_bps(max(rates_bps))}" if any(rates_bps) else "nothing"


def black_hole(seen: Observed) -> Iterator[Finding]:
    """Small packets pass, while bulk TCP gets nothing or traces with large packets stop getting through."""
    bad: dict[Pair, Episode] = {}
    passed: dict[Pair, list[Result]] = {}
    for pair in {*seen.by_pair("throughput"), *seen.by_pair("trace")}:
        runs = [x for x in seen.of("throughput", pair) if x.protocol != "udp" and x.throughput_bps is not None]
        large = [x for x in seen.of("trace", pair) if x.local_mtu]
        stalled = episode(runs, [(x.throughput_bps or 0) < _NOTHING_BPS for x in runs])
        stopped = episode(large, [not x.reached and not x.stopped_by for x in large])
        if stalled and stopped and stopped.since < stalled.since:
            stalled = Episode([*stopped.results[:1], *stalled.results], stalled.until, stalled.whole)
        # Many hosts never answer a trace, and TCP that flows meanwhile clears the path.
        if stopped and (stopped.whole or len(stopped.results) < 3 or any(when(x) >= stopped.since for x in runs)):
            stopped = None
        if found := stalled or stopped:
            lost, sent = packets(seen.probes(pair, found.since, found.until))
            if lost < 0.05 * sent or (stalled and not sent):
                bad[pair] = found
        else:
            passed[pair] = runs + [x for x in large if x.reached]
    narrowed = (_where_traces_stop(seen, group) for group in groups(seen, bad, _cleared(bad, passed)))
    for group, where in _both_ways(narrowed):
        rates = [x.throughput_bps or 0 for one in group.episodes.values() for x in one.results if x.kind != "trace"]
        lost, sent = packets(x for pair in group.pairs for x in seen.probes(pair, group.since, group.until))
        stopping = sum(
            any(x.local_mtu and not x.reached and when(x) >= group.since for x in seen.of("trace", pair))
            for pair in group.pairs
        )
        yield group.finding(
            "mtu",
            f"An MTU {BLACK_HOLE} {where}",
            evidence=[
                *([f"{plural(len(rates), 'TCP test')} connected and got {_at_most(rates)}."] if rates else []),
                *[f"Traces with large packets stop short on {plural(stopping, 'path')}."] * bool(stopping),
                *[f"Small packets pass: {lost:,} of {sent:,} were lost."] * bool(sent),
            ],
            against=[f"No light probes were sent, so very heavy loss {LOOKS_THE_SAME}."] * (not sent),
            cost="Connections open and then hang.",
            next_step="Ping with large packets that may not be fragmented (ping -M do -s 1472, then 8972); "
            "mend the MTU, and let ICMP 'packet too big' through.",
        )
