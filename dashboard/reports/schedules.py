"""Adding, changing and showing the schedules of mailed reports. The caller opens the transaction."""

import re
from datetime import datetime
from typing import Annotated, Any, cast

import msgspec
from django.db import IntegrityError
from msgspec import Meta, Struct

from alerts.delivery import channels
from alerts.delivery.spec import Email, Text, check_addresses
from alerts.grids.cells import NotFound
from dashboard.reports import mailing
from dashboard.reports.health import is_failing
from dashboard.reports.models import Mailing, Schedule
from dashboard.reports.periods import ROLLING, Unit, holding
from dashboard.reports.question import given, read_question
from dashboard.reports.scope import Scope
from probes.centre.catalog import Catalog
from probes.errors import MeshglassError
from probes.text import unknown

MOST_SCHEDULES = 100

_MAILINGS_SHOWN = 12


class ScheduleSettings(Struct, kw_only=True, forbid_unknown_fields=True):
    name: Text
    report: Text
    options: Annotated[dict[Text, Text | float | None], Meta(max_length=20)] = {}
    every: Unit = "month"
    channel: Text
    to: Annotated[list[Text], Meta(max_length=50)] = []
    enabled: bool = True


def find(name: str, *, to_change: bool = False) -> Schedule:
    known = dict(Schedule.objects.values_list("name", "id"))
    rows = Schedule.objects.select_for_update() if to_change else Schedule.objects.all()
    if (schedule := rows.filter(id=known.get(name, 0)).first()) is None:
        raise NotFound(unknown("schedule", name, known))
    return schedule


def _settings(schedule: Schedule) -> dict[str, Any]:
    stored = {name: getattr(schedule, name) for name in ScheduleSettings.__struct_fields__}
    return stored | {"channel": schedule.channel and schedule.channel.name}


def add(fields: dict[str, Any], catalog: Catalog, now: datetime) -> Schedule:
    if Schedule.objects.count() >= MOST_SCHEDULES:
        raise MeshglassError(f"there are already {MOST_SCHEDULES} schedules, which is the limit")
    return _save(Schedule(), fields, catalog, now)


def change(schedule: Schedule, fields: dict[str, Any], catalog: Catalog, now: datetime) -> None:
    """Whatever was waiting is tried at once, or dropped if the schedule is now off."""
    if fields == {"enabled": False}:  # even one whose channel or site has gone
        schedule.enabled = False
        schedule.save()
    else:
        _save(schedule, _settings(schedule) | fields, catalog, now)
    waiting = schedule.mailings.filter(status=Mailing.Status.WAITING)
    if schedule.enabled:
        waiting.update(due=now)
    else:
        waiting.update(status=Mailing.Status.SKIPPED, finished=now, detail="the schedule was switched off")


def _save(schedule: Schedule, fields: dict[str, Any], catalog: Catalog, now: datetime) -> Schedule:
    try:
        wanted = msgspec.convert({name: value for name, value in fields.items() if value is not None}, ScheduleSettings)
    except msgspec.ValidationError as error:
        raise MeshglassError(f"the schedule's settings are wrong: {error}") from None
    if not re.fullmatch(r"\w[\w.-]{0,63}", wanted.name):
        raise MeshglassError("a schedule's name is 1 to 64 letters, digits, '.', '_' or '-', such as monthly-sla")
    options = given(wanted.options)
    if options.keys() & {"first_day", "last_day"} or not ROLLING.fullmatch(options.get("period", "1d")):
        raise MeshglassError(
            "a mailed report covers the period that has just ended; for a longer one give a period like 90d or 12mo"
        )
    Scope(read_question(wanted.report, options), catalog, now)  # which refuses a mistyped name
    check_addresses(wanted.to)
    try:
        channel = channels.find(wanted.channel)
    except NotFound as error:
        raise MeshglassError(str(error)) from None
    if not isinstance(channel.spec, Email):
        raise MeshglassError(f"{channel.name} is a {channel.kind} channel, and reports need an email channel")
    if schedule.pk is None or not schedule.enabled or schedule.every != wanted.every:
        schedule.next_start = holding(now.date(), wanted.every).start
    for name, value in (msgspec.structs.asdict(wanted) | {"options": options, "channel": channel}).items():
        setattr(schedule, name, value)
    try:
        schedule.save()
    except IntegrityError:
        raise MeshglassError(f"there is already a schedule named {wanted.name}") from None
    return schedule


def mailing_entry(one: Mailing) -> dict[str, Any]:
    shown = {name: getattr(one, name) for name in ("id", "status", "by", "failures", "finished", "detail")}
    days = {"period": str(one.period), "first_day": one.start, "last_day": one.period.last_day}
    return shown | days | {"next_attempt": one.due if one.status == Mailing.Status.WAITING else None}


def describe(schedule: Schedule) -> dict[str, Any]:
    upcoming = holding(schedule.next_start, cast(Unit, schedule.every))
    return _settings(schedule) | {
        "state": "off" if not schedule.enabled else "failing" if is_failing(schedule) else "on",
        "next": mailing.due_at(upcoming) if schedule.enabled else None,
        "mailings": [mailing_entry(one) for one in schedule.mailings.order_by("-id")[:_MAILINGS_SHOWN]],
    }


def describe_all() -> list[dict[str, Any]]:
    return [describe(schedule) for schedule in Schedule.objects.select_related("channel").order_by("name")]
