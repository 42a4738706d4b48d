"""The directory: searching it, the other sites' that feed it, and publishing ours."""

from datetime import datetime
from typing import Annotated, Any

import msgspec
from django.db import transaction
from django.db.models import Count, F, Q
from django.http import HttpRequest, HttpResponse
from django.utils import timezone
from msgspec import Meta, Struct
from ninja import Router

from alerts.apply import in_force
from dashboard.accounts import access
from dashboard.api.setup import Short, file_of
from dashboard.api.simulated import labelled
from dashboard.api.wire import body_as, reply
from dashboard.directory import own, sources
from dashboard.directory.commands import open_ways
from dashboard.directory.joining import centre_url
from dashboard.directory.listing import read_listing
from dashboard.directory.models import FarHost, Source
from dashboard.directory.offers import by_address, in_mesh, offers_for
from dashboard.directory.search import MOST_ON_THE_MAP, PAGE, Search, find_far_host
from probes.centre.catalog import current_catalog
from probes.errors import MeshglassError
from probes.mesh import model
from probes.mesh.foreign.fetch import shown_name
from probes.mesh.hostreader import MAX_HOSTS
from probes.models import Host
from probes.text import decode, one_line, plural

router = Router(tags=["directory"])

_MOST_A_PAGE = 1000


class NewSource(Struct, forbid_unknown_fields=True):
    url: Annotated[str, Meta(max_length=2000)]
    name: Short | None = None


class Publishing(Struct, forbid_unknown_fields=True):
    """What is left out stays as it is."""

    enabled: bool
    hosts: Annotated[list[Short], Meta(max_length=MAX_HOSTS)] | None = None
    contact: Short | None = None
    hardware: bool | None = None


def _administers(request: HttpRequest) -> bool:
    caller = access.identify(request)
    return caller is not None and "administer" in caller.permissions


def far_summary(host: FarHost, known: dict[str, model.Host], now: datetime) -> dict[str, Any]:
    ours = in_mesh(host.entry, known)
    about = {"id": host.pk, "source": host.source.name, "listed": host.listed, "stale": host.why_stale(now)}
    entry = msgspec.structs.asdict(host.entry) | {"contact": None}
    return entry | about | {"simulated": host.source.simulated, "in_mesh": ours and ours.name}


def far_in_full(request: HttpRequest, host: FarHost) -> dict[str, Any]:
    """Its contact is somebody's personal data, so strangers do not get it."""
    mesh, caller = current_catalog().mesh, access.identify(request)
    answer = far_summary(host, by_address(mesh), timezone.now()) | {"commands": open_ways(host.entry)}
    answer["contact"] = host.entry.contact if caller and "read" in caller.permissions else None
    if _administers(request):
        is_invented = host.source.simulated and not mesh.simulated
        offers = [] if (newest := in_force()) is None or is_invented else offers_for(host.entry, file_of(newest))
        answer |= {"base": newest.id if newest else 0, "offers": offers}
    return answer


def sources_in_full(request: HttpRequest) -> list[dict[str, Any]]:
    """Only administrators see where each is read from, and why that fails."""
    now, private = timezone.now(), ("url", "problem")
    rows = [
        {key: getattr(one, key) for key in ("name", "format", "simulated", "read", "failing_since", "warnings")}
        | {"file": not one.url, "hosts": one.size, "stale": one.is_stale(now)}
        | {"url": shown_name(one.url), "problem": one.problem}
        for one in Source.objects.annotate(size=Count("hosts", filter=Q(hosts__listed=F("read")))).order_by("name")
    ]
    return rows if _administers(request) else [row | dict.fromkeys(private) for row in rows]


def _source(request: HttpRequest, name: str) -> dict[str, Any]:
    return next((row for row in sources_in_full(request) if row["name"] == name), {})


def publishing(request: HttpRequest) -> dict[str, Any]:
    mesh, chosen = current_catalog().mesh, own.publication()
    return {
        "enabled": chosen.enabled,
        "url": centre_url(request) + sources.PUBLISHED_AT,
        "hosts": [name for name in own.publishable(mesh) if name in chosen.hosts],
        "contact": chosen.contact,
        "hardware": chosen.hardware,
    }


@router.get("directory/hosts")
def search_directory(
    request: HttpRequest,
    q: str = "",
    community: str = "",
    service: str = "",
    source: str = "",
    offset: int = 0,
    limit: int = PAGE,
) -> HttpResponse:
    """The mesh's `hosts` that match, and a page of other sites' `far_hosts`."""
    if not 0 <= offset <= 10**6 or not 1 <= limit <= _MOST_A_PAGE:
        raise MeshglassError(f"offset must be from 0 to 1,000,000, and limit from 1 to {_MOST_A_PAGE:,}")
    mesh, now, search = current_catalog().mesh, timezone.now(), Search.of(q, community, service, source)
    agents, known, far = Host.objects.in_bulk(mesh.hosts, field_name="name"), by_address(mesh), search.far_hosts(now)
    entries = (own.entry_of(host, agents[name]) for name, host in mesh.hosts.items())
    answer = {
        "hosts": [msgspec.structs.asdict(entry) for entry in entries if search.finds(entry)],
        "far_hosts": [far_summary(host, known, now) for host in far[offset : offset + limit]],
        "far_total": far.count(),
    }
    return reply(labelled(answer))


@router.get("directory/hosts/{number}")
def get_far_host(request: HttpRequest, number: int) -> HttpResponse:
    """One far host with its `commands`; for an administrator, also the `offers` of tests to add it to."""
    return reply(far_in_full(request, find_far_host(number)))


@router.get("directory/map")
def far_hosts_on_the_map(
    request: HttpRequest, q: str = "", community: str = "", service: str = "", source: str = ""
) -> HttpResponse:
    """The far hosts that match and have a location, each as [id, name, [latitude, longitude], stale, simulated]."""
    placed = Search.of(q, community, service, source).far_hosts(timezone.now()).filter(location__isnull=False)
    rows = placed.values_list("id", "name", "location", "stale", "source__simulated")[:MOST_ON_THE_MAP]
    return reply({"hosts": list(rows), "total": placed.count()})


@router.get("directory/sources")
def list_sources(request: HttpRequest) -> HttpResponse:
    """The other sites' directories, and what came of the last read."""
    return reply({"sources": sources_in_full(request)})


@router.post("directory/sources")
def add_source(request: HttpRequest) -> HttpResponse:
    """Read the directory at {"url"} now and then hourly. If it cannot be read now, it is not added."""
    access.require(request, "administer")
    wanted = body_as(request, NewSource)
    listing = sources.listing_at(url := sources.full_url(wanted.url))
    with transaction.atomic():
        source = sources.add((wanted.name or "").strip() or None, url, listing, timezone.now())
        access.audit(request, "directory.add", source.name, shown_name(url))
    return reply(_source(request, source.name))


@router.put("directory/sources/{name}")
def import_source(request: HttpRequest, name: str) -> HttpResponse:
    """Import the body: lookup-service records, or a saved Meshglass directory. It updates a file of that name."""
    access.require(request, "administer")
    listing = read_listing(decode(request.body), "the file")
    with transaction.atomic():
        source = sources.add(name.strip(), "", listing, timezone.now())
        access.audit(request, "directory.import", source.name, plural(len(listing.entries), "host"))
    return reply(_source(request, source.name))


@router.post("directory/sources/{name}/read")
def read_source(request: HttpRequest, name: str) -> HttpResponse:
    """Read it again now. A failure is in the answer's `problem`, and loses nothing."""
    access.require(request, "administer")
    if not (source := sources.find(name)).url:
        raise MeshglassError(f"{source.name} was imported from a file. Import a newer one under the same name")
    sources.read_again(source, timezone.now())
    return reply(_source(request, source.name))


@router.delete("directory/sources/{name}")
def remove_source(request: HttpRequest, name: str) -> HttpResponse:
    """Forget it and its hosts. Those that were added to the mesh stay there."""
    access.require(request, "administer")
    with transaction.atomic():
        (source := sources.find(name)).delete()
        access.audit(request, "directory.remove", source.name, shown_name(source.url))
    return reply({"removed": source.name})


@router.get("directory/publishing")
def get_publishing(request: HttpRequest) -> HttpResponse:
    """Whether this site publishes its directory, and which hosts."""
    access.require(request, "administer")
    return reply(publishing(request))


@router.put("directory/publishing")
def put_publishing(request: HttpRequest) -> HttpResponse:
    """Publish the named {"hosts"} at /directory.json, to anyone, or stop."""
    access.require(request, "administer")
    wanted, now_in_force = body_as(request, Publishing), publishing(request)
    with transaction.atomic():
        chosen = own.publication()
        chosen.enabled = wanted.enabled
        chosen.hosts = list(dict.fromkeys(now_in_force["hosts"] if wanted.hosts is None else wanted.hosts))
        chosen.contact = chosen.contact if wanted.contact is None else one_line(wanted.contact, 253)
        chosen.hardware = chosen.hardware if wanted.hardware is None else wanted.hardware
        if chosen.enabled or chosen.hosts:
            own.check_choice(current_catalog().mesh, chosen.hosts)
        chosen.save()
        action = "directory.publish" if chosen.enabled else "directory.unpublish"
        access.audit(request, action, plural(len(chosen.hosts), "host"), ", ".join(chosen.hosts))
    return reply(publishing(request))
