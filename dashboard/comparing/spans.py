"""The two spans of a comparison, from what was asked for."""

from datetime import UTC, datetime, timedelta

from dashboard.comparing.reading import detail_since
from probes.comparing.report import Span
from probes.errors import MeshglassError
from probes.units import UnitError, format_seconds, parse_seconds

_SHORTEST, _LONGEST = timedelta(minutes=1), timedelta(days=366)
_USUAL, _USUAL_IN_DAYS = timedelta(days=1), timedelta(days=14)


def _length(name: str, text: str, least: timedelta = _SHORTEST) -> timedelta:
    try:
        seconds = 0 if text.strip() == "0" else parse_seconds(text)
    except UnitError as error:
        raise MeshglassError(f"{name}: {error}") from error
    if not least.total_seconds() <= seconds <= _LONGEST.total_seconds():
        raise MeshglassError(f"{name} must be from {format_seconds(least.total_seconds())} to {_LONGEST.days} d")
    return timedelta(seconds=round(seconds))


def in_utc(at: datetime) -> datetime:
    if not 1972 <= at.year <= 2199:
        raise MeshglassError("at must be between the years 1972 and 2199")
    return at.astimezone(UTC) if at.tzinfo else at.replace(tzinfo=UTC)


def spans_around(
    at: datetime, now: datetime, span: str = "", before: str = "", after: str = "", gap: str = ""
) -> tuple[Span, Span]:
    """The later side ends by now, and unless `before` is given the earlier one is cut to match."""
    left_out = _length("gap", gap, timedelta()) if gap else timedelta()
    room = timedelta(seconds=int((now - at - left_out).total_seconds()))
    if room < _SHORTEST:
        raise MeshglassError(f"the moment{' and its gap' * bool(left_out)} must be at least a minute in the past")
    usual = _USUAL_IN_DAYS if detail_since(at - left_out - _USUAL, now) == "days" else _USUAL
    each = _length("span", span) if span else usual
    later = min(_length("after", after) if after else each, room)
    earlier = _length("before", before) if before else each if after and span else later
    return Span(at - left_out - earlier, at - left_out), Span(at + left_out, at + left_out + later)
