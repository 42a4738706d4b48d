"""CSV that is safe to open in a spreadsheet."""

import csv
import io
import re
from collections.abc import Iterable
from datetime import datetime

from django.http import HttpResponse
from django.utils.http import content_disposition_header
from django.utils.text import slugify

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


def csv_download(name: str, rows: Iterable[Iterable[object]] | str) -> HttpResponse:
    """`rows` may be what `as_csv` gave."""
    saved_as = content_disposition_header(True, f"{slugify(name) or 'meshglass'}.csv")
    text = rows if isinstance(rows, str) else as_csv(rows)
    return HttpResponse(text, "text/csv; charset=utf-8", headers={"Content-Disposition": saved_as})
