"""Reading what the choice of a finding's trials depends on: a bounded sample, however wide the finding."""

from collections import Counter, defaultdict
from collections.abc import Collection
from datetime import datetime, timedelta

import msgspec

from alerts.diagnosis.finding import Finding
from alerts.diagnosis.observed import Observed, Pair, when
from alerts.diagnosis.trials.scene import Scene, family_of
from probes.centre import fleet
from probes.centre.catalog import Catalog, SeriesInfo
from probes.facts import Facts
from probes.models import Host
from probes.results import IpVersion
from probes.storage import paths, read

_MOST_PAIRS, _MOST_ROUTES, _ALIKE_ROUTES, _PARTNERS = 24, 5000, 4, 12
_RESULTS = {"latency": 15, "rtt": 15, "throughput": 4, "trace": 3}  # of each series
_RECENT = timedelta(days=2)


def _family(finding: Finding, catalog: Catalog, pairs: list[Pair]) -> IpVersion:
    tested = {info.ip_version for pair in pairs for info in catalog.between(*pair) if info.active}
    return family_of(finding) or min(tested, default=4)


def _routes(finding: Finding, catalog: Catalog, ip_version: IpVersion, now: datetime) -> dict[Pair, frozenset[str]]:
    """For each path that touches a suspect, which of their addresses it shows."""
    addresses = frozenset(end for link in finding.suspects for end in (link.start, link.end) if end)
    found: dict[Pair, frozenset[str]] = defaultdict(frozenset)
    for series_id, route in paths.crossing(sorted(addresses), now - _RECENT, _MOST_ROUTES).items():
        if (info := catalog.series.get(series_id)) and info.active and info.ip_version == ip_version:
            found[info.source, info.dest] |= addresses.intersection(route)
    return dict(found)


def _wanted(
    catalog: Catalog, pairs: list[Pair], routes: dict[Pair, frozenset[str]], absent: Collection[str], family: IpVersion
) -> list[SeriesInfo]:
    ways = {way for pair in pairs for way in (pair, pair[::-1])}
    taken: Counter[frozenset[str]] = Counter()
    for pair in sorted(routes, key=lambda pair: (any(end in absent for end in pair), pair)):
        taken[routes[pair]] += 1
        if taken[routes[pair]] <= _ALIKE_ROUTES:
            ways.add(pair)
    series: set[SeriesInfo] = set()
    for host in {end for way in ways for end in way}:
        own = [info for info in catalog.by_host.get(host, ()) if info.active and info.ip_version == family]
        series.update(info for info in own if (info.source, info.dest) in ways)
        for outward in (True, False):  # what the host can do with others
            bulk = [info for info in own if info.kind == "throughput" and (info.source == host) == outward]
            series.update(bulk[:_PARTNERS])
    return sorted(series)


def scene_of(finding: Finding, catalog: Catalog, now: datetime) -> Scene:
    ready = fleet.ready_hosts(catalog, now)
    absent = {name for name, host in catalog.mesh.hosts.items() if host.agent and name not in ready}
    pairs = sorted(finding.pairs, key=lambda pair: (sum(end in absent for end in pair), pair))[:_MOST_PAIRS]
    family = _family(finding, catalog, pairs)
    routes = _routes(finding, catalog, family, now)
    series = _wanted(catalog, pairs, routes, absent, family)
    results = [
        entry.result
        for kind, each in _RESULTS.items()
        for entry in read.latest([info for info in series if info.kind == kind], now - _RECENT, each)
    ]
    hosts = Host.objects.filter(facts__isnull=False, name__in={end for x in series for end in (x.source, x.dest)})
    facts = {name: msgspec.convert(known, Facts) for name, known in hosts.values_list("name", "facts")}
    return Scene(finding, catalog.mesh, Observed(sorted(results, key=when), facts), family, absent, routes)
