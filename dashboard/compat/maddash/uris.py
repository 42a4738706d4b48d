"""Finding what a path below /maddash/grids names.

Clients write a space as + or %20, and a proxy may have decoded a name's own / or +. So the names in the mesh decide.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple
from urllib.parse import quote, unquote_plus

from django.http import HttpRequest

from alerts.grids.cells import NotFound
from dashboard.compat.maddash.layout import ROOT, Band, Board, Layout, Site
from probes.text import unknown

GRIDS = f"{ROOT}/grids/"
_LEVELS = ("grid", "row", "column", "check")
_MOST_PARTS = 40


class Place(NamedTuple):
    board: Board
    row: Site | None = None
    column: Site | None = None
    band: Band | None = None


def path_as_sent(request: HttpRequest) -> str:
    """Django has decoded request.path. gunicorn also keeps the original."""
    raw = request.META.get("RAW_URI", "").partition("?")[0]
    return quote(raw.encode("latin-1"), safe="/+%") if GRIDS in raw else quote(request.path, safe="/+")


def _choices(layout: Layout, found: Sequence[Any]) -> Mapping[str, Any]:
    if not found:
        return layout.boards
    board, row, column, band = Place(*found)
    if row is None:
        return board.rows
    if column is None:
        return {check.column.id: check.column for check in board.checks([row], board.columns.values())}
    return {} if band else {check.band.check.name: check.band for check in board.checks([row], [column])}


def _readings(layout: Layout, found: list[Any], parts: list[str]) -> Iterator[tuple[list[Any], list[str]]]:
    """Each way to read the start of the path, with the parts that it leaves."""
    yield found, parts
    choices = _choices(layout, found) if parts else {}
    alike = {name.replace("+", " "): name for name in choices if "+" in name}
    for taken in range(1, len(parts) + 1):
        meant = unquote_plus("/".join(parts[:taken]))
        name = meant if meant in choices else alike.get(meant.replace("+", " "))
        if name is not None:
            yield from _readings(layout, [*found, choices[name]], parts[taken:])


def find_place(layout: Layout, uri: str) -> Place:
    parts = uri.partition(GRIDS)[2].split("/", _MOST_PARTS)
    found, left = min(_readings(layout, [], parts), key=lambda reading: len("".join(reading[1])))
    if len(found) == len(_LEVELS) and any(left):
        raise NotFound("there is nothing below a check")
    if any(left) or not found:
        raise NotFound(unknown(_LEVELS[len(found)], unquote_plus(left[0]), _choices(layout, found)))
    return Place(*found)
