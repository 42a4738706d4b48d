"""Tests that confirm a finding. docs/confirming.md describes the routes."""

from django.db import transaction
from django.http import HttpRequest, HttpResponse
from django.utils import timezone
from msgspec.structs import asdict
from ninja import Router

from alerts.diagnosis.trials import words
from alerts.findings.confirm import confirming
from alerts.findings.confirm.report import report_tests
from alerts.findings.naming import current_names
from alerts.findings.report import find
from dashboard.accounts import access
from dashboard.api.simulated import labelled
from dashboard.api.wire import reply
from probes.centre.catalog import current_catalog

router = Router(tags=["findings"])


def _tests(request: HttpRequest, number: int, **more: bool) -> HttpResponse:
    catalog = current_catalog()
    report = report_tests(find(number), catalog.mesh.confirming, current_names(catalog.mesh), timezone.now())
    may = access.visitor(request)["may"]
    return reply(labelled(asdict(report) | {"may_run": isinstance(may, dict) and may["operate"]} | more, catalog))


@router.get("findings/{int:number}/tests")
def get_tests(request: HttpRequest, number: int) -> HttpResponse:
    """The tests that would confirm a finding, with their cost, and the latest that were asked for."""
    return _tests(request, number)


@router.post("findings/{int:number}/tests")
def start_tests(request: HttpRequest, number: int) -> HttpResponse:
    """Run the tests that would confirm a finding. While some are under way, this books nothing."""
    caller = access.require(request, "operate")
    with transaction.atomic():
        if plan := confirming.start(find(number).id, caller.name, timezone.now()):
            access.audit(request, "finding.confirm", f"finding {number}", words.for_audit(plan))
    return _tests(request, number, started=plan is not None)
