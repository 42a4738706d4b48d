"""Each site or path against a target. Maintenance is left out, and unmeasured time counts on neither side."""

import math
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable
from datetime import UTC, datetime
from decimal import Decimal
from typing import Any
from urllib.parse import urlencode

from msgspec.structs import replace

from alerts.grids import past
from alerts.maintenance.history import occurrences
from alerts.maintenance.selection import Selection
from dashboard.reports import timelines
from dashboard.reports.measures import MEASURES
from dashboard.reports.path_days import check_size
from dashboard.reports.periods import midnight
from dashboard.reports.report import MOST_LISTED, NOT_MEASURED, Cell, Contents, Table, figure
from dashboard.reports.scope import Scope
from dashboard.reports.timelines import Timeline
from probes.centre.catalog import SeriesInfo
from probes.mesh.model import Path
from probes.storage import rollups, uptime
from probes.storage.uptime import Span
from probes.text import plural
from probes.units import format_seconds

_KINDS = ("latency", "rtt")  # a round trip cannot tell which way is broken, so it speaks second
_ROLLED_UP_WITHIN_S = 90
_TIMES = ("available_s", "unavailable_s", "unmeasured_s", "maintenance_s")
_FIELDS = ("availability_percent", "target_percent", "verdict", *_TIMES, "outages", "longest_outage_s")
# The worst first, each with its cell and its words in the headline.
_VERDICTS = {
    "missed": (Cell("✕ Missed", look="badge critical"), "missed it"),
    "unmeasured": (Cell(f"{NOT_MEASURED} Not measured", look="badge pending"), "not measured"),
    "unproven": (Cell("? Met while measured", look="badge unknown"), "met it while measured, with gaps"),
    "met": (Cell("✓ Met", look="badge ok"), "met it"),
    "maintenance": (Cell("⚙\ufe0e In maintenance", look="badge maintenance"), "in maintenance throughout"),
}


def _range(scope: Scope, series: Iterable[SeriesInfo]) -> tuple[int, int]:
    """Up to the last moment whose results should be in, so that those on their way are no gap."""
    start, end = (int(midnight(day).timestamp()) for day in scope.period)
    known = scope.now.timestamp()
    if not scope.question.grid:
        rolled_up = (rollups.settled(scope.catalog, scope.now) or scope.now).timestamp() - _ROLLED_UP_WITHIN_S
        known = rolled_up - max((uptime.speaks_for_s(scope.catalog, x) for x in series if x.active), default=0)
    return start, max(start, min(end, int(known // 60 * 60)))


def _maintenance(scope: Scope, paths: Collection[Path], start: int, end: int) -> dict[Path, list[Span]]:
    """A window on some grids alone counts if it takes in the grid asked for, or else a grid of that path's loss."""
    mesh, asked = replace(scope.catalog.mesh, hosts=scope.hosts), scope.question.grid
    windows: dict[Selection, list[Span]] = defaultdict(list)
    for one in occurrences(start, end):
        windows[one.selection].append((max(start, math.floor(one.start)), min(end, math.ceil(one.end))))
    touching, found = defaultdict[str, list[Path]](list), defaultdict[Path, list[Span]](list)
    for path in paths:
        for host in path[:2]:
            touching[host].append(path)
    grids = [x for x in mesh.grids.values() if x.name == asked or (not asked and x.metric in ("loss", "reachability"))]
    for selection, spans in windows.items():
        tests = {grid.test for grid in grids if selection.on_grid(grid.name)}
        on_grids = {info.path for test in tests for info in scope.catalog.active_by_test[test] if selection.grids}
        hosts = {*selection.hosts, *(pair[0] for pair in selection.pairs)}
        hosts |= {name for name, host in mesh.hosts.items() if host.site in selection.sites}
        anywhere = replace(selection, grids=())
        for path in paths if selection.all_paths else {path for host in hosts for path in touching[host]}:
            if anywhere.covers("", path.source, path.dest, mesh) and (not selection.grids or path in on_grids):
                found[path] += spans
    return {path: timelines.union(spans) for path, spans in found.items()}


def _paths(scope: Scope) -> tuple[dict[Path, Timeline], int, int]:
    """Those in the mesh, and those that have left it but were measured."""
    catalog, grid = scope.catalog, scope.catalog.mesh.grids.get(scope.question.grid)
    kinds = [catalog.mesh.tests[grid.test].kind] if grid else _KINDS
    sites = {scope.group(host, "site") for host in scope.place}
    by_site = scope.question.by == "site"
    hosts = {host for host in scope.hosts if scope.group(host, "site") in sites} if by_site else scope.place
    series = {
        path: some
        for path, infos in scope.series(kinds).items()
        if (path.source in hosts or path.dest in hosts)
        and (some := [x for x in infos if not grid or x.test == grid.test])
    }
    check_size(len(series), scope.period.days)
    every = [info for infos in series.values() for info in infos]
    start, end = _range(scope, every)
    numbers = [info.id for info in every]
    known = past.uptime(grid, numbers, start, end) if grid else uptime.between(numbers, start, end)
    planned = _maintenance(scope, series, start, end)
    found = {
        path: timelines.of_path(
            ([known[x.id] for x in infos if x.kind == kind and x.id in known] for kind in kinds), planned.get(path, [])
        )
        for path, infos in series.items()
        if any(info.active or info.id in known for info in infos)
    }
    return found, start, end


def _judged(timeline: Timeline, span_s: int, target_percent: float) -> dict[str, Any]:
    up_s, down_s, planned_s = (round(timelines.seconds(spans)) for spans in timeline)
    unmeasured_s, target = span_s - up_s - down_s - planned_s, Decimal(str(target_percent))
    if not up_s + down_s:
        verdict = "maintenance" if planned_s and not unmeasured_s else "unmeasured"
    elif 100 * up_s < target * (up_s + down_s):
        verdict = "missed"
    else:
        verdict = "met" if 100 * up_s >= target * (span_s - planned_s) else "unproven"
    return {
        # Rounded down, so that a miss never shows as the target itself.
        "availability_percent": 10**8 * up_s // (up_s + down_s) / 10**6 if up_s + down_s else None,
        "target_percent": target_percent,
        "verdict": verdict,
        **dict(zip(_TIMES, (up_s, down_s, unmeasured_s, planned_s), strict=True)),
        "outages": len(timeline.down),
        "longest_outage_s": max((round(end - start) for start, end in timeline.down), default=0),
    }


def _site_rows(scope: Scope, paths: dict[Path, Timeline], span_s: int) -> list[dict[str, Any]]:
    """Paths within a site count only if it has no others."""
    target, sites = scope.question.target_percent, {host: scope.group(host, "site") for host in scope.hosts}
    into, out_of, within = (defaultdict[str, list[Timeline]](list) for _ in range(3))
    for path, timeline in paths.items():
        if sites[path.source] == sites[path.dest]:
            within[sites[path.source]].append(timeline)
        else:
            out_of[sites[path.source]].append(timeline)
            into[sites[path.dest]].append(timeline)
    rows = []
    for site in sorted({sites[host] for host in scope.place} & {*into, *out_of, *within}):
        ways = (into[site], out_of[site]) if into[site] or out_of[site] else (within[site], [])
        missed = sum(_judged(one, span_s, target)["verdict"] == "missed" for way in ways for one in way if one.down)
        counts = {"paths": sum(map(len, ways)), "paths_missed": missed}
        rows.append({"site": site, **_judged(timelines.of_site(*ways), span_s, target), **counts})
    return rows


def _cells(scope: Scope, row: dict[str, Any], span_s: int) -> list[Cell]:
    def length(name: str) -> str:
        return format_seconds(row[name]) if row[name] else "none"

    share, unmeasured = row["availability_percent"], f"{100 * row['unmeasured_s'] / max(1, span_s):.3g}%"
    cells = [
        _VERDICTS[row["verdict"]][0],
        figure(NOT_MEASURED if share is None else MEASURES["reachability"].show(share)),
        figure(NOT_MEASURED if share is None else length("unavailable_s")),
        figure(f"{row['outages']:,}", f"longest {length('longest_outage_s')}" * (row["outages"] > 1))
        if share is not None
        else figure(NOT_MEASURED),
        figure(length("unmeasured_s"), unmeasured * bool(row["unmeasured_s"])),
        figure(length("maintenance_s")),
    ]
    if "site" not in row:
        return [scope.path_cell(Path(row["source"], row["dest"], row["ip_version"])), *cells]
    days = {"first_day": scope.period.start, "last_day": scope.period.last_day}
    link = f"/reports/availability?{urlencode(scope.question.options | days | {'by': 'path', 'place': row['site']})}"
    return [Cell(row["site"], link=link), *cells, figure(f"{row['paths_missed']:,} of {row['paths']:,}")]


def _notes(scope: Scope, end: int) -> list[str]:
    notes = [
        "A path is unavailable while it was critical on that grid, and available while OK or in warning. "
        "Time in which its tests failed, or it was stale, is unmeasured. States are kept for 400 days."
        if scope.question.grid
        else "Each latency or rtt result speaks for the time since the one before, or after a gap for one interval. "
        "The path was unavailable if it lost more than half of its packets. Round trips count where one-way streams "
        "say nothing. Time with no result, or with a test that failed to run, is unmeasured.",
        "Availability is the available share of the measured time outside maintenance. “Met” holds even if all "
        "unmeasured time was an outage; “Met while measured” does not.",
    ]
    if scope.question.by == "site":
        notes.append(
            "A site is unavailable while more than half of the measured paths into it from other sites are, or more "
            "than half of those out of it. It is in maintenance while all of its paths are."
        )
    if end < midnight(scope.period.end).timestamp():
        notes.append(f"The period is not over. It is counted up to {datetime.fromtimestamp(end, UTC):%F %H:%M} UTC.")
    return notes


def contents(scope: Scope) -> Contents:
    (paths, start, end), by, target = _paths(scope), scope.question.by, scope.question.target_percent
    if by == "site":
        rows, fields = _site_rows(scope, paths, end - start), ("site", *_FIELDS, "paths", "paths_missed")
    else:
        rows = [path._asdict() | _judged(timeline, end - start, target) for path, timeline in paths.items()]
        fields = (*Path._fields, *_FIELDS)
    order = list(_VERDICTS)
    rows.sort(key=lambda row: (order.index(row["verdict"]), row["availability_percent"] or 0, -row["unmeasured_s"]))
    counts = Counter(row["verdict"] for row in rows)
    said = "; ".join(f"{counts[name]:,} {words}" for name, (_, words) in _VERDICTS.items() if counts[name])
    columns = [by.capitalize(), "Target", "Availability", "Unavailable", "Outages", "Unmeasured", "Maintenance"]
    columns += ["Paths that missed"] * (by == "site")
    listed = [_cells(scope, row, end - start) for row in rows[:MOST_LISTED]]
    grid = scope.catalog.mesh.grids.get(scope.question.grid)
    return Contents(
        title=f"Availability by {by}" + (f", on the grid “{grid.title}”" if grid else ""),
        headline=f"Of {plural(len(rows), by)}, against a target of {target:.10g}%: {said}."
        if rows
        else "No latency or rtt test measures such a path.",
        notes=_notes(scope, end),
        fields=fields,
        rows=rows,
        totals={name: counts[name] for name in _VERDICTS} | {"counted_s": end - start},
        tables=[Table("The worst first", columns, listed, len(rows) - len(listed))] if rows else [],
    )
