"""CSV that is safe to open in a spreadsheet."""

import csv
import io
import re
from collections.abc import Iterable
from datetime import datetime
from itertools import chain

# A spreadsheet would run text that starts like a formula. Where it splits lines at `;` or tabs, cells start there too.
_START, _RUNS = r"(^|[;\t\r\n])", r'(?=[\s"]{0,20}[=+@-]|[\s"]{21})'
_FORMULA, _DEFUSED = re.compile(_START + _RUNS), re.compile(f"{_START}'{_RUNS}")


def _cell(value: object) -> object:
    if isinstance(value, datetime):
        return value.isoformat().replace("+00:00", "Z")
    return _FORMULA.sub(r"\1'", value) if isinstance(value, str) else value


def restored(cell: str) -> str:
    """The text as it was before `as_csv`."""
    return _DEFUSED.sub(r"\1", cell)


def as_csv(rows: Iterable[Iterable[object]]) -> str:
    text = io.StringIO()
    csv.writer(text).writerows(map(_cell, row) for row in rows)
    return text.getvalue()


def labelled_csv(header: list[str], rows: Iterable[list[object]], simulated: bool) -> str:
    """Generated data has a last column that says so."""
    if simulated:
        header, rows = [*header, "simulated"], ([*row, True] for row in rows)
    return as_csv(chain([header], rows))
