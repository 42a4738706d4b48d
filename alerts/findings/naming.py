"""The names that people gave to hops and links."""

from collections.abc import Iterable

from django.db import transaction

from alerts.diagnosis.names import MOST_NAMES, Given, Names, canonical
from alerts.findings.models import Name
from alerts.routers.wiring import wiring_of
from probes.errors import MeshglassError
from probes.mesh.model import Mesh


def given_names() -> list[Given]:
    """Hops first."""
    return sorted(map(Given._make, Name.objects.values_list(*Given._fields)), key=lambda one: (bool(one.end), one))


def host_names(mesh: Mesh) -> dict[str, str]:
    return {canonical(address): host.name for host in mesh.hosts.values() for address in host.addresses}


def current_names(mesh: Mesh) -> Names:
    """A host's addresses go by the host's name, and a polled router's by its own unless they were given one."""
    given = Names.of(given_names())
    return Names({**wiring_of(mesh).router_names, **given.hops, **host_names(mesh)}, given.links)


@transaction.atomic
def set_names(wanted: Iterable[Given]) -> list[Given]:
    """All or none. An empty name removes. Returns those that changed something."""
    stored = {(row.start, row.end): row for row in Name.objects.all()}
    changes = [
        one
        for place, one in {one[:2]: one for one in wanted}.items()
        if one.name != (stored[place].name if place in stored else "")
    ]
    Name.objects.filter(id__in=[stored[one[:2]].id for one in changes if not one.name]).delete()
    rows = [Name(**one._asdict()) for one in sorted(changes) if one.name]
    Name.objects.bulk_create(rows, 2000, update_conflicts=True, unique_fields=["start", "end"], update_fields=["name"])
    if rows and (count := Name.objects.count()) > MOST_NAMES:
        raise MeshglassError(f"that would make {count:,} names, and the limit is {MOST_NAMES:,}")
    return changes
