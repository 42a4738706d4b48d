"""What the flows page shows, and who may see it."""

from datetime import datetime, timedelta
from typing import Any, NamedTuple

from django.conf import settings
from django.http import HttpRequest

from alerts.grids.cells import NotFound
from alerts.grids.observe import State
from alerts.routers import powerlaw
from alerts.routers.flows import MOST_LISTED, Range, Span, collector_of
from alerts.routers.models import FlowSum, Interface
from alerts.routers.status import find_router
from dashboard.accounts import access
from dashboard.accounts.permissions import Denied
from probes.mesh.model import Mesh
from probes.mesh.routers import Router
from probes.routers.readings import Traffic
from probes.routers.tally import TABLES, WAYS, largest, summed
from probes.units import format_seconds

GRAPHED = 6
_QUIET_PERIODS = 5  # a router may hold its flows for some minutes


class Choice(NamedTuple):
    way: str  # or "all"
    by: str  # the table whose largest are graphed
    interface: str | None  # such as leaving/3


def require_flows(request: HttpRequest) -> None:
    """Flows say who talks to whom, so they are not open as measurements are."""
    if not settings.PUBLIC_FLOWS:
        access.require(request, "read")


def may_see_flows(request: HttpRequest) -> bool:
    try:
        require_flows(request)
    except Denied:
        return False
    return True


def find_exporter(mesh: Mesh, name: str) -> Router:
    if not (router := find_router(mesh, name)).flows:
        raise NotFound(f"the mesh collects no flows from {name}")
    return router


def _collecting(router: Router, now: datetime) -> tuple[State, str]:
    periods = FlowSum.objects.filter(source=router.name, span=Span.PERIOD).order_by("-time")
    newest = list(periods.values_list("time", "seconds", "error", "traffic__accepted")[:_QUIET_PERIODS])
    if not newest:
        return "pending", f"{router.agent} has reported nothing of it"
    if (age := now - newest[0][0]) > timedelta(seconds=router.stale_after_s):
        return "stale", f"{router.agent} has reported nothing for {format_seconds(round(age.total_seconds()))}"
    if error := newest[0][2]:
        return "failed", f"on {router.agent}: {error}"
    if router.flows and not any(seconds for _, seconds, *_ in newest):
        if any(accepted for *_, accepted in newest):
            return "failed", "its exports arrive, but hold no IP flows that can be read"
        sources = " or ".join(router.flows.sources)
        return "stale", f"no usable export from {sources} is reaching UDP port {router.flows.port} of {router.agent}"
    return "ok", f"{router.agent} is receiving its flows"


def exporter(router: Router, now: datetime) -> dict[str, Any]:
    state, reason = _collecting(router, now)
    has_inside = bool(router.flows and router.flows.inside)
    return {"name": router.name, "agent": router.agent, "state": state, "reason": reason, "has_inside": has_inside}


def _rows(traffic: Traffic, names: list[str], whole: int, most: int) -> list[dict[str, Any]]:
    joined: dict[str, int] = {}
    for name in names:
        for key, size in traffic.tables.get(name, {}).items():
            joined[key] = joined.get(key, 0) + size
    return [{"key": key, "bytes": size, "share": 100 * size / whole} for key, size in largest(joined, most).items()]


def _interfaces(router: Router, traffic: Traffic) -> list[dict[str, Any]]:
    known = {str(one.index): one for one in Interface.objects.filter(router=router.name).order_by("seen")}
    found = []
    for key, size in traffic.totals.items():
        way, _, index = key.partition("/")
        if index:
            name = known[index].name if index in known else f"interface {index}"
            found.append({"key": key, "way": "in" if way == "entering" else "out", "name": name, "bytes": size})
    return found


def summary(router: Router, choice: Choice, start: datetime, end: datetime, now: datetime, most: int) -> dict[str, Any]:
    span = Range(router.name, router.every_s, start, end, now)
    parts = list(span.rows.values_list("seconds", "error"))
    traffic, ways = span.total(), WAYS if choice.way == "all" else (choice.way,)
    keys = [choice.interface] if choice.interface else list(ways)
    whole = sum(traffic.totals.get(key, 0) for key in keys)
    sources = {"conversations": keys} if choice.interface else {x: [f"{way}/{x}" for way in ways] for x in TABLES}
    tables = {name: _rows(traffic, some, whole, most) if whole else [] for name, some in sources.items()}
    by = "conversations" if choice.interface else choice.by
    graphed = [row["key"] for row in tables[by][:GRAPHED]]
    others = Range(collector_of(router.agent), router.every_s, start, end, now)
    strays = summed((one for *_, one in others.parts()), MOST_LISTED)
    return {
        "router": exporter(router, now),
        "start": span.start,
        "end": span.end,
        "step_s": span.step_s,
        "covered_s": round(sum(seconds for seconds, _ in parts), 3),
        "problems": list(dict.fromkeys(error for _, error in parts if error))[:5],
        "bytes": whole if traffic.sizes else None,
        "ways": {way: traffic.totals.get(way, 0) for way in WAYS} if traffic.sizes else None,
        "flows": sum(traffic.sizes),
        "packets": {"accepted": traffic.accepted, "dropped": traffic.dropped},
        "collector": {"dropped": strays.dropped, "unlisted": largest(strays.tables.get("unlisted", {}), 10)},
        "tables": tables,
        "interfaces": _interfaces(router, traffic),
        "graphed": {"by": by, "keys": graphed},
        "points": span.over_time(keys, sources[by], graphed),
        "sizes": [{"from_bytes": 2**power, "flows": count} for power, count in enumerate(traffic.sizes) if count],
        "power_law": powerlaw.fit(traffic.sizes),
    }
