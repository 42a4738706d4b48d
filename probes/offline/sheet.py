"""Results from the CSV that the pair page and the API export."""

import csv
import re
from collections.abc import Iterator
from itertools import chain
from typing import Any, TextIO

from probes.offline.values import Unreadable

_NEEDED = {"source", "dest", "time", "outcome"}
_LONGEST_ROW = 1 << 20


def is_header(line: str) -> bool:
    return not line.lstrip().startswith(("{", "[")) and set(re.findall(r"\w+", line[:4096].lower())) >= _NEEDED


def rows(stream: TextIO, header: str) -> Iterator[tuple[int, dict[str, Any] | Unreadable]]:
    """In the shape of a result, with numbers still as text."""
    lines = chain([header.lower()], iter(lambda: stream.readline(_LONGEST_ROW), ""))
    reader = csv.reader(lines, delimiter=max(",;\t", key=header.count))
    try:
        names = [name.strip() for name in next(reader)]
        for cells in reader:
            if not any(cell.strip() for cell in cells):
                continue
            if len(cells) < len(names):
                yield reader.line_num, Unreadable(f"the row has {len(cells)} of {len(names)} columns")
            else:
                yield reader.line_num, _shaped(dict(zip(names, cells, strict=False)))
    except csv.Error as error:
        yield reader.line_num, Unreadable(f"not CSV from here on ({error})")


def _shaped(cells: dict[str, str]) -> dict[str, Any]:
    # The export puts an apostrophe before whatever a spreadsheet would take for a formula.
    row: dict[str, Any] = {name: cell.strip().removeprefix("'") for name, cell in cells.items() if cell.strip()}
    delays = {name[6:-3]: row.pop(name) for name in list(row) if re.fullmatch(r"delay_\w+_ms", name)}
    if row.get("kind") == "trace" and row.get("outcome") == "measured":
        row["hops"] = [[] if hop == "*" else hop.split(",") for hop in row.get("hops", "").split()]
    return row | {"delay_ms": delays or None, "simulated": row.get("simulated", "").lower() == "true"}
