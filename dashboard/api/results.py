from datetime import UTC, datetime, timedelta
from typing import Literal

from django.http import HttpRequest, HttpResponse
from django.utils import timezone
from ninja import Query, Router

from alerts.grids.cells import NotFound
from alerts.ingest import ingest
from dashboard.accounts import access
from dashboard.accounts.allowance import sent_body
from dashboard.api.wire import csv_download, reply, time_range
from dashboard.pair.export import results_csv
from probes.centre.catalog import Catalog, SeriesInfo, current_catalog
from probes.errors import MeshglassError
from probes.results import MAX_BATCH
from probes.storage import read
from probes.text import unknown

router = Router(tags=["results"])

_MOST_RAW = 100
_EPOCH = datetime.fromtimestamp(0, UTC)
_MICROSECOND = timedelta(microseconds=1)


@router.post("results")
def post_results(request: HttpRequest) -> HttpResponse:
    """Store and judge a JSON list of up to 5,000 results. Answers after the commit."""
    caller = access.require(request, "ingest")
    reporter = caller.name if caller.role == "agent" else None
    return reply(ingest(sent_body(request, reporter), timezone.now(), reporter))


@router.get("results")
def get_results(
    request: HttpRequest,
    test: str = "",
    source: str = "",
    dest: str = "",
    start: datetime | Literal[""] = "",
    end: datetime | Literal[""] = "",
    limit: int = Query(1000, ge=1, le=MAX_BATCH),  # type: ignore[type-arg]
    after: str = "",
    format: Literal["json", "csv"] = "json",
    raw: bool = False,
) -> HttpResponse:
    """Stored results, by series and then time, a page at a time."""
    limit = min(limit, _MOST_RAW) if raw else limit
    span = time_range(start or _EPOCH, end or timezone.now() + timedelta(days=1))
    catalog = current_catalog()
    simulated = catalog.mesh.simulated
    entries = read.page(_matching(catalog, test, source, dest), *span, _key_of(after), limit + 1)
    results = read.with_raw_output(entries[:limit]) if raw else [entry.result for entry in entries[:limit]]
    following = None
    if len(entries) > limit:
        query = request.GET.copy()
        query["after"] = f"{entries[limit - 1].series.id}_{((results[-1].time or _EPOCH) - _EPOCH) // _MICROSECOND}"
        following = request.build_absolute_uri(f"?{query.urlencode()}")
    if format == "json" and "text/csv" not in request.headers.get("Accept", ""):
        return reply({"results": results, "next": following} | ({"simulated": True} if simulated else {}))
    return csv_download("results", results_csv(results, simulated), following)


def _key_of(after: str) -> read.Key:
    try:
        series_id, microseconds = map(int, (after or "0_0").split("_"))
        return series_id, _EPOCH + microseconds * _MICROSECOND
    except (ValueError, OverflowError) as error:
        raise MeshglassError("`after` must come from the `next` of an earlier page") from error


def _matching(catalog: Catalog, test: str, source: str, dest: str) -> list[SeriesInfo]:
    for name in filter(None, (source, dest)):
        if name not in catalog.by_host and name not in catalog.mesh.hosts:
            raise NotFound(unknown("host", name, catalog.mesh.hosts))
    if test and test not in catalog.mesh.tests and all(info.test != test for info in catalog.series.values()):
        raise NotFound(unknown("test", test, catalog.mesh.tests))
    candidates = catalog.by_host.get(source or dest, []) if source or dest else catalog.series.values()
    return [
        info
        for info in candidates
        if test in ("", info.test) and source in ("", info.source) and dest in ("", info.dest)
    ]
