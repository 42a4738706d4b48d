"""The maintenance in force at a moment. Each process keeps it until a window opens, closes or is changed."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

from alerts.maintenance.history import Active as Active
from alerts.maintenance.history import occurrences
from alerts.maintenance.schedule import FOREVER
from probes.centre.catalog import Catalog, current_catalog
from probes.mesh.model import Grid, Mesh
from probes.storage.arrays import binary_cursor

# Changes with any window and with the mesh; NULL if there never was a window. Hot reads select it along with
# their own rows, which saves a round trip. The times are in it because a restored database reuses ids.
STAMP = """(SELECT int8send(id) || timestamptz_send(made) FROM maintenance_version ORDER BY id DESC LIMIT 1)
  || (SELECT int8send(id) || timestamptz_send(applied) FROM probes_meshrevision ORDER BY id DESC LIMIT 1)"""

_BEHIND_S = 60  # for a thread that read the clock a moment before another
_AHEAD_S = 3600


@dataclass(frozen=True, eq=False)
class Cover:
    """What is in force from `start` to `end`."""

    stamp: bytes | None
    start: float
    end: float
    windows: tuple[Active, ...]  # the one that ends last comes first
    catalog: Catalog
    _series: dict[Active, Mapping[str, Collection[int]]] = field(default_factory=dict)
    _masks: dict[str, dict[int, Active]] = field(default_factory=dict)

    def mask(self, grid: Grid) -> Mapping[int, Active]:
        """Series id -> of the windows that cover its cell, the one that ends last."""
        if (mask := self._masks.get(grid.name)) is None:
            mask = {}
            for window in self.windows:
                if not window.selection.on_grid(grid.name):
                    continue
                if window not in self._series:
                    self._series[window] = window.selection.series(self.catalog)
                for series_id in self._series[window].get(grid.test, ()):
                    mask.setdefault(series_id, window)
                if window.selection.all_paths:
                    break
            self._masks[grid.name] = mask
        return mask


_kept = _NONE = Cover(None, 0, FOREVER, (), Catalog(None, Mesh(), []))


def cover_at(now: float, stamp: bytes | None) -> Cover:
    """`stamp` is STAMP, just read. No query, unless something has changed."""
    global _kept
    if stamp is None:
        return _NONE
    if (kept := _kept).stamp == stamp and kept.start <= now < kept.end:
        return kept
    start, end = now - _BEHIND_S, now + _AHEAD_S
    near = occurrences(start, end)
    for edge in (edge for one in near for edge in (one.start, one.end)):
        start, end = (max(start, edge), end) if edge <= now else (start, min(end, edge))
    windows = sorted((one for one in near if one.start <= now < one.end), key=lambda one: (-one.end, one.id))
    kept = _kept = Cover(stamp, start, end, tuple(windows), current_catalog())
    return kept


def read_cover(now: float) -> Cover:
    """One small query."""
    with binary_cursor() as cursor:
        cursor.execute(f"SELECT {STAMP}")
        ((stamp,),) = cursor.fetchall()
    return cover_at(now, stamp)


def in_force(now: float) -> tuple[Active, ...]:
    """The window that ends last comes first."""
    return read_cover(now).windows
