from datetime import UTC, datetime, timedelta
from itertools import islice
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given
from hypothesis import strategies as st

from alerts.maintenance.wish import Wish, read_schedule
from probes.errors import MeshglassError

NOW = int(datetime(2026, 3, 2, 10, tzinfo=UTC).timestamp())  # a Monday
AMS = "Europe/Amsterdam"  # 02:00 to 03:00 is skipped on 29 March 2026, and comes twice on 25 October


def schedule(**fields):
    return read_schedule(Wish(**{"zone": AMS} | fields), NOW)


def in_utc(spans, most=4):
    moment = lambda at: datetime.fromtimestamp(at, UTC)  # noqa: E731
    return [f"{moment(start):%m-%d %H:%M}-{moment(end):%H:%M}" for start, end in islice(spans, most)]


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({"duration": "2h", "zone": None}, ["03-02 10:00-12:00"]),
        ({"start": "22:00", "end": "04:00"}, ["03-02 21:00-03:00"]),
        ({"start": "9:00", "duration": "1h 30m"}, ["03-03 08:00-09:30"]),
        ({"start": "11:00", "duration": "1h", "zone": "europe/amsterdam"}, ["03-02 10:00-11:00"]),
        ({"start": "2026-03-05T10:00:00.000Z", "end": "2026-03-05T18:00+05:45", "zone": None}, ["03-05 10:00-12:15"]),
        # An end goes by the clocks, and a duration by elapsed time.
        ({"start": "2026-03-28 22:00", "end": "06:00"}, ["03-28 21:00-04:00"]),
        ({"start": "2026-03-28 22:00", "duration": "8h"}, ["03-28 21:00-05:00"]),
        ({"start": "2026-10-24 22:00", "end": "06:00"}, ["10-24 20:00-05:00"]),
        # A time that comes twice: both are taken in, unless an offset says which.
        ({"start": "2026-10-25 02:15", "end": "02:45"}, ["10-25 00:15-01:45"]),
        ({"start": "2026-10-25 02:15+01:00", "duration": "10m"}, ["10-25 01:15-01:25"]),
        ({"start": "2026-10-25 02:45+02:00", "end": "2026-10-25 02:15+01:00"}, ["10-25 00:45-01:15"]),
    ],
)
def test_a_single_window(fields, expected):
    assert in_utc(schedule(**fields).between(NOW)) == expected


@pytest.mark.parametrize(
    ("start", "length", "expected"),
    [
        ("2026-03-28 02:30", {"duration": "1h"}, ["03-28 01:30-02:30", "03-29 01:30-02:30", "03-30 00:30-01:30"]),
        ("2026-03-28 02:00", {"end": "03:00"}, ["03-28 01:00-02:00", "03-29 01:00-02:00", "03-30 00:00-01:00"]),
        ("2026-03-29 02:30", {"end": "03:00"}, ["03-29 01:30-02:00", "03-30 00:30-01:00", "03-31 00:30-01:00"]),
        ("2026-03-28 01:00", {"end": "02:30"}, ["03-28 00:00-01:30", "03-29 00:00-01:30", "03-29 23:00-00:30"]),
        ("2026-10-24 02:30", {"duration": "10m"}, ["10-24 00:30-00:40", "10-25 00:30-00:40", "10-26 01:30-01:40"]),
        ("2026-10-23 22:00", {"end": "06:00"}, ["10-23 20:00-04:00", "10-24 20:00-05:00", "10-25 21:00-05:00"]),
    ],
)
def test_a_daily_window_opens_once_on_the_night_that_the_clocks_change(start, length, expected):
    assert in_utc(schedule(start=start, repeat="daily", **length).between(NOW), 3) == expected


@pytest.mark.parametrize(
    ("repeat", "on", "last_date", "days"),
    [
        ("daily", None, "2026-03-04", "03-02 03-03 03-04"),
        ("weekly", None, None, "03-02 03-09 03-16 03-23"),
        ("Weekly", ["Thu, tues"], None, "03-03 03-05 03-10 03-12"),
        ("weekly", ["weekends"], "2026-03-14", "03-07 03-08 03-14"),
        ("monthly", None, None, "03-02 04-02 05-02 06-02"),
        ("monthly", ["second Tuesday"], None, "03-10 04-14 05-12 06-09"),
        ("monthly", ["1st mon", "the last friday"], None, "03-02 03-27 04-06 04-24"),
        ("monthly", ["31"], None, "03-31 05-31 07-31 08-31"),
        ("monthly", ["15th", "last day"], None, "03-15 03-31 04-15 04-30"),
    ],
)
def test_repeats(repeat, on, last_date, days):
    spans = schedule(start="20:00", duration="1h", repeat=repeat, on=on, last_date=last_date).between(NOW)

    assert [span[:5] for span in in_utc(spans)] == days.split()


@given(
    zone=st.sampled_from([AMS, "America/Santiago", "Australia/Lord_Howe", "Pacific/Kiritimati", "Pacific/Pago_Pago"]),
    minute=st.integers(0, 1439),
    hours=st.integers(1, 24),
    day=st.integers(2, 20_000),
)
def test_a_daily_window_is_found_from_any_moment_in_it_however_old(zone, minute, hours, day):
    daily = schedule(start=f"{minute // 60}:{minute % 60:02}", duration=f"{hours}h", zone=zone, repeat="daily")
    start = (daily.start + timedelta(days=day)).replace(tzinfo=ZoneInfo(zone)).timestamp()
    end = start + hours * 3600

    found = [(start, end) in daily.between(at, at + 1) for at in (start - 1, start, end - 1, end)]

    assert found == [False, True, True, False]


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"duration": None}, "say how long"),
        ({"end": "23:00"}, "not both"),
        ({"duration": "2"}, "needs a unit"),
        ({"duration": "0s"}, "from 1s to 366d"),
        ({"duration": "1e99y"}, "from 1s to 366d"),
        ({"start": "22:00", "zone": None}, "name the time zone"),
        ({"repeat": "daily", "zone": None}, "name the time zone"),
        ({"zone": "Amsterdam"}, "Did you mean 'Europe/Amsterdam'"),
        ({"zone": "America/Chicgo"}, "Did you mean 'America/Chicago'"),
        ({"zone": "CEST"}, "Write a name like"),
        ({"zone": "../zone.tab\0"}, "unknown time zone"),
        ({"start": "25:00"}, "is not a time"),
        ({"start": "2026-03-05"}, "is not a time"),
        ({"start": "2026-02-30 10:00"}, "is not a time"),
        ({"start": "9999-12-31 23:59-23:00"}, "within ten years"),
        ({"start": "2026-03-01 10:00"}, "still to come"),
        ({"start": "2026-03-29 02:30"}, "skip 02:30 on 2026-03-29"),
        ({"duration": None, "end": "2026-03-01 10:00"}, "must be after the start"),
        ({"duration": None, "end": "2028-03-01 10:00"}, "at most 366 days"),
        ({"repeat": "dayly"}, "Did you mean 'daily'"),
        ({"repeat": "daily", "duration": "25h"}, "at most 1 d"),
        ({"repeat": "weekly", "on": ["sun", "tue"], "duration": "3d"}, "at most 2 d"),
        ({"repeat": "weekly", "on": ["teusday"]}, "Did you mean 'tuesday'"),
        ({"repeat": "monthly", "on": ["32"]}, "not a day of the month"),
        ({"repeat": "monthly", "on": ["1", "last friday"]}, "by dates or by weekdays"),
        ({"repeat": "monthly", "on": ["20"], "last_date": "2026-03-19"}, "still to come"),
        ({"repeat": "daily", "last_date": "9999-12-31"}, "twenty years"),
        ({"repeat": "daily", "last_date": "soon"}, "is not a date"),
        ({"on": ["monday"]}, "weekly or monthly"),
        ({"last_date": "2026-04-01"}, "only a window that repeats"),
    ],
)
def test_a_schedule_that_makes_no_sense_is_refused(fields, message):
    with pytest.raises(MeshglassError, match=message):
        schedule(**{"duration": "1h"} | fields)
