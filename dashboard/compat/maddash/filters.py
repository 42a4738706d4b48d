"""`checkFilters`: which checks an event or a rescheduling is for."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Annotated

from msgspec import Meta, Struct

from dashboard.compat.maddash.layout import Check, Layout
from probes.centre.catalog import SeriesInfo

_Names = str | Annotated[list[str], Meta(max_length=2000)] | None


# A mistyped key must not widen the choice to every check.
class Filters(Struct, frozen=True, rename="camel", omit_defaults=True, forbid_unknown_fields=True):
    """All keys must match, each by any of its names. "*" matches everything, and an empty list nothing."""

    grid_name: _Names = None
    row_name: _Names = None
    column_name: _Names = None
    check_name: _Names = None
    dimension_name: _Names = None  # the row or the column

    def checks(self, layout: Layout) -> Iterator[Check]:
        grids, rows, columns, checks, ends = map(
            named, (self.grid_name, self.row_name, self.column_name, self.check_name, self.dimension_name)
        )
        for board in layout.boards.values():
            for band in board.bands if grids is None or board.name in grids else ():
                for row, column in band.series if checks is None or band.check.name in checks else ():
                    if (
                        (rows is None or row.id in rows)
                        and (columns is None or column.id in columns)
                        and (ends is None or row.id in ends or column.id in ends)
                    ):
                        yield Check(board, row, column, band)

    def cells(self, layout: Layout) -> dict[str, set[SeriesInfo]]:
        """What those checks show, by our grid."""
        cells = defaultdict(set)
        for check in self.checks(layout):
            cells[check.band.grid.name].add(check.series)
        return dict(cells)


def named(given: _Names) -> set[str] | None:
    """None: any."""
    return None if given is None or given == "*" else {given} if isinstance(given, str) else set(given)
