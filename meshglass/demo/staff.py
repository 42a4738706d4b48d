"""What people would have added by now: a login, maintenance windows and notes."""

from collections.abc import Sequence
from datetime import UTC, datetime

import msgspec

from alerts.incidents.life import moment
from alerts.maintenance.models import Version, Window
from alerts.maintenance.schedule import Schedule
from alerts.maintenance.selection import Selection
from dashboard.accounts import users
from dashboard.models import Note
from meshglass.demo.incidents import OPERATOR
from meshglass.demo.stack import USER
from meshglass.demo.story import DAY, HOUR, MINUTE, Episode
from probes.centre.catalog import Catalog


def _window(made: float, reason: str, selection: Selection, start: float, end: float) -> None:
    begins = datetime.fromtimestamp(start // MINUTE * MINUTE, UTC).replace(tzinfo=None)
    schedule = Schedule(zone="UTC", start=begins, duration_s=round(end - start))
    Version.objects.create(
        window=Window.objects.create(finishes=moment(schedule.finishes(int(made)))),
        made=moment(made),
        by=OPERATOR,
        action=Version.Action.CREATE,
        reason=reason,
        selection_json=msgspec.to_builtins(selection),
        schedule_json=msgspec.to_builtins(schedule),
    )


def settle_in(catalog: Catalog, told: Sequence[Episode], anchor: float, password: str) -> None:
    users.add(USER, "administrator", password)
    for one in told:
        if one.note:
            when = moment(one.fault.end + 5 * MINUTE)
            Note.objects.create(
                source=one.pair[0], dest=one.pair[1], time=when, text=one.note, by=OPERATOR, written=when
            )
        if one.planned:
            start, end = one.fault.start - 10 * MINUTE, one.fault.end + 130 * MINUTE
            _window(start - DAY, one.planned, Selection(hosts=(str(one.fault.where),)), start, end)
    hour = anchor // HOUR * HOUR
    patched = Selection(pairs=(("ber", "prg"), ("prg", "ber")))
    _window(anchor - 5 * HOUR, "Moving the Berlin to Prague circuit", patched, hour - HOUR, hour + 4 * HOUR)
    _window(anchor - 3 * HOUR, "Border router upgrade", Selection(sites=("Milan",)), hour + 2 * DAY, hour + 50 * HOUR)
