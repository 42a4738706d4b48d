"""Trying other settings for one grid: the mesh that they would give, and the lines to save in its file."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import yaml

from probes.errors import MeshglassError
from probes.mesh import document
from probes.mesh.limits import LEVELS
from probes.mesh.metrics import METRICS
from probes.mesh.model import IPV6_SUFFIX, Grid, Mesh
from probes.mesh.reader import parse_mesh
from probes.mesh.rewrite import as_data
from probes.text import unknown, unpasted
from probes.units import plain

SETTINGS = (*LEVELS, "window", "confirm", "min_lost", "clear_after", "background", "leak_window")
_FILE = "draft"


@dataclass(frozen=True)
class Draft:
    mesh: Mesh
    grid: Grid
    lines: str
    entries: dict[str, dict[str, Any]]  # the same as data


def _ours(entries: Mapping[str, Any]) -> dict[str, Any]:
    spelled = {document.our_key(key): value for key, value in entries.items()}
    return {key: value for key, value in spelled.items() if not key.startswith("x_")}


def _entries(text: str, mesh: Mesh, grid: Grid) -> tuple[dict[str, Any], str, dict[str, dict[str, Any]]]:
    """The file as data, the grid's name there, and the entries that must be saved with it."""
    top = _ours(as_data(document.load(unpasted(text), _FILE)))
    written = top["grids"] = top.get("grids") or {}
    for name in (grid.name, grid.name.removesuffix(IPV6_SUFFIX)):
        if name in written:
            return top, name, {name: _ours(written[name])}
    # Naming one of a test's automatic grids would end the others.
    automatic = [other for other in mesh.grids.values() if other.test == grid.test]
    return top, grid.name, {other.name: {"test": other.test, "metric": other.metric} for other in automatic}


def with_defaults(entry: dict[str, Any], grid: Grid) -> dict[str, Any]:
    """Giving one limit drops the defaults that go with the others, so they are written out."""
    if not grid.default_limits:
        return entry
    unit = {"Mbit/s": "Mbps", "%": "%", "ms": "ms"}.get(METRICS[grid.metric].unit, "")
    limits = {"warning": grid.limits.warning, "critical": grid.limits.critical}
    defaults = {level: f"{plain(limit, 10)}{unit}" for level, limit in limits.items() if limit is not None}
    if grid.background_percent:
        defaults["background"] = f"{plain(grid.background_percent * 1e4)}ppm"
    if grid.min_lost > 1:
        defaults["min_lost"] = str(grid.min_lost)
    return entry | {key: value for key, value in defaults.items() if key not in entry}


def settings_of(text: str, mesh: Mesh, grid: Grid) -> dict[str, str]:
    _, name, entries = _entries(text, mesh, grid)
    return {key: value for key, value in with_defaults(entries[name], grid).items() if key in SETTINGS}


def draft(text: str, mesh: Mesh, grid: Grid, settings: Mapping[str, str | None], ends: Mapping[str, str]) -> Draft:
    """An empty setting goes back to its default. With `ends` (from, to or host), the limits are for those paths."""
    for key in settings:
        if key not in SETTINGS:
            raise MeshglassError(unknown("setting", key, SETTINGS))
    top, name, entries = _entries(text, mesh, grid)
    entry = with_defaults(entries[name], grid) | dict(settings)
    if ends:
        limits = {level: settings[level] or "none" for level in LEVELS if level in settings}
        entry = entries[name] | {key: value for key, value in settings.items() if key not in LEVELS}
        overrides = entry.get("overrides") or []
        if limits:
            entry["overrides"] = [*(overrides if isinstance(overrides, list) else [overrides]), {**ends, **limits}]
    entries[name] = {key: value for key, value in entry.items() if value}
    top["grids"] |= entries
    try:
        new = parse_mesh(_dump(top), _FILE).mesh
    except document.MeshError as error:
        raise MeshglassError(str(error).partition(": ")[2].removeprefix(f"grids.{name}.")) from error
    return Draft(new, new.grids[grid.name], _dump({"grids": entries}), entries)


def _dump(data: Mapping[str, Any]) -> str:
    dumper = getattr(yaml, "CSafeDumper", yaml.SafeDumper)
    return yaml.dump(data, Dumper=dumper, sort_keys=False, allow_unicode=True, default_flow_style=None, width=1000)
