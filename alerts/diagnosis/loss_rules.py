"""Why a place that was located loses or delays packets."""

from collections import Counter
from collections.abc import Iterator, Sequence
from datetime import UTC
from statistics import median

from msgspec.structs import replace

from alerts.diagnosis import cost
from alerts.diagnosis.finding import Finding
from alerts.diagnosis.observed import Observed, floor_ms, packets, percent, when
from alerts.diagnosis.place import place as in_words
from alerts.diagnosis.where import Located
from probes.results import Result
from probes.units import plain

_QUEUE_MS = 1


class _Queues:
    """A place's probes, divided by whether they met more delay than their path's least."""

    def __init__(self, seen: Observed, place: Located) -> None:
        self.queued: list[Result] = []
        self.quiet: list[Result] = []
        self.waits_ms: list[float] = []
        self.spreads_ms: list[float] = []
        for pair in place.pairs:
            floor = min((ms for one in seen.probes(pair) if (ms := floor_ms(one)) is not None), default=0)
            timed = [(x, x.delay_ms.typical) for x in seen.probes(pair) if x.delay_ms]
            waits = [(x, ms - floor) for x, ms in timed if ms is not None]
            # A path that was always jittery has not begun to queue.
            earlier = [ms for x, ms in waits if place.since and when(x) < place.since]
            limit = _QUEUE_MS + (2 * sorted(earlier)[len(earlier) // 4] if len(earlier) > 4 else 0.02 * abs(floor))
            for index, (one, wait_ms) in enumerate(waits):
                if (place.since and when(one) < place.since) or (place.until and when(one) > place.until):
                    continue
                # A queue that began or ended within a result shows only in its slowest packets.
                beside = any(ms > limit for _, ms in waits[max(0, index - 1) : index + 2])
                slowest = one.delay_ms and (one.delay_ms.p95 or one.delay_ms.max)
                in_part = beside and bool(slowest and slowest - floor > limit)
                (self.queued if wait_ms > limit or in_part else self.quiet).append(one)
                if wait_ms > limit:
                    self.waits_ms.append(wait_ms)
                    self.spreads_ms.append(wait_ms + floor - (floor_ms(one) or 0))

    @property
    def hold_the_loss(self) -> bool:
        (lost, sent), (other, other_sent) = packets(self.queued), packets(self.quiet)
        return lost > 2 * other and (other_sent < sent / 10 or lost * other_sent > 2 * other * sent)


def _finding(place: Located, cause: str, what: str, advice: str) -> Finding:
    return Finding(
        cause=cause,
        summary=f"{what} {in_words(place.suspects, place.hosts, place.pairs)}",
        suspects=list(place.suspects),
        hosts=list(place.hosts),
        pairs=sorted(place.pairs),
        since=place.since,
        until=place.until,
        confidence=place.confidence,
        evidence=[f"{line[0].upper()}{line[1:]}." for line in place.evidence],
        next_step=f"{advice} {place.narrow_by or ''}".strip(),
    )


def _cost(seen: Observed, place: Located, loss: float, queue_ms: float = 0) -> str | None:
    fall = cost.measured(seen, place.pairs, place.since, place.until)
    return " ".join(filter(None, (fall, cost.of_loss(seen, place.pairs, loss, queue_ms)))) or None


def congestion(seen: Observed, place: Located, queues: _Queues) -> Finding | None:
    """Loss and queueing delay rise together, or a queue stands with no loss yet."""
    if not queues.waits_ms or not (queues.hold_the_loss if place.what == "loss" else median(queues.spreads_ms) > 1):
        return None
    (lost, sent), (other, other_sent) = packets(queues.queued), packets(queues.quiet)
    wait = f"{plain(median(queues.waits_ms), 3)} ms"
    evidence = [f"While packets queued, for {wait} as a rule, {lost:,} of {sent:,} were lost."]
    evidence += [f"While they did not, {other:,} of {other_sent:,} were."] * bool(other_sent)
    against = ["No probes were lost."] * (not lost)
    times = [when(one).astimezone(UTC) for one in queues.queued]
    hours, days = Counter(time.hour for time in times), {time.date() for time in times}
    if len(days) > 2 and len(hours) <= 16:
        evidence.append(f"It came on {len(days)} days, most often near {hours.most_common(1)[0][0]:02}:00 UTC.")
    else:
        against.append("No daily pattern shows in these results.")
    advice = "Compare with the interface's utilisation and output drops, and see who is sending."
    found = _finding(place, "congestion", f"Congestion ({wait} of queue)", advice)
    price = _cost(seen, place, lost / (sent or 1), median(queues.waits_ms))
    return replace(found, evidence=found.evidence + evidence, against=against, cost=price)


def link_loss(seen: Observed, place: Located, queues: _Queues) -> Finding:
    """Loss with no rise in delay."""
    (lost, _), (other, _) = packets(queues.queued), packets(queues.quiet)
    advice = "Check light levels and error counters at both ends, and clean or swap the optics; counters may be clean."
    found = _finding(place, "link-loss", f"{percent(place.size)} loss", advice)
    evidence = [f"Delay did not rise: {other:,} of {lost + other:,} losses came with no queue."] * bool(other)
    against = [f"{lost:,} losses came while packets queued."] * (lost > other / 10)
    price = _cost(seen, place, place.size)
    return replace(found, evidence=found.evidence + evidence, against=against, cost=price)


def explain(seen: Observed, places: Sequence[Located]) -> Iterator[Finding]:
    congested: set[tuple[str, str]] = set()
    for place in sorted(places, key=lambda place: place.what != "loss"):
        if place.what != "loss" and len(congested & set(place.pairs)) > len(place.pairs) / 2:
            continue
        queues = _Queues(seen, place)
        if found := congestion(seen, place, queues):
            congested.update(place.pairs)
            yield found
        elif place.what == "loss":
            yield link_loss(seen, place, queues)
        else:
            advice = "Ask whether a circuit beneath IP was switched to a longer way."
            found = _finding(place, "unexplained", f"{plain(place.size, 3)} ms more delay", advice)
            yield replace(found, against=["No change of route, queue or clock accounts for it."])
