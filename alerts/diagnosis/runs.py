"""TCP tests, set beside what their hosts are known to manage."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable
from functools import cache
from statistics import median

from alerts.diagnosis.observed import FOREVER, Observed, Pair, floor_ms, packets, pair_of, when
from alerts.diagnosis.onset import Episode, episode, extent
from probes.predict.models import mathis_bps
from probes.results import Result

_USUAL_DURATION_S = 10
_QUEUE_MS = 1
_HEAVY_LOSS = 0.05  # from here on TCP waits for timeouts, however short the path
_PORTS_BPS = (1e8, 1e9, 2.5e9, 10e9, 25e9, 40e9, 100e9, 400e9)


def bps(run: Result) -> float:
    return run.throughput_bps or 0


def run_loss(run: Result, mss_bytes: int = 1460) -> float:
    """The share of its packets that a UDP test lost, or that a TCP test sent again."""
    if run.sent:
        return (run.lost or 0) / run.sent
    segments = bps(run) * (run.duration_s or _USUAL_DURATION_S) / 8 / mss_bytes
    return min(1, (run.retransmits or 0) / max(1, segments))


def queue_ms(probe: Result) -> float:
    """How much longer than the quickest packet most took."""
    typical, least = probe.delay_ms.typical if probe.delay_ms else None, floor_ms(probe)
    return typical - least if typical is not None and least is not None else 0


def is_queued(probe: Result) -> bool:
    return queue_ms(probe) > _QUEUE_MS


def results_of(episodes: Iterable[Episode]) -> list[Result]:
    return [run for one in episodes for run in one.results]


def swing(runs: Iterable[Result]) -> float:
    """The ratio of a fast run to a slow one."""
    rates = sorted(map(bps, runs))
    return rates[-1 - len(rates) // 10] / max(1, rates[len(rates) // 10])


def fills_a_port(rate_bps: float) -> bool:
    return any(0.88 * port <= rate_bps <= port for port in _PORTS_BPS)


class Runs:
    """Rates are compared within one test, so that a capped test is not slow."""

    def __init__(self, seen: Observed, explained: Callable[[Result], bool]) -> None:
        self.seen = seen
        self.rtt_ms, self._mss_bytes = cache(seen.rtt_ms), cache(seen.mss_bytes)
        self.best: dict[tuple[str, str | None], float] = defaultdict(float)
        self.speed: dict[str, float] = defaultdict(float)  # in any test, or of its port
        self._of_pair: dict[Pair, float] = defaultdict(float)
        self.tcp: dict[tuple[Pair, str | None], list[Result]] = {}
        for (pair, test), runs in seen.streams("throughput").items():
            tcp = [run for run in runs if run.protocol != "udp" and run.sent is None and bps(run)]
            self._of_pair[pair] = max(self._of_pair[pair], *map(bps, runs))
            for host in pair:
                self.best[host, test] = max([self.best[host, test], *map(bps, tcp)])
                self.speed[host] = max(self.speed[host], self._of_pair[pair])
            ripe = (run for run in tcp if not self._awaits_probes(run))
            if left := [run for run in ripe if not explained(run) or self._exceeds_its_path(run)]:
                self.tcp[pair, test] = left
        for host, facts in seen.facts.items():
            self.speed[host] = max([self.speed[host], *(port.speed_bps or 0 for port in facts.interfaces)])

    def due_bps(self, run: Result) -> float:
        """What the slower of its ends has managed, either way and with any partner."""
        due = min(self.best[host, run.test] for host in pair_of(run))
        other = self._of_pair[pair_of(run)]
        return other if other > 5 * due and self.is_lossy(run) else due

    def loss(self, run: Result) -> float:
        return run_loss(run, self._mss_bytes(pair_of(run)))

    def probes_near(self, run: Result, before: int, after: int) -> list[Result]:
        """None, if the path was not being probed at the time."""
        probes = self.seen.probes(pair_of(run))
        at = bisect_left(probes, when(run), key=when)
        return probes[max(0, at - before) : at + after] if 0 < at < len(probes) else []

    def _awaits_probes(self, run: Result) -> bool:
        """A stream has yet to report on the time of this run, and may then show why it was slow."""
        last = [when(one) for one in self.seen.of("latency", pair_of(run))[-2:]]
        return len(last) == 2 and last[1] < when(run) <= last[1] + 1.5 * (last[1] - last[0])

    def _exceeds_its_path(self, run: Result) -> bool:
        """It did far worse than what probes met meanwhile allows, so a second fault is at work."""
        near, pair = self.probes_near(run, 3, 3), pair_of(run)
        (lost, sent), rtt_ms = packets(near), self.rtt_ms(pair) or 0
        # A full queue takes large packets and spares small ones. A short one that drops nothing slows nothing.
        if any(map(is_queued, near)):
            return run.retransmits == 0 and lost < 3 and max(map(queue_ms, near)) < rtt_ms / 4
        if lost < 3:
            return False
        most = (max(x.lost / x.sent for x in near if x.sent and x.lost is not None) + 3 / sent) * 1.5
        if (run.retransmits or 0) >= 20 and self.loss(run) > 5 * most:
            return True
        return self.is_clean(run) and rtt_ms > 1 and bps(run) < mathis_bps(self._mss_bytes(pair), rtt_ms, most) / 3

    def is_lossy(self, run: Result) -> bool:
        count = run.retransmits or 0
        return (count >= 3 and self.loss(run) >= 2e-5) or (count >= 20 and self.loss(run) >= 2e-6)

    def is_slowed_by_loss(self, run: Result) -> bool:
        """A host short of CPU is slow and resends needlessly, but too little to slow a path as short as its own."""
        if not self.is_lossy(run):
            return False
        pair, loss = pair_of(run), self.loss(run)
        if loss > _HEAVY_LOSS or not (rtt_ms := self.rtt_ms(pair)) or rtt_ms > 1:
            return True
        return mathis_bps(self._mss_bytes(pair), rtt_ms, loss) < 10 * self.due_bps(run)

    def is_clean(self, run: Result) -> bool:
        return run.retransmits is not None and not self.is_lossy(run)

    def showing(self, symptom: Callable[[Result], bool], host: str | None = None) -> dict[Pair, Episode]:
        found: dict[Pair, Episode] = {}
        for (pair, _), runs in self.tcp.items():
            if host and host not in pair:
                continue
            one = episode(runs, [symptom(run) for run in runs])
            if one and (pair not in found or len(one.results) > len(found[pair].results)):
                found[pair] = one
        return found

    def fine(self, slow: Collection[Episode]) -> set[Pair]:
        """The paths that did well while these did not."""
        if not slow:
            return set()
        since, until = extent(slow)
        if until:  # only the first result after the fault, which may have ended well before
            until = max(when(one.results[-1]) for one in slow)
        return {
            pair
            for (pair, _), runs in self.tcp.items()
            if (meanwhile := [run for run in runs if since <= when(run) <= (until or FOREVER)])
            and all(not self.is_lossy(run) and bps(run) > 0.7 * self.due_bps(run) for run in meanwhile[-2:])
        }

    def forget(self, explained: Callable[[Result], bool]) -> None:
        self.tcp = {key: left for key, runs in self.tcp.items() if (left := [x for x in runs if not explained(x)])}

    def shortfall(self, runs: list[Result]) -> tuple[float, float]:
        """The usual rate of these runs, and what was due."""
        return median(map(bps, runs)), median(map(self.due_bps, runs))
