"""Which series a result from perfSONAR belongs to. No name is ever looked up."""

from collections import defaultdict
from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple

from probes.addresses import literal
from probes.centre.catalog import Catalog, SeriesInfo
from probes.mesh.model import IPV6_SUFFIX, Test
from probes.pscheduler import traits
from probes.pscheduler.arrival import Arrival
from probes.results import IpVersion

End = dict[str, IpVersion | None]  # the hosts that it may be, each with the family that this spelling implies


class Match(NamedTuple):
    series: list[SeriesInfo]
    why_not: str = ""


class _Index:
    def __init__(self, catalog: Catalog) -> None:
        self.addresses: dict[str, End] = defaultdict(dict)
        self.names: dict[str, End] = defaultdict(dict)
        self.paths: dict[tuple[str, str], list[SeriesInfo]] = defaultdict(list)
        for host in catalog.mesh.hosts.values():
            self.names[traits.spelling(host.name)][host.name] = None
            for alias in host.aliases:
                self.addresses[traits.spelling(alias)][host.name] = None
            for address, version in host.addresses_by_version:
                # A host may have one name for each family.
                tells = host.ipv4 and host.ipv6 and not literal(host.ipv4) and not literal(host.ipv6)
                implied = version if tells and host.ipv4 != host.ipv6 else None
                self.addresses[traits.spelling(address)][host.name] = implied
        for info in catalog.series.values():
            if info.active:
                self.paths[info.source, info.dest].append(info)


_index = lru_cache(maxsize=1)(_Index)


def hosts_at(spellings: list[str], catalog: Catalog) -> End:
    """Several, if they share the address. A host's name counts only when no address or alias does."""
    index = _index(catalog)
    for known in (index.addresses, index.names):
        if found := {name: family for one in reversed(spellings) for name, family in known.get(one, {}).items()}:
            return found
    return {}


def match(arrival: Arrival, catalog: Catalog) -> Match:
    """More than one series where nothing in the result tells two tests, or two hosts, apart."""
    spellings, kind, tests = traits.ends_of(arrival), arrival.result.kind, catalog.mesh.tests
    sources, dests = ends = [hosts_at(end, catalog) for end in spellings]
    if strangers := [end[0] for end, hosts in zip(spellings, ends, strict=True) if not hosts]:
        return Match([], f"no host has the address or alias {' or '.join(strangers)}")
    paths = _index(catalog).paths
    found = [x for source in sources for dest in dests for x in paths.get((source, dest), ()) if x.kind == kind]
    if not found:
        return Match([], f"no {kind} test measures {next(iter(sources))} → {next(iter(dests))}")

    implied = next(filter(None, (*dests.values(), *sources.values())), None)
    asked, used = traits.family_asked(arrival) or implied, traits.family_used(arrival) or implied
    fitting = [info for info in found if used in (None, info.ip_version) or (not asked and _is_either(info, catalog))]
    if not fitting:
        return Match([], f"it is over IPv{used}, and test {found[0].test} is over IPv{found[0].ip_version}")

    theirs = traits.traits_of(arrival)
    objections = {info: _objection(theirs, tests[info.test], traits.DECISIVE) for info in fitting}
    alike = [info for info in fitting if not objections[info]]
    if not all(_is_open(info, catalog) for info in alike):
        unnamed = (info for info in alike if not _is_named(arrival, tests[info.test]))
        objections |= {info: _objection(theirs, tests[info.test], theirs._fields) for info in unnamed}
    if not (fitting := [info for info in fitting if not objections[info]]):
        return Match([], objections[(alike or list(objections))[0]])

    preferences: tuple[Callable[[SeriesInfo], int], ...] = (
        lambda info: _is_named(arrival, tests[info.test]),
        lambda info: traits.traits_wanted(tests[info.test].spec) == theirs,
        lambda info: tests[info.test].ip_version == asked or (asked is not None and info.ip_version == asked),
        lambda info: info.ip_version == used,
        lambda info: traits.likeness(arrival, tests[info.test].spec),
    )
    for score in preferences:
        if len(fitting) > 1:
            best = max(map(score, fitting))
            fitting = [info for info in fitting if score(info) == best]
    if len({info.ip_version for info in fitting}) > 1:
        return Match([], "it does not say whether it is over IPv4 or IPv6, and both are tested; set its `ip-version`")
    return Match(fitting)


def _is_either(info: SeriesInfo, catalog: Catalog) -> bool:
    """A test between names that sets no family, and that no agent runs, is over whichever its hosts choose."""
    ends = (catalog.mesh.hosts[name] for name in (info.source, info.dest))
    by_name = all(host.ipv4 == host.ipv6 for host in ends)
    return by_name and catalog.mesh.tests[info.test].ip_version is None and catalog.runner(info) is None


def _is_open(info: SeriesInfo, catalog: Catalog) -> bool:
    """Its hosts choose the streams and DSCP. A test made from maddash.yaml cannot know them."""
    wanted = traits.traits_wanted(catalog.mesh.tests[info.test].spec)
    return wanted.streams in (None, 1) and not wanted.dscp and catalog.runner(info) is None


def _is_named(arrival: Arrival, test: Test) -> bool:
    names = (test.label or "", test.name, test.name.removesuffix(IPV6_SUFFIX))
    task = " ".join((arrival.task or "").split())[:100].casefold()
    return bool(task) and task in (name.casefold() for name in names)


def _objection(theirs: traits.Traits, test: Test, fields: tuple[str, ...]) -> str:
    ours = traits.traits_wanted(test.spec)
    for field in fields:
        if (given := getattr(theirs, field)) != (wanted := getattr(ours, field)):
            return f"it has {field} {given}, and test {test.name} has {wanted}"
    return ""
