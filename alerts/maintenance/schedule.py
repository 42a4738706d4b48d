"""When a window is open: from clock times in a named zone to Unix times. No queries and no clock."""

from collections.abc import Iterator
from datetime import date, datetime, time, timedelta
from typing import Literal
from zoneinfo import ZoneInfo

from dateutil import rrule
from msgspec import Struct
from msgspec.structs import replace

from probes.units import format_seconds

Repeat = Literal["once", "daily", "weekly", "monthly"]
Span = tuple[float, float]  # the start is in it and the end is not

FOREVER = 7.3e9  # in the year 2201
WEEKDAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
ORDINALS = {"first": 1, "second": 2, "third": 3, "fourth": 4, "last": -1}
LAST_DAY = "last day"


class Schedule(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """Stored, so new fields need defaults."""

    zone: str
    start: datetime  # by the zone's clocks; repeats begin on or after its date, at its time of day
    end: datetime | None = None  # by the clocks too, so 22:00 to 06:00 is 7, 8 or 9 hours
    duration_s: int = 0  # elapsed time, if there is no `end`
    # Which of a time that the clocks show twice. Unless told, a window takes in both.
    start_fold: int = 0
    end_fold: int = 1
    repeat: Repeat = "once"
    on: tuple[str, ...] = ()  # "tuesday"; or, of a month, "second tuesday", "15" or "last day"
    last_date: date | None = None  # on which an occurrence may start
    exceptions: tuple[Span, ...] = ()  # occurrences that were given another end; a skipped one ends as it starts

    @property
    def length(self) -> timedelta:
        return self.end - self.start if self.end else timedelta(seconds=self.duration_s)

    def local(self, moment: float) -> datetime:
        return datetime.fromtimestamp(moment, ZoneInfo(self.zone)).replace(tzinfo=None)

    def moment(self, local: datetime, fold: int) -> float:
        earlier, later = (local.replace(tzinfo=ZoneInfo(self.zone), fold=which).timestamp() for which in (0, 1))
        # They are the other way round for a time that the clocks skip. It moves on by the gap, as in RFC 5545.
        return max(earlier, later) if fold else earlier

    def span(self, local: datetime) -> Span:
        """Of the occurrence that starts at this time by the clocks."""
        start = self.moment(local, self.start_fold)
        end = self.moment(local + self.length, self.end_fold) if self.end else start
        return start, end if end > start else start + self.length.total_seconds()

    def _starts(self, after: float, before: float) -> Iterator[datetime]:
        # The rule is begun near the range, so that its age costs nothing.
        first = max(self.start.date(), (self.local(after) - self.length - timedelta(days=2)).date())
        last = min(self.last_date or date.max, self.local(before).date() + timedelta(days=1))
        begin, until = datetime.combine(first, self.start.time()), datetime.combine(last, time.max)
        if self.repeat == "daily":
            return iter(rrule.rrule(rrule.DAILY, begin, until=until))
        if self.repeat == "weekly":
            return iter(rrule.rrule(rrule.WEEKLY, begin, until=until, byweekday=list(map(WEEKDAYS.index, self.on))))
        if by_date(self.on[0]):
            dates = [-1 if day == LAST_DAY else int(day) for day in self.on]
            return iter(rrule.rrule(rrule.MONTHLY, begin, until=until, bymonthday=dates))
        days = [rrule.weekday(WEEKDAYS.index(day), ORDINALS[nth]) for nth, day in map(str.split, self.on)]
        return iter(rrule.rrule(rrule.MONTHLY, begin, until=until, byweekday=days))

    def between(self, after: float, before: float = FOREVER) -> Iterator[Span]:
        """The occurrences that overlap the range, whole and in order. Lazily, for there may be no last one."""
        if self.repeat == "once":
            spans: Iterator[Span] = iter([self.span(self.start)])
        else:
            # An extended occurrence may have started well before the range.
            reach = min([after, *(start for start, end in self.exceptions if end > after)])
            spans = map(self.span, self._starts(reach, before))
        ends = dict(self.exceptions)
        for start, usual_end in spans:
            if start < before and (end := ends.get(start, usual_end)) > max(start, after):
                yield start, end

    def finishes(self, now: float) -> float:
        """When its last occurrence ends, and no earlier than now."""
        if self.repeat != "once" and self.last_date is None:
            return FOREVER
        near_last = self.moment(datetime.combine(self.last_date, time.min), 0) - 70 * 86400 if self.last_date else now
        return max([now, *(end for _, end in (*self.between(near_last), *self.between(now, now + 1)))])

    def ending(self, start: float, end: float, now: float) -> "Schedule":
        """With another end for the occurrence that has this start."""
        if self.repeat == "once":
            local = self.local(end)
            if local <= self.start:  # the clocks went back in between
                return replace(self, end=None, duration_s=round(end - start))
            return replace(self, end=local, end_fold=local.fold, duration_s=0)
        over = now - self.length.total_seconds() - 2 * 86400
        kept = {one: other for one, other in self.exceptions if other > over}
        return replace(self, exceptions=tuple(sorted((kept | {start: end}).items())))

    def __str__(self) -> str:
        start = f"{self.start:%H:%M}" if self.repeat != "once" else f"{self.start:%a %Y-%m-%d %H:%M}"
        if self.end is None:
            times = f"{start} for {format_seconds(self.duration_s)}"
        elif self.length < timedelta(days=1):
            times = f"{start} to {self.end:%H:%M}"
        elif self.repeat == "once":
            times = f"{start} to {self.end:%a %Y-%m-%d %H:%M}"
        else:
            times = f"{start} to {self.end:%H:%M} on day {(self.end.date() - self.start.date()).days + 1}"
        days = ", ".join(map(_day_in_words, self.on))
        rule = {"once": "", "daily": "daily, ", "weekly": f"every {days}, ", "monthly": f"monthly on {days}, "}
        return f"{rule[self.repeat]}{times} ({self.zone})" + (f", until {self.last_date}" if self.last_date else "")


def by_date(day: str) -> bool:
    return day.isdigit() or day == LAST_DAY


def _day_in_words(day: str) -> str:
    if by_date(day):
        return f"the {day}" if day == LAST_DAY else f"day {day}"
    nth, _, weekday = day.rpartition(" ")
    return f"the {nth} {weekday.title()}" if nth else weekday.title()
