"""Routers' interfaces and flows. docs/interfaces.md and docs/flows.md describe the routes."""

from datetime import datetime
from typing import Any, Literal

from django.http import HttpRequest, HttpResponse
from django.utils import timezone
from ninja import Query, Router

from alerts.routers import counts
from alerts.routers.flows import MOST_LISTED
from alerts.routers.ingest import ingest_readings
from alerts.routers.status import current_interfaces, find_interface, find_router, last_polls, router_status, statuses
from dashboard.accounts import access
from dashboard.accounts.allowance import sent_body
from dashboard.api.compressed import encode, send
from dashboard.api.simulated import labelled
from dashboard.api.wire import asked_span, checked_moment, csv_download, reply
from dashboard.pair.ends import find_pair
from dashboard.routers import flows
from dashboard.routers.paths import along_routes
from dashboard.spreadsheet import labelled_csv
from probes.centre.catalog import current_catalog

router = Router(tags=["routers"])

Way = Literal["all", "in", "out", "other"]
Table = Literal["senders", "receivers", "conversations", "protocols", "applications", "source_subnets", "dest_subnets"]
_POINT = ["time", "seconds", *(f"{way}_{x}" for x in ("bps", "peak_bps") for way in ("in", "out"))]
_POINT += [f"{way}_{x}" for x in ("bytes", "packets", "errors", "discards") for way in ("in", "out")]


def _as_csv(name: str, columns: list[str], rows: list[dict[str, Any]]) -> HttpResponse:
    lines = ([row[column] for column in columns] for row in rows)
    return csv_download(name, labelled_csv(columns, lines, current_catalog().mesh.simulated))


@router.post("readings")
def post_readings(request: HttpRequest) -> HttpResponse:
    """Store a JSON list of routers' polls and periods of flows, as agents send them. Answers after the commit."""
    caller = access.require(request, "ingest")
    reporter = caller.name if caller.role == "agent" else None
    return reply(ingest_readings(sent_body(request, reporter), timezone.now(), reporter))


@router.get("interfaces")
def list_interfaces(request: HttpRequest, router: str | None = None) -> HttpResponse:
    """The polled routers, and each one's interfaces with their state, load, errors and discards."""
    catalog, polls, now = current_catalog(), last_polls(), timezone.now()
    chosen = catalog.mesh.routers.values() if router is None else [find_router(catalog.mesh, router)]
    polls = {one.name: polls[one.name] for one in chosen if one.name in polls}
    answer = {
        "routers": [router_status(one, polls.get(one.name), now) for one in chosen if one.snmp],
        "interfaces": statuses(current_interfaces(catalog.mesh, polls), catalog.mesh, polls, now),
    }
    return send(request, encode(labelled(answer, catalog)))


@router.get("interfaces/{int:number}")
def get_interface(
    request: HttpRequest,
    number: int,
    range: str = "1h",
    start: datetime | None = None,
    end: datetime | None = None,
    format: Literal["json", "csv"] = "json",
) -> HttpResponse:
    """One interface as it is now, and its history."""
    catalog, interface, now = current_catalog(), find_interface(number), timezone.now()
    start, end = asked_span(range, start, end, now)
    polled = catalog.mesh.routers.get(interface.router)
    history = counts.history(number, polled.every_s if polled else 60, start, end, now)
    if format == "csv":
        return _as_csv(str(interface), _POINT, history["points"])
    answer = {"interface": statuses([interface], catalog.mesh, last_polls(), now)[0], "index": interface.index}
    answer |= {"has_flows": bool(polled and polled.flows), "start": start, "end": end}
    return reply(labelled(answer | history, catalog))


@router.get("pairs/{source}/{dest}/interfaces")
def get_pair_interfaces(
    request: HttpRequest, source: str, dest: str, at: datetime | None = None, join: bool = False
) -> HttpResponse:
    """The polled interfaces along the routes each way, now or at a time."""
    catalog, moment = current_catalog(), at and checked_moment("at", at)
    ways = along_routes(find_pair(catalog, source, dest, join), timezone.now(), moment)
    return reply(labelled({"routes": ways}, catalog))


@router.get("flows")
def list_exporters(request: HttpRequest) -> HttpResponse:
    """The routers whose flows are collected, and whether they are arriving."""
    flows.require_flows(request)
    catalog, now = current_catalog(), timezone.now()
    return reply(labelled({"routers": [flows.exporter(x, now) for x in catalog.mesh.routers.values() if x.flows]}))


@router.get("flows/{name}")
def get_flows(
    request: HttpRequest,
    name: str,
    way: Way = "all",
    by: Table = "applications",
    interface: str | None = Query(None, pattern=r"^(entering|leaving)/[0-9]{1,10}$"),  # type: ignore[type-arg]
    range: str = "1h",
    start: datetime | None = None,
    end: datetime | None = None,
    limit: int = Query(10, ge=1, le=MOST_LISTED),  # type: ignore[type-arg]
    format: Literal["json", "csv"] = "json",
) -> HttpResponse:
    """A router's top talkers, protocols, applications and subnets; those of `by` over time; and its flows' sizes."""
    flows.require_flows(request)
    catalog, now = current_catalog(), timezone.now()
    exporter, span = flows.find_exporter(catalog.mesh, name), asked_span(range, start, end, now)
    answer = flows.summary(exporter, flows.Choice(way, by, interface), *span, now, limit)
    if format == "csv":
        rows = [row | {"table": table} for table, some in answer["tables"].items() for row in some]
        return _as_csv(f"{name} flows", ["table", "key", "bytes", "share"], rows)
    return reply(labelled(answer, catalog))
