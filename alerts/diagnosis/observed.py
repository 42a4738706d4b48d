"""Results arranged for the rules: by pair, in order of time, with what can be read off each path."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import UTC, datetime
from functools import cached_property
from statistics import median

from probes.facts import Facts
from probes.results import Result

Pair = tuple[str, str]
Streams = dict[tuple[Pair, str | None], list[Result]]  # by pair and test

NEVER, FOREVER = datetime.min.replace(tzinfo=UTC), datetime.max.replace(tzinfo=UTC)
_USUAL_MTU, _HEADER_BYTES = 1500, 40


def when(result: Result) -> datetime:
    return result.time or NEVER


def pair_of(result: Result) -> Pair:
    return result.source or "", result.dest or ""


def hops_of(trace: Result) -> list[list[str]]:
    hops = trace.hops if isinstance(trace.hops, list) else []
    # A router that refuses may answer for a hop that is not its own.
    return hops[: max(0, trace.stopped_by.ttl - 1)] if trace.stopped_by else hops


def floor_ms(result: Result) -> float | None:
    if not (delay := result.delay_ms):
        return None
    return delay.min if delay.min is not None else delay.typical


def packets(results: Iterable[Result]) -> tuple[int, int]:
    """Lost, and sent."""
    counted = [(one.lost, one.sent) for one in results if one.sent and one.lost is not None]
    return sum(lost for lost, _ in counted), sum(sent for _, sent in counted)


def percent(share: float) -> str:
    return f"{float(f'{100 * share:.2g}'):f}".rstrip("0").rstrip(".") + "%"


def moment(time: datetime) -> str:
    return f"{time.astimezone(UTC):%Y-%m-%d %H:%M} UTC"


class Observed:
    def __init__(self, results: Sequence[Result], facts: Mapping[str, Facts]) -> None:
        """`results` are in order of time."""
        self.results, self.facts = results, facts
        self._measured: dict[str | None, dict[Pair, list[Result]]] = defaultdict(lambda: defaultdict(list))
        for one in results:
            if one.outcome == "measured":
                self._measured[one.kind][pair_of(one)].append(one)

    def without(self, explained: Callable[[Result], bool]) -> "Observed":
        return Observed([one for one in self.results if not explained(one)], self.facts)

    def by_pair(self, kind: str) -> dict[Pair, list[Result]]:
        return dict(self._measured[kind])

    def of(self, kind: str, pair: Pair) -> list[Result]:
        return self._measured[kind].get(pair, [])

    def streams(self, kind: str) -> Streams:
        found: Streams = defaultdict(list)
        for pair, results in self._measured[kind].items():
            for one in results:
                found[pair, one.test].append(one)
        return dict(found)

    def probes(self, pair: Pair, since: datetime | None = None, until: datetime | None = None) -> list[Result]:
        """Light test packets: one-way streams if there are any, and else pings."""
        results = self.of("latency", pair) or self.of("rtt", pair)
        return [one for one in results if (since or NEVER) <= when(one) < (until or FOREVER)]

    @cached_property
    def traces(self) -> list[Result]:
        return [one for one in self.results if one.kind == "trace"]

    def addresses(self, pair: Pair, time: datetime) -> set[str]:
        """On the route at that time, by the nearest trace that got through."""
        traces = self.of("trace", pair)
        traces = [one for one in traces if one.reached] or traces
        trace = next((one for one in reversed(traces) if when(one) <= time), traces[0] if traces else None)
        return {address for hop in hops_of(trace) for address in hop} if trace else set()

    def rtt_ms(self, pair: Pair) -> float | None:
        def least(kind: str, way: Pair) -> float | None:
            floors = [ms for one in self.of(kind, way)[-5:] if (ms := floor_ms(one)) is not None]
            return median(floors) if floors else None

        there, back = least("latency", pair), least("latency", pair[::-1])
        in_runs = [x.rtt_ms for one in self.of("throughput", pair)[-3:] for x in one.intervals or () if x.rtt_ms]
        traced = [one.hop_rtt_ms[-1] for one in self.of("trace", pair)[-3:] if one.reached and one.hop_rtt_ms]
        guesses = (
            least("rtt", pair),
            least("rtt", pair[::-1]),
            there + back if there is not None and back is not None else None,  # clock errors cancel
            min(in_runs, default=None),
            *traced,
            2 * (there or back or 0),
        )
        return next((ms for ms in guesses if ms and ms >= 0.001), None)

    def mss_bytes(self, pair: Pair) -> int:
        sizes = (one.path_mtu for one in reversed(self.of("trace", pair)) if one.path_mtu)
        return max(next(sizes, _USUAL_MTU) - _HEADER_BYTES, 1)
