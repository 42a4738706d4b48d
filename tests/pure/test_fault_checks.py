"""Each check of the fault harness passes a sound record, and fails one that is doctored."""

from datetime import UTC, datetime, timedelta

import pytest

from benchmarks.faults import checks, schedule
from benchmarks.faults.record import (
    Done,
    Incident,
    Key,
    Notice,
    Produced,
    Record,
    Round,
    Row,
    Sample,
    Span,
    Totals,
    Value,
)
from benchmarks.faults.schedule import Fault

DAY = datetime(2026, 3, 2, tzinfo=UTC)
KEY, VALUE = Key("owamp", "a", "b", DAY + timedelta(hours=10, seconds=5)), Value(True, 50, 1, None)
TOTALS = Totals(1, 0, 50, 1, 0.1, 0.3)
CUT = Done(Fault("cut off", "a"), 90, 120)


def sound():
    return Record(
        every_s={"owamp": 5, "bulk": 20},
        rounds=[Round(0, 200, [Done(Fault("kill web"), 1, 30)], [])],
        produced=[Produced("a", 100, KEY, VALUE)],
        stored=[Row(KEY, VALUE, 0.1, 0.3)],
        hourly=[(KEY._replace(time=DAY + timedelta(hours=10)), TOTALS)],
        daily=[(KEY._replace(time=DAY), TOTALS)],
        transfers=[Span("a", "b", 10.5, 11.6), Span("b", "c", 14.5, 15.6)],
        slots=[Span("a", "b", 10, 14), Span("b", "c", 14, 18)],
        samples=[Sample(114, 114.1, "owamp", [("a", "b")], 2)],
        incidents=[Incident(1, 20, "monitor", "No results", announced=True)],
        notices=[Notice("x", 1, "incident.opened"), Notice("y", 1, "incident.resolved")],
    )


def burst(record):
    record.transfers += [Span("a", "b", at, at + 1.1) for at in (18.5, 22.5)]
    record.slots += [Span("a", "b", at, at + 4) for at in (18, 22)]


DOCTORED = {
    "lost": (checks.stored_once, lambda r: r.produced.append(Produced("a", 1, KEY._replace(dest="c"), VALUE))),
    "taken for a duplicate": (checks.stored_once, lambda r: r.produced.append(Produced("a", 1, KEY, VALUE))),
    "stored twice": (checks.stored_once, lambda r: r.stored.append(r.stored[0])),
    "altered": (checks.stored_once, lambda r: setattr(r.stored[0], "value", VALUE._replace(lost=0))),
    "hour not rolled up": (checks.rollups_equal_raw, lambda r: r.hourly.clear()),
    "day wrong": (checks.rollups_equal_raw, lambda r: setattr(r, "daily", [(r.daily[0][0], TOTALS._replace(lost=0))])),
    "rollup of nothing": (checks.rollups_equal_raw, lambda r: r.stored.clear()),
    "overlap": (checks.no_overlap, lambda r: r.transfers.append(Span("c", "a", 11.5, 12.6))),
    "late": (checks.no_late_burst, lambda r: r.transfers.append(Span("a", "b", 50, 51.1))),
    "burst": (checks.no_late_burst, burst),
    "green too long": (checks.green_is_fresh, lambda r: r.samples.append(Sample(117, 117.1, "owamp", [("a", "b")], 2))),
    "green too soon": (checks.green_is_fresh, lambda r: r.samples.append(Sample(99, 99.1, "owamp", [("a", "b")], 2))),
    "green on a failure": (checks.green_is_fresh, lambda r: setattr(r.produced[0], "value", Value(False, 0, 0, 0))),
    "green on backlog": (checks.green_is_fresh, lambda r: setattr(r.produced[0], "generated", True)),
    "green behind a cut": (checks.green_is_fresh, lambda r: r.rounds[0].faults.append(CUT)),
    "two incidents": (checks.one_incident, lambda r: r.incidents.append(Incident(2, 40, "monitor", "", False))),
    "a host blamed": (checks.one_incident, lambda r: setattr(r.incidents[0], "scope", "host")),
    "sent again": (checks.told_once, lambda r: r.notices.append(r.notices[0])),
    "sent under a new id": (checks.told_once, lambda r: r.notices.append(Notice("z", 1, "incident.opened"))),
    "never sent": (checks.told_once, lambda r: r.notices.clear()),
    "left stale": (checks.recovers, lambda r: r.rounds[0].unwell.append("loss a -> b is stale")),
}


@pytest.mark.parametrize("check", checks.CHECKS)
def test_a_sound_record_passes(check):
    verdict = check(sound())

    assert (verdict.breaches, verdict.examined > 0) == ([], True)
    assert check in {failing for failing, _ in DOCTORED.values()}


@pytest.mark.parametrize(("check", "doctor"), DOCTORED.values(), ids=DOCTORED)
def test_a_doctored_record_fails(check, doctor):
    doctor(record := sound())

    assert check(record).breaches


def test_a_seed_fixes_the_faults_and_a_hundred_hold_every_kind():
    faults = [fault for one in schedule.rounds(1, 100) for fault in one]

    assert schedule.rounds(1, 100) == schedule.rounds(1, 100) != schedule.rounds(2, 100)
    assert (len(faults), {fault.kind for fault in faults}) == (100, set(schedule.KINDS))
