"""The calendar, the directory of hosts, and a page for each."""

from datetime import datetime
from typing import Any
from urllib.parse import urlsplit

import msgspec
from django.core.paginator import Paginator
from django.http import HttpRequest, HttpResponse
from django.urls import URLPattern, path
from django.utils import timezone
from django.views.decorators.http import require_safe

from alerts.incidents.search import in_state, touching
from dashboard.api.directory import far_summary
from dashboard.api.hosts import host_in_full
from dashboard.api.runs import calendar_span, calendars
from dashboard.directory.host_health import Mark, paths_of, states_by_host, tally, vitals
from dashboard.directory.joining import centre_url
from dashboard.directory.models import Source
from dashboard.directory.offers import by_address
from dashboard.directory.paths import on_the_map
from dashboard.directory.search import PAGE, Search, communities
from dashboard.views.pages import page
from probes import doctor
from probes.addresses import is_loopback
from probes.centre.catalog import Catalog, current_catalog
from probes.centre.inventory import flattened
from probes.facts import ASKS_FOR_ECN, Allowance, Facts
from probes.mesh.model import ThroughputSpec
from probes.mesh.services import USUAL_PORTS
from probes.models import Host
from probes.units import format_bps, format_seconds, plain

_MOST_RUNS_LISTED = 12
_MOST_PEERS = 40
_MOST_PEERS_NAMED = 4
_MOST_INCIDENTS = 20
_FACT_NAMES = {
    "cpus": "CPUs",
    "memory_bytes": "memory",
    "tcp_read_max_bytes": "TCP receive buffer, most",
    "tcp_write_max_bytes": "TCP send buffer, most",
    "socket_read_max_bytes": "socket receive buffer, most",
    "socket_write_max_bytes": "socket send buffer, most",
    "congestion": "congestion control",
    "congestion_allowed": "congestion control, allowed",
    "congestion_available": "congestion control, in the kernel",
    "congestion_usable": "congestion control, for its agent",
    "clock_error_ms": "clock error",
    "ecn": "ECN",
    "permits": "policy permits",
    "permits_unusable": "policy permits, but the agent lacks the privilege for",
}


def _fact_name(key: str) -> str:
    return _FACT_NAMES.get(key) or key.replace("speed_bps", "speed").replace(" mtu", " MTU").replace("clock_", "clock ")


def _fact_value(key: str, value: Any) -> str:
    if value is None:
        return "unknown"
    if isinstance(value, bool):
        return "yes" if value else "no"
    if key == "ecn":
        return f"{'asks for it' if value in ASKS_FOR_ECN else 'agrees if asked' if value else 'off'} (tcp_ecn={value})"
    if key == "permits":
        return value.replace(" ", ", ") or "neither capture nor ecn"
    if key.endswith("_bps"):
        return format_bps(value)
    if key.endswith("_bytes"):
        return f"{plain(value / 2**30, 3)} GiB" if key == "memory_bytes" else f"{plain(value / 2**20, 3)} MiB"
    return f"{plain(value, 3)}{' ms' if key.endswith('_ms') else ''}" if isinstance(value, float) else str(value)


def _allowance_text(allowance: Allowance) -> str:
    parts = [", ".join(allowance.tools) or "no throughput test"]
    parts += [f"up to {format_bps(allowance.max_rate_bps)}"] if allowance.max_rate_bps else []
    parts += [f"up to {format_seconds(allowance.max_duration_s)}"] if allowance.max_duration_s else []
    more = len(allowance.peers) - _MOST_PEERS_NAMED
    peers = ", ".join(allowance.peers[:_MOST_PEERS_NAMED]) + (f" and {more} more" if more > 0 else "")
    return "; ".join(parts) + (f" (with {peers})" if peers else "")


def _fact_rows(facts: dict[str, Any]) -> list[tuple[str, str]]:
    flat = sorted((key, value) for key, value in flattened(facts).items() if value or key != "permits_unusable")
    allowances = msgspec.convert(facts.get("allowances", ()), list[Allowance])
    rows = [(_fact_name(key), _fact_value(key, value)) for key, value in flat]
    return rows + [("policy allows", _allowance_text(one)) for one in allowances]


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
    shown, hosts = _calendar(catalog, now), catalog.mesh.hosts
    # pScheduler keeps its own calendar, so an empty strip would wrongly say that its host is idle.
    if any(host.perfsonar for host in hosts.values()):
        shown["strips"] = [one for one in shown["strips"] if hosts[one["name"]].agent or one["bars"] or one["percent"]]
    return page(request, "hosts/calendar-page.html", catalog, unbooked=len(hosts) - len(shown["strips"]), **shown)


def _rows(catalog: Catalog, now: datetime) -> dict[str, dict[str, Any]]:
    mesh, counts = catalog.mesh, states_by_host(catalog, now.timestamp())
    agents = Host.objects.in_bulk(mesh.hosts, field_name="name")
    rows = {name: vitals(one, agents[name], mesh.check_in_s, now) for name, one in mesh.hosts.items()}
    for incident in in_state("open").values("id", "summary", "hosts"):
        for name in rows.keys() & incident["hosts"]:
            rows[name].setdefault("incidents", []).append(incident)
    for name, row in rows.items():
        row["paths"], host = tally(counts[name]), mesh.hosts[name]
        row["runs"] = "" if host.agent else "perfSONAR" if host.perfsonar else "Guest" if host.guest else "No agent"
        marks = [row[key] for key in ("agent", "clock") if row.get(key)]
        row["troubled"] = any(mark.state != "ok" for mark in marks) or "incidents" in row or bool(row.get("shadowed"))
        incidents = [one["summary"] for one in row.get("incidents", ())]
        row["words"] = " ".join([row["runs"], *(mark.text for mark in marks), *row["problems"], *incidents])
    return rows


def _far_rows(request: HttpRequest, catalog: Catalog, search: Search, now: datetime) -> dict[str, Any]:
    """A page of the other sites' hosts. Nothing is known of their problems."""
    hosts, known = search.far_hosts(now), by_address(catalog.mesh)
    shown = Paginator(hosts.none() if "problems" in request.GET else hosts, PAGE).get_page(request.GET.get("page"))
    return {"far": [(host.entry, far_summary(host, known, now)) for host in shown], "far_page": shown}


@require_safe
def hosts(request: HttpRequest) -> HttpResponse:
    catalog, now, asked = current_catalog(), timezone.now(), request.GET
    search = Search.of(*(asked.get(key, "") for key in ("q", "community", "service", "source")))
    rows, grid = _rows(catalog, now), catalog.mesh.grids.get(asked.get("grid", ""))
    found = {
        name: row
        for name, row in rows.items()
        if search.finds(row["entry"], row["words"]) and (row["troubled"] or "problems" not in asked)
    }
    return page(
        request,
        "hosts/list.html",
        catalog,
        rows=found.values(),
        troubled=sum(row["troubled"] for row in rows.values()),
        search=search,
        communities=communities(row["entry"] for row in rows.values()),
        services=list(USUAL_PORTS),
        sources=list(Source.objects.order_by("name").values_list("name", flat=True)),
        drawn=on_the_map(catalog, [grid] if grid else list(catalog.mesh.grids.values()), found, now.timestamp()),
        unplaced=sum(not host.location for host in catalog.mesh.hosts.values()),
        **_far_rows(request, catalog, search, now),
    )


def _advice(about: dict[str, Any]) -> list[doctor.Finding]:
    """The doctor's findings that need no look at the machine itself, warnings first."""
    if not about["facts"]:
        return []
    paths = [doctor.NetworkPath(**path) for path in about["paths"]]
    findings = doctor.judge(msgspec.convert(about["facts"], Facts), paths)
    return sorted((one for one in findings if one.fix), key=lambda one: one.level != "warning")


@require_safe
def host(request: HttpRequest, name: str) -> HttpResponse:
    catalog, now = current_catalog(), timezone.now()
    about, shown = host_in_full(catalog, name, now), _calendar(catalog, now, name)
    facts = _fact_rows(about["facts"] or {})
    events = [
        (
            event["time"],
            _fact_name(event["fact"]),
            *(_fact_value(event["fact"], event[side]) for side in ("old", "new")),
        )
        for event in about["events"]
    ]
    runs = shown["strips"][0]["runs"][::-1][:_MOST_RUNS_LISTED]
    configured, advice = catalog.mesh.hosts[name], _advice(about)
    incidents = touching(in_state("open"), [name]).order_by("-id")[:_MOST_INCIDENTS]
    warnings = sum(one.level == "warning" for one in advice)
    shown |= {
        "host": about,
        "vitals": vitals(configured, Host.objects.get(name=name), catalog.mesh.check_in_s, now),
        "paths": paths_of(catalog, name, now.timestamp(), None if "all" in request.GET else _MOST_PEERS),
        "incidents": list(incidents),
        "advice": advice,
        "tuning": Mark("warning", f"{warnings} to mend") if warnings else None,
        "out_of_reach": is_loopback(urlsplit(centre_url(request)).hostname or "") and not about["local"],
    }
    return page(request, "hosts/host.html", catalog, facts=facts, events=events, runs=runs, **shown)


routes: list[URLPattern] = [
    path("calendar", calendar, name="calendar"),
    path("hosts", hosts, name="hosts"),
    path("hosts/<name>", host, name="host"),
]
