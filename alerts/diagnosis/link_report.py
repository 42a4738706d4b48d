"""A search's faults, as links, times and sentences."""

import math
from datetime import UTC, datetime

import numpy as np
from msgspec.structs import replace

from alerts.diagnosis.finding import Link
from alerts.diagnosis.link_graph import Graph, Step, links_of
from alerts.diagnosis.link_search import Fit, Search
from alerts.diagnosis.link_signals import COUNTS_PER_MS
from alerts.diagnosis.link_table import Flags, Ints
from alerts.diagnosis.located import Located, Pair
from probes.text import plural
from probes.units import plain

_ODDS = 100  # against a rival, from which on it is no longer a suspect
_SUREST = 0.99  # the model itself may be wrong


def report(search: Search, graph: Graph) -> list[Located]:
    faults, rows = search.run(), search.rows
    found: list[Located] = []
    strays = search.unexplained()
    for fault in faults:
        one = _located(search, graph, fault)
        # Untraced paths that went bad with it, and about as badly, very likely cross it.
        untraced = strays[~rows.traced[strays]]
        during = search.seen[untraced] @ (fault.profile > 0)
        expected = search.exposure[untraced] @ fault.profile
        alike = untraced[(during > expected / 3) & (during >= 0.4 * search.seen[untraced].sum(axis=1))]
        if len(alike := np.union1d(alike, fault.untraced)):
            strays = np.setdiff1d(strays, alike)
            note = f"{plural(len(alike), 'untraced path')} went bad at the same time"
            one = replace(one, pairs=sorted({*one.pairs, *_pairs(search, alike)}), evidence=[*one.evidence, note])
        for index, other in enumerate(found):
            if merged := _merged(other, one):
                found[index] = merged
                break
        else:
            found.append(one)
    return found + ([_unplaced(search, strays)] if len(strays) else [])


def _pairs(search: Search, tracks: Ints) -> list[Pair]:
    return sorted({search.rows.tracks[track].pair for track in tracks.tolist()})


def _measured(search: Search, tracks: Ints, active: Flags) -> Located:
    """The size and the times of a fault on these tracks, which was active in these bins."""
    rows, signal = search.rows, search.signal
    at = np.flatnonzero(rows.on(tracks)[rows.track] & (signal.exposure > 0))
    times, moment = np.unique(rows.time[at], return_inverse=True)
    seen, exposure = np.bincount(moment, search.amount[at]), np.bincount(moment, signal.exposure[at])
    inside = np.flatnonzero(np.bincount(moment, active[rows.bin[at]]))
    first, last = int(inside[0]), int(inside[-1])
    rate = max(seen[inside].sum() / exposure[inside].sum(), 2 * search.background)
    gains = seen * math.log(rate / search.background) - (rate - search.background) * exposure
    # The change points, to the result: a bin may hold many.
    bins = np.zeros(len(times), np.int64)
    bins[moment] = rows.bin[at]
    head, tail = np.flatnonzero(bins == bins[first]), np.flatnonzero(bins == bins[last])
    early, late = np.cumsum(gains[head]) - gains[head], np.cumsum(gains[tail])
    if first or early.min() < -5:
        first = int(head[early.argmin()])
    if last < len(times) - 1 or late.max() > late[-1] + 5:
        last = max(first, int(tail[late.argmax()]))
    during = (moment >= first) & (moment <= last)
    amount, total = signal.amount[at[during]].sum(), signal.exposure[at[during]].sum()
    pairs = _pairs(search, np.unique(rows.track[at[during]]))
    paths = plural(len(pairs), "path")
    if signal.what == "loss":
        size = amount / total
        evidence = [
            f"{paths} lost {amount:,.0f} of {total:,.0f} packets ({plain(100 * size, 2)}%), where background loss "
            f"would account for {plain(total * search.background, 2)}"
        ]
        if first:
            before = at[moment < first]
            evidence.append(
                f"before that they lost {signal.amount[before].sum():,.0f} of {signal.exposure[before].sum():,.0f}"
            )
    else:
        size = amount / total / COUNTS_PER_MS
        evidence = [f"{paths} had {plain(size, 3)} ms of added delay, over {plural(int(total), 'result')}"]
    if round_trip := any(rows.tracks[track].round_trip for track in tracks.tolist()):
        evidence.append("round-trip results do not show in which direction it happens")
    return Located(
        what=signal.what,
        pairs=pairs,
        since=datetime.fromtimestamp(times[first], UTC),
        until=datetime.fromtimestamp(times[last + 1], UTC) if last + 1 < len(times) else None,
        size=float(size),
        confidence=0,
        evidence=evidence,
        onset_seen=first > 0,
        round_trip=round_trip,
    )


def _steps(search: Search, graph: Graph, fit: Fit) -> set[Step]:
    """Those of a part's steps that the affected tracks took."""
    hit = search.rows.on(fit.tracks)
    steps = graph.parts[fit.part].steps
    return {step for step in steps if hit[search.rows.over(graph.step_part(step))].any()} or steps


def _located(search: Search, graph: Graph, fault: Fit) -> Located:
    one = _measured(search, fault.tracks, fault.profile > 0)
    close = [fit for fit in fault.rivals if fit.score >= fault.score - math.log(_ODDS)] or [fault]
    # Parts that cover the same tracks are one hypothesis.
    odds = {fit.tracks.tobytes(): math.exp(fit.score - fault.score) for fit in (*fault.rivals, fault)}
    kept = {fit.tracks.tobytes() for fit in close}
    confidence = sum(odds[key] for key in kept) / (sum(odds.values()) + math.exp(search.threshold - 3 - fault.score))
    steps = set().union(*(_steps(search, graph, fit) for fit in close))
    suspects = links_of(steps)
    hosts = [] if suspects else sorted({host for fit in close if (host := graph.parts[fit.part].host)})
    evidence = list(one.evidence)
    rows, active = search.rows, fault.profile > 0
    exposure = search.exposure[fault.tracks] * active
    own_share = (exposure @ fault.profile).sum() / (exposure * search.added[fault.tracks]).sum()
    if own_share < 0.95:
        evidence.append(f"other faults on these paths account for {1 - own_share:.0%} of that")
        one = replace(one, size=one.size * float(own_share))
    others = search.exposure @ active * ~rows.on(fault.tracks) * (search.added @ active == 0)
    if others.any():
        count, seen = len(_pairs(search, np.flatnonzero(others))), (search.seen @ active)[others > 0].sum()
        if one.what == "loss":
            lost = search.signal.amount[(others > 0)[rows.track] & active[rows.bin]].sum()
            evidence.append(f"meanwhile {plural(count, 'other path')} lost {lost:,.0f} of {others.sum():,.0f}")
        else:
            added_ms = plain(seen / others.sum() / COUNTS_PER_MS, 2)
            evidence.append(f"meanwhile {plural(count, 'other path')} had {added_ms} ms")
    if fault.some:
        evidence.append("only some paths through this hop suffer, as when it stands for several links and one is bad")
    source, dest = one.pairs[0]
    if hosts:
        part = graph.parts[fault.part]
        way = "to and from" if one.round_trip else "out of" if part.outward else "into"
        evidence.append(f"what they share is the way {way} {part.host or hosts[0]}")
        narrow_by: str | None = f"Trace these paths, beginning with {source} to {dest}, to name a link."
    else:
        narrow_by = _narrow_by(one, steps, _pairs(search, _telling(close)))
    return replace(
        one, suspects=suspects, hosts=hosts, confidence=min(_SUREST, confidence), evidence=evidence, narrow_by=narrow_by
    )


def _telling(fits: list[Fit]) -> Ints:
    """Tracks that cross some of these suspects but not all."""
    tracks, counts = np.unique(np.concatenate([fit.tracks for fit in fits]), return_counts=True)
    return tracks[counts < len(fits)]


def _narrow_by(one: Located, steps: set[Step], telling: list[Pair]) -> str | None:
    source, dest = one.pairs[0]
    ends = {end for _, end in steps}
    if one.round_trip:
        return f"Run one-way tests in both directions between {source} and {dest}, to tell the direction."
    if telling:
        return f"Send more packets from {telling[0][0]} to {telling[0][1]}, which crosses only some of the suspects."
    if between := sorted(start for start, _ in steps if start and start in ends):
        middle = between[len(between) // 2][0]
        return f"Test from {source} to a host at the router {middle}, which lies between the suspects."
    if () in ends:
        return f"Ask which router answers no trace from {source} to {dest}, and test to a host beside it."
    if len(members := max(ends, key=len, default=())) > 1:
        return f"Test from {source} to {dest} from several ports, to take each of {' and '.join(members)} in turn."
    if len(ends) > 1:
        return f"Test from {source} to a host part of the way to {dest}."
    return None


def _merged(one: Located, other: Located) -> Located | None:
    """One finding for a link that was bad twice, or for the hosts of a site that went bad together."""
    same_links = set(one.suspects) & set(other.suspects) - {Link(None, None)}
    if same_links and any(link.end is None for link in same_links):
        same_links = same_links if 1 / 2 < one.size / other.size < 2 else set()
    together = abs((one.since - other.since).total_seconds()) <= 120 and 2 / 3 < one.size / other.size < 3 / 2
    site = one.hosts and other.hosts and together and one.onset_seen and other.onset_seen
    if not (same_links or site or (one.hosts and one.hosts == other.hosts)):
        return None
    first = min(one, other, key=lambda each: each.since)
    return replace(
        one,
        suspects=list(dict.fromkeys(one.suspects + other.suspects)),
        hosts=sorted({*one.hosts, *other.hosts}),
        pairs=sorted({*one.pairs, *other.pairs}),
        since=first.since,
        onset_seen=first.onset_seen,
        until=max(one.until, other.until) if one.until and other.until else None,
        evidence=[*one.evidence, f"also, {other.evidence[0]}"],
    )


def _unplaced(search: Search, tracks: Ints) -> Located:
    seen, exposure = search.seen[tracks].sum(axis=0), search.exposure[tracks].sum(axis=0)
    rate = seen.sum() / exposure.sum()
    gains = seen * math.log(max(2, rate / search.background)) - rate * exposure
    running = np.concatenate([[0], gains.cumsum()])
    after = max(1, int((running - np.minimum.accumulate(running)).argmax()))
    first = int(running[:after].argmin())
    first, after = first * (running[first] < -5), after if running[after] > running[-1] + 5 else len(gains)
    bins = np.arange(len(gains))
    one = _measured(search, tracks, (bins >= first) & (bins < after) | (bins == seen.argmax()))
    source, dest = one.pairs[0]
    if all(search.rows.tracks[track].traced for track in tracks.tolist()):
        why = "good paths cross every link that they do"
        narrow_by = f"Test from {source} to {dest} from other ports: the probes may not go the way that traces do."
    else:
        why = "no one host accounts for them, and traces are missing"
        narrow_by = f"Trace these paths, beginning with {source} to {dest}, to name a link."
    return replace(one, evidence=[*one.evidence, why], narrow_by=narrow_by)
