"""The links that traces show, and the paths over them."""

import time
from typing import Literal

from django.http import HttpRequest, HttpResponse
from ninja import Query, Router, Schema

from dashboard.api.compressed import encode, send
from dashboard.boards.choice import past_moment
from dashboard.topology.drawing import drawing
from dashboard.topology.scene import Scene, scene
from dashboard.topology.selection import Wanted, selection
from probes.centre.catalog import current_catalog
from probes.results import IpVersion

router = Router(tags=["findings"])

_VERSIONS: dict[str | None, IpVersion] = {"4": 4, "6": 6}


class View(Schema):
    at: str | None = None
    ip: Literal["4", "6"] | None = None
    grid: str | None = None
    finding: int | None = None
    interfaces: bool = False

    def scene(self) -> Scene:
        at = past_moment(self.at, now := time.time())
        version, infer = _VERSIONS.get(self.ip), not self.interfaces
        return scene(current_catalog(), now, at=at, version=version, grid=self.grid, finding=self.finding, infer=infer)


@router.get("topology")
def get_topology(request: HttpRequest, view: Query[View]) -> HttpResponse:
    """Nodes and directed links, each link with its findings and how many good and bad paths of a grid cross it."""
    return send(request, encode(drawing(view.scene())))


@router.get("topology/paths")
def get_topology_paths(
    request: HttpRequest,
    view: Query[View],
    link: str | None = None,
    hop: str | None = None,
    host: str | None = None,
    site: str | None = None,
    source: str | None = None,
    dest: str | None = None,
) -> HttpResponse:
    """The paths over a link (FROM,TO) or hop, or those of a host, site, pair or finding, with their pooled loss."""
    return send(request, encode(selection(view.scene(), Wanted(link, hop, host, site, source, dest))))
