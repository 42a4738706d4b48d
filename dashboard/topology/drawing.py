"""The graph as plain data, with a verdict on each link."""

from datetime import UTC, datetime
from typing import Any

from alerts.diagnosis.finding import Link
from alerts.routers.wiring import wiring_of
from dashboard.routers.paths import described
from dashboard.topology.graph import Edge, Key, shown
from dashboard.topology.scene import Scene, grids_of, traced_versions


def link_id(key: Key) -> str:
    return ",".join(key)


def node(scene: Scene, key: str) -> dict[str, Any]:
    graph = scene.graph
    if name := graph.hosts.get(key):
        host = scene.catalog.mesh.hosts[name]
        return {"id": key, "kind": "host", "label": host.label, "host": name, "site": host.site, "addresses": [key]}
    if not shown(key):
        return {"id": key, "kind": "silent", "label": "Silent hop", "addresses": []}
    addresses = graph.addresses.get(key, [key])
    names = {address: scene.names.hops[address] for address in addresses if address in scene.names.hops}
    return {"id": key, "kind": "hop", "label": next(iter(names.values()), key), "addresses": addresses, "names": names}


def link_name(scene: Scene, steps: list[Link]) -> str | None:
    return next((scene.names.links[step] for step in steps if step in scene.names.links), None)


def ordered(steps: set[Link]) -> list[Link]:
    return sorted(steps, key=lambda step: (step.end or "", step.start or ""))


def _verdict(scene: Scene, key: Key, edge: Edge) -> str:
    if key in scene.blame:
        return "suspect"
    doubted = [paths for paths in edge.cables.values() if not scene.good[paths].any()]
    if not doubted:
        return "cleared"
    return "bad" if any(scene.bad[paths].any() for paths in doubted) else "unknown"


def _link(scene: Scene, key: Key) -> dict[str, Any]:
    edge = scene.graph.edges.get(key) or Edge({Link(*key)})
    steps = ordered(edge.steps)
    return {
        "id": link_id(key),
        "from": key[0],
        "to": key[1],
        "name": link_name(scene, steps),
        "steps": steps,
        "balanced": edge.balanced,
        "verdict": _verdict(scene, key, edge),
        "findings": scene.blame.get(key, []),
        "paths": len(edge.paths),
        "good": int(scene.good[edge.paths].sum()),
        "bad": int(scene.bad[edge.paths].sum()),
    }


def _with_interfaces(scene: Scene, links: list[dict[str, Any]]) -> list[dict[str, Any]]:
    mesh, now = scene.present.mesh, datetime.fromtimestamp(scene.now, UTC)
    wiring, at = wiring_of(mesh), None if scene.at is None else datetime.fromtimestamp(scene.at, UTC)
    found = described([wiring.ends_of(link["steps"]) if mesh.routers else [] for link in links], mesh, now, at)
    return [link | {"interfaces": some} if some else link for link, some in zip(links, found, strict=True)]


def when(scene: Scene) -> dict[str, Any]:
    return {
        "simulated": scene.present.mesh.simulated or scene.catalog.mesh.simulated,
        "at": None if scene.at is None else datetime.fromtimestamp(scene.at, UTC),
        "ip_version": scene.version,
        "grid": scene.grid.name if scene.grid else None,
    }


def drawing(scene: Scene) -> dict[str, Any]:
    routes, keys = scene.graph.routes, sorted({*scene.graph.edges, *scene.blame})
    return when(scene) | {
        "traced_versions": traced_versions(scene.catalog),
        "grids": [{"name": grid.name, "title": grid.title} for grid in grids_of(scene.catalog, scene.version)],
        "paths": len(routes.pairs),
        "untraced": routes.untraced,
        "nodes": [node(scene, key) for key in sorted({end for key in keys for end in key})],
        "links": _with_interfaces(scene, [_link(scene, key) for key in keys]),
        "findings": [
            {
                "id": number,
                "cause": finding.cause,
                "summary": scene.names.in_text(finding.summary),
                "hosts": finding.hosts,
                "links": list(map(link_id, scene.suspects(finding))),
                "page": f"/findings/{number}",
            }
            for number, finding in scene.findings.items()
        ],
    }
