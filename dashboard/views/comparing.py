"""The page that compares a pair before and after a moment."""

from datetime import datetime, timedelta
from itertools import pairwise

from django.http import HttpRequest, HttpResponse
from django.urls import URLPattern, path
from django.utils import timezone
from django.views.decorators.http import require_safe

from dashboard.pair.ends import Pair, find_pair
from dashboard.pair.marks import Mark, marks
from dashboard.views.pages import page
from probes.centre.catalog import current_catalog
from probes.text import one_line

# A long range merges route changes that are near each other, so the recent ones are read apart.
_AGES = (timedelta(), timedelta(days=1), timedelta(days=7), timedelta(days=400))
_GROUPS = {
    "note": "Notes",
    "incident": "Incidents",
    "route": "Route changes",
    "mtu": "Path MTU changes",
    "maintenance": "Maintenance",
    "host": "Host changes",
}
_MOST_OF_A_KIND = 30


def _moments(pair: Pair, now: datetime) -> list[dict[str, object]]:
    """Newest first within each kind."""
    found: list[Mark] = []
    for young, old in pairwise(_AGES):
        found += [mark for mark in marks(pair, now - old, now - young)[0] if now - old <= mark.time < now - young]
    return [
        {"group": group, "time": mark.time, "text": one_line(mark.text, 110)}
        for kind, group in _GROUPS.items()
        for mark in [mark for mark in found if mark.kind == kind][:_MOST_OF_A_KIND]
    ]


@require_safe
def compare(request: HttpRequest, source: str, dest: str) -> HttpResponse:
    catalog = current_catalog()
    pair = find_pair(catalog, source, dest, join=True)
    first = {"source": source, "dest": dest, "moments": _moments(pair, timezone.now())}
    return page(request, "pair/compare.html", catalog, source=pair.source, dest=pair.dest, first=first)


routes: list[URLPattern] = [path("pairs/<source>/<dest>/compare", compare, name="compare")]
