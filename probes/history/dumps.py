"""What one JSON object of a dump holds."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import msgspec

from probes.errors import MeshglassError
from probes.history.records import FORMAT, Item, Rollup, SeriesName
from probes.offline.values import Unreadable
from probes.pscheduler.arrival import Arrival, read_arrival
from probes.pscheduler.body import is_body
from probes.results import Result
from probes.text import one_line

_WRAPPED: dict[str, type[Item]] = {"series": SeriesName, "rollup": Rollup, "unmatched": Arrival}


class Opening(NamedTuple):
    """An export's first line."""

    mesh: str | None


class Closing(NamedTuple):
    """Its last, without which it was cut short."""


def unwrapped(value: Any) -> Iterator[Any]:
    """From a page of our API, or from OpenSearch's answer to a search, its hits or its bulk format."""
    if not isinstance(value, dict):
        yield value
    elif isinstance(value.get("results"), list):
        yield from value["results"]
    elif isinstance(hits := value.get("hits"), dict) and isinstance(hits.get("hits"), list):
        yield from (hit.get("_source", hit) if isinstance(hit, dict) else hit for hit in hits["hits"])
    elif value.keys() not in ({"index"}, {"create"}):
        yield value.get("_source", value)


def read_item(value: Any) -> Item | Opening | Closing:
    if isinstance(value, Unreadable):
        raise MeshglassError(value.reason)
    if not isinstance(value, dict):
        raise MeshglassError("not a JSON object")
    try:
        if "outcome" in value:
            return msgspec.convert(value, Result, strict=False)
        if is_body(value):
            if "schedule" not in value and "pscheduler" in value:
                raise MeshglassError("a document that perfSONAR's Logstash has reshaped, and not an archiver body")
            return read_arrival(value)
        if len(value) == 1 and (key := next(iter(value))) in _WRAPPED:
            return msgspec.convert(value[key], _WRAPPED[key])
        if value.get("meshglass_export") == FORMAT:
            return Opening(msgspec.convert(value.get("mesh"), str | None))
    except (ValueError, OverflowError) as error:
        raise MeshglassError(one_line(str(error))) from error
    if "end_of_export" in value:
        return Closing()
    raise MeshglassError("neither a result (it has no `outcome`), a pScheduler archiver body nor a line of an export")
