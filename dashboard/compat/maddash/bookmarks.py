"""From the addresses of MaDDash's pages and perfSONAR's graphs to our pages."""

from urllib.parse import urlencode

from django.http import HttpRequest, HttpResponse, HttpResponseRedirect
from django.shortcuts import redirect
from django.urls import reverse
from django.views.decorators.http import require_safe

from alerts.grids.cells import NotFound
from dashboard.compat.maddash.layout import Layout, layout_of
from dashboard.compat.maddash.uris import find_place
from probes.addresses import canonical
from probes.centre.catalog import current_catalog
from probes.text import unknown


@require_safe
def front(request: HttpRequest) -> HttpResponse:
    """index.cgi and report.cgi."""
    layout = layout_of(current_catalog())
    if name := request.GET.get("grid"):
        return _to_grid(layout, name)
    if name := request.GET.get("dashboard"):
        return _to_dashboard(layout, name)
    return redirect("overview")


def _to_grid(layout: Layout, name: str) -> HttpResponse:
    ours = layout.catalog.mesh.grids.values()
    grids = {grid.title: grid.name for grid in ours} | {grid.name: grid.name for grid in ours}
    grids |= {board.name: board.grids[0].name for board in layout.boards.values()}
    if name not in grids:
        raise NotFound(unknown("grid", name, layout.boards))
    return redirect("grid", grids[name])


def _to_dashboard(layout: Layout, name: str) -> HttpResponse:
    ours = layout.catalog.mesh.dashboards.values()
    if same := next((one for one in ours if name in (one.title, one.name)), None):
        return redirect("dashboard", same.name)
    if name not in layout.dashboards:
        raise NotFound(unknown("dashboard", name, [*layout.dashboards, *(one.title for one in ours)]))
    grids = dict.fromkeys(grid.name for board in layout.dashboards[name] for grid in board.grids)
    return HttpResponseRedirect(f"{reverse('wall')}?{urlencode({'grid': list(grids)}, doseq=True)}")


@require_safe
def details(request: HttpRequest) -> HttpResponse:
    layout = layout_of(current_catalog())
    if not (uri := request.GET.get("uri")):
        return redirect("overview")
    board, row, column, band = find_place(layout, uri)
    if row is None or column is None:
        return _to_grid(layout, board.name)
    series = (band or next(board.checks([row], [column])).band).series[row, column]
    return redirect("pair", series.source, series.dest)


@require_safe
def graphs(request: HttpRequest) -> HttpResponse:
    layout = layout_of(current_catalog())
    if not request.GET.get("source") or not request.GET.get("dest"):
        return redirect("overview")
    sources, dests = (_hosts_called(layout, request.GET.getlist(end)[0]) for end in ("source", "dest"))
    pairs = [(source, dest) for source in sources for dest in dests]
    # Hosts may share an address, as a machine's latency and throughput roles do.
    return redirect("pair", *next((pair for pair in pairs if layout.catalog.between(*pair)), pairs[0]))


def _hosts_called(layout: Layout, name: str) -> list[str]:
    """By what the mesh says. Nothing is looked up."""
    known = {
        host.name: {canonical(one) for one in (host.name, layout.sites[host.name].id, *host.addresses, *host.aliases)}
        for host in layout.catalog.mesh.hosts.values()
    }
    wanted = canonical(name[:300].strip("[] "))
    if not (hosts := [host for host, names in known.items() if wanted in names]):
        raise NotFound(unknown("host", name, sorted(set().union(*known.values()))))
    return hosts
