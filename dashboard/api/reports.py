"""Reports, and the schedules by which they are mailed. docs/reports.md describes them."""

from typing import Any, Literal

from django.db import transaction
from django.http import HttpRequest, HttpResponse
from django.utils import timezone
from ninja import Router

from alerts.grids.cells import NotFound
from dashboard.accounts import access
from dashboard.api.wire import body_as, csv_download, reply
from dashboard.reports import mailing, schedules
from dashboard.reports.build import build
from dashboard.reports.models import Mailing
from dashboard.reports.question import KINDS, OPTIONS, Question, read_question
from probes.centre.catalog import current_catalog
from probes.text import unknown

router = Router(tags=["reports"])

_PARAMETERS = [
    {"in": "query", "name": name, "required": False, "description": about, "schema": {"type": "string"}}
    for name, about in OPTIONS.items()
]


def question_in(request: HttpRequest, report: str) -> Question:
    if report not in KINDS:
        raise NotFound(unknown("report", report, KINDS))
    return read_question(report, {name: value for name, value in request.GET.items() if name != "format"})


@router.get("reports")
def list_reports(request: HttpRequest) -> HttpResponse:
    """Each report, with the options that it takes and their defaults."""
    return reply({"reports": [{"report": name, "about": x.about, "options": x.defaults} for name, x in KINDS.items()]})


@router.get("reports/{report}", openapi_extra={"parameters": _PARAMETERS})
def get_report(request: HttpRequest, report: str, format: Literal["json", "csv", "text"] = "json") -> HttpResponse:
    made = build(question_in(request, report), current_catalog(), timezone.now())
    if format == "json":
        return reply(made.as_json())
    if format == "text":
        return HttpResponse(made.as_text(), "text/plain; charset=utf-8")
    return csv_download(made.file_name.removesuffix(".csv"), made.as_csv())


@router.get("report-schedules")
def list_schedules(request: HttpRequest) -> HttpResponse:
    """Each with its newest mailings."""
    access.require(request, "operate")
    return reply({"schedules": schedules.describe_all()})


@router.post("report-schedules")
def add_schedule(request: HttpRequest) -> HttpResponse:
    """Its first mail follows the period that is now in progress."""
    access.require(request, "administer")
    with transaction.atomic():
        schedule = schedules.add(body_as(request, dict[str, Any]), current_catalog(), timezone.now())
        access.audit(request, "schedule.add", schedule.name, f"{schedule.report}, every {schedule.every}")
    return reply(schedules.describe(schedule))


@router.patch("report-schedules/{name}")
def change_schedule(request: HttpRequest, name: str) -> HttpResponse:
    """Change the settings given, and keep the others. `options` is replaced whole."""
    access.require(request, "administer")
    with transaction.atomic():
        schedule, fields = schedules.find(name, to_change=True), body_as(request, dict[str, Any])
        schedules.change(schedule, fields, current_catalog(), timezone.now())
        access.audit(request, "schedule.change", name, ", ".join(x for x in fields if fields[x] is not None))
    return reply(schedules.describe(schedule))


@router.delete("report-schedules/{name}")
def remove_schedule(request: HttpRequest, name: str) -> HttpResponse:
    access.require(request, "administer")
    with transaction.atomic():
        schedules.find(name, to_change=True).delete()
        access.audit(request, "schedule.remove", name)
    return reply({"removed": name})


@router.post("report-schedules/{name}/send")
def send_report(request: HttpRequest, name: str) -> HttpResponse:
    """Mail the last whole period's report now. Answers with the mailing, once the mail server has."""
    caller = access.require(request, "operate")
    with transaction.atomic():
        schedule = schedules.find(name, to_change=True)
        access.audit(request, "schedule.send", name)
        return reply(schedules.mailing_entry(mailing.send_now(schedule, caller.name, timezone.now())))


@router.post("report-mailings/{int:number}/retry")
def retry_mailing(request: HttpRequest, number: int) -> HttpResponse:
    """Try now a mailing that is waiting, was given up or was skipped."""
    access.require(request, "operate")
    with transaction.atomic():
        if (chosen := Mailing.objects.select_for_update().filter(pk=number).first()) is None:
            raise NotFound(f"there is no mailing {number}")
        access.audit(request, "schedule.retry", chosen.schedule.name, str(chosen.period))
        mailing.retry(chosen, timezone.now())
    return reply(schedules.mailing_entry(chosen))
