"""Telling a fault's absence from the absence of results."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from datetime import datetime

from alerts.diagnosis.finding import Finding
from alerts.diagnosis.observed import Pair, pair_of, when
from alerts.findings.life import Watch
from alerts.findings.window import PROBES, Scope
from probes.centre.catalog import SeriesInfo
from probes.results import Result

_FRESH = 3  # intervals, as for a stale cell
_MOST_ASKED = 200  # of a finding's pairs
_OF_TCP = ("firewall", "window-limited", "cpu-limited", "rate-limited", "small-buffers")
_IN_TRACES = ("route-change", "mtu", "host-down")


def newest_of(results: Iterable[Result], scope: Scope) -> dict[int, float]:
    """Series -> the time of its newest measurement."""
    newest: dict[tuple[str, str, str], datetime] = {}
    for one in results:
        if one.outcome == "measured":
            key = (one.test or "", *pair_of(one))
            newest[key] = max(when(one), newest.get(key, when(one)))
    return {scope.catalog.by_name[key].id: time.timestamp() for key, time in newest.items()}


def failing_hosts(results: Iterable[Result], since: datetime) -> set[str]:
    """The ends of tests that failed or lost every packet. Many sound hosts answer no trace."""
    failed = (x for x in results if x.kind != "trace" and (x.outcome == "failed" or (x.sent and x.lost == x.sent)))
    return {host for one in failed if when(one) >= since for host in pair_of(one)}


class Watcher:
    def __init__(self, scope: Scope, newest: Mapping[int, float], now: datetime) -> None:
        self._scope, self._newest, self._now = scope, newest, now.timestamp()

    def _is_fresh(self, info: SeriesInfo) -> bool:
        return self._now - self._newest.get(info.id, 0) <= _FRESH * self._scope.tests[info.test].every_s

    def paths(self) -> int:
        """That are being measured. Where there are probes, a throughput test from hours ago does not count."""
        series = [x for x in self._scope.series if x.kind in PROBES] or self._scope.series
        return len({(info.source, info.dest) for info in series if self._is_fresh(info)})

    def _able(self, pairs: Iterable[Pair], cause: str) -> list[SeriesInfo]:
        """The series of these pairs that could show such a fault."""
        series = self._scope.on(pairs)
        if cause in _OF_TCP:
            return [info for info in series if info.kind == "throughput"]
        return [info for info in series if info.kind != "trace" or cause in _IN_TRACES]

    def watch(self, finding: Finding) -> Watch:
        pairs, cause = finding.pairs, finding.cause
        series = self._able(pairs[:: 1 + len(pairs) // _MOST_ASKED], cause) or self._able(pairs, cause)
        if not series:
            return "removed"
        kinds = ("throughput",) if cause in _OF_TCP else PROBES
        kinds = ("throughput", "trace") if cause == "mtu" else kinds
        fresh: dict[tuple[str, str], bool] = defaultdict(bool)
        for info in [x for x in series if x.kind in kinds] or series:
            fresh[info.source, info.dest] |= self._is_fresh(info)
        return "measured" if sum(fresh.values()) >= len(fresh) / 3 else "silent"
