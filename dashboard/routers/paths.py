"""The polled interfaces that a route passes, or that are at the ends of some links."""

from collections.abc import Sequence
from datetime import datetime
from itertools import pairwise, product
from typing import Any

from msgspec import to_builtins

from alerts.diagnosis.finding import Link
from alerts.routers.models import Interface
from alerts.routers.status import last_polls, statuses
from alerts.routers.wiring import End, wiring_of
from dashboard.pair.ends import Pair
from dashboard.pair.routes import routes_at
from probes.mesh.model import Mesh


def described(groups: Sequence[Sequence[End]], mesh: Mesh, now: datetime, at: datetime | None) -> list[list[Any]]:
    """Each end with its figures and its state in that direction alone."""
    if not (numbers := {end.interface.id for ends in groups for end in ends}):
        return [[] for _ in groups]
    fresh, polls = list(Interface.objects.filter(id__in=numbers)), last_polls()
    found = {way: {x.id: x for x in statuses(fresh, mesh, polls, now, at, [way])} for way in ("in", "out")}
    return [[to_builtins(found[way][one.id]) | {"way": way} for one, way in ends] for ends in groups]


def _links(hops: Sequence[Sequence[str | None]]) -> list[Link]:
    steps = pairwise(hop or [None] for hop in ((), *hops))
    return [Link(*ends) for before, after in steps for ends in product(before, after)]


def along_routes(pair: Pair, now: datetime, at: datetime | None) -> list[dict[str, Any]]:
    """For each direction and family, in the order in which its packets pass them."""
    mesh = pair.catalog.mesh
    ways = (
        [way for way in routes_at(pair, at or now, False) if way["route"] and way["route"].hops] if mesh.routers else []
    )
    groups = [wiring_of(mesh).ends_of(_links(way["route"].hops)) for way in ways]
    return [
        {key: way[key] for key in ("source", "dest", "forward", "ip_version")} | {"interfaces": interfaces}
        for way, interfaces in zip(ways, described(groups, mesh, now, at), strict=True)
    ]
