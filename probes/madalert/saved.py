"""A saved reply of /maddash/grids/GRID, and the rule that a file gives for it."""

from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct

from probes.errors import MeshglassError
from probes.madalert.builtin import DEFAULT_RULE, built_in
from probes.madalert.reader import rule_from
from probes.madalert.report import NO_CHECK, Statuses
from probes.madalert.rules import HIGHEST_STATUS, Rule
from probes.mesh.document import MeshError
from probes.mesh.foreign import formats
from probes.mesh.reader import parse_mesh
from probes.text import one_line, unknown, unpasted

MAX_GRID_BYTES = 100_000_000
_MOST_SITES, _MOST_CHECKS = 2000, 20


class _Check(Struct):
    status: Annotated[int, Meta(ge=0, le=HIGHEST_STATUS)]


class _Row(Struct):
    name: str


class _Grid(Struct, rename="camel"):
    name: str
    rows: Annotated[list[_Row], Meta(max_length=_MOST_SITES)]
    column_names: Annotated[list[str], Meta(max_length=_MOST_SITES)]
    check_names: Annotated[list[str], Meta(max_length=_MOST_CHECKS)]
    grid: list[list[list[_Check | None] | None]]


def read_grid(text: str, file: str) -> Statuses:
    try:
        saved = msgspec.json.decode(unpasted(text), type=_Grid, strict=False)
    except (msgspec.DecodeError, RecursionError) as error:
        raise MeshglassError(f"{file} is not a reply of /maddash/grids/GRID: {one_line(str(error))}") from error
    height, width, depth = len(saved.rows), len(saved.column_names), len(saved.check_names)
    if len(saved.grid) != height or any(len(row) != width for row in saved.grid):
        raise MeshglassError(f"{file}: `grid` must have {height} rows of {width} cells, like `rows` and `columnNames`")
    bands = [bytearray([NO_CHECK]) * (height * width) for _ in range(depth)]
    for place, cell in enumerate(cell for row in saved.grid for cell in row):
        if cell and len(cell) > depth:
            raise MeshglassError(f"{file}: grid[{place // width}][{place % width}] has more checks than `checkNames`")
        for band, check in zip(bands, cell or (), strict=False):
            if check:
                band[place] = check.status
    return Statuses(saved.name, [row.name for row in saved.rows], saved.column_names, list(map(bytes, bands)))


def rule_in(text: str, file: str, report: str | None, grid: str) -> Rule:
    """From a maddash.yaml or a mesh file: the report named, or else the one that the file gives to the grid."""
    recognised = formats.recognise(text, file)
    if recognised is None:
        section = parse_mesh(text, file).mesh.maddash
        own = section.grids[grid].report if grid in section.grids else None
        chosen = _choose(report or own or section.default_report, section.reports)
        return section.reports[chosen] if chosen in section.reports else named_rule(chosen)
    form, data = recognised
    if form != "maddash":
        raise MeshglassError(f"{file} holds no reports; give a maddash.yaml or a mesh file")
    written = {str(one.get("id")): one.get("rule") for one in _mappings(data.get("reports"))}
    theirs = next((one.get("report") for one in _mappings(data.get("grids")) if one.get("name") == grid), None)
    chosen = _choose(report or str(theirs or data.get("defaultReport") or ""), written)
    if chosen not in written:
        return named_rule(chosen)
    try:
        return rule_from(written[chosen])
    except MeshError as error:
        raise MeshglassError(f"{file}: report {one_line(chosen)}: {str(error).partition(': ')[2]}") from error


def _mappings(listed: Any) -> list[dict[str, Any]]:
    return [one for one in listed if isinstance(one, dict)] if isinstance(listed, list) else []


def _choose(report: str | None, defined: dict[str, Any]) -> str:
    if not report and len(defined) == 1:
        return next(iter(defined))
    if not report:
        raise MeshglassError(f"say which report with --report. The file has: {one_line(', '.join(defined)) or 'none'}")
    if report not in defined and not built_in(report):
        raise MeshglassError(one_line(unknown("report", report, defined), 1000))
    return report


def named_rule(report: str | None) -> Rule:
    rule = DEFAULT_RULE if report is None else built_in(report)
    if rule is None:
        raise MeshglassError("that report is not built in, like ps-nagios-loss_2; give its file with --rules")
    return rule
