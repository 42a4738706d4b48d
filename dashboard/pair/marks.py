"""What happened to a pair in a range, to mark on its graphs and to list."""

from collections.abc import Iterator
from datetime import UTC, datetime, timedelta

from django.db.models import Exists, OuterRef, Q
from msgspec import Struct

from alerts.grids.state import grids_by_test
from alerts.incidents import search
from alerts.incidents.models import Member
from alerts.maintenance.history import occurrences
from dashboard.models import Note
from dashboard.pair.ends import Pair
from probes.centre.catalog import SeriesInfo
from probes.models import HostEvent
from probes.storage import mishaps, paths
from probes.text import plural
from probes.units import format_bps

MOST_OF_A_KIND = 500
_SLICES = 200  # what falls in one slice of the range is told as one mark


class Mark(Struct, omit_defaults=True):
    kind: str  # incident, maintenance, route, mtu, host, failed, own_test or note
    time: datetime
    text: str
    end: datetime | None = None
    ongoing: bool = False
    severity: str | None = None
    link: str | None = None
    note: int | None = None  # its id
    test: str | None = None
    source: str | None = None
    dest: str | None = None
    ip_version: int | None = None


def _on(info: SeriesInfo, kind: str, first: datetime, last: datetime, text: str) -> Mark:
    where = f"{info.source} → {info.dest}, {info.test}"
    mark = Mark(kind, first, f"{where}: {text}", last if last > first else None)
    mark.test, mark.source, mark.dest, mark.ip_version = info.test, info.source, info.dest, info.ip_version
    return mark


def _incidents(pair: Pair, start: datetime, end: datetime) -> Iterator[Mark]:
    ours = Member.objects.filter(incident=OuterRef("pk"), series__in=[info.id for info in pair.series])
    found = search.overlapping(search.in_state("all"), start, end).filter(Exists(ours)).order_by("-since")
    fields = ("id", "since", "closed", "summary", "severity")
    for number, since, closed, summary, severity in found.values_list(*fields)[: MOST_OF_A_KIND + 1]:
        yield Mark("incident", since, summary, closed, closed is None, severity, f"/incidents/{number}")


def _maintenance(pair: Pair, start: datetime, end: datetime) -> Iterator[Mark]:
    grids, mesh = grids_by_test(pair.catalog), pair.catalog.mesh
    cells = [(grid.name, x.source, x.dest) for x in pair.series if x.active for grid in grids[x.test]]
    cells = cells or [("", pair.source.name, pair.dest.name)]
    for one in occurrences(start.timestamp(), end.timestamp()):
        if any(one.covers(*cell, mesh) for cell in cells):
            since, until = (datetime.fromtimestamp(time, UTC) for time in (one.start, one.end))
            yield Mark("maintenance", since, one.reason, until, link=f"/maintenance/{one.id}")


def _path_changes(pair: Pair, start: datetime, end: datetime, grain: timedelta) -> Iterator[Mark]:
    if ids := [info.id for info in pair.traces]:
        paths.catch_up(ids)
        for one in paths.between(ids, start, end, grain):
            what = "route" if one.kind == "route" else "path MTU"
            times = f" {one.amount:,} times, last" if one.amount > 1 else ""
            text = f"{what} changed{times}{' at' * (one.kind == 'route')} {one.summary}"
            yield _on(pair.catalog.series[one.series_id], one.kind, one.first, one.last, text)


def _mishaps(pair: Pair, start: datetime, end: datetime, grain: timedelta) -> Iterator[Mark]:
    joined: list[mishaps.Mishap] = []
    for one in mishaps.between([info.id for info in pair.series], start, end, grain):
        held = joined[-1] if joined else None
        alike = held and (held.series_id, held.kind, held.detail) == (one.series_id, one.kind, one.detail)
        if held and alike and one.first - held.last <= max(grain, timedelta(minutes=15)):
            joined[-1] = held._replace(last=one.last, amount=held.amount + one.amount)
        else:
            joined.append(one)
    for one in joined:
        if one.kind == "failed":
            text = f"{plural(one.amount, 'run')} failed: {one.detail}"
        else:
            text = f"{plural(one.amount, 'packet')} lost during a throughput test on {one.detail}"
        yield _on(pair.catalog.series[one.series_id], one.kind, one.first, one.last, text)


def _fact(name: str, value: object) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if name.endswith("speed_bps") and isinstance(value, int | float) and value:
        return format_bps(value)
    return "unknown" if value is None else str(value)


def _host_changes(pair: Pair, start: datetime, end: datetime) -> Iterator[Mark]:
    near, far = pair.sides
    events = HostEvent.objects.filter(host__name__in=near + far, time__gte=start, time__lt=end).order_by("-time")
    for name, time, fact, old, new in events.values_list("host__name", "time", "fact", "old", "new")[
        : MOST_OF_A_KIND + 1
    ]:
        what = fact.removesuffix("_bps").replace("_", " ").replace(" mtu", " MTU")
        yield Mark("host", time, f"{name}: {what} changed from {_fact(fact, old)} to {_fact(fact, new)}")


def _notes(pair: Pair, start: datetime, end: datetime) -> Iterator[Mark]:
    near, far = pair.sides
    ours = Q(source__in=near, dest__in=far) | Q(source__in=far, dest__in=near)
    for note in Note.objects.filter(ours, time__range=(start, end)).order_by("-time")[: MOST_OF_A_KIND + 1]:
        yield Mark("note", note.time, f"{note.text} ({note.by})", note=note.id)


def marks(pair: Pair, start: datetime, end: datetime) -> tuple[list[Mark], list[str]]:
    """Newest first, and the kinds of which older ones were left out."""
    grain = timedelta(seconds=max(1, (end - start).total_seconds() // _SLICES))
    found = [mark for find in (_incidents, _maintenance, _host_changes, _notes) for mark in find(pair, start, end)]
    found += [*_path_changes(pair, start, end, grain), *_mishaps(pair, start, end, grain)]
    kept, counts = [], dict.fromkeys((mark.kind for mark in found), 0)
    for mark in sorted(found, key=lambda mark: mark.time, reverse=True):
        counts[mark.kind] += 1
        if counts[mark.kind] <= MOST_OF_A_KIND:
            kept.append(mark)
    return kept, [kind for kind, count in counts.items() if count > MOST_OF_A_KIND]
