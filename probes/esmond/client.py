"""Reading an esmond archive. Only the URL that was given is called: none that the archive's answers hold."""

import heapq
from collections.abc import Iterator
from datetime import datetime
from itertools import groupby
from math import ceil
from typing import Any, TypeVar
from urllib.parse import urlencode, urlsplit

import msgspec
from msgspec import Struct

from probes.errors import MeshglassError
from probes.esmond.arrivals import arrival, useful
from probes.esmond.events import BASE_PATH, Time
from probes.esmond.metadata import Metadata, listed
from probes.mesh.foreign.fetch import fetch, is_url, shown_name
from probes.pscheduler.arrival import Arrival
from probes.text import one_line

MAX_PAGE_BYTES = 32_000_000
_PAGE_SIZES = (1000, 100, 10)  # a page that fails may have been too large or too slow
_MOST_METADATA = 1_000_000

T = TypeVar("T")


class _Point(Struct):
    ts: Time
    val: Any = None


class Archive:
    def __init__(self, url: str) -> None:
        """The archive's URL, or just its server's. A user name and password in it are sent as HTTP Basic."""
        try:
            parts = urlsplit(url)
        except ValueError:
            parts = urlsplit("")
        if not is_url(url) or not parts.hostname or parts.query or parts.fragment:
            raise MeshglassError(f"'{one_line(shown_name(url))}' is not a URL like https://ma.example.net{BASE_PATH}")
        self._url = f"{parts.scheme}://{parts.netloc}{parts.path.rstrip('/') or BASE_PATH}"
        self.name = shown_name(self._url)

    def metadata(self, filters: dict[str, str] | None = None) -> Iterator[Metadata]:
        """Each object once. `filters` are esmond's own, such as {"event-type": "throughput"}."""
        seen: set[str] = set()
        offset = 0
        while page := self._page("", (filters or {}) | {"offset": str(offset)}, dict[str, Any]):
            new = {one.key: one for one in map(listed, page) if one.key not in seen}
            if not new:
                raise MeshglassError(f"{self.name} gave the same page of metadata twice")
            seen.update(new)
            offset += len(page)
            if offset > _MOST_METADATA:
                raise MeshglassError(f"{self.name} lists more than the limit of {_MOST_METADATA:,} tests")
            yield from new.values()
            total = page[0].get("metadata-count-total")
            if isinstance(total, int) and offset >= total:
                return

    def arrivals(self, metadata: Metadata, start: datetime, end: datetime) -> Iterator[Arrival]:
        """From `start` up to but not including `end`, oldest first. One page of each event type is held at a time.

        A type of test that Meshglass has no kind for gives none; `arrivals.kind_of` tells beforehand.
        """
        first, last = max(0, ceil(start.timestamp())), ceil(end.timestamp()) - 1
        # A raw test's failures are in no event type that it declares, so esmond has dropped them.
        streams = [
            self._points(metadata.key, name, first, last) for name in useful(metadata) if name in metadata.event_types
        ]
        for time, points in groupby(heapq.merge(*streams, key=lambda point: point[0]), lambda point: point[0]):
            yield arrival(metadata, time, {name: value for _, name, value in points})

    def _points(self, key: str, event_type: str, first: int, last: int) -> Iterator[tuple[int, str, Any]]:
        # Only an empty page is the end, because a server may give fewer points than were asked for.
        while first <= last:
            page = self._page(f"{key}/{event_type}/base", {"time-start": str(first), "time-end": str(last)}, _Point)
            if not page:
                return
            if not all(first <= point.ts <= last for point in page):
                raise MeshglassError(f"{self.name} gave points of {event_type} outside the times asked for")
            page.sort(key=lambda point: point.ts)
            first = page[-1].ts + 1
            yield from ((point.ts, event_type, point.val) for point in page if point.val is not None)

    def _page(self, path: str, query: dict[str, str], item: type[T]) -> list[T]:
        for limit in _PAGE_SIZES:
            try:
                text = fetch(
                    f"{self._url}/{path}?{urlencode(query | {'format': 'json', 'limit': limit})}", MAX_PAGE_BYTES
                )
                break
            except MeshglassError:
                if limit == _PAGE_SIZES[-1]:
                    raise
        try:
            return msgspec.json.decode(text, type=list[item], strict=False)  # type: ignore[valid-type]
        except (ValueError, RecursionError) as error:
            raise MeshglassError(f"{self.name} does not answer as esmond does: {one_line(str(error))}") from error
