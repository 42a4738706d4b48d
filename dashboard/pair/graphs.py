"""Each of a pair's series over a range."""

from datetime import datetime
from typing import Any

from dashboard.pair.ends import Pair
from probes.centre.catalog import Catalog, SeriesInfo
from probes.storage import read
from probes.storage.history import history


def every_s(catalog: Catalog, series: SeriesInfo) -> float:
    test = catalog.mesh.tests.get(series.test)
    if test and test.kind == series.kind:
        return test.every_s
    # A retired test's interval is no longer in the mesh, but shows in its last results.
    times = [entry.time for entry in read.latest([series], read.BEGINNING, 6)]
    return max(5, (times[-1] - times[0]) / (len(times) - 1)) if len(times) > 1 else 60


def histories(
    pair: Pair, start: datetime, end: datetime, now: datetime, bucket_s: int | None = None
) -> list[dict[str, Any]]:
    drawn = []
    for info in pair.series:
        if info.kind != "trace":
            interval_s = every_s(pair.catalog, info)
            past = history(info, interval_s, start, end, now, bucket_s)
            if past.points or info.active:
                timing = {"every_s": interval_s, "bucket_s": past.bucket_s}
                drawn.append(pair.names(info) | timing | {"points": past.points, "gaps": past.gaps})
    return drawn
