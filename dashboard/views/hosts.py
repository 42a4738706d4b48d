"""The calendar, and a page for each host."""

from datetime import datetime
from typing import Any

from django.http import HttpRequest, HttpResponse
from django.urls import URLPattern, path
from django.utils import timezone
from django.views.decorators.http import require_safe

from dashboard.api.hosts import host_in_full
from dashboard.api.runs import calendar_span, calendars
from dashboard.views.pages import page
from probes.catalog import Catalog, current_catalog
from probes.inventory import flattened
from probes.mesh.model import ThroughputSpec
from probes.units import format_bps, format_seconds, plain

_MOST_RUNS_LISTED = 30
_FACT_NAMES = {
    "cpus": "CPUs",
    "tcp_read_max_bytes": "TCP receive buffer, most",
    "tcp_write_max_bytes": "TCP send buffer, most",
    "socket_read_max_bytes": "socket receive buffer, most",
    "socket_write_max_bytes": "socket send buffer, most",
    "congestion": "congestion control",
    "congestion_allowed": "congestion control, allowed",
    "clock_error_ms": "clock error",
}


def _fact_name(key: str) -> str:
    return _FACT_NAMES.get(key) or key.replace("speed_bps", "speed").replace(" mtu", " MTU").replace("clock_", "clock ")


def _fact_value(key: str, value: Any) -> str:
    if value is None:
        return "unknown"
    if isinstance(value, bool):
        return "yes" if value else "no"
    if key.endswith("_bps"):
        return format_bps(value)
    if key.endswith("_bytes"):
        return f"{plain(value / 2**20, 3)} MiB"
    return f"{plain(value, 3)}{' ms' if key.endswith('_ms') else ''}" if isinstance(value, float) else str(value)


def _calendar(catalog: Catalog, now: datetime, only: str | None = None) -> dict[str, Any]:
    """Each host's calendar, with a bar for each run placed in percent of the strip."""
    span = calendar_span(catalog)

    def bar(start: datetime, seconds: float, style: str, run: dict[str, Any]) -> dict[str, Any]:
        x, width = 50 + 50 * ((start - now) / span), 50 * seconds / span.total_seconds()
        what = f"{run['test'] or run['kind']}, {run['source']} → {run['dest']}"
        title = f"{start:%H:%M:%S} {what}: {run.get('status', 'due')}"
        return {"x": f"{x:.2f}", "width": f"{max(width, 0.15):.2f}", "style": style, "title": title}

    strips = calendars(catalog, now, only)
    for strip in strips:
        strip["label"], strip["percent"] = catalog.mesh.hosts[strip["name"]].label, 100 * strip["planned_share"]
        strip["bars"] = [
            bar(due["due"], spec.slot_s, "due", due)
            for due in strip["due"]
            if isinstance(spec := catalog.mesh.tests[due["test"]].spec, ThroughputSpec)
        ]
        for run in strip["runs"]:
            style = "missed" if run["status"] == "missed" else "asked" if run["on_demand"] else "scheduled"
            strip["bars"].append(bar(run["start"], (run["end"] - run["start"]).total_seconds(), style, run))
    return {"strips": strips, "now": now, "span": format_seconds(span.total_seconds())}


@require_safe
def calendar(request: HttpRequest) -> HttpResponse:
    catalog, now = current_catalog(), timezone.now()
    return page(request, "calendar.html", catalog, **_calendar(catalog, now))


@require_safe
def host(request: HttpRequest, name: str) -> HttpResponse:
    catalog, now = current_catalog(), timezone.now()
    about, shown = host_in_full(catalog, name, now), _calendar(catalog, now, name)
    facts = [
        (_fact_name(key), _fact_value(key, value)) for key, value in sorted(flattened(about["facts"] or {}).items())
    ]
    events = [
        (
            event["time"],
            _fact_name(event["fact"]),
            *(_fact_value(event["fact"], event[side]) for side in ("old", "new")),
        )
        for event in about["events"]
    ]
    runs = shown["strips"][0]["runs"][::-1][:_MOST_RUNS_LISTED]
    return page(request, "host.html", catalog, host=about, facts=facts, events=events, runs=runs, **shown)


routes: list[URLPattern] = [path("calendar", calendar, name="calendar"), path("hosts/<name>", host, name="host")]
