"""Bodies go through msgspec, which agents share and which is several times quicker than ninja's own path."""

from datetime import UTC, datetime, timedelta
from typing import TypeVar

import msgspec
from django.http import HttpRequest, HttpResponse
from django.utils.http import content_disposition_header
from django.utils.text import slugify

from dashboard.accounts.allowance import json_body
from probes.errors import MeshglassError
from probes.storage import read
from probes.units import UnitError, parse_seconds

T = TypeVar("T")

_LONGEST_S = 20 * 365 * 86400


def reply(content: object) -> HttpResponse:
    return HttpResponse(msgspec.json.encode(content), "application/json")


def body_as(request: HttpRequest, shape: type[T]) -> T:
    try:
        return msgspec.json.decode(json_body(request), type=shape)
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise MeshglassError(f"the body is not what this route takes: {error}") from error


def time_range(start: datetime, end: datetime) -> tuple[datetime, datetime]:
    """A time with no zone is UTC."""
    start, end = (time if time.tzinfo else time.replace(tzinfo=UTC) for time in (start, end))
    if not 1970 <= min(start.year, end.year) <= max(start.year, end.year) <= 2200:
        raise MeshglassError("start and end must be between the years 1970 and 2200")
    if start >= end:
        raise MeshglassError("start must be before end")
    return start, end


def asked_seconds(name: str, text: str) -> int:
    try:
        seconds = round(parse_seconds(text))
    except UnitError as error:
        raise MeshglassError(f"{name}: {error}") from error
    if not 1 <= seconds <= _LONGEST_S:
        raise MeshglassError(f"{name} must be from 1s to 20y")
    return seconds


def checked_moment(name: str, time: datetime) -> datetime:
    if not read.BEGINNING.year < time.year <= 2200:
        raise MeshglassError(f"{name} must be between the years {read.BEGINNING.year + 1} and 2200")
    return time if time.tzinfo else time.replace(tzinfo=UTC)


def asked_span(length: str, start: datetime | None, end: datetime | None, now: datetime) -> tuple[datetime, datetime]:
    _, end = time_range(read.BEGINNING, end or now)
    return time_range(start or end - timedelta(seconds=asked_seconds("range", length)), end)


def csv_download(name: str, text: str, next_url: str | None = None) -> HttpResponse:
    headers = {"Content-Disposition": content_disposition_header(True, f"{slugify(name) or 'meshglass'}.csv")}
    if next_url:
        headers["Link"] = f'<{next_url}>; rel="next"'
    return HttpResponse(text, "text/csv; charset=utf-8", headers=headers)
