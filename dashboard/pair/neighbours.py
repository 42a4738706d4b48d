"""Who else suffers: a grid's other paths that share a host, a hop or a link with one cell. Suspects, not proof."""

from datetime import datetime
from itertools import pairwise
from typing import Any

import numpy as np

from alerts.diagnosis.finding import Link
from alerts.diagnosis.link_graph import Step
from alerts.grids.cells import NotFound, find_grid, read_grid
from alerts.grids.snapshot import LETTERS
from dashboard.pair.ends import Pair
from dashboard.topology.drawing import link_id, link_name, node, ordered
from dashboard.topology.graph import shown, union
from dashboard.topology.routes import Paths
from dashboard.topology.scene import Scene, scene
from probes.centre.catalog import SeriesInfo

_BAD = ("warning", "critical")
_MOST_NAMED = 8

_Other = tuple[str, str, str]  # source, dest and state


def _tally(others: list[_Other], own_is_bad: bool) -> dict[str, Any]:
    """Cells that failed or are silent say nothing of the network, so they count for neither side."""
    bad = sorted((one for one in others if one[2] in _BAD), key=lambda one: one[2] != "critical")
    good = [one for one in others if one[2] == "ok"]

    def named(some: list[_Other]) -> list[dict[str, str]]:
        return [{"source": source, "dest": dest, "state": state} for source, dest, state in some[:_MOST_NAMED]]

    verdict = "cleared" if good else "suspect" if bad and own_is_bad else "unknown"
    return {"verdict": verdict, "bad": len(bad), "good": len(good), "bad_pairs": named(bad), "good_pairs": named(good)}


def _others(view: Scene, paths: Paths, own: int) -> list[_Other]:
    states = {ord(letter): state for state, letter in LETTERS.items()}
    judged = paths[(view.good | view.bad)[paths] & (paths != own)]
    places: list[int] = judged.tolist()
    return [(*view.graph.routes.pairs[place], states[view.letters[place]]) for place in places]


def _link(view: Scene, step: Step, own: int, own_is_bad: bool) -> dict[str, Any]:
    """Of parallel cables between two routers, only the one that this path takes counts."""
    graph, (near, far) = view.graph, step
    keys = graph.keys(step)
    edges = [graph.edges[key] for key in keys]
    cables = (paths for edge in edges for hop, paths in edge.cables.items() if not hop or set(hop) & set(far))
    paths = union(cables)
    steps = ordered({one for edge in edges for one in edge.steps if one.end in map(shown, far)})
    tally = _tally(_others(view, paths, own), own_is_bad)
    findings = sorted({number for key in keys for number in view.blame.get(key, ())})
    others = int(np.count_nonzero(view.series[paths[paths != own]] >= 0))
    if findings:
        tally["verdict"] = "suspect"
    elif not others:
        tally["verdict"] = "alone"
    elif tally["verdict"] == "cleared" and (far[1:] or not shown(far[0])):
        tally["verdict"] = "partly"  # the good paths may take another member, or another silent router
    end = node(view, graph.node(far[0]))
    return tally | {
        "id": link_id(keys[0]) if keys else None,
        "name": link_name(view, [Link(shown(near[0]), shown(far[0])), *steps]),
        "steps": steps,
        "to": end | {"answered": list(filter(shown, far))},
        "findings": findings,
        "others": others,
    }


def _way(view: Scene, info: SeriesInfo, forward: bool) -> dict[str, Any] | None:
    routes = view.graph.routes
    if (place := routes.places.get((info.source, info.dest))) is None:
        return None
    route, is_bad = routes.routes[place], bool(view.bad[place])
    about = {"source": info.source, "dest": info.dest, "forward": forward, "bad": is_bad}
    links = [_link(view, step, place, is_bad) for step in pairwise(route.hops)]
    return about | {"reached": route.reached, "fresh": route.fresh, "borrowed": route.borrowed, "links": links}


def _hops(view: Scene, own: SeriesInfo, own_is_bad: bool) -> list[dict[str, Any]]:
    routes = view.graph.routes
    if (place := routes.places.get((own.source, own.dest))) is None:
        return []
    route, shares = routes.routes[place], []
    for ttl, hop in enumerate(route.hops[1 : -1 if route.reached else None], 1):
        if shown(hop[0]):
            paths = union(some for (_, far), some in routes.steps.items() if not set(hop).isdisjoint(far))
            tally = _tally(_others(view, paths, place), own_is_bad)
            shares.append({"what": "hop", "name": ", ".join(hop), "ttl": ttl} | tally)
    return shares


def neighbours(pair: Pair, grid_name: str, now: datetime) -> dict[str, Any]:
    catalog = pair.catalog
    grid = find_grid(catalog, grid_name)
    own, back = (next((x for x in way if x.active and x.test == grid.test), None) for way in (pair.forward, pair.back))
    if own is None:
        raise NotFound(f"grid {grid.name} has no path from {pair.source.name} to {pair.dest.name}")

    related = [x for x in catalog.active_by_test[grid.test] if x.source == own.source or x.dest == own.dest]
    cells = sorted(read_grid(grid, related, now.timestamp()), key=lambda cell: cell.rank)
    own_is_bad = any(cell.series == own and cell.state in _BAD for cell in cells)
    others: list[_Other] = [(x.series.source, x.series.dest, x.state) for x in cells if x.series != own]
    view = scene(catalog, now.timestamp(), version=own.ip_version, grid=grid.name)
    # A grid of DNS or HTTP says nothing of links, and another grid must not stand in for it.
    hops = _hops(view, own, own_is_bad) if view.grid == grid else []
    ways = [_way(view, info, info is own) for info in (own, back) if info and view.grid == grid]
    shares = [
        {"what": "source", "name": own.source} | _tally([x for x in others if x[0] == own.source], own_is_bad),
        *hops,
        {"what": "dest", "name": own.dest} | _tally([x for x in others if x[1] == own.dest], own_is_bad),
    ]
    about = {"grid": grid.name, "ip_version": own.ip_version, "bad": own_is_bad, "traced": bool(hops)}
    return about | {"shares": shares, "ways": list(filter(None, ways))}
