"""Faults of a test host: it is dead, or its clock is wrong."""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Callable, Iterator
from datetime import datetime, timedelta
from itertools import pairwise
from statistics import median
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from alerts.diagnosis.finding import LOOKS_THE_SAME, Finding
from alerts.diagnosis.observed import FOREVER, NEVER, Observed, Pair, floor_ms, hops_of, moment, pair_of, when
from alerts.diagnosis.onset import Episode, episode, extent
from probes.results import Result
from probes.text import plural
from probes.units import plain

_MISSED = 3  # results in a row, as for a stale cell
_RESTART = timedelta(seconds=20)
_SKEW_MS, _STANDING_SKEW_MS = 1, 5
# These say that a test is broken, not that a host is gone.
_BROKEN_TEST = frozenset(
    ["bad_request", "no_port", "protocol_error", "refused", "resolve_failed", "server_busy", "tool_missing"]
) | {"unsupported", "wrong_address_family"}


def _alive(result: Result) -> tuple[str, ...]:
    """The hosts that this result shows not to be dead."""
    pair = pair_of(result)
    if result.outcome == "failed":
        refused = "refused" in (result.error or "").lower()
        return pair if refused or result.error_code in _BROKEN_TEST else ()
    if result.kind == "trace":
        return pair if result.reached else pair[: any(hops_of(result))]
    if result.sent and result.lost == result.sent:
        return pair[: result.kind == "rtt"]
    return pair


def _serving(result: Result) -> tuple[str, ...]:
    """The hosts whose measurement service this result shows to be running. A kernel answers and refuses by itself."""
    if result.outcome == "failed":
        refused = "connection refused" in (result.error or "").lower()
        return pair_of(result) if result.error_code in _BROKEN_TEST and not refused else ()
    return pair_of(result)[:1] if result.kind in ("trace", "rtt") else _alive(result)


class _Stream(NamedTuple):
    kind: str | None
    pair: Pair
    times: list[datetime]
    every: timedelta

    def falls_silent(self, start: datetime, end: datetime, newest: datetime) -> bool:
        """It ran up to `start`, missed several turns, and came back if the host did."""
        before, after = bisect_right(self.times, start), bisect_left(self.times, end)
        if not before or start - self.times[before - 1] > 2 * self.every:
            return False
        back = end == FOREVER or (after < len(self.times) and self.times[after] - end <= 2 * self.every)
        return back and min(end, newest) - start > (_MISSED + 0.5 * (end != FOREVER)) * self.every


def host_down(seen: Observed) -> Iterator[Finding]:
    """A host's row and column stop or fail together, while its partners carry on. Or only its service has stopped."""
    dead = list(_outages(seen, _alive))
    yield from dead
    failed = [one for one in seen.results if one.outcome == "failed" and not _serving(one)]
    for one in _outages(seen, _serving) if len(failed) >= _MISSED else ():
        (host,), since, until = one.hosts, one.since or NEVER, one.until or FOREVER
        if any(x.hosts == [host] and (x.since or NEVER) < until and since < (x.until or FOREVER) for x in dead):
            continue
        errors = [x for x in failed if host in pair_of(x) and since <= when(x) < until]
        # A service that never ran is a test set up wrongly.
        served = any(when(x) < since and host in _serving(x) for x in seen.results)
        if len(errors) >= _MISSED and when(errors[-1]) - when(errors[0]) > _RESTART and served:
            verb = "was" if one.until else "is"
            yield replace(
                one,
                summary=f"The measurement service of {host} {verb} down, though the host answers",
                evidence=[*one.evidence, f"The last error: {errors[-1].error}"],
                next_step=f"Restart the agent, or the OWAMP and iperf3 servers, on {host}, and read their logs.",
            )


def _outages(seen: Observed, signs_of_life: Callable[[Result], tuple[str, ...]]) -> Iterator[Finding]:
    life: dict[str, list[datetime]] = defaultdict(list)
    failures: dict[str, list[Result]] = defaultdict(list)
    times: dict[tuple[str | None, Pair, str | None, int | None], list[datetime]] = defaultdict(list)
    of_kind: dict[str | None, list[datetime]] = defaultdict(list)
    for one in seen.results:
        alive, time, pair = signs_of_life(one), when(one), pair_of(one)
        times[one.kind, pair, one.test, one.ip_version].append(time)
        of_kind[one.kind].append(time)
        for host in pair:
            if host not in alive:
                failures[host].append(one)
            elif not life[host] or life[host][-1] != time:
                life[host].append(time)
    streams: dict[str, list[_Stream]] = defaultdict(list)
    for (kind, pair, *_), at in times.items():
        if gaps := [later - earlier for earlier, later in pairwise(at) if later > earlier]:
            for host in pair:
                streams[host].append(_Stream(kind, pair, at, sorted(gaps)[len(gaps) // 2]))

    def between(at: list[datetime], start: datetime, end: datetime) -> list[datetime]:
        return at[bisect_right(at, start) : bisect_left(at, end)]

    for host in sorted({*life, *failures}):
        shortest = min((one.every for one in streams[host]), default=timedelta(0))
        for start, end in pairwise([NEVER, *life[host], FOREVER]):
            if end - start <= _MISSED * shortest:
                continue
            failed = [one for one in failures[host] if start < when(one) < end]
            silent = [
                one
                for one in streams[host]
                if (others := between(of_kind[one.kind], start, end)) and one.falls_silent(start, end, others[-1])
            ]
            # Many hosts simply do not answer traces.
            if len(silent) < 2 and sum(one.kind != "trace" for one in failed) < _MISSED:
                continue
            pairs = {one.pair for one in silent} | {pair_of(one) for one in failed}
            since = min([*(start + one.every for one in silent), *map(when, failed[:1])])
            partners = {other for pair in pairs for other in pair} - {host}
            if not (up := [other for other in partners if len(between(life[other], since, end)) > 1]):
                continue
            last = "It never answered." if start == NEVER else f"Its last sign of life was at {moment(start)}."
            yield Finding(
                cause="host-down",
                summary=f"{host} {'is' if end == FOREVER else 'was'} down: {plural(len(pairs), 'path')} went silent",
                hosts=[host],
                pairs=sorted(pairs),
                since=since,
                until=None if end == FOREVER else end,
                evidence=[
                    last,
                    f"{plural(len(failed), 'test')} to or from it then failed or lost every packet.",
                    f"{len(up)} of its {plural(len(partners), 'partner')} went on measuring.",
                ],
                against=[] if failed else ["No test failed: taking the host out of the mesh would look the same."],
                cost="Unknown: its paths are not being measured.",
                next_step=f"Check the power, the network port and the measurement service of {host}.",
            )


class _Skew(NamedTuple):
    """Of the second host's clock against the first's."""

    offset_ms: float  # half the difference between the two directions
    moved_ms: float  # how far that moved while their sum did not
    moved: Episode | None
    negative: Episode | None
    first: datetime


def _skew(there: list[Result], back: list[Result]) -> _Skew | None:
    there, back = ([one for one in way if floor_ms(one) is not None] for way in (there, back))
    if not there or not back:
        return None
    at, back_at = (np.array([when(one).timestamp() for one in way]) for way in (there, back))
    out = np.array([floor_ms(one) for one in there], float)
    home = np.interp(at, back_at, np.array([floor_ms(one) for one in back], float))
    offset, total = (out - home) / 2, out + home
    moved = offset - np.median(offset[:3])
    shows = (abs(moved) > _SKEW_MS) & (abs(total - np.median(total[:3])) < abs(moved) / 2)
    return _Skew(
        float(np.median(offset[:3])),
        float(np.median(moved[shows])) if shows.sum() > 1 else 0,
        episode(there, shows.tolist()) if shows.sum() > 1 else None,
        episode(there, (np.minimum(out, home) < -_SKEW_MS).tolist()),
        when(there[0]),
    )


def clock(seen: Observed) -> Iterator[Finding]:
    """Delay rises one way and falls as much the other, on all of one host's paths, or is below zero."""
    streams = seen.by_pair("latency")
    skews: dict[str, dict[str, _Skew]] = defaultdict(dict)
    for (peer, host), results in streams.items():
        if skew := _skew(results, seen.of("latency", (host, peer))):
            skews[host][peer] = skew
    blamed: set[str] = set()

    def signs(host: str) -> tuple[int, float]:
        return sum(bool(x.moved or x.negative) for x in skews[host].values()), abs(
            median(x.offset_ms for x in skews[host].values())
        )

    for host in sorted(skews, key=signs, reverse=True):
        peers = [skew for peer, skew in skews[host].items() if peer not in blamed]
        if not peers or host in blamed:
            continue
        moved, negative = [x for x in peers if x.moved], [x.negative for x in peers if x.negative]
        offset_ms = median(x.offset_ms for x in peers)
        agreeing = sum(abs(x.offset_ms - offset_ms) < abs(offset_ms) / 3 for x in peers)
        standing = abs(offset_ms) > _SKEW_MS and agreeing >= 0.7 * len(peers)
        since, until, against = min(x.first for x in peers), None, []
        if len(moved) > len(peers) / 2:
            step_ms = median(x.moved_ms for x in moved)
            spells = [x.moved for x in moved if x.moved]
            # A partner that fell silent before the others saw it end does not keep it open.
            first_end = min((x.until for x in spells if x.until), default=NEVER)
            began, ended = extent(x for x in spells if x.until or when(x.results[-1]) >= first_end)
            if abs(offset_ms + step_ms) < abs(offset_ms) / 2 and standing:  # the step put it right
                until = began
            else:
                since, until, offset_ms = began, ended, step_ms
            evidence = f"With {len(moved)} of {plural(len(peers), 'partner')}, delay moved by {plain(abs(step_ms), 3)}"
            evidence += " ms one way and as much the other way, and the round trip did not change."
        elif standing and (negative or (len(peers) > 2 and abs(offset_ms) > _STANDING_SKEW_MS)):
            evidence = f"With {agreeing} of {plural(len(peers), 'partner')}, the two directions differ by about "
            evidence += f"{plain(abs(2 * offset_ms), 3)} ms, from the first result."
            against += [] if negative else [f"No delay is negative: a longer route one way {LOOKS_THE_SAME}."]
        else:
            continue
        alone = len(skews[host]) == 1 and len(skews[next(iter(skews[host]))]) == 1
        hosts = sorted({host, *(skews[host] if alone else ())})
        blamed.update(hosts)
        notes = [f"Delay is below zero with {plural(len(negative), 'partner')}."] if negative else []
        if (facts := seen.facts.get(host)) and facts.clock_synchronised is not None:
            said = f"{host} reports that its clock is {'' if facts.clock_synchronised else 'not '}synchronised."
            (against if facts.clock_synchronised else notes).append(said)
        yield Finding(
            cause="clock",
            summary=f"The clock of {host} is {plain(abs(offset_ms), 3)} ms {'ahead' if offset_ms > 0 else 'behind'}",
            hosts=hosts,
            pairs=sorted(pair for pair in streams if host in pair),
            since=since,
            until=until,
            evidence=[evidence, *notes],
            against=against + ["With only two hosts, either clock may be the wrong one."] * alone,
            cost="None: only one-way delays are wrong.",
            next_step=f"Check time synchronisation on {' and '.join(hosts)} (chronyc tracking).",
        )
