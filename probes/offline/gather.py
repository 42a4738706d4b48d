"""Results gathered from files or pages of the API, with an account of what was left out."""

import codecs
import gzip
import io
import sys
import zlib
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import lru_cache
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace

from probes.addresses import ip_version_of
from probes.errors import MeshglassError
from probes.offline import graphs, sheet
from probes.offline.values import MAX_OBJECT_LENGTH, Unreadable, objects
from probes.pscheduler.body import OtherTestType, is_body, read_body
from probes.results import IpVersion, Result, contradiction
from probes.text import one_line

MAX_FILE_BYTES = 2_000_000_000
MAX_RESULTS = 1_000_000
MAX_BAD_IN_A_ROW = 10_000
_PROBLEMS_NAMED = 5
_family = lru_cache(4096)(ip_version_of)


class _Limited(io.RawIOBase):
    """Counts what is unpacked, since neither a pipe nor gzip says beforehand how much is coming."""

    def __init__(self, stream: io.BufferedIOBase, most_bytes: int) -> None:
        self._stream, self._most, self._left = stream, most_bytes, most_bytes

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        count = self._stream.readinto1(buffer)
        self._left -= count
        if self._left < 0:
            raise _too_large(self._most)
        return count


def _too_large(most_bytes: int) -> MeshglassError:
    return MeshglassError(f"larger than the limit of {most_bytes:,} bytes; split it")


def name_of(path: Path) -> str:
    return "standard input" if str(path) == "-" else one_line(str(path), 1000)


def values_in(path: Path, most_bytes: int) -> Iterator[tuple[int, Any]]:
    """A file's JSON objects or CSV rows, each with its line. It may be gzipped, and `-` is standard input."""
    try:
        if str(path) != "-" and path.stat().st_size > most_bytes:
            raise _too_large(most_bytes)
        with open(0 if str(path) == "-" else path, "rb", closefd=str(path) != "-") as file:
            packed = file.peek(2).startswith(b"\x1f\x8b")
            data = io.BufferedReader(_Limited(gzip.GzipFile(fileobj=file) if packed else file, most_bytes), 1 << 16)
            wide = data.peek(2).startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
            text = io.TextIOWrapper(data, "utf-16" if wide else "utf-8-sig", errors="replace")
            first = text.readline(4096)
            if sheet.is_header(first):
                yield from sheet.rows(text, first)
            else:
                first += "" if first.endswith("\n") else text.readline(MAX_OBJECT_LENGTH)
                yield from objects(text, first)
    except (OSError, EOFError, zlib.error) as error:
        raise MeshglassError(f"cannot read {name_of(path)}: {getattr(error, 'strerror', None) or error}") from error
    except MeshglassError as error:
        raise MeshglassError(f"{name_of(path)}: {error}") from error


@dataclass
class Gathered:
    start: datetime | None = None
    end: datetime | None = None
    on_progress: Callable[[int], None] = lambda count: None

    results: list[Result] = field(default_factory=list)
    simulated: bool = False
    duplicates: int = 0
    out_of_range: int = 0
    skipped: int = 0
    problems: list[str] = field(default_factory=list)  # the first few of those skipped
    other_types: Counter[str] = field(default_factory=Counter)
    _seen: set[int] = field(default_factory=set)
    _last_pages: set[bool] = field(default_factory=set)
    _records: int = 0
    _bad_in_a_row: int = 0

    @property
    def pages_missing(self) -> bool:
        """Pages of the API were read, but not a last one."""
        return self._last_pages == {False}

    def read_file(self, path: Path) -> None:
        """`-` is standard input."""
        name, self._bad_in_a_row = name_of(path), 0
        for line, value in values_in(path, MAX_FILE_BYTES):
            try:
                self.take(value, f"{name}:{line}")
            except MeshglassError as error:
                raise MeshglassError(f"{name}: {error}") from error

    def take(self, value: Any, place: str) -> None:
        """One result, one pScheduler body, one page of results, or the pair page's export."""
        if isinstance(value, dict):
            self.simulated |= value.get("simulated") is True
            if isinstance(value.get("results"), list):
                self._last_pages.add(not value.get("next"))
                for number, one in enumerate(value["results"], 1):
                    self._take_one(one, f"{place}, result {number}")
                return
            if graphs.is_export(value):
                try:
                    for one in graphs.results(value):
                        self._take_one(one, place)
                except (ValueError, OverflowError) as error:
                    self._skip(f"{place}: not the pair page's export: {one_line(str(error))}")
                return
        self._take_one(value, place)

    def _take_one(self, value: Any, place: str) -> None:
        self._records += 1
        if self._records % 1000 == 0:
            self.on_progress(self._records)
        try:
            result = _usable(read_body(value) if is_body(value) else _ours(value))
        except OtherTestType as other:
            self.other_types[other.name] += 1
            return
        except (MeshglassError, ValueError, OverflowError) as error:
            self._skip(f"{place}: {one_line(str(error))}")
            return
        self._bad_in_a_row = 0
        self.simulated |= value.get("simulated") is True
        assert result.time
        if (self.start and result.time < self.start) or (self.end and result.time >= self.end):
            self.out_of_range += 1
        elif (identity := _identity(result, value)) in self._seen:
            self.duplicates += 1
        elif len(self.results) == MAX_RESULTS:
            raise MeshglassError(f"more than the limit of {MAX_RESULTS:,} results; narrow with --start and --end")
        else:
            self._seen.add(identity)
            self.results.append(result)

    def _skip(self, problem: str) -> None:
        self.skipped += 1
        self._bad_in_a_row += 1
        if len(self.problems) < _PROBLEMS_NAMED:
            self.problems.append(problem)
        if self._bad_in_a_row == MAX_BAD_IN_A_ROW:
            raise MeshglassError(f"gave up after {MAX_BAD_IN_A_ROW:,} unusable records in a row, at {problem}")

    def settle_families(self) -> None:
        """A result between names may not say its family. It joins its pair's other results if they agree on one."""
        seen: dict[tuple[str | None, str | None], set[IpVersion]] = defaultdict(set)
        for result in self.results:
            if result.ip_version:
                seen[result.source, result.dest].add(result.ip_version)
        everywhere = set().union(*seen.values())
        for index, result in enumerate(self.results):
            if result.ip_version is None and len(known := seen.get((result.source, result.dest), everywhere)) == 1:
                self.results[index] = replace(result, ip_version=min(known))


def _ours(value: Any) -> Result:
    if isinstance(value, Unreadable):
        raise MeshglassError(value.reason)
    if not isinstance(value, dict) or "outcome" not in value:
        raise MeshglassError("neither a result (it has no `outcome`) nor a pScheduler archiver body")
    return msgspec.convert(value | {"output": None, "command": None}, Result, strict=False)


def _usable(result: Result) -> Result:
    if not (result.source and result.dest and result.time and result.kind):
        missing = [name for name in ("source", "dest", "time", "kind") if not getattr(result, name)]
        raise MeshglassError(f"the result has no {' or '.join(missing)}")
    if problem := contradiction(result, result.kind):
        raise MeshglassError(problem)
    if not 1970 <= result.time.year <= 2200:
        raise MeshglassError("the time is not between the years 1970 and 2200")
    hops = [address for hop in result.hops for address in hop] if isinstance(result.hops, list) else []
    for name in (result.source, result.dest, result.test or "", *hops):
        if len(name) > 2048 or not name.isprintable():
            raise MeshglassError("a name or address is too long, or holds a control character")
    msgspec.json.encode(result)  # refuses lone surrogates, which could not be printed later
    return replace(
        result,
        test=result.test and sys.intern(result.test),
        source=sys.intern(result.source),
        dest=sys.intern(result.dest),
        time=result.time.astimezone(UTC),
        error=result.error and result.error[:500],
        ip_version=result.ip_version or _family(hops[-1] if hops else result.dest),
        histogram=None,
    )


def _identity(result: Result, value: dict[str, Any]) -> int:
    """A series has one result at a time. Without a test's name or a run's id, only the same content is a copy."""
    series = (result.test, result.kind, result.source, result.dest, result.ip_version, result.time)
    if is_body(value) and isinstance(value.get("id"), str):
        return hash((value["id"], series))
    return hash(series if result.test and not is_body(value) else msgspec.json.encode(result))
