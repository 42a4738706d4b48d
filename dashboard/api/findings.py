"""Findings. docs/diagnosis.md describes the routes."""

from typing import Any, Literal

from django.http import HttpRequest, HttpResponse
from django.utils import timezone
from msgspec.structs import asdict
from ninja import Router

from alerts.findings.models import DiagnosisPass, StoredFinding
from alerts.findings.naming import current_names
from alerts.findings.report import FindingReport, find, report
from dashboard.api.simulated import labelled
from dashboard.api.wire import reply
from dashboard.routers.flows import may_see_flows
from probes.centre.catalog import current_catalog
from probes.errors import MeshglassError

router = Router(tags=["findings"])

_MOST_LISTED, _BRIEF_PAIRS = 1000, 5


def _freshness() -> dict[str, float | None]:
    """No findings means nothing unless something is looking for them."""
    if not (last := DiagnosisPass.objects.first()):
        return {"checked_ago_s": None, "checked_paths": None}
    age_s = max(0, (timezone.now() - last.time).total_seconds())
    return {"checked_ago_s": round(age_s, 1), "checked_paths": last.paths}


def _plain(one: FindingReport, brief: bool = False) -> dict[str, Any]:
    return asdict(one) | {"pairs": one.pairs[:_BRIEF_PAIRS] if brief else one.pairs, "pair_count": len(one.pairs)}


@router.get("findings")
def list_findings(
    request: HttpRequest,
    state: Literal["open", "closed", "all"] = "open",
    before: int | None = None,
    limit: int = 200,
    brief: bool = False,
) -> HttpResponse:
    """Open findings, or those of another `state`, newest first. `brief` lists only the first few pairs of each."""
    if not 1 <= limit <= _MOST_LISTED:
        raise MeshglassError(f"limit must be from 1 to {_MOST_LISTED:,}")
    found = StoredFinding.objects.defer("diagnosed").order_by("-id")
    if state != "all":
        found = found.filter(closed__isnull=state == "open")
    rows = list((found if before is None else found.filter(id__lt=before))[: limit + 1])
    following = None
    if len(rows) > limit:
        query = request.GET.copy()
        query["before"] = str(rows[limit - 1].id)
        following = f"{request.path}?{query.urlencode()}"
    catalog = current_catalog()
    names, with_flows = current_names(catalog.mesh), any(row.talkers for row in rows) and may_see_flows(request)
    listed = {"findings": [_plain(report(row, names, with_flows), brief) for row in rows[:limit]], "next": following}
    return reply(labelled(listed | _freshness(), catalog))


@router.get("findings/{int:number}")
def get_finding(request: HttpRequest, number: int) -> HttpResponse:
    """One finding: where, why, the evidence and the next step."""
    catalog = current_catalog()
    found = report(find(number), current_names(catalog.mesh), may_see_flows(request))
    return reply(labelled(_plain(found) | _freshness(), catalog))
