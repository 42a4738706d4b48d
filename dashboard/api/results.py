from datetime import UTC, datetime, timedelta
from typing import Literal

from django.http import HttpRequest, HttpResponse
from django.utils import timezone
from ninja import Query, Router

from alerts.cells import NotFound
from alerts.ingest import ingest
from dashboard import access
from dashboard.api.wire import reply, time_range
from dashboard.spreadsheet import as_csv
from probes.catalog import Catalog, SeriesInfo, current_catalog
from probes.errors import MeshglassError
from probes.results import MAX_BATCH, Delay, Result
from probes.storage import read
from probes.text import unknown

router = Router(tags=["results"])

_CSV_FIELDS = """test source dest ip_version time kind outcome error sent lost duplicates reordered host_dropped
    jitter_ms clock_trusted clock_error_ms throughput_bps retransmits reached path_mtu hops
    ipdv_ms conditional_loss_percent status answer time_ms"""
_MOST_RAW = 100
_EPOCH = datetime.fromtimestamp(0, UTC)
_MICROSECOND = timedelta(microseconds=1)


@router.post("results")
def post_results(request: HttpRequest) -> HttpResponse:
    """Store and judge a JSON list of up to 5,000 results. Answers after the commit."""
    caller = access.require(request, "ingest")
    return reply(ingest(request.body, timezone.now(), caller.name if caller.role == "agent" else None))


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
    entries = read.page(_matching(current_catalog(), test, source, dest), *span, _key_of(after), limit + 1)
    results = read.with_raw_output(entries[:limit]) if raw else [entry.result for entry in entries[:limit]]
    following = None
    if len(entries) > limit:
        query = request.GET.copy()
        query["after"] = f"{entries[limit - 1].series.id}_{((results[-1].time or _EPOCH) - _EPOCH) // _MICROSECOND}"
        following = request.build_absolute_uri(f"?{query.urlencode()}")
    if format == "json" and "text/csv" not in request.headers.get("Accept", ""):
        return reply({"results": results, "next": following})
    headers = {"Content-Disposition": 'attachment; filename="results.csv"'}
    if following:
        headers["Link"] = f'<{following}>; rel="next"'
    return HttpResponse(_as_csv(results), "text/csv; charset=utf-8", headers=headers)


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


def _csv_cell(value: object) -> object:
    return " ".join(",".join(hop) or "*" for hop in value) if isinstance(value, list) else value


def _as_csv(results: list[Result]) -> str:
    fields, quantiles = _CSV_FIELDS.split(), Delay.__struct_fields__
    rows: list[list[object]] = [[*fields, *(f"delay_{name}_ms" for name in quantiles)]]
    for result in results:
        delay = result.delay_ms or Delay()
        rows.append([*(_csv_cell(getattr(result, f)) for f in fields), *(getattr(delay, q) for q in quantiles)])
    return as_csv(rows)
