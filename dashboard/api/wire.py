"""Bodies go through msgspec, which agents share and which is several times quicker than ninja's own path."""

from datetime import UTC, datetime
from typing import TypeVar

import msgspec
from django.http import HttpRequest, HttpResponse

from dashboard.allowance import json_body
from probes.errors import MeshglassError

T = TypeVar("T")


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
