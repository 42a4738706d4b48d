"""Reading what the diagnosis has found. A finding leaves the database only when it has changed."""

from collections.abc import Collection
from datetime import datetime, timedelta

from alerts.findings.life import REMOVED, USUAL
from alerts.findings.models import DiagnosisPass, StoredFinding
from alerts.findings.naming import current_names
from alerts.incidents.leads import Diagnoses, Lead
from alerts.incidents.models import Incident
from alerts.incidents.troubles import Shape
from alerts.maintenance.active import read_cover
from probes.centre.catalog import Catalog

_LATELY = timedelta(minutes=15)
_MOST_MERGES = 20

_kept: dict[tuple[Shape, int, datetime, datetime], Lead] = {}


def read_diagnoses(catalog: Catalog, shape: Shape, followed: Collection[int], now: datetime) -> Diagnoses:
    """`followed` are the findings of open incidents."""
    # The pass first, so that the findings are at least as new as it says.
    passed = DiagnosisPass.objects.values_list("time", flat=True).first()
    found = Diagnoses(passed.timestamp() if passed else None, _leads(shape, now))
    closed = set(followed) - {lead.id for lead in found.leads}
    notes = dict(StoredFinding.objects.filter(id__in=closed).values_list("id", "shown__against"))
    found.unmended = {number for number, against in notes.items() if USUAL in against}
    found.unmeasured = {number for number, against in notes.items() if REMOVED in against}
    found.unmeasured.update(lead.id for lead in found.leads if not lead.pairs)
    if not found.leads:
        return found
    found.names, found.heirs = current_names(catalog.mesh), _heirs(closed)
    ended = Incident.objects.filter(state=Incident.State.RESOLVED, closed__gt=now - _LATELY)
    found.just_resolved = {number for numbers in ended.values_list("findings", flat=True) for number in numbers}
    cover = read_cover(now.timestamp())
    for lead in found.leads if cover.windows else ():
        masks = ((cover.mask(catalog.mesh.grids[grid]), routes) for grid, routes in lead.watched.items())
        if lead.watched and all(catalog.by_name[route].id in mask for mask, routes in masks for route in routes):
            found.muted.add(lead.id)
    return found


def _leads(shape: Shape, now: datetime) -> list[Lead]:
    global _kept
    current = StoredFinding.objects.open().filter(opened__lte=now).order_by("id")
    stamps = [(shape, *stamp) for stamp in current.values_list("id", "opened", "changed")]
    leads = {stamp: _kept[stamp] for stamp in stamps if stamp in _kept}
    if changed := {stamp[1]: stamp for stamp in stamps if stamp not in leads}:
        for stored in current.filter(id__in=changed).only("opened", "shown"):
            finding = stored.finding
            since = min(finding.since or stored.opened, stored.opened)
            leads[changed[stored.id]] = Lead(stored.id, finding, since.timestamp(), shape)
    _kept = leads
    return [leads[stamp] for stamp in stamps if stamp in leads]


def _heirs(closed: set[int]) -> dict[int, int]:
    heirs = {number: number for number in closed}
    for _ in range(_MOST_MERGES):
        merged = StoredFinding.objects.filter(id__in=heirs.values(), merged_into__isnull=False)
        if not (into := dict(merged.values_list("id", "merged_into"))):
            break
        heirs = {number: into.get(heir, heir) for number, heir in heirs.items()}
    return heirs
