"""What an address asks for: which grids, at what moment, and how a wall shows them."""

import re
from dataclasses import dataclass
from datetime import UTC, datetime

from django.http import QueryDict
from msgspec import Struct

from alerts.grids.cells import NotFound, find_grid
from probes.centre.catalog import Catalog
from probes.errors import MeshglassError
from probes.mesh.model import Dashboard
from probes.storage.read import BEGINNING
from probes.text import unknown
from probes.units import UnitError, parse_seconds

THEMES = ("dark", "light", "auto")
_CLOCK_SLACK_S = 60


@dataclass(frozen=True)
class Choice:
    grids: list[str]
    missing: list[str]  # asked for, but not in the mesh
    title: str
    whole_mesh: bool


def find_dashboard(catalog: Catalog, name: str) -> Dashboard:
    if name not in catalog.mesh.dashboards:
        raise NotFound(unknown("dashboard", name, catalog.mesh.dashboards))
    return catalog.mesh.dashboards[name]


def choose(catalog: Catalog, query: QueryDict) -> Choice:
    """A wall outlives edits to the mesh, so a lost grid is an error only when none is left."""
    mesh = catalog.mesh
    dashboards = [find_dashboard(catalog, name) for name in dict.fromkeys(query.getlist("dashboard")) if name]
    names = list(dict.fromkeys([*(name for one in dashboards for name in one.grids), *query.getlist("grid")]))
    found = [name for name in names if name in mesh.grids]
    if names and not found:
        find_grid(catalog, names[0])
    missing = [name[:100] for name in names if name not in mesh.grids]
    title = dashboards[0].title if len(dashboards) == 1 else mesh.name
    return Choice(found or list(mesh.grids), missing, title, not found)


def past_moment(text: str | None, now: float) -> float | None:
    """None is the present. A time with no zone is UTC."""
    if not text:
        return None
    try:
        # In a query, an offset's plus sign often arrives as a space.
        time = datetime.fromisoformat(re.sub(r"(:\d\d(?:\.\d+)?) (\d\d:?\d\d)$", r"\1+\2", text[:64].strip().upper()))
        at = (time if time.tzinfo else time.replace(tzinfo=UTC)).timestamp()
    except (ValueError, OverflowError) as error:
        raise MeshglassError("at must be a time such as 2026-03-02T10:00:00Z") from error
    if at > now + _CLOCK_SLACK_S:
        raise MeshglassError("at is in the future")
    if at < BEGINNING.timestamp():
        raise MeshglassError(f"at is before {BEGINNING.year}")
    return min(at, now)


class WallOptions(Struct, frozen=True):
    theme: str
    rotate_s: float | None  # None: turn only if the grids do not fit together. 0: never
    refresh_s: float


def _seconds(query: QueryDict, name: str, least: int, most: int) -> float | None:
    if not (text := query.get(name, "").strip()[:32]):
        return None
    problem = f"{name} must be from {least} to {most:,} seconds"
    try:
        seconds = parse_seconds(f"{text}s" if text[-1].isdigit() else text)
    except UnitError as error:
        raise MeshglassError(problem) from error
    if not least <= seconds <= most:
        raise MeshglassError(problem)
    return seconds


def wall_options(query: QueryDict) -> WallOptions:
    if (theme := query.get("theme", "").lower() or THEMES[0]) not in THEMES:
        raise MeshglassError("theme must be dark, light or auto")
    rotate_s = 0 if query.get("rotate", "").lower() in ("0", "off") else _seconds(query, "rotate", 2, 3600)
    # Any slower, and a stopped scheduler would not show within 30 s.
    return WallOptions(theme, rotate_s, _seconds(query, "refresh", 1, 10) or 4)
