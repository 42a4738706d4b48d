"""Diagnosis of a large mesh. Links are located from every path, and the rules see a sample that the screen picks."""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from datetime import datetime, timedelta

import numpy as np
from msgspec.structs import replace

from alerts.diagnosis import screen
from alerts.diagnosis.finding import Finding
from alerts.diagnosis.link_table import Blocks, Flags, Floats, Ints
from alerts.diagnosis.located import Located, Pair
from alerts.diagnosis.survey import Survey, firsts
from alerts.diagnosis.where import locate_blocks
from probes.results import Result
from probes.text import plural

# Pairs, each of which is read both ways.
_AT_RANDOM, _OF_A_SORT, _OF_A_SYMPTOM, _OF_A_PLACE, _PARTNERS = 60, 8, 160, 40, 8
_MOST_HOSTS = 24  # with a doubtful clock, or slow TCP
_SLACK_S = 90
# As in own_loss.py, with a usual test in place of each one's own length and packet size.
_ALIKE, _BUSY, _FAR_WORSE, _TEST_S, _SEGMENT_BITS = 0.25, 0.75, 8, 10, 8 * 1460


def _rank(codes: Ints) -> Ints:
    """As good as random, and the same in every pass."""
    return (codes + 1) * 2_654_435_761 % 4_294_967_291


def _of_each(codes: Ints, sorts: Ints, each: int, most: int | None = None, rank: Ints | None = None) -> Ints:
    """Up to `each` pairs of each sort, taken from the sorts in turn."""
    rank = _rank(codes) if rank is None else rank
    order = np.lexsort((codes, rank, sorts))
    order = order[np.union1d(firsts(codes[order]), firsts(sorts[order]))]
    starts = firsts(sorts[order])
    turn = np.arange(len(order)) - np.repeat(starts, np.diff(starts, append=len(order)))
    return codes[order[turn < each][np.argsort(turn[turn < each], kind="stable")]][:most]


def _worst(scores: Floats) -> Flags:
    worst: Flags = scores > 0
    worst[np.argsort(-scores, kind="stable")[_MOST_HOSTS:]] = False
    return worst


class Whole:
    def __init__(self, survey: Survey, read: Callable[[list[Pair]], list[Result]]) -> None:
        self._survey, self._layout, self._read = survey, survey.layout, read
        layout = survey.layout
        self._probing = layout.one_way | layout.round_trip
        self._silent, self._skewed = screen.silent_hosts(survey), _worst(screen.skewed_hosts(survey))
        self._moves = screen.moves(survey, self._skewed[layout.source] | self._skewed[layout.dest])
        self._narrow, self._slow = screen.narrow(survey), screen.slow(survey)
        self.sample = layout.named(self._sampled().tolist())

    def _both_ways(self, codes: Ints) -> Ints:
        source, dest = np.divmod(codes, len(self._layout.hosts))
        return np.union1d(codes, dest * len(self._layout.hosts) + source)

    def _around(self, hosts: Flags, among: Flags, each: int, rank: Ints | None = None) -> Ints:
        """Pairs of each of these hosts, from these series, with partners that the hosts share where they can."""
        layout = self._layout
        ways = [(layout.source, layout.dest), (layout.dest, layout.source)]
        at = [np.flatnonzero(among & hosts[own]) for own, _ in ways]
        own, other = (np.concatenate([way[end][x] for way, x in zip(ways, at, strict=True)]) for end in (0, 1))
        doubtful = (hosts | self._silent | self._skewed)[other]
        order = _rank(other.astype(np.int64)) + doubtful * 2**32 if rank is None else rank[np.concatenate(at)]
        codes = own.astype(np.int64) * len(layout.hosts) + other
        return _of_each(codes, own.astype(np.int64) * 8 + layout.version[np.concatenate(at)], each, rank=order)

    def _hosts_of(self, codes: Ints) -> Floats:
        """How many of these pairs each host is an end of."""
        count = len(self._layout.hosts)
        return np.bincount(np.concatenate(np.divmod(codes, count)), minlength=count).astype(float)

    def _sampled(self) -> Ints:
        layout, moves = self._layout, self._moves
        near = self._around(self._silent | self._skewed, self._probing, _PARTNERS)
        witnesses = (self._hosts_of(near) > 0) & ~self._silent & ~self._skewed
        parts = [near, self._around(witnesses, self._probing, 2)]
        parts.append(_of_each(layout.pair, layout.version.astype(np.int64), _AT_RANDOM))
        parts.append(_of_each(moves.pair, moves.sort, max(_OF_A_SORT, _spread(moves.sort)), 2 * _OF_A_SYMPTOM))
        for odd in (self._narrow, self._slow):
            parts.append(_of_each(odd.pair, odd.sort, max(_OF_A_SORT, _spread(odd.sort)), _OF_A_SYMPTOM))
            share = self._hosts_of(np.unique(odd.pair)) / np.maximum(1, self._hosts_of(layout.pair[odd.best > 0]))
            parts.append(self._around(_worst(share * (share > 0.1)), odd.best > 0, _PARTNERS))
        # What is due on a path is the best that its ends have done.
        present = self._hosts_of(np.concatenate(parts)) > 0
        for odd in (odd for odd in (self._narrow, self._slow) if len(odd.pair)):
            for test in np.unique(layout.test[odd.best > 0]):
                parts.append(self._around(present, layout.test == test, 1, -odd.best.astype(np.int64)))
        return self._both_ways(np.concatenate(parts))

    def vouched(self, findings: Iterable[Finding], version: int | None = None) -> Iterator[Finding]:
        """With all the pairs that show the same. A host that only the sample makes look bad is dropped."""
        layout = self._layout
        for one in findings:
            if one.cause in ("host-down", "clock"):
                flagged = self._silent if one.cause == "host-down" else self._skewed
                if not any(flagged[layout.number[name]] for name in one.hosts):
                    continue
                among = layout.one_way & (layout.version == version) if one.cause == "clock" else self._probing
                pairs = layout.named(np.unique(layout.pair[among & layout.touching(one.hosts)]).tolist())
            else:
                pairs = self._alike(one, version or 4)
            every = sorted({*one.pairs, *pairs})
            if len(every) == len(one.pairs):
                yield one
                continue
            summary = one.summary.replace(f" {plural(len(one.pairs), 'path')}", f" {plural(len(every), 'path')}")
            note = f"These figures are from a sample: {len(one.pairs):,} of its {plural(len(every), 'path')}."
            yield replace(one, pairs=every, summary=summary, evidence=[*one.evidence, note])

    def _alike(self, finding: Finding, version: int) -> list[Pair]:
        """Those with its symptom that cross its suspects or, if it has none, end at its hosts."""
        codes = np.union1d(self._slow.pair, self._narrow.pair) if finding.cause == "mtu" else self._slow.pair
        if rerouted := finding.cause == "route-change":
            moves, since = self._moves, finding.since.timestamp() if finding.since else 0
            codes = moves.pair[(moves.before - _SLACK_S <= since) & (since <= moves.after + _SLACK_S)]
        # The rule has spoken on those in the sample.
        pairs = self._layout.named(np.setdiff1d(codes, self._layout.coded(self.sample)).tolist())
        if not (ends := {link.end for link in finding.suspects if link.end}):
            return pairs if rerouted else [pair for pair in pairs if not set(pair).isdisjoint(finding.hosts)]
        spells = self._survey.graphs[version].spells
        return [
            pair
            for pair in pairs
            if (rerouted and pair not in spells)
            or any(not ends.isdisjoint(hop) for spell in spells.get(pair, ()) for hop in spell.hops)
        ]

    def locate(
        self,
        version: int,
        dead: Sequence[Finding],
        levelled: Collection[Pair],
        bursts: Sequence[datetime],
        margin: timedelta,
    ) -> list[Located]:
        """Without the loss of dead hosts, reroutes and the hosts' own tests, or the delay of clocks and reroutes."""
        layout, rows, margin_s = self._layout, self._survey.probes, margin.total_seconds()
        series, time = rows["series"], rows["time"]
        wanted = (rows["sent"] > 0) & (layout.version == version)[series] & ~self._own_loss()
        for one in dead:
            start, end = one.since.timestamp() if one.since else 0, one.until.timestamp() if one.until else np.inf
            wanted &= ~(layout.touching(one.hosts)[series] & (time >= start - margin_s) & (time <= end + margin_s))
        for burst in bursts:
            wanted &= abs(time - burst.timestamp()) > margin_s
        flat = None
        if levelled:
            codes = layout.coded(levelled)
            level = np.isin(layout.pair, codes) | (layout.round_trip & np.isin(layout.pair, self._both_ways(codes)))
            flat = level[series]

        # Several tests of one pair and kind make one block.
        block = np.cumsum(np.diff(layout.pair * 2 + layout.round_trip, prepend=-1) != 0, dtype=np.int32)
        at = np.flatnonzero(wanted).astype(np.int32)
        if len(np.unique(block[self._probing])) < self._probing.sum():
            at = at[np.lexsort((time[at], block[series[at]]))]
        del wanted
        starts = firsts(block[series[at]])
        keys = [(layout.pairs[x], bool(layout.round_trip[x])) for x in series[at[starts]].tolist()]
        columns = [time, rows["sent"], rows["lost"], rows["least_ms"], rows["typical_ms"], rows["routers"]]
        blocks = Blocks(keys, [*starts.tolist(), len(at)], at, columns, flat)
        return [replace(x, ip_version=version) for x in locate_blocks(blocks, self._survey.graphs[version])]

    def _own_loss(self) -> Flags:
        layout, rows, runs = self._layout, self._survey.probes, self._survey.runs
        series, marked, count = rows["series"], rows["marked"], len(layout.pair)
        if not marked.any():
            return marked

        def rate(among: Flags) -> Floats:
            lost, sent = (np.bincount(series[among], rows[name][among], count) for name in ("lost", "sent"))
            return lost / np.maximum(1, sent)

        began = np.full(count, np.inf)
        np.minimum.at(began, series[marked], rows["time"][marked])
        since = rows["time"] >= began[series]
        own = rate(since & ~marked) < _ALIKE * rate(marked)

        recent = (runs["time"] >= rows["time"].min()) & (runs["bps"] > 0)
        codes = layout.pair[runs["series"][recent]]
        losses = runs["retransmits"][recent] * _SEGMENT_BITS / (runs["bps"][recent] * _TEST_S)
        ends, tests = np.concatenate(np.divmod(codes, len(layout.hosts))), self._hosts_of(codes)
        order = np.lexsort((np.tile(losses, 2), ends))
        usual = np.zeros(len(layout.hosts))
        usual[tests > 0] = np.tile(losses, 2)[order][(np.cumsum(tests) - tests // 2 - 1)[tests > 0].astype(int)]
        near_s = (tests[layout.source] + tests[layout.dest]) * (layout.every_s + _TEST_S)
        busy = near_s > _BUSY * np.ptp(rows["time"])
        own = np.where(busy, np.maximum(usual[layout.source], usual[layout.dest]) > _FAR_WORSE * rate(since), own)
        flags: Flags = marked & own[series]
        return flags

    def closer(self, places: Sequence[Located]) -> list[Result]:
        """The results of some of each place's pairs, from its shortest to its longest."""
        layout, rows = self._layout, self._survey.probes
        starts = firsts(rows["series"])
        delay_ms = np.zeros(len(layout.hosts) ** 2)
        np.fmax.at(delay_ms, layout.pair[rows["series"][starts]], rows["least_ms"][starts])
        codes = [np.zeros(0, np.int64)]
        for place in places:
            its = layout.coded(place.pairs)
            codes.append(its[delay_ms[its].argsort()][np.linspace(0, len(its) - 1, _OF_A_PLACE).round().astype(int)])
        return self._read(layout.named(self._both_ways(np.concatenate(codes)).tolist()))


def _spread(sorts: Ints) -> int:
    """How many pairs of each sort fill a symptom's share of the sample."""
    return _OF_A_SYMPTOM // max(1, len(np.unique(sorts)))
