import time

from django.http import HttpRequest, HttpResponse
from django.urls import URLPattern, path
from django.views.decorators.http import require_safe

from alerts.diagnosis.names import LONGEST_NAME
from alerts.findings.report import find
from alerts.grids.cells import find_grid
from dashboard.boards.choice import past_moment
from dashboard.views.pages import page
from probes.centre.catalog import current_catalog
from probes.errors import MeshglassError


@require_safe
def topology(request: HttpRequest) -> HttpResponse:
    """A mistake in the address is answered here, where it cannot be taken for a lost server."""
    catalog, query = current_catalog(), request.GET
    at = past_moment(query.get("at"), time.time())
    if number := query.get("finding"):
        if not number.isdecimal() or len(number) > 18:
            raise MeshglassError("finding must be the number of a finding")
        find(int(number))
    elif at is None and (grid := query.get("grid")):  # a grid of the past may be gone
        find_grid(catalog, grid)
    if query.get("ip", "") not in ("", "4", "6"):
        raise MeshglassError("the address family, ip, must be 4 or 6")
    return page(request, "topology/page.html", catalog, longest_name=LONGEST_NAME)


routes: list[URLPattern] = [path("topology", topology, name="topology")]
