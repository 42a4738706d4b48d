"""One shape for every report, from which come the page, the mail, the text, the CSV and the JSON."""

import textwrap
from collections.abc import Sequence
from itertools import chain
from typing import Any

from django.utils.text import slugify
from msgspec import Struct

from dashboard.reports.periods import Period
from dashboard.reports.question import Question
from dashboard.spreadsheet import as_csv
from probes.text import one_line

SIMULATED = "Simulated data. Nothing here was measured."
NOT_MEASURED = "–"
MOST_LISTED = 200  # rows of a table on the page

_MOST_MAILED_ROWS, _MOST_MAILED_COLUMNS = 50, 12


class Cell(Struct, frozen=True):
    text: str
    detail: str = ""  # a second line
    look: str = ""  # CSS classes; the text must say the same without them
    link: str = ""  # from the root of the site


class Table(Struct, frozen=True):
    title: str
    columns: Sequence[str]
    rows: Sequence[Sequence[Cell]]  # the first cell names its row
    more: int = 0  # rows left off
    is_matrix: bool = False

    @property
    def headings(self) -> list[tuple[str, bool]]:
        """Each with whether it stands over figures."""
        return [(name, any("figure" in row[at].look for row in self.rows)) for at, name in enumerate(self.columns)]


class Contents(Struct, kw_only=True):
    """What a report's own module works out."""

    title: str
    headline: str
    notes: list[str]  # how its figures come about
    fields: Sequence[str]
    rows: list[dict[str, Any]]  # all of them, with these fields
    totals: dict[str, Any] = {}
    tables: list[Table] = []
    bands: list[tuple[str, str]] = []  # the key: a look and its meaning
    chart: dict[str, Any] | None = None


class Report(Contents, kw_only=True):
    question: Question
    period: Period
    scope: str  # which paths, if not all
    simulated: bool

    @property
    def subtitle(self) -> str:
        return f"{self.period}, UTC" + (f"; {self.scope}" if self.scope else "")

    @property
    def file_name(self) -> str:
        words = ["simulated" * self.simulated, self.question.report, self.question.measure]
        return slugify(" ".join([*words, str(self.period.start), str(self.period.last_day)])) + ".csv"

    @property
    def narrow_tables(self) -> list[Table]:
        """What fits in a mail or a terminal."""
        return [
            Table(one.title, one.columns, rows, one.more + len(one.rows) - len(rows), one.is_matrix)
            for one in self.tables
            if len(one.columns) <= _MOST_MAILED_COLUMNS and (rows := one.rows[:_MOST_MAILED_ROWS])
        ]

    def as_json(self) -> dict[str, Any]:
        days = {"first_day": self.period.start, "last_day": self.period.last_day}
        shown = {name: getattr(self, name) for name in ("title", "scope", "headline", "notes", "totals", "rows")}
        return {"report": self.question.report, **days, **shown} | ({"simulated": True} if self.simulated else {})

    def as_csv(self) -> str:
        """What was not measured is empty. Each row names its period, so that several months' files can be joined."""
        same: dict[str, object] = {"period_first_day": self.period.start, "period_last_day": self.period.last_day}
        same |= {"simulated": True} if self.simulated else {}
        rows = ([*(row[name] for name in self.fields), *same.values()] for row in self.rows)
        return as_csv(chain([[*self.fields, *same]], rows))

    def as_text(self) -> str:
        parts = [SIMULATED * self.simulated, f"{self.title}\n{self.subtitle}", textwrap.fill(self.headline, 100)]
        parts += map(_laid_out, self.narrow_tables)
        parts += (textwrap.fill(note, 100) for note in self.notes)
        return "\n\n".join(filter(None, parts)) + "\n"


def _laid_out(table: Table) -> str:
    lines = [[one_line(name) for name in table.columns]]
    lines += [[one_line(x.text + f" ({x.detail})" * bool(x.detail), 110) for x in row] for row in table.rows]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    text = ["  ".join(map(str.ljust, line, widths)).rstrip() for line in lines]
    return "\n".join([f"{table.title}:", *text, *[f"and {table.more:,} more in the CSV"] * bool(table.more)])


def figure(text: str, detail: str = "", look: str = "") -> Cell:
    return Cell(text, detail, f"figure {look}".strip())
