"""A pair's routes each way at some time."""

from datetime import datetime, timedelta
from typing import Any

from dashboard.pair.ends import Pair
from dashboard.pair.graphs import every_s
from probes.catalog import SeriesInfo
from probes.results import Result
from probes.storage import paths, read

_LOOK_BACK = timedelta(days=31)


def trace_at(info: SeriesInfo, moment: datetime) -> Result | None:
    """The newest by then. A day is searched first, since each further chunk costs time to plan."""
    for reach in (timedelta(days=1), _LOOK_BACK):
        if found := read.between([info], moment - reach, moment, 1):
            return found[0].result
    return None


def routes_at(pair: Pair, moment: datetime, around_change: bool) -> list[dict[str, Any]]:
    """With `around_change`, a series that changed within one interval of that time also gives the route before."""
    found = []
    for info in pair.traces:
        slack = timedelta(seconds=every_s(pair.catalog, info))
        change = paths.change_near(info.id, moment, slack) if around_change else None
        before, route = change or (None, trace_at(info, moment))
        if route or info.active:
            found.append(pair.names(info) | {"before": before, "route": route})
    return found
