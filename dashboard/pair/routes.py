"""A pair's routes each way at some time."""

from datetime import datetime, timedelta
from typing import Any, NamedTuple

from alerts.findings.naming import current_names
from dashboard.pair.ends import Pair
from dashboard.pair.graphs import every_s
from probes.centre.catalog import SeriesInfo
from probes.pathwatch import Route
from probes.results import Result
from probes.storage import paths, read

_LOOK_BACK = timedelta(days=31)


class _Found(NamedTuple):
    series: SeriesInfo
    before: Route | None
    route: Route | Result | None


def trace_at(info: SeriesInfo, moment: datetime) -> Result | None:
    """The newest by then. A day is searched first, since each further chunk costs time to plan."""
    for reach in (timedelta(days=1), _LOOK_BACK):
        if found := read.between([info], moment - reach, moment, 1):
            return found[0].result
    return None


def _find(pair: Pair, info: SeriesInfo, moment: datetime, around_change: bool) -> _Found:
    slack = timedelta(seconds=every_s(pair.catalog, info))
    if around_change and (change := paths.change_near(info.id, moment, slack)):
        return _Found(info, *change)
    return _Found(info, None, trace_at(info, moment + slack if around_change else moment))


def routes_at(pair: Pair, moment: datetime, around_change: bool) -> list[dict[str, Any]]:
    """One for each direction and family. Of several tests, one gives the hops and any may give the path MTU.

    With `around_change`, a route that changed within one interval of that time comes with the route before.
    """
    ways: dict[tuple[bool, int], list[_Found]] = {}
    for info in pair.traces:
        if (found := _find(pair, info, moment, around_change)).route or info.active:
            ways.setdefault((info in pair.forward, info.ip_version), []).append(found)

    def rank(one: _Found) -> tuple[bool, bool, timedelta]:
        distance = abs(one.route.time - moment) if one.route and one.route.time else timedelta.max
        return one.before is None, one.route is None or one.route.hops is None, distance

    routes = []
    for tests in ways.values():
        best, *others = sorted(tests, key=rank)
        mtus = (one.route.path_mtu for one in (best, *(x for x in others if x.series.active)) if one.route)
        shown = {"before": best.before, "route": best.route, "path_mtu": next(filter(None, mtus), None)}
        routes.append(pair.names(best.series) | shown)
    return routes


def hop_names(pair: Pair, routes: list[dict[str, Any]]) -> dict[str, str]:
    """By address, for those of the routes' hops that have a name."""
    names = current_names(pair.catalog.mesh)
    traces = (one for way in routes for one in (way["before"], way["route"]) if one and one.hops)
    addresses = {address for trace in traces for hop in trace.hops for address in hop}
    return {address: name for address in addresses if (name := names.hop(address)) != address}
