"""Finding incidents, and their cells."""

from datetime import datetime
from typing import Literal

from django.db.models import Exists, F, OuterRef, Q

from alerts.grids.cells import Cell, read_cells
from alerts.incidents.models import Incident, IncidentQuerySet, Member
from probes.centre.catalog import Catalog

Which = Literal["open", "resolved", "merged", "all"]


def in_state(which: Which) -> IncidentQuerySet:
    if which != "all":
        return Incident.objects.filter(state=which)
    # A first guess that was folded into another before anyone was told is no incident of its own.
    return Incident.objects.exclude(state=Incident.State.MERGED, announced__isnull=True)


def overlapping(incidents: IncidentQuerySet, start: datetime, end: datetime) -> IncidentQuerySet:
    return incidents.filter(Q(closed__isnull=True) | Q(closed__gte=start), since__lte=end)


def touching(incidents: IncidentQuerySet, hosts: list[str]) -> IncidentQuerySet:
    """Those that have had a cell, or whose finding has a path, from or to one of the hosts."""
    ends = Q(series__source__in=hosts) | Q(series__dest__in=hosts)
    named = Q(hosts__has_any_keys=hosts) | Q(ends__has_any_keys=hosts)
    return incidents.filter(named | Exists(Member.objects.filter(ends, incident=OuterRef("pk"))))


def members_of(incident: Incident, catalog: Catalog, most: int, now: float) -> list[tuple[Member, Cell | None]]:
    """Those still in it first, each with its cell as it is now."""
    members = list(incident.members.order_by(F("left").desc(nulls_first=True), "joined", "id")[:most])
    staying = {m: grid for m in members if m.left is None and (grid := catalog.mesh.grids.get(m.grid))}
    wanted = [(grid, catalog.series[member.series_id]) for member, grid in staying.items()]
    cells = dict(zip(staying, read_cells(wanted, now), strict=True))
    found = [(member, cells.get(member)) for member in members]
    return sorted(found, key=lambda item: item[1].rank if item[1] else (99, 0))
