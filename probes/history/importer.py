"""Carrying history to a centre. The centre keeps the bookmarks, and moves them as it stores each batch."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from datetime import UTC, datetime
from pathlib import Path

import msgspec

from probes.client import Centre
from probes.errors import MeshglassError
from probes.esmond.arrivals import kind_of
from probes.esmond.client import Archive
from probes.history.dumps import Closing, Opening, read_item, unwrapped
from probes.history.records import Item, Rollup, SeriesName, Tally
from probes.mesh.foreign.fetch import is_url
from probes.offline.gather import MAX_BAD_IN_A_ROW, name_of, values_in
from probes.pscheduler.arrival import Arrival
from probes.pscheduler.body import OtherTestType
from probes.results import MAX_BATCH, Result
from probes.text import one_line

_BATCH_BYTES = 4_000_000
_MOST_FILE_BYTES = 10**13
_LISTS = {SeriesName: "series", Result: "results", Arrival: "arrivals", Rollup: "rollups"}
_FIRST = datetime(2000, 1, 1, tzinfo=UTC)


def _digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:32]


def _identity(source: str) -> str | None:
    """A file that has changed is another source. A pipe has no identity, and is always read from its start."""
    if is_url(source):
        return _digest(Archive(source).name)
    if source == "-":
        return None
    try:
        status = (path := Path(source)).stat()
    except OSError as error:
        raise MeshglassError(f"cannot read {one_line(source, 1000)}: {error.strerror}") from error
    return _digest(str(path.resolve()), status.st_size, status.st_mtime_ns) if path.is_file() else None


def _time_of(item: Item) -> datetime | None:
    return None if isinstance(item, SeriesName) else item.result.time if isinstance(item, Arrival) else item.time


class Importer:
    def __init__(
        self,
        centre: Centre,
        sources: Sequence[str],
        span: tuple[datetime | None, datetime | None],
        on_progress: Callable[[str], None],
        on_mesh: Callable[[str], None],
    ) -> None:
        self._centre, (self._start, self._end) = centre, span
        self._on_progress, self._on_mesh = on_progress, on_mesh
        self._sources = {source: _identity(source) for source in sources}
        self._route = f"history/imports/{_digest(sorted(map(str, self._sources.values())), span)}"
        self._batch: dict[str, list[msgspec.Raw]] = defaultdict(list)
        self._positions: dict[str, int] = {}
        self._count = self._bytes = 0
        self._place = ""
        self.tally, self.other_types, self.out_of_range = Tally(), Counter[str](), 0
        self.cut_short: list[str] = []
        self.resumed_from: dict[str, int] = centre.call("GET", self._route)["positions"]

    def run(self) -> None:
        for source, identity in self._sources.items():
            try:
                if is_url(source):
                    self._read_archive(Archive(source))
                else:
                    self._read_file(source, identity)
            except MeshglassError:
                self._send()  # what was read before the fault is sound
                raise
        self._send()
        self._centre.call("DELETE", self._route)

    def _read_archive(self, archive: Archive) -> None:
        tests, end = list(archive.metadata()), self._end or datetime.now(UTC)
        for number, metadata in enumerate(tests, 1):
            self._place = f"{archive.name}, test {number:,} of {len(tests):,}"
            self._on_progress(self._place)
            if kind_of(metadata) is None:
                self.other_types[one_line(metadata.test_type or "unknown", 40)] += 1
                continue
            part = _digest(archive.name, metadata.key)
            start = max(self._start or _FIRST, datetime.fromtimestamp(self.resumed_from.get(part, 0), UTC))
            for arrival in archive.arrivals(metadata, start, end):
                self._add(arrival)
                self._reach(part, int((arrival.result.time or start).timestamp()) + 1)

    def _read_file(self, source: str, identity: str | None) -> None:
        name = self._place = name_of(Path(source))
        done, number, bad_in_a_row, is_open = self.resumed_from.get(identity or "", 0), 0, 0, False
        for line, value in values_in(Path(source), _MOST_FILE_BYTES):
            for one in unwrapped(value):
                number += 1
                if 1 < number <= done and not (isinstance(one, dict) and "end_of_export" in one):
                    continue
                self._place = f"{name}, line {line:,}"
                try:
                    item = read_item(one)
                    if isinstance(item, Opening | Closing):
                        is_open = isinstance(item, Opening)
                    elif number > done:
                        self._add(item)
                except OtherTestType as other:
                    self.other_types[other.name] += number > done
                except MeshglassError as error:
                    self.tally.reject(problem := f"{name}:{line}: {error}")
                    if (bad_in_a_row := bad_in_a_row + 1) == MAX_BAD_IN_A_ROW:
                        raise MeshglassError(f"gave up after {bad_in_a_row:,} bad records, at {problem}") from error
                else:
                    bad_in_a_row = 0
                    if isinstance(item, Opening) and item.mesh and number > done:
                        self._on_mesh(item.mesh)
                self._reach(identity, max(number, done))
        self.cut_short += [name] * is_open

    def _add(self, item: Item) -> None:
        time = _time_of(item)
        if time and ((self._start and time < self._start) or (self._end and time >= self._end)):
            self.out_of_range += 1
            return
        try:
            encoded = msgspec.json.encode(item)
        except UnicodeError:
            self.tally.reject(f"{self._place}: it holds text that is not Unicode")
            return
        if len(encoded) > _BATCH_BYTES:
            self.tally.reject(f"{self._place}: it is larger than the limit of {_BATCH_BYTES:,} bytes")
            return
        self._batch[_LISTS[type(item)]].append(msgspec.Raw(encoded))
        self._count, self._bytes = self._count + 1, self._bytes + len(encoded)

    def _reach(self, part: str | None, position: int) -> None:
        if part:
            self._positions[part] = position
        if self._count >= MAX_BATCH or self._bytes >= _BATCH_BYTES or len(self._positions) >= MAX_BATCH:
            self._send()

    def _send(self) -> None:
        body, count = {**self._batch, "positions": self._positions}, self._count
        self._batch, self._positions, self._count, self._bytes = defaultdict(list), {}, 0, 0
        if count:
            self.tally.add(msgspec.convert(self._centre.call("POST", self._route, body, timeout_s=300), Tally))
            self._on_progress(self._place)
