"""A window as people ask for it, checked against the mesh and the calendar."""

import re
import unicodedata
from collections.abc import Collection, Iterable
from contextlib import suppress
from datetime import date, datetime, time, timedelta
from functools import cache
from typing import Annotated, cast, get_args
from zoneinfo import ZoneInfo, available_timezones

from msgspec import Meta, Struct
from msgspec.structs import replace

from alerts.maintenance.schedule import LAST_DAY, ORDINALS, WEEKDAYS, Repeat, Schedule, by_date
from alerts.maintenance.selection import Selection
from probes.centre.catalog import Catalog
from probes.errors import MeshglassError
from probes.text import unknown
from probes.units import UnitError, format_seconds, parse_seconds

MOST_NAMES = 1000
LONGEST_REASON = 500
LONGEST = timedelta(days=366)
_FARTHEST = timedelta(days=3653)
_LONGEST_MONTHLY = timedelta(days=28)

_Text = Annotated[str, Meta(max_length=200)]
_Names = Annotated[list[_Text], Meta(max_length=MOST_NAMES)]
_CLOCK = r"([01]?[0-9]|2[0-3]):([0-5][0-9])(?::([0-5][0-9]))?"
_WEEKDAY_SPELLINGS = {day[:length]: day for day in WEEKDAYS for length in range(3, 10)}
_ORDINAL_SPELLINGS = {word: word for word in ORDINALS} | dict(zip(("1st", "2nd", "3rd", "4th"), ORDINALS, strict=False))
_SETS_OF_DAYS = {"weekdays": WEEKDAYS[:5], "weekends": WEEKDAYS[5:]}


class Wish(Struct, frozen=True, forbid_unknown_fields=True):
    """In an edit, what is left out stays as it was."""

    reason: str | None = None
    grids: _Names | None = None
    sites: _Names | None = None
    hosts: _Names | None = None
    pairs: Annotated[list[tuple[_Text, _Text]], Meta(max_length=MOST_NAMES)] | None = None
    one_way: bool | None = None
    whole_mesh: bool | None = None
    start: _Text | None = None
    end: _Text | None = None
    duration: _Text | None = None
    zone: _Text | None = None
    repeat: _Text | None = None
    on: Annotated[list[_Text], Meta(max_length=40)] | None = None
    last_date: _Text | None = None  # empty: none


def read_reason(text: str | None) -> str:
    if len(text or "") > LONGEST_REASON:
        raise MeshglassError(f"the reason is longer than {LONGEST_REASON} characters")
    reason = " ".join((text or "").split())
    if not reason:
        raise MeshglassError("give a reason, such as 'fibre work, ticket 1234'")
    if any(unicodedata.category(character) in ("Cc", "Cs") for character in reason):
        raise MeshglassError("the reason holds a control character")
    return reason


def read_selection(wish: Wish, catalog: Catalog, old: Selection | None = None) -> Selection:
    if wish.whole_mesh and (wish.grids or wish.sites or wish.hosts or wish.pairs):
        raise MeshglassError("ask for the whole mesh or for grids, sites, hosts and pairs, not both")
    if old and (wish.grids, wish.sites, wish.hosts, wish.pairs, wish.one_way, wish.whole_mesh) == (None,) * 6:
        return old
    mesh, kept = catalog.mesh, old if old and not wish.whole_mesh else Selection()
    sites = dict.fromkeys(host.site for host in mesh.hosts.values() if host.site)
    one_way = kept.one_way if wish.one_way is None else wish.one_way
    selection = Selection(
        _names("grid", wish.grids, mesh.grids, kept.grids),
        _names("site", wish.sites, sites, kept.sites),
        _names("host", wish.hosts, mesh.hosts, kept.hosts),
        kept.pairs if wish.pairs is None else _pairs(wish.pairs, mesh.hosts, one_way),
        one_way,
    )
    # An empty list in a script must never silence everything.
    if selection.whole_mesh and not wish.whole_mesh:
        raise MeshglassError("name a grid, site, host or pair, or ask for the whole mesh")
    if not selection.cells(catalog):
        raise MeshglassError(f"that covers no cell: nothing is tested for {selection}")
    return selection


def _names(what: str, given: Iterable[str] | None, known: Collection[str], kept: tuple[str, ...]) -> tuple[str, ...]:
    names = tuple(dict.fromkeys(given or ()))
    for name in names:
        if name not in known:
            raise MeshglassError(unknown(what, name, known))
    return kept if given is None else names


def _pairs(given: list[tuple[str, str]], hosts: Collection[str], one_way: bool) -> tuple[tuple[str, str], ...]:
    pairs: dict[Collection[str], tuple[str, str]] = {}
    for pair in given:
        if len(_names("host", pair, hosts, ())) < 2:
            raise MeshglassError(f"a pair needs two different hosts, not '{pair[0]}' twice")
        pairs.setdefault(pair if one_way else frozenset(pair), pair)
    return tuple(pairs.values())


@cache
def zones() -> dict[str, str]:
    """By their names in lower case."""
    return {name.lower(): name for name in sorted(available_timezones() - {"localtime", "Factory"})}


def _zone(text: str) -> str:
    name = "_".join(text.lower().split())
    if name in zones():
        return zones()[name]
    in_city = [zone for key, zone in zones().items() if key.endswith(f"/{name}")]
    if in_city:
        raise MeshglassError(f"unknown time zone '{text}'. Did you mean '{in_city[0]}'?")
    if "/" in name:
        raise MeshglassError(unknown("time zone", text, zones().values()))
    raise MeshglassError(f"unknown time zone '{text}'. Write a name like Europe/Amsterdam, America/Chicago or UTC.")


def read_duration(name: str, text: str) -> int:
    try:
        seconds = round(parse_seconds(text))
    except UnitError as error:
        raise MeshglassError(f"{name}: {error}") from error
    if not 1 <= seconds <= LONGEST.total_seconds():
        raise MeshglassError(f"{name} must be from 1s to {LONGEST.days}d")
    return seconds


def read_time(name: str, text: str, zone: str | None, after: datetime) -> tuple[datetime, int | None]:
    """A time by the zone's clocks, and its fold if the text settles that. A bare 22:00 is the first after `after`."""
    text, written = text.strip().upper(), None
    if clock := re.fullmatch(_CLOCK, text):
        written = datetime.combine(after.date(), time(int(clock[1]), int(clock[2]), int(clock[3] or 0)))
        written += timedelta(days=written <= after)
    elif re.match(r"[0-9]{4}-[0-9]{2}-[0-9]{2}[T ][0-9]{2}:[0-9]{2}", text) and text.isprintable():
        with suppress(ValueError):
            written = datetime.fromisoformat(text).replace(microsecond=0)
    if written is None:
        raise MeshglassError(f"{name}: '{text.lower()}' is not a time. Write it like 22:00 or 2026-03-02 22:00.")
    if abs(written.replace(tzinfo=None) - after) > _FARTHEST:
        raise MeshglassError(f"{name} must be within ten years")
    if written.tzinfo:
        local = written.astimezone(ZoneInfo(zone or "UTC")).replace(tzinfo=None)
        return local, local.fold
    if zone is None:
        raise MeshglassError(f"name the time zone that {name} is in, such as Europe/Amsterdam or UTC")
    return written, None


def read_schedule(wish: Wish, now: int, old: Schedule | None = None) -> Schedule:
    if old and (wish.start, wish.end, wish.duration, wish.zone, wish.repeat, wish.on, wish.last_date) == (None,) * 7:
        return old
    zone = _zone(wish.zone) if wish.zone is not None else old.zone if old else None
    schedule = _with_repeats(_with_end(_with_start(wish, zone, now, old), wish, zone, now), wish, zone)
    if schedule.repeat == "once":
        for name, local in (("start", schedule.start), ("end", schedule.end)):
            there = local and local.replace(tzinfo=ZoneInfo(schedule.zone))
            if there and schedule.local(there.timestamp()) != local:
                raise MeshglassError(f"{name}: the clocks in {schedule.zone} skip {local:%H:%M on %Y-%m-%d}")
    if old and replace(schedule, last_date=old.last_date, exceptions=old.exceptions) == old:
        schedule = replace(schedule, exceptions=old.exceptions)
    if next(schedule.between(now), None) is None:
        raise MeshglassError(f"no part of that is still to come: {schedule}")
    return schedule


def _with_start(wish: Wish, zone: str | None, now: int, old: Schedule | None) -> Schedule:
    here = datetime.fromtimestamp(now, ZoneInfo(zone or "UTC")).replace(tzinfo=None)
    if old and wish.start is None:
        return replace(old, zone=zone, exceptions=())
    if wish.start is None or wish.start.strip().lower() == "now":
        start, fold = here, cast(int | None, here.fold)
    else:
        start, fold = read_time("start", wish.start, zone, here - timedelta(minutes=1))
    if old is None:
        return Schedule(zone=zone or "UTC", start=start, start_fold=fold or 0)
    # Moving the start keeps the length.
    return replace(old, zone=zone, start=start, start_fold=fold or 0, end=old.end and start + old.length, exceptions=())


def _with_end(schedule: Schedule, wish: Wish, zone: str | None, now: int) -> Schedule:
    if wish.end is not None and wish.duration is not None:
        raise MeshglassError("give an end or a duration, not both")
    if wish.duration is not None:
        return replace(schedule, end=None, end_fold=1, duration_s=read_duration("duration", wish.duration))
    if wish.end is None:
        if not schedule.length:
            raise MeshglassError("say how long it lasts: give a duration such as 2h, or an end")
        return schedule
    under_way = wish.start is None and wish.repeat is None and schedule.repeat == "once"
    after = max(schedule.start, schedule.local(now)) if under_way else schedule.start
    end, fold = read_time("end", wish.end, zone, after)
    if end - schedule.start > LONGEST:
        raise MeshglassError(f"a window may last at most {LONGEST.days} days")
    if end > schedule.start:
        return replace(schedule, end=end, end_fold=1 if fold is None else fold, duration_s=0)
    # The clocks may have gone back in between.
    ends = ((end, fold or 0), (schedule.start, schedule.start_fold))
    last, first = (local.replace(tzinfo=ZoneInfo(schedule.zone), fold=which).timestamp() for local, which in ends)
    if not fold or last <= first:
        raise MeshglassError("the end must be after the start")
    return replace(schedule, end=None, end_fold=1, duration_s=round(last - first))


def _with_repeats(schedule: Schedule, wish: Wish, zone: str | None) -> Schedule:
    repeat = schedule.repeat if wish.repeat is None else wish.repeat.strip().lower()
    if repeat not in get_args(Repeat):
        raise MeshglassError(unknown("repeat", repeat, get_args(Repeat)))
    if wish.on and repeat not in ("weekly", "monthly"):
        raise MeshglassError("days can be named only for a window that repeats weekly or monthly")
    if repeat == "once":
        if wish.last_date:
            raise MeshglassError("only a window that repeats has a last date")
        return replace(schedule, repeat=repeat, on=(), last_date=None)
    if zone is None:
        raise MeshglassError("name the time zone that it repeats in, such as Europe/Amsterdam or UTC")

    given = schedule.on if wish.on is None and repeat == schedule.repeat else wish.on or ()
    days = [" ".join(part.lower().split()).removeprefix("the ") for text in given for part in text.split(",")]
    on: tuple[str, ...] = ()
    longest = timedelta(days=1)
    if repeat == "weekly":
        on = _weekdays(days) or (WEEKDAYS[schedule.start.weekday()],)
        numbers = list(map(WEEKDAYS.index, on))
        longest = timedelta(days=min(b - a for a, b in zip(numbers, [*numbers[1:], numbers[0] + 7], strict=True)))
    elif repeat == "monthly":
        on, longest = _days_of_month(days) or (str(schedule.start.day),), _LONGEST_MONTHLY
    if schedule.length > longest:
        raise MeshglassError(
            f"with that repeat, each occurrence may last at most {format_seconds(longest.total_seconds())}"
        )
    last_date = schedule.last_date if wish.last_date is None else _last_date(wish.last_date.strip(), schedule.start)
    return replace(schedule, repeat=repeat, on=on, last_date=last_date, start_fold=0, end_fold=1)


def _weekdays(texts: list[str]) -> tuple[str, ...]:
    days: set[str] = set()
    for text in texts:
        if text not in _SETS_OF_DAYS and text not in _WEEKDAY_SPELLINGS:
            raise MeshglassError(unknown("day of the week", text, [*WEEKDAYS, *_SETS_OF_DAYS]))
        days.update(_SETS_OF_DAYS.get(text) or [_WEEKDAY_SPELLINGS[text]])
    return tuple(day for day in WEEKDAYS if day in days)


def _days_of_month(texts: list[str]) -> tuple[str, ...]:
    days = tuple(dict.fromkeys(map(_day_of_month, texts)))
    if len(set(map(by_date, days))) > 1:
        raise MeshglassError("a monthly window goes by dates or by weekdays; make one window for each")
    return days


def _day_of_month(text: str) -> str:
    nth, _, day = text.partition(" ")
    if nth in _ORDINAL_SPELLINGS and day in _WEEKDAY_SPELLINGS:
        return f"{_ORDINAL_SPELLINGS[nth]} {_WEEKDAY_SPELLINGS[day]}"
    if (number := re.fullmatch(r"([0-9]{1,2})(st|nd|rd|th)?", text)) and 1 <= int(number[1]) <= 31:
        return str(int(number[1]))
    if text != LAST_DAY:
        raise MeshglassError(f"'{text}' is not a day of the month. Write it like second tuesday, 15 or last day.")
    return text


def _last_date(text: str, start: datetime) -> date | None:
    if not text:
        return None
    try:
        last = date.fromisoformat(text)
    except ValueError:
        raise MeshglassError(f"the last date '{text}' is not a date. Write it like 2026-12-31.") from None
    if not start.date() <= last <= start.date() + 2 * _FARTHEST:
        raise MeshglassError("the last date must be from the day of the start to twenty years after it")
    return last
