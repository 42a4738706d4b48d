"""Before against after, on one pair's history."""

from datetime import datetime
from typing import Literal

from django.http import HttpRequest, HttpResponse
from django.utils import timezone
from ninja import Router

from dashboard.api.wire import csv_download, reply
from dashboard.comparing.compare import compare
from dashboard.comparing.spans import in_utc, spans_around
from dashboard.comparing.table import report_csv
from dashboard.pair.ends import find_pair
from probes.centre.catalog import current_catalog

router = Router(tags=["pairs"])


@router.get("pairs/{source}/{dest}/comparison")
def get_comparison(
    request: HttpRequest,
    source: str,
    dest: str,
    at: datetime,
    span: str = "",
    before: str = "",
    after: str = "",
    gap: str = "",
    join: bool = False,
    format: Literal["json", "csv"] = "json",
) -> HttpResponse:
    """Each test's measures on the two sides of a moment, with verdicts. `gap` is left out on either side of it."""
    pair, now, at = find_pair(current_catalog(), source, dest, join), timezone.now(), in_utc(at)
    report = compare(pair, at, spans_around(at, now, span, before, after, gap), now)
    if format == "json":
        return reply(report)
    return csv_download(f"{source} {dest} comparison", report_csv(report))
