"""Runs of whole days, in UTC. No queries and no clock."""

import re
from datetime import UTC, date, datetime, time, timedelta
from typing import Literal, NamedTuple, get_args

from dateutil.relativedelta import relativedelta

from probes.errors import MeshglassError
from probes.text import one_line

Unit = Literal["day", "week", "month", "quarter", "year"]

DAY = timedelta(days=1)
MOST_YEARS = 30
ROLLING = re.compile(r"([1-9][0-9]{0,4})(d|mo|y)")

_MONTHS: dict[Unit, int] = {"month": 1, "quarter": 3, "year": 12}
_FORMS = "30d, 12mo, 5y, 2026, 2026-Q1, 2026-03, 2026-03-02, this-month or last-month"


def midnight(day: date) -> datetime:
    return datetime.combine(day, time.min, UTC)


class Period(NamedTuple):
    start: date
    end: date  # the first day after it

    @property
    def last_day(self) -> date:
        return self.end - DAY

    @property
    def days(self) -> int:
        return (self.end - self.start).days

    def previous(self) -> "Period":
        """As many whole months before whole months, and otherwise as many days."""
        length = relativedelta(self.end, self.start) if self.start.day == self.end.day == 1 else self.end - self.start
        return Period(self.start - length, self.start)

    def so_far(self, today: date) -> "Period":
        return Period(self.start, min(self.end, today + DAY))

    def cut(self, unit: Unit) -> list["Period"]:
        """The first and last pieces may be short."""
        pieces, day = [], self.start
        while day < self.end:
            pieces.append(Period(day, day := min(self.end, holding(day, unit).end)))
        return pieces

    def __str__(self) -> str:
        start, last = self.start, self.last_day
        if self == holding(start, "year"):
            return f"{start:%Y}"
        if self == holding(start, "month"):
            return f"{start:%B %Y}"
        return f"{start.day} {start:%b %Y}" + (f" to {last.day} {last:%b %Y}" if last != start else "")


def holding(day: date, unit: Unit) -> Period:
    """A week begins on Monday."""
    if unit == "day":
        return Period(day, day + DAY)
    if unit == "week":
        return Period(monday := day - day.weekday() * DAY, monday + 7 * DAY)
    start = day.replace(month=day.month - (day.month - 1) % _MONTHS[unit], day=1)
    return Period(start, start + relativedelta(months=_MONTHS[unit]))


def last_whole(unit: Unit, today: date) -> Period:
    return holding(holding(today, unit).start - DAY, unit)


def _named(text: str, today: date) -> Period:
    if rolling := ROLLING.fullmatch(text):
        count = int(rolling[1])
        if count > MOST_YEARS * {"d": 366, "mo": 12, "y": 1}[rolling[2]]:
            raise MeshglassError(f"a period may be {MOST_YEARS} years at most")
        if rolling[2] == "d":
            return Period(today - (count - 1) * DAY, today + DAY)
        end = holding(today, "month").end
        return Period(end - relativedelta(months=count * (12 if rolling[2] == "y" else 1)), end)
    units: dict[str, Unit] = {unit: unit for unit in get_args(Unit)}
    which, _, word = {"today": "this-day", "yesterday": "last-day"}.get(text, text).partition("-")
    if which in ("this", "last") and word in units:
        return holding(today, units[word]) if which == "this" else last_whole(units[word], today)
    if quarter := re.fullmatch(r"([0-9]{4})-q([1-4])", text):
        return holding(date(int(quarter[1]), 3 * int(quarter[2]), 1), "quarter")
    if re.fullmatch(r"[0-9]{4}(-[0-9]{2})?", text):
        return holding(date(int(text[:4]), int(text[5:] or 1), 1), "month" if text[5:] else "year")
    return holding(date.fromisoformat(text), "day")


def _day(text: str, name: str) -> date:
    try:
        return date.fromisoformat(text)
    except ValueError:
        raise MeshglassError(f"{name} must be a date like 2026-03-02, not '{one_line(text, 40)}'") from None


def read_period(text: str, first_day: str, last_day: str, today: date) -> Period:
    """Dates, if given, take the place of the text. The period may reach past today."""
    try:
        if last_day and not first_day:
            raise MeshglassError("last_day needs first_day")
        if first_day:
            period = Period(_day(first_day, "first_day"), (_day(last_day, "last_day") if last_day else today) + DAY)
        else:
            period = _named(text.lower(), today)
    except (ValueError, OverflowError):
        raise MeshglassError(f"'{one_line(last_day or text, 40)}' is not a period. Write it like {_FORMS}") from None
    if period.start > today:
        raise MeshglassError("that period has not begun")
    if period.days < 1:
        raise MeshglassError("last_day is before first_day")
    if period.start.year < 1970 or period.days > MOST_YEARS * 366:
        raise MeshglassError(f"a period may be {MOST_YEARS} years at most, from 1970 on")
    return period
