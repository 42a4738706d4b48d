"""Names of hops and links. docs/names.md describes the routes."""

from django.db import transaction
from django.http import HttpRequest, HttpResponse
from msgspec import Struct
from ninja import Router

from alerts.diagnosis.names import MOST_NAMES, Entry, Given
from alerts.findings.naming import given_names, host_names, set_names
from dashboard.accounts import access
from dashboard.api.wire import body_as, reply
from probes.centre.catalog import current_catalog
from probes.errors import MeshglassError
from probes.text import plural

router = Router(tags=["findings"])


class Naming(Struct, forbid_unknown_fields=True):
    names: list[Entry]


def _checked(entries: list[Entry]) -> list[Given]:
    if len(entries) > MOST_NAMES:
        raise MeshglassError(f"that is {len(entries):,} names, and the limit is {MOST_NAMES:,}")
    given = []
    for number, entry in enumerate(entries, 1):
        try:
            given.append(Given.of(entry))
        except MeshglassError as error:
            raise MeshglassError(f"name {number}: {error}" if len(entries) > 1 else str(error)) from None
    return given


@router.get("names")
def list_names(request: HttpRequest) -> HttpResponse:
    """What people call hops, as {"address", "name"}, and links, as {"from", "to", "name"}."""
    return reply({"names": [one.entry for one in given_names()]})


@router.put("names")
def put_names(request: HttpRequest) -> HttpResponse:
    """Set the {"names"} given, all or none, and leave the others. An empty name removes."""
    access.require(request, "operate")
    wanted = _checked(body_as(request, Naming).names)
    with transaction.atomic():
        if changes := set_names(wanted):
            target = changes[0].place if len(changes) == 1 else plural(len(changes), "name")
            access.audit(request, "names.set", target, "; ".join(f"{x.place}: {x.name or 'removed'}" for x in changes))
    hosts = host_names(current_catalog().mesh)
    warnings = [
        f"{one.start} is the host {hosts[one.start]}, and goes by that name while it is in the mesh"
        for one in wanted
        if not one.end and one.start in hosts and one.name not in ("", hosts[one.start])
    ]
    return reply({"names": [one.entry for one in given_names()], "changed": len(changes), "warnings": warnings})
