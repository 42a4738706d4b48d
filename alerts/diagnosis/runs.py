"""TCP tests, set beside what their hosts are known to manage."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable
from functools import cache
from statistics import median

from alerts.diagnosis.cost import mathis_bps
from alerts.diagnosis.observed import FOREVER, Observed, Pair, floor_ms, packets, pair_of, when
from alerts.diagnosis.onset import Episode, episode, extent
from probes.results import Result

_USUAL_DURATION_S = 10
_PORTS_BPS = (1e8, 1e9, 2.5e9, 10e9, 25e9, 40e9, 100e9, 400e9)


def bps(run: Result) -> float:
    return run.throughput_bps or 0


def run_loss(run: Result, mss_bytes: int = 1460) -> float:
    """The share of its packets that a UDP test lost, or that a TCP test sent again."""
    if run.sent:
        return (run.lost or 0) / run.sent
    segments = bps(run) * (run.duration_s or _USUAL_DURATION_S) / 8 / mss_bytes
    return min(1, (run.retransmits or 0) / max(1, segments))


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
            if left := [run for run in tcp if not explained(run) or self._exceeds_its_path(run)]:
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

    def _exceeds_its_path(self, run: Result) -> bool:
        """It did far worse than the loss that probes met meanwhile allows, so a second fault is at work."""
        probes = self.seen.probes(pair := pair_of(run))
        at = bisect_left(probes, when(run), key=when)
        near = probes[max(0, at - 3) : at + 3]
        lost, sent = packets(near)
        # A full queue takes large packets and spares small ones.
        queued = any(x.delay_ms and (x.delay_ms.typical or 0) - (floor_ms(x) or 0) > 1 for x in near)
        if queued or lost < 3 or not 0 < at < len(probes):
            return False
        most = (max(x.lost / x.sent for x in near if x.sent and x.lost is not None) + 3 / sent) * 1.5
        if (run.retransmits or 0) >= 20 and self.loss(run) > 5 * most:
            return True
        rtt_ms = self.rtt_ms(pair) or 0
        return self.is_clean(run) and rtt_ms > 1 and bps(run) < mathis_bps(self._mss_bytes(pair), rtt_ms, most) / 3

    def is_lossy(self, run: Result) -> bool:
        count = run.retransmits or 0
        return (count >= 3 and self.loss(run) >= 2e-5) or (count >= 20 and self.loss(run) >= 2e-6)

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
