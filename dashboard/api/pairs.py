from datetime import datetime, timedelta

from django.http import HttpRequest, HttpResponse
from django.utils import timezone
from ninja import Router

from dashboard.api.wire import reply, time_range
from dashboard.pair.ends import pair_cells, pair_series
from probes.catalog import Catalog, SeriesInfo, current_catalog
from probes.errors import MeshglassError
from probes.storage import read
from probes.storage.history import MAX_POINTS, history
from probes.units import UnitError, parse_seconds

router = Router(tags=["pairs"])

_LONGEST_S = 20 * 365 * 86400


def _seconds(name: str, text: str) -> int:
    try:
        seconds = round(parse_seconds(text))
    except UnitError as error:
        raise MeshglassError(f"{name}: {error}") from error
    if not 1 <= seconds <= _LONGEST_S:
        raise MeshglassError(f"{name} must be from 1s to 20y")
    return seconds


def _every_s(catalog: Catalog, series: SeriesInfo) -> float:
    test = catalog.mesh.tests.get(series.test)
    if test and test.kind == series.kind:
        return test.every_s
    # A retired test's interval is no longer in the mesh, but shows in its last results.
    times = [entry.time for entry in read.latest([series], read.BEGINNING, 6)]
    return max(5, (times[-1] - times[0]) / (len(times) - 1)) if len(times) > 1 else 60


@router.get("pairs/{source}/{dest}")
def get_pair(
    request: HttpRequest,
    source: str,
    dest: str,
    range: str = "1h",
    start: datetime | None = None,
    end: datetime | None = None,
    bucket: str | None = None,
) -> HttpResponse:
    """Both directions between two hosts: each grid's cell, each series' history, and the newest routes."""
    catalog, now = current_catalog(), timezone.now()
    series = pair_series(catalog, source, dest)
    _, end = time_range(read.BEGINNING, end or now)
    start, end = time_range(start or end - timedelta(seconds=_seconds("range", range)), end)
    bucket_s = _seconds("bucket", bucket) if bucket else None
    if bucket_s and (end - start).total_seconds() / bucket_s > MAX_POINTS:
        raise MeshglassError(f"that is more than {MAX_POINTS:,} buckets; use a larger one")

    drawn = []
    for info in series:
        if info.kind != "trace":
            past = history(info, _every_s(catalog, info), start, end, now, bucket_s)
            names = {name: getattr(info, name) for name in ("test", "kind", "source", "dest", "ip_version", "active")}
            if past.points or info.active:
                drawn.append(names | {"bucket_s": past.bucket_s, "points": past.points, "gaps": past.gaps})
    traces = read.latest([info for info in series if info.kind == "trace" and info.active], now - timedelta(days=31))
    return reply(
        {
            "start": start,
            "end": end,
            "cells": pair_cells(catalog, source, dest, now.timestamp()),
            "series": drawn,
            "routes": [entry.result for entry in traces],
        }
    )
