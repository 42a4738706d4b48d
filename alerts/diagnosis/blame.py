"""Dividing the paths that show a symptom among the places that could cause it."""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from datetime import datetime

from alerts.diagnosis.finding import Finding, Link
from alerts.diagnosis.observed import Observed, Pair
from alerts.diagnosis.onset import Episode, extent, is_repeated
from alerts.diagnosis.place import place
from alerts.diagnosis.where import common_links


@dataclass(frozen=True)
class Group:
    """Paths that one fault would explain."""

    episodes: dict[Pair, Episode]
    suspects: list[Link]
    since: datetime
    until: datetime | None

    @property
    def pairs(self) -> list[Pair]:
        return sorted(self.episodes)

    @property
    def hosts(self) -> list[str]:
        """The ends that all the paths share."""
        return [host for ends in map(set, zip(*self.pairs, strict=True)) if len(ends) == 1 for host in ends]

    @property
    def where(self) -> str:
        return place(self.suspects, self.hosts, self.pairs)

    def finding(
        self, cause: str, summary: str, *, evidence: list[str], against: list[str], cost: str, next_step: str
    ) -> Finding:
        return Finding(
            cause=cause,
            summary=summary,
            suspects=self.suspects,
            hosts=[] if self.suspects else self.hosts,
            pairs=self.pairs,
            since=self.since,
            until=self.until,
            evidence=evidence,
            against=against,
            cost=cost,
            next_step=next_step,
        )


def shared_links(seen: Observed, bad: Collection[Pair], good: Collection[Pair], time: datetime) -> list[Link]:
    whole = [trace for trace in seen.traces if trace.reached]
    return common_links(whole, sorted(bad), sorted(set(good) - set(bad)), time) if whole else []


def groups(seen: Observed, bad: Mapping[Pair, Episode], good: Collection[Pair]) -> Iterator[Group]:
    """Greedily, the place on most bad paths and hardly any good ones."""
    if not bad:
        return
    time = max(one.since for one in bad.values())
    good = set(good) - set(bad)
    routes = {pair: seen.addresses(pair, bad[pair].since if pair in bad else time) for pair in (*bad, *good)}
    places = {pair: {f"from {pair[0]}", f"to {pair[1]}", *route} for pair, route in routes.items()}
    cleared = Counter(x for pair in good for x in places[pair])
    left = sorted(bad)
    parts: list[list[Pair]] = []
    while left:
        counts = Counter(x for pair in left for x in sorted(places[pair]))
        most = next((x for x, count in counts.most_common() if count > 1 and cleared[x] <= count / 5), None)
        part = left
        if most and not shared_links(seen, left, good, time):
            part = [pair for pair in left if most in places[pair]]
        if (
            parts
            and not any(routes[pair] for pair in part)
            and any(routes[pair] for pair in parts[0])
            and len(part) < 4
        ):
            parts[0] += part  # a few paths with no trace: the fault already found is the simplest account
        else:
            parts.append(part)
        left = [pair for pair in left if pair not in set(part)]
    for part in parts:
        episodes = {pair: bad[pair] for pair in part}
        if is_repeated(episodes.values()):
            latest = max(one.since for one in episodes.values())
            yield Group(episodes, shared_links(seen, part, good, latest), *extent(episodes.values()))
