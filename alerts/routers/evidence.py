"""Reading what routers counted and exported while a finding lasted."""

from collections.abc import Iterable, Sequence
from datetime import datetime, timedelta
from typing import NamedTuple

from msgspec import Struct

from alerts.diagnosis.counter_rules import CAUSES, Gauge, with_counters
from alerts.diagnosis.finding import Finding
from alerts.routers import counts
from alerts.routers.flows import Range
from alerts.routers.status import speed_of
from alerts.routers.wiring import End, Wiring, wiring_of
from probes.mesh.model import Mesh
from probes.routers.readings import Traffic
from probes.routers.tally import ARROW, WAYS, largest

_POLLS = 15  # the newest, so that a finding follows what the link does now
_MOST_SUSPECTS, _MOST_TALKERS = 50, 5
_PASSING = {"in": "entering", "out": "leaving"}


class Talker(Struct, frozen=True):
    source: str
    dest: str
    bytes: int
    share: float  # in percent, of all that was exported for that place


class Talkers(Struct, frozen=True):
    router: str
    interface: str | None  # None: the flows do not tell the interface, so these are of the whole router
    start: datetime
    end: datetime
    top: list[Talker]

    def __str__(self) -> str:
        where = f"on {self.router} {self.interface}" if self.interface else f"through {self.router}, on any link"
        return f"Top talkers {where}: {', '.join(f'{x.source}{ARROW}{x.dest} ({x.share:.0f}%)' for x in self.top)}."


class _Place(NamedTuple):
    router: str
    interface: str | None
    keys: Sequence[str]  # of its totals


def _span(finding: Finding, every_s: float, now: datetime) -> tuple[datetime, datetime]:
    end = finding.until or now
    earliest = end - timedelta(seconds=_POLLS * every_s)
    return max(finding.since or earliest, earliest), end


def _gauge(end: End, finding: Finding, mesh: Mesh, now: datetime) -> Gauge | None:
    interface, way = end
    start, stop = _span(finding, mesh.routers[interface.router].every_s, now)
    found = counts.samples([interface.id], start, stop)[interface.id]
    # A poll counts the time before it, most of which must be the fault's.
    polls = [one.counts for one in found if (one.time - start).total_seconds() >= one.counts.seconds / 2]
    if not polls:
        return None
    errors, discards = ([getattr(one, f"{way}_{name}") for one in polls] for name in ("errors", "discards"))
    rates = [getattr(one, f"{way}_bytes") * 8 / one.seconds for one in polls]
    known = (None if None in errors else errors, None if None in discards else discards)
    return Gauge(str(interface), way, speed_of(interface, mesh), rates, *known)


def weighed(findings: Sequence[Finding], mesh: Mesh, now: datetime) -> list[Finding]:
    if not mesh.routers or not any(one.cause in CAUSES and one.suspects for one in findings):
        return list(findings)
    wiring = wiring_of(mesh)

    def weigh(finding: Finding) -> Finding:
        if finding.cause not in CAUSES or len(finding.suspects) > _MOST_SUSPECTS:
            return finding
        gauges = {end: _gauge(end, finding, mesh, now) for end in wiring.ends_of(finding.suspects)}
        on = {link: [one for end in wiring.ends_of([link]) if (one := gauges[end])] for link in finding.suspects}
        return with_counters(finding, on)

    return list(map(weigh, findings))


def talkers(finding: Finding, mesh: Mesh, wiring: Wiring, now: datetime) -> Talkers | None:
    """On the busiest suspect link if a router at either end says so, and otherwise through such a router."""
    ends = wiring.ends_of(finding.suspects[:_MOST_SUSPECTS])
    hops = {hop for link in finding.suspects for hop in (link.start, link.end)}
    near = [*(end.interface.router for end in ends), *_routers_at(hops, mesh)]
    read: dict[str, tuple[Range, Traffic]] = {}
    for name in dict.fromkeys(name for name in near if mesh.routers[name].flows):
        every_s = mesh.routers[name].every_s
        span = Range(name, every_s, *_span(finding, every_s, now), now)
        read[name] = span, span.total()

    def volume(place: _Place) -> int:
        return sum(read[place.router][1].totals.get(key, 0) for key in place.keys) if place.router in read else 0

    on_links = [_Place(x.router, x.name, [f"{_PASSING[way]}/{x.index}"]) for x, way in ends]
    for places in (on_links, [_Place(name, None, WAYS) for name in read]):
        if (place := max(places, key=volume, default=None)) and (total := volume(place)):
            span, traffic = read[place.router]
            tables = (traffic.tables.get(x if place.interface else f"{x}/conversations", {}) for x in place.keys)
            top = largest({pair: size for table in tables for pair, size in table.items()}, _MOST_TALKERS)
            named = [Talker(*pair.partition(ARROW)[::2], size, 100 * size / total) for pair, size in top.items()]
            if shown := [one for one in named if one.share >= 1] or named[:1]:
                return Talkers(place.router, place.interface, span.start, span.end, shown)
    return None


def _routers_at(hops: set[str | None], mesh: Mesh) -> Iterable[str]:
    """Those that are not polled are known by the addresses in the mesh alone."""
    return (x.name for x in mesh.routers.values() if x.flows and hops & {x.address, *x.flows.sources})
