"""The bodies in which data is written."""

import json
from collections import defaultdict
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct

from probes.errors import MeshglassError
from probes.esmond.events import LAST_TIME, Values, checked
from probes.results import MAX_BATCH
from probes.text import decode as decode_text
from probes.text import one_line


class _Point(Struct):
    ts: Annotated[float, Meta(ge=0, le=LAST_TIME)]
    val: Any


class _Value(Struct, rename="kebab"):
    event_type: str
    val: Any = None


class _Bulk(Struct):
    data: Annotated[list[Any], Meta(max_length=MAX_BATCH)]


def decode(body: bytes, most_bytes: int | None = None) -> Any:
    if most_bytes and len(body) > most_bytes:
        raise MeshglassError(f"the body is larger than the limit of {most_bytes:,} bytes")
    try:
        try:
            return msgspec.json.decode(body)
        except msgspec.DecodeError:
            # Python's own encoder writes NaN, and one figure that is not a number must not cost the run.
            return msgspec.json.decode(json.dumps(json.loads(decode_text(body), parse_constant=lambda _: None)))
    except (ValueError, RecursionError) as error:
        raise MeshglassError(f"the body is not JSON: {one_line(str(error))}") from error


def _convert(value: object, shape: Any, what: str) -> Any:
    try:
        return msgspec.convert(value, shape, strict=False)
    except ValueError as error:
        raise MeshglassError(f"not {what}: {one_line(str(error))}") from error


def point(event_type: str, body: object) -> dict[int, Values]:
    one = _convert(body, _Point, "a point")
    if one.val is None:
        raise MeshglassError("not a point: its val is null")
    return {int(one.ts): {event_type: checked(event_type, one.val)}}


def bulk(body: object) -> tuple[dict[int, Values], list[str]]:
    """The sound values by time, and what was wrong with the others."""
    runs: dict[int, Values] = defaultdict(dict)
    problems = []
    for index, datum in enumerate(_convert(body, _Bulk, "bulk data").data):
        try:
            run = _convert(datum, _Point, "a point")
            values = _convert(run.val, Annotated[list[_Value], Meta(max_length=200)], "a list of values")
        except MeshglassError as error:
            problems.append(f"data[{index}]: {error}")
            continue
        for value in values:
            try:
                if value.val is not None:
                    plain = checked(value.event_type, value.val)
                    runs[int(run.ts)].setdefault(value.event_type, plain)
            except MeshglassError as error:
                problems.append(f"data[{index}]: {error}")
    return dict(runs), problems
