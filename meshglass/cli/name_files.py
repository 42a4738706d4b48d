"""Names of hops and links as CSV, as people and spreadsheets save it."""

import csv
import io
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path

from msgspec import UNSET

from alerts.diagnosis.names import MOST_NAMES, Entry, Given
from dashboard.spreadsheet import as_csv, restored
from probes.errors import MeshglassError
from probes.text import decode, one_line, read_text, unpasted

_COLUMNS = ("address", "from", "to", "name")
_LARGEST_BYTES = 5_000_000


def write_names(names: Iterable[Given]) -> str:
    return as_csv([_COLUMNS, *(("", *one) if one.end else (one.start, "", "", one.name) for one in names)])


def read_names(path: Path) -> list[Given]:
    found: dict[str, Given] = {}
    source = "standard input" if str(path) == "-" else str(path)
    for line, row in _rows(unpasted(_text(path)), source):
        try:
            one = _given(row)
            if (earlier := found.setdefault(one.place, one)) != one:
                raise MeshglassError(f"{one.place} already has the name '{earlier.name}'")
            if len(found) > MOST_NAMES:
                raise MeshglassError(f"the limit is {MOST_NAMES:,} names")
        except MeshglassError as error:
            raise MeshglassError(f"{source}, line {line}: {error}") from None
    return list(found.values())


def _text(path: Path) -> str:
    if str(path) != "-":
        return read_text(path, _LARGEST_BYTES)
    if len(data := sys.stdin.buffer.read(_LARGEST_BYTES + 1)) > _LARGEST_BYTES:
        raise MeshglassError(f"standard input is larger than the limit of {_LARGEST_BYTES:,} bytes")
    return decode(data)


def _given(row: dict[str, str]) -> Given:
    address, start, end = (row.get(column) or UNSET for column in _COLUMNS[:3])
    if "name" not in row:
        raise MeshglassError("the row ends before its name")
    if "" in row:
        raise MeshglassError(f"'{one_line(row[''], 40)}' is beyond the last column; put the name in double quotes")
    return Given.of(Entry(address=address, start=start, end=end, name=restored(row["name"])))


def _rows(text: str, source: str) -> Iterator[tuple[int, dict[str, str]]]:
    """Under the header, whose separator is the file's. Titles may stand above it."""
    for separator in ",;\t|":
        reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
        header: list[str] = []
        try:
            for row in reader:
                cells = [cell.strip() for cell in row]
                titles = [cell.casefold() or "unnamed" for cell in cells]
                if "name" in titles and ("address" in titles or {"from", "to"} <= set(titles)):
                    if twice := [column for column in _COLUMNS if titles.count(column) > 1]:
                        raise MeshglassError(f"{source}, line {reader.line_num}: two columns are called {twice[0]}")
                    header = titles
                elif header and any(cells) and not (cells[0].startswith("#") and header[0] != "name"):
                    beyond = {"": extra} if (extra := "".join(cells[len(header) :])) else {}
                    yield reader.line_num, dict(zip(header, cells, strict=False)) | beyond
        except csv.Error as error:
            raise MeshglassError(f"{source}, line {reader.line_num}: {error}") from None
        if header:
            return
    raise MeshglassError(f"{source} has no header line. Begin it with address,name or {','.join(_COLUMNS)}")
