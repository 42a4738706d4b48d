"""What a threshold would have raised: stored results, replayed through the judge. Nothing is changed."""

import zlib
from collections import defaultdict
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta

from alerts.grids.context import Contexts, baseline_from, week_before
from alerts.grids.judge import SEVERITY, Memory, judge
from alerts.grids.raised import PathPreview, Preview, Raised
from alerts.grids.state import by_series, limits_for
from probes.centre.catalog import Catalog, SeriesInfo
from probes.mesh.model import Grid, Mesh
from probes.storage import read
from probes.storage.write import Entry

RESULTS_A_PART = 60_000
_MOST_OF_A_PATH = 125_000  # a week at one result in 5 s
_READ_AT_ONCE = 20_000
_COST_OF_A_PATH = 50  # in results, so that paths with none are bounded too


def preview(
    catalog: Catalog, mesh: Mesh, grid: Grid, series: Sequence[SeriesInfo], end: datetime, days: int, offset: int
) -> Preview:
    """One bounded part. Pairs come in a fixed, shuffled order, so the first parts are a fair sample."""
    start, present = end - timedelta(days=days), catalog.mesh.grids.get(grid.name)
    present = present if present and present.test == grid.test else None
    pairs: dict[str, list[SeriesInfo]] = defaultdict(list)
    for info in series:
        pairs["/".join(sorted((info.source, info.dest)))].append(info)
    order = sorted(pairs, key=lambda key: (zlib.crc32(key.encode()[::-1]) * 2654435761 % 2**32, key))
    step = min(200, max(1, int(_READ_AT_ONCE * catalog.mesh.tests[grid.test].every_s / (2 * days * 86400))))
    part = Preview(grid.name, start, end, len(series), Raised(), Raised())
    while offset < len(order) and part.results + _COST_OF_A_PATH * part.paths_replayed < RESULTS_A_PART:
        some = [info for key in order[offset : offset + step] for info in pairs[key]]
        _replay(catalog, mesh, present, grid, some, part)
        offset += step
    part.next, part.sampled = offset if offset < len(order) else None, part.paths_replayed < len(series)
    return part


def _replay(
    catalog: Catalog, mesh: Mesh, present: Grid | None, proposed: Grid, series: list[SeriesInfo], part: Preview
) -> None:
    grids = [proposed, present] if present else [proposed]
    needed = set(series)
    if any(grid.metric == "delay" for grid in grids):
        needed |= {back for info in series if (back := catalog.by_name.get((info.test, info.dest, info.source)))}
    history = by_series(read.between(list(needed), part.start, part.end, _MOST_OF_A_PATH))
    learns = any("baseline" in grid.references for grid in grids)
    before = by_series(week_before(series, part.start.timestamp())) if learns else {}
    contexts_now, contexts_then = Contexts(catalog, history), Contexts(catalog, history, mesh=mesh)
    for info in series:
        results, earlier = history.get(info.id, []), before.get(info.id, [])
        was = _raised(present, info, contexts_now, earlier, results) if present else Raised()
        would = _raised(proposed, info, contexts_then, earlier, results)
        part.present.add(was)
        part.proposed.add(would)
        part.paths_replayed, part.results = part.paths_replayed + 1, part.results + len(results)
        part.shortened |= len(results) == _MOST_OF_A_PATH
        if was.alarms or would.alarms:
            part.paths.append(PathPreview(info.source, info.dest, was, would))


def _raised(grid: Grid, info: SeriesInfo, contexts: Contexts, earlier: list[Entry], results: list[Entry]) -> Raised:
    """An alarm lasts, as an incident does, until its cell is OK and not flapping."""
    limits, context, raised = limits_for(grid, info), contexts.of(grid, info), Raised()
    memory, worst = Memory(baseline=baseline_from(grid, earlier, earlier[-1].time) if earlier else None), 0
    for _, time, result in results:
        if SEVERITY.get(memory.state):
            raised.seconds_in_alarm += min(time - memory.time, grid.stale_after_s)
        judge(memory, grid, limits, result, time, context)
        if (severity := SEVERITY.get(memory.state)) is None:
            raised.unjudged += 1
        elif severity > worst:
            if not worst:
                day = datetime.fromtimestamp(time, UTC).date()
                raised.alarms, raised.by_day[day] = raised.alarms + 1, raised.by_day.get(day, 0) + 1
            raised.critical, worst = raised.critical + (memory.state == "critical"), severity
        elif not severity and not memory.flapping:
            worst = 0
    return raised
