"""When windows were and will be open, by what each of them said at the time."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from itertools import groupby, islice

from django.db.models import QuerySet

from alerts.maintenance.models import Version, Window
from alerts.maintenance.schedule import FOREVER
from alerts.maintenance.selection import Selection
from probes.errors import MeshglassError
from probes.mesh.model import Mesh

MOST_OCCURRENCES = 50_000


@dataclass(frozen=True)
class Active:
    """One occurrence of a window. The start is in it and the end is not."""

    id: int  # the window's
    reason: str
    start: float
    end: float
    selection: Selection

    def covers(self, grid: str, source: str, dest: str, mesh: Mesh) -> bool:
        return self.selection.covers(grid, source, dest, mesh)

    def covers_host(self, name: str, mesh: Mesh) -> bool:
        """Whether it takes in the host as a whole, on every grid that the host is on."""
        return self.selection.covers_host(name, mesh)


def versions_of(windows: QuerySet[Window]) -> list[list[Version]]:
    """Each window's, oldest first."""
    versions = Version.objects.filter(window__in=windows).select_related("window").order_by("window_id", "id")
    return [list(group) for _, group in groupby(versions, lambda version: version.window_id)]


def _pieces(versions: Sequence[Version], start: float, end: float) -> Iterator[tuple[Active, bool]]:
    """Each version's occurrences, cut to the time in which it held, and whether one was open as it took over."""
    times = [*(version.made.timestamp() for version in versions), FOREVER]
    for version, since, until in zip(versions, times, times[1:], strict=False):
        if version.action == Version.Action.CANCEL or since >= until:
            continue
        # A version outside the range still gives its nearest second, which may continue an occurrence inside it.
        after, before = max(since, min(start, until - 1)), min(until, max(end, since + 1))
        for first, last in version.schedule.between(after, before):
            piece = Active(version.window_id, version.reason, max(first, since), min(last, until), version.selection)
            yield piece, first < since


def occurrences_of(versions: Sequence[Version], start: float, end: float = FOREVER) -> Iterator[Active]:
    """Of one window, in order and lazily. An edit splits an occurrence only if it changes the reason or the cells."""
    held = None
    for piece, continues in _pieces(versions, start, end):
        if (
            held
            and continues
            and (held.end, held.reason, held.selection) == (piece.start, piece.reason, piece.selection)
        ):
            held = replace(held, end=piece.end)
            continue
        if held and held.end > start and held.start < end:
            yield held
        held = piece
    if held and held.end > start and held.start < end:
        yield held


def occurrences(start: float, end: float) -> list[Active]:
    """Every occurrence that overlaps a range of Unix times, past or future, whole and by start. One query."""
    windows = versions_of(Window.objects.filter(finishes__gt=datetime.fromtimestamp(start, UTC)))
    every = (one for versions in windows for one in occurrences_of(versions, start, end))
    found = list(islice(every, MOST_OCCURRENCES + 1))
    if len(found) > MOST_OCCURRENCES:
        raise MeshglassError(f"that range holds more than {MOST_OCCURRENCES:,} occurrences; ask for a shorter one")
    return sorted(found, key=lambda one: (one.start, one.id))
