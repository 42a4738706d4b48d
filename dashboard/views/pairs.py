"""The pair page."""

from django.conf import settings
from django.http import HttpRequest, HttpResponse
from django.urls import URLPattern, path
from django.utils import timezone
from django.views.decorators.http import require_safe

from dashboard.pair.ends import find_pair
from dashboard.pair.graphs import every_s
from dashboard.pair.notes import MAX_LENGTH
from dashboard.pair.status import status
from dashboard.views.pages import page
from probes.centre.catalog import current_catalog
from probes.mesh.specreader import KEYS


@require_safe
def pair(request: HttpRequest, source: str, dest: str) -> HttpResponse:
    catalog = current_catalog()
    found = find_pair(catalog, source, dest, join=True)
    testable = [info for info in found.series if info.active and catalog.runner(info)]
    first = status(found, timezone.now()) | {
        "source": source,
        "dest": dest,
        "title": f"{found.source.label} → {found.dest.label}",
        "simulated": catalog.mesh.simulated,
        "series": [
            found.names(info) | {"every_s": every_s(catalog, info), "testable": info in testable}
            for info in found.series
        ],
        "settings": {kind: [*keys, *["duration"] * (kind == "latency")] for kind, keys in KEYS.items()},
        "keep_s": {
            name: getattr(settings, f"KEEP_{name.upper()}").total_seconds() for name in ("raw", "traces", "output")
        },
    }
    ends = {"source": found.source, "dest": found.dest}
    return page(request, "pair/page.html", catalog, **ends, first=first, testable=testable, longest_note=MAX_LENGTH)


routes: list[URLPattern] = [path("pairs/<source>/<dest>", pair, name="pair")]
