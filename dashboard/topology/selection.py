"""The paths over a link or a hop, of a finding, or of some hosts: their states, their links and their pooled loss."""

from collections import Counter, defaultdict
from typing import Any, NamedTuple

import numpy as np

from alerts.grids.cells import WORST_FIRST, NotFound, read_grid
from alerts.grids.past import Past
from alerts.grids.snapshot import LETTERS
from dashboard.topology.drawing import link_id, node, when
from dashboard.topology.graph import union
from dashboard.topology.routes import Ends, Paths
from dashboard.topology.scene import Scene
from probes.addresses import canonical
from probes.errors import MeshglassError
from probes.text import one_line, unknown

_MOST_POOLED, _MOST_LISTED = 3000, 50
_STATES = {ord(LETTERS[state]): state for state in WORST_FIRST}


class Wanted(NamedTuple):
    link: str | None = None
    hop: str | None = None
    host: str | None = None
    site: str | None = None
    source: str | None = None
    dest: str | None = None


class _Chosen(NamedTuple):
    title: str
    paths: Paths
    pairs: list[Ends] | None = None  # if more than those with routes
    link: str | None = None
    node: str | None = None


def _node(scene: Scene, text: str) -> str:
    graph, text = scene.graph, text.strip()
    named = (address for address, name in scene.names.hops.items() if name == text)
    known = (key for x in (text, *named, canonical(text)) if (key := graph.node(x)) in graph.addresses)
    return next(known, graph.node(text))


def _over_link(scene: Scene, text: str) -> _Chosen:
    if text.count(",") != 1:
        raise MeshglassError("link must be two addresses with a comma between them, such as 192.0.2.1,192.0.2.6")
    one, other = (_node(scene, end) for end in text.split(","))
    edge = scene.graph.edges.get((one, other))
    if edge is None and (one, other) not in scene.blame:
        raise NotFound(f"no route has a link from {one_line(one, 60)} to {one_line(other, 60)}")
    named = (scene.names.links.get(step) for step in (edge.steps if edge else ()))
    title = min(filter(None, named), default=f"{node(scene, one)['label']} → {node(scene, other)['label']}")
    return _Chosen(title, edge.paths if edge else union([]), link=link_id((one, other)))


def _choose(scene: Scene, wanted: Wanted) -> _Chosen:
    graph, hosts = scene.graph, scene.catalog.mesh.hosts
    for name in (wanted.host, wanted.source, wanted.dest):
        if name and name not in hosts:
            raise NotFound(unknown("host", name, hosts))
    if wanted.link:
        return _over_link(scene, wanted.link)
    if wanted.hop:
        key = _node(scene, wanted.hop)
        if not any(key in ends for ends in (*graph.edges, *scene.blame)):
            raise NotFound(f"no route has the hop {one_line(wanted.hop, 60)}")
        paths = union(edge.paths for ends, edge in graph.edges.items() if key in ends)
        return _Chosen(node(scene, key)["label"], paths, node=key)
    if wanted.source or wanted.dest:
        near, far = ([name] if name else list(hosts) for name in (wanted.source, wanted.dest))
        title = " → ".join(hosts[name].label if name else "anywhere" for name in (wanted.source, wanted.dest))
        pairs = [(one, other) for one in near for other in far if one != other]
        return _Chosen(title, graph.places(pairs), pairs)
    if wanted.host or wanted.site:
        ours = [wanted.host] if wanted.host else [name for name, host in hosts.items() if host.site == wanted.site]
        if not ours:
            raise NotFound(unknown("site", wanted.site or "", filter(None, (host.site for host in hosts.values()))))
        pairs = sorted({ends for one in ours for x in hosts if x != one for ends in ((one, x), (x, one))})
        title = hosts[wanted.host].label if wanted.host else wanted.site or ""
        return _Chosen(title, graph.places(pairs), pairs, node=graph.routes.hosts.get(wanted.host or ""))
    if scene.chosen:
        finding = scene.chosen.finding
        return _Chosen(f"Finding {scene.chosen.id}", graph.places(finding.pairs), finding.pairs)
    raise MeshglassError("give one of link, hop, host, site, source, dest or finding")


def _pooled(scene: Scene, paths: Paths) -> dict[str, Any] | None:
    """Over the loss grid's window. Of very many paths, an even sample."""
    if scene.grid is None or scene.grid.metric != "loss":
        return None
    ids = scene.series[paths][(scene.good | scene.bad)[paths]]
    series = [scene.catalog.series[key] for key in ids[:: len(ids) // _MOST_POOLED + 1].tolist()]
    if scene.at is None:
        cells = read_grid(scene.grid, series, scene.now)
    else:
        cells = Past.of(scene.present, scene.grid.name, scene.at).cells(series)
    windows = [cell.memory for cell in cells if cell.memory.weights and cell.value is not None]
    if not (sent := sum(sum(one.weights) for one in windows)):
        return None
    lost = round(sum(sum(one.amounts) for one in windows))
    return {"lost": lost, "sent": sent, "paths": len(windows), "window_s": scene.grid.window_s}


def _route(scene: Scene, place: int | None) -> dict[str, Any]:
    """Of one path: its links in order, those of the way back, and how far its trace can be trusted."""
    if place is None:
        return dict.fromkeys(["route", "back", "trace"])
    graph = scene.graph
    (source, dest), route = graph.routes.pairs[place], graph.routes.routes[place]
    back = graph.routes.places.get((dest, source))
    return {
        "route": list(map(link_id, graph.route(place))),
        "back": None if back is None else list(map(link_id, graph.route(back))),
        "trace": {"reached": route.reached, "fresh": route.fresh, "borrowed": route.borrowed},
    }


def selection(scene: Scene, wanted: Wanted) -> dict[str, Any]:
    chosen, graph = _choose(scene, wanted), scene.graph
    paths, routes = chosen.paths, graph.routes
    marked = np.zeros(len(routes.pairs), bool)
    marked[paths] = True
    tested = [
        (_STATES[x], place)
        for place, x in zip(paths.tolist(), scene.letters[paths].tolist(), strict=True)
        if x in _STATES
    ]
    worst = sorted(tested, key=lambda one: WORST_FIRST.index(one[0]))[:_MOST_LISTED]
    by_source = defaultdict(list)
    for source, dest in chosen.pairs or (routes.pairs[place] for place in paths.tolist()):
        by_source[source].append(dest)
    used = {link_id(key): count for key, edge in graph.edges.items() if (count := int(marked[edge.paths].sum()))}
    return when(scene) | {
        "title": chosen.title,
        "link": chosen.link,
        "node": chosen.node,
        "paths": len(paths),
        "states": Counter(state for state, _ in tested),
        "loss": _pooled(scene, paths),
        "worst": [{"source": routes.pairs[x][0], "dest": routes.pairs[x][1], "state": state} for state, x in worst],
        "links": used,
        "pairs": by_source,
        **_route(scene, int(paths[0]) if len(paths) == 1 and wanted.source and wanted.dest else None),
    }
