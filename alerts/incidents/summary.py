"""What and where, in a line. It holds no counts, so that it stays the same while the numbers move."""

from collections import Counter
from collections.abc import Collection, Iterable, Sequence

from alerts.incidents.causes import common
from alerts.incidents.grouping import Group
from alerts.incidents.troubles import Evidence, Scope, Shape, Trouble
from probes.mesh.metrics import LABELLED, METRICS
from probes.mesh.model import Grid

_MOST_NAMED = 3
WAYS = {Scope.SITE_IN: "into", Scope.SITE_OUT: "out of", Scope.SITE: "into and out of"}
_SYMPTOMS = {
    "loss": "packet loss",
    "predicted": "less throughput than predicted",
    "route": "incomplete traces",
    "route_changes": "route changes",
    "paths": "route changes",
    "reachability": "no answers",
    "reordering": "reordering",
    "duplicates": "duplicates",
}


def describe(group: Group, troubles: Sequence[Trouble], evidence: Evidence) -> tuple[str, Collection[str]]:
    """The summary, and the hosts at the heart of it."""
    shape = evidence.shape
    if group.scope is Scope.MONITOR:
        return "Meshglass is receiving no results, so the state of the network is unknown", ()
    if group.scope is Scope.HOST:
        return _about_hosts(group, troubles, evidence), group.hosts
    telling = _most_telling(troubles, shape)
    if group.scope is Scope.GRID:
        grids = sorted(group.grids & {trouble.key.grid for trouble in troubles} or group.grids)
        place = f"across the whole of {_noun('grid', grids)} {listed(grids)}"
        return f"{_symptom(telling, shape)} {place}", ()
    if group.scope.is_site:
        return f"{_symptom(telling, shape)} {WAYS[group.scope]} {sites(group.hosts, shape)}", group.hosts
    symptom, unmeasured = _symptom(telling, shape), [t for t in troubles if t.is_unmeasured]
    # One measured path must not hide that many more have gone dark.
    if len({t.ends for t in unmeasured}) > 2 * len({t.ends for t in telling}) and telling[0] not in unmeasured:
        symptom, telling = f"{symptom}, and missing results,", troubles
    place, hosts = _about_paths(telling, shape)
    return f"{symptom} {place}", hosts


def _noun(noun: str, names: Collection[str]) -> str:
    return noun if len(names) == 1 else f"{noun}s"


def listed(names: Sequence[str]) -> str:
    if len(names) > _MOST_NAMED + 1:
        names = [*names[:_MOST_NAMED], "others"]
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))


def labels(hosts: Collection[str], shape: Shape) -> str:
    return listed([host.label for name, host in shape.mesh.hosts.items() if name in hosts])


def sites(hosts: Collection[str], shape: Shape) -> str:
    known = [host for name, host in shape.mesh.hosts.items() if name in hosts]
    names = list(dict.fromkeys(host.site or host.label for host in known))
    return f"{_noun('site', names)} {listed(names)}" if all(host.site for host in known) else listed(names)


def _about_hosts(group: Group, troubles: Sequence[Trouble], evidence: Evidence) -> str:
    shape, gone = evidence.shape, {host for cause in group.causes for host in cause.hosts}
    hosts = gone or group.hosts
    named = [host for name, host in shape.mesh.hosts.items() if name in hosts]
    names = listed([host.name if host.label == host.name else f"{host.name} ({host.label})" for host in named])
    places, (be, have, its) = {host.site for host in named}, ("is", "has", "its")
    if len(named) > 1:
        be, have, its = "are", "have", "their"
        names += f" at site {site}" if len(places) == 1 and (site := places.pop()) else ""
    subject = f"{_noun('Host', hosts)} {names}"
    if not gone:
        return f"{subject} {be} back, and {its} paths are recovering"
    mesh = shape.mesh
    # Others still reach it. Of a host with no agent, silence says no more than that either.
    only_silence = all(host.perfsonar for host in named) and all(t.state == "stale" for t in troubles)
    if only_silence or all(mesh.runner(mesh.tests[t.route.test].kind, *t.ends) in gone for t in troubles):
        return f"{subject} {have} stopped reporting"
    return f"{subject} {be} down"


def _most_telling(troubles: Sequence[Trouble], shape: Shape) -> Sequence[Trouble]:
    """Measurements say more than their absence, and one-way tests more than round trips."""
    troubles = [trouble for trouble in troubles if not trouble.is_unmeasured] or troubles
    return [trouble for trouble in troubles if shape.is_one_way(trouble.route.test)] or troubles


def _commonest(names: Iterable[str]) -> list[str]:
    return [name for name, _ in sorted(Counter(names).items(), key=lambda item: (-item[1], item[0]))]


def _symptom(troubles: Sequence[Trouble], shape: Shape) -> str:
    if troubles[0].is_unmeasured:
        tests = listed(sorted({trouble.route.test for trouble in troubles}))
        return f"No {tests} results" if all(t.state == "stale" for t in troubles) else f"Failing {tests} tests"
    if all(trouble.cut for trouble in troubles):
        return "No connection"
    grids = [shape.mesh.grids[name] for name in _commonest(t.key.grid for t in troubles if not t.cut)]
    text = " and ".join(list(dict.fromkeys(map(_symptom_of, grids)))[:2])
    return text[0].upper() + text[1:]


def _symptom_of(grid: Grid) -> str:
    if grid.metric in (*LABELLED, "status"):
        return f"a problem with {grid.title}"
    metric = METRICS[grid.metric]
    bands = filter(None, grid.limits.bands(metric.low_is_bad))
    if any(band.inverted or (band.end if metric.low_is_bad else band.start) is not None for band in bands):
        return _SYMPTOMS.get(grid.metric) or f"unusual {metric.title}"
    return _SYMPTOMS.get(grid.metric) or f"{'low' if metric.low_is_bad else 'high'} {metric.title}"


def _about_paths(troubles: Sequence[Trouble], shape: Shape) -> tuple[str, set[str]]:
    sources, dests = {t.route.source for t in troubles}, {t.route.dest for t in troubles}
    ends, shared = sources | dests, common(troubles, lambda trouble: trouble.ends)
    if sources.isdisjoint(dests):
        return f"from {labels(sources, shape)} to {labels(dests, shape)}", shared or ends
    if len(ends) == 2:
        return f"between {labels(ends, shape)}", ends
    if shared:
        return f"between {labels(shared, shape)} and {labels(ends - shared, shape)}", shared
    return f"among {labels(ends, shape)}", ends
