"""One sentence on why a cell has its colour. Pages, the API and Nagios all show the same one."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import UTC, datetime

from alerts.grids.baseline import FIRST_RESULTS
from alerts.grids.cells import Cell
from alerts.grids.judge import Memory, crossed
from alerts.grids.state import limits_for
from alerts.maintenance.active import Active
from probes.centre.catalog import Catalog
from probes.mesh.limitreader import describe, describe_band
from probes.mesh.limits import LEVELS, Level, Relative
from probes.mesh.metrics import COUNTED, METRICS, STATISTICS, is_dead
from probes.mesh.model import Grid, Limits
from probes.models import Host
from probes.text import plural
from probes.units import format_bps, format_seconds

STATE_WORDS = {
    "ok": "OK",
    "warning": "warning",
    "critical": "critical",
    "failed": "test failed",
    "stale": "stale",
    "pending": "never measured",
    "maintenance": "in maintenance",
}
# What gives each state, on grids where more than a number can.
_WITHOUT_LIMITS = {
    "route": {"ok": "reached", "warning": "not reached", "critical": "unreachable"},
    "time": {"ok": "answered", "warning": "a warning", "critical": "no good answer"},
    "status": {"ok": "a good answer", "warning": "a warning", "critical": "no good answer"},
}
_MEASURED = {
    "delay": "The median packet took {} one way",
    "rtt": "The median round trip took {}",
    "jitter": "Delay varied by {} (P95 - P50)",
    "throughput": "The receiver got {}",
    "retransmits": "TCP retransmitted {}",
    "ipdv": "Successive round trips differed by {} (interquartile range)",
    "reordering": "{} of packets arrived out of order",
    "duplicates": "{} arrived more than once",
    "burstiness": "After a lost packet, {} of the next were lost too",
    "cpu": "The tool used {} of a core at the busier end",
    "mtu": "The path carries packets of up to {}",
    "time": "The answer took {}",
}


def reasons(cells: Sequence[Cell], catalog: Catalog, now: float) -> list[str]:
    windows = [cell.maintenance for cell in cells]
    cells = [replace(cell, state=cell.measured_state) if cell.maintenance else cell for cell in cells]
    quiet = [cell.series for cell in cells if cell.state in ("stale", "pending")]
    names = {name for series in quiet for name in (series.source, series.dest)}
    agents = {host.name: host for host in Host.objects.filter(name__in=names)} if names else {}
    return [
        _in_maintenance(window, cell, now) + _reason(cell, catalog, agents, now)
        for cell, window in zip(cells, windows, strict=True)
    ]


def _in_maintenance(window: Active | None, cell: Cell, now: float) -> str:
    if window is None:
        return ""
    until = _moment(window.end, now)
    return f"In maintenance until {until} ({window.reason}); it would be {STATE_WORDS[cell.state]}. "


def _moment(time: float, now: float) -> str:
    return datetime.fromtimestamp(time, UTC).strftime("%H:%M UTC" if abs(now - time) < 43200 else "%Y-%m-%d %H:%M UTC")


def _reason(cell: Cell, catalog: Catalog, agents: Mapping[str, Host], now: float) -> str:
    memory = cell.memory
    if cell.state == "stale" or not memory.time:
        cause = _why_quiet(cell, catalog, agents, now)
        if cell.state == "pending":
            return f"Never measured: {cause or 'waiting for the first result'}."
        age = format_seconds(round(now - memory.time))
        return f"No result for {age}, since {_moment(memory.time, now)}{f': {cause}' if cause else ''}."
    flapping = " It is flapping: it keeps changing state." if memory.flapping else ""
    return _verdict(cell, catalog, now) + _own_loss(cell, now) + flapping


def _verdict(cell: Cell, catalog: Catalog, now: float) -> str:
    memory = cell.memory
    since = f"since {_moment(memory.since, now)}"
    if cell.state == "failed" and memory.value is None:
        return f"The test has failed {since}: {(memory.note or '').rstrip('.')}."
    sentence = measurement(cell, catalog)
    if cell.state in ("failed", "pending"):
        return f"{sentence}{_no_reference(cell)}."
    sentence += _against_limits(cell)
    if memory.votes:
        waiting = f"{len(memory.votes)} of the {attempts_needed(cell)} results needed to change"
        return f"{sentence}; still {STATE_WORDS[cell.state]}, with {waiting}."
    return f"{sentence}." if cell.state == "ok" else f"{sentence}, {since}."


def attempts_needed(cell: Cell) -> int:
    """A delay may wait one result for the other direction, whatever the grid says."""
    return max(cell.grid.confirm, len(cell.memory.votes) + 1)


def _no_reference(cell: Cell) -> str:
    missing, baseline = cell.limits.references, cell.memory.baseline
    if "capacity" in missing:
        return (
            ", but cannot be judged: the path's capacity is not known. "
            "Give its hosts, or an override for it, a `capacity` in the mesh file"
        )
    if missing:
        learned = f"{len(baseline.samples) if baseline else 0} of the {FIRST_RESULTS} results"
        return f", but cannot be judged yet: its baseline has {learned} that it needs"
    return ""


def recent_own_loss(memory: Memory, grid: Grid) -> bool:
    own = memory.own_loss
    return own is not None and (own.time == memory.time or own.time > memory.time - grid.window_s)


def _own_loss(cell: Cell, now: float) -> str:
    own = cell.memory.own_loss
    if own is None or not recent_own_loss(cell.memory, cell.grid):
        return ""
    when = f"At {_moment(own.time, now)}, {plural(own.lost, 'packet')} went missing"
    heeded = "too much or too often to put down to it" if own.counted else "not counted"
    return f" {when} during a throughput test on {own.host}: {heeded}."


def measurement(cell: Cell, catalog: Catalog) -> str:
    memory, grid, metric = cell.memory, cell.grid, cell.metric
    if memory.value is None:
        if memory.votes[-1:] == ["failed"]:
            return f"The newest test failed ({memory.note})"
        return (memory.note or "").rstrip(".")
    if grid.metric == "route":
        return f"The trace reached its destination in {metric.show(memory.value)}"
    every_s = catalog.mesh.tests[grid.test].every_s
    span = None
    if grid.window_s > every_s and len(memory.times) > 1:
        span = f"the last {format_seconds(min(grid.window_s, round(memory.time) - memory.times[0] + every_s))}"
    shown = metric.show(memory.value)
    if leak := memory.leak:
        began = format_seconds(round((memory.time - leak.time + every_s) / every_s) * every_s)
        return f"Lost {leak.lost:,} of {plural(leak.sent, 'packet')} ({shown}) in the last {began}"
    if grid.metric == "route_changes":
        changes = (
            f"The route changed {plural(int(memory.value), 'time')}" if memory.value else "The route did not change"
        )
        return f"{changes} in {span}" if span else changes
    if grid.metric == "paths":
        return f"Traces took {shown} in the last {format_seconds(grid.window_s)}"
    if grid.metric == "reachability":
        if span:
            return f"The far end was reached in {shown} of the tests in {span}"
        return f"The far end was {'reached' if memory.value else 'not reached'} ({shown})"
    if grid.metric == "loss":
        lost = f"Lost {sum(memory.amounts):,.0f} of {plural(sum(memory.weights), 'packet')} ({shown})"
        return f"{lost} in {span}" if span else lost
    if grid.metric == "predicted":
        newest = "got nothing"
        if run := memory.predicted:
            newest = f"got {format_bps(run.measured_bps)} of {format_bps(run.predicted_bps)}, {run.grounds}"
        return f"TCP reached {shown} of its prediction{f' over {span}' if span else ''} (the newest run {newest})"
    sentence = f"{grid.label} is {shown}" if grid.label else _MEASURED[grid.metric].format(shown)
    if grid.statistic:
        sentence = f"The {STATISTICS[grid.statistic]} {metric.title} was {shown}"
    return f"{sentence} on average over {span}" if span else sentence


def _against_limits(cell: Cell) -> str:
    value, limits, metric, memory = cell.memory.value, cell.limits, cell.metric, cell.memory
    if value is None or limits == Limits():
        return ""
    verdict = crossed(value, limits, metric.low_is_bad)
    dead = is_dead(cell.grid.metric, value) or (
        cell.grid.metric == "loss" and memory.amounts[-1:] == memory.weights[-1:]
    )
    if dead and verdict == "ok" and cell.state != "ok" and limits_for(cell.grid, cell.series).references:
        return "; a dead path is past any relative limit"
    if verdict != "ok" and cell.grid.metric == "loss" and cell.state == "ok" and not memory.votes:
        if sum(memory.amounts) < cell.grid.min_lost and not cell.grid.background_percent:
            return f", too few to judge (this grid needs {cell.grid.min_lost} lost)"
        return ", too few to judge (a healthy path may lose as many)"
    crossing = [level for level in LEVELS if verdict in (level, "ok") and limits.range_text(level, metric.low_is_bad)]
    if not crossing:
        return ""
    level = crossing[0]
    band = limits.band(level, metric.low_is_bad)
    if band and getattr(limits, f"{level}_band"):
        side = "in" if verdict != "ok" else "clear of"
        limit = f"{side} the {level} range ({describe_band(band, metric)})"
    else:
        sides = ("below", "clear of") if metric.low_is_bad else ("above", "within")
        limit = f"{sides[verdict == 'ok']} the {level} limit of {metric.show(getattr(limits, level))}"
    return f", {limit}{_derivation(cell, level)} {_where_set(cell, level)}"


def _derivation(cell: Cell, level: Level) -> str:
    band, memory = limits_for(cell.grid, cell.series).band(level, cell.metric.low_is_bad), cell.memory
    ends = [end for end in ((band.start, band.end) if band else ()) if isinstance(end, Relative)]
    known = {"baseline": memory.baseline.value if memory.baseline else None, "capacity": memory.capacity}
    parts = [
        describe(end, cell.metric).replace(end.to, f"its {describe(known[end.to], cell.metric)} {end.to}")
        for end in ends
    ]
    return f" ({' to '.join(parts)})" if parts else ""


def _where_set(cell: Cell, level: Level) -> str:
    grid, series, low_is_bad = cell.grid, cell.series, cell.metric.low_is_bad
    override = grid.override_for(series.source, series.dest) if grid.overrides else None
    if override is None or override.limits.band(level, low_is_bad) == grid.limits.band(level, low_is_bad):
        return "set by default" if grid.default_limits else "set for this grid"
    if override.sources and override.dests:
        return "set for this pair"
    if override.hosts:
        return f"set for host {series.source if series.source in override.hosts else series.dest}"
    return f"set for paths from {series.source}" if override.sources else f"set for paths to {series.dest}"


def _why_quiet(cell: Cell, catalog: Catalog, agents: Mapping[str, Host], now: float) -> str | None:
    series = cell.series
    if catalog.runner(series) is None:
        if catalog.is_measured(series):
            return "its results must come from perfSONAR, through an archiver"
        return "no agent can run this test" + (
            "" if series.kind in ("latency", "throughput") else f" from {series.source}"
        )
    causes = []
    for name in (series.source, series.dest) if catalog.mesh.tests[series.test].spec.needs_peer else (series.source,):
        agent = agents[name]
        if not catalog.mesh.hosts[name].agent:
            continue
        if agent.last_seen is None:
            causes.append(f"the agent on {name} has not joined")
        elif agent.is_silent(datetime.fromtimestamp(now, UTC), catalog.mesh.check_in_s):
            causes.append(f"the agent on {name} was last heard at {_moment(agent.last_seen.timestamp(), now)}")
        elif agent.problem:
            causes.append(f"the agent on {name} says that {agent.problem}")
        elif series.kind == "throughput" and not agent.takes_commands:
            causes.append(f"the agent on {name} has not reached Redis")
    return ", and ".join(causes) or None


def legend(grid: Grid) -> dict[str, str]:
    """What each state means on this grid, with its thresholds."""
    metric = METRICS[grid.metric]
    warning, critical = grid.limits.bands(metric.low_is_bad)
    meanings = {
        "ok": describe_band(band, metric, good=True) if (band := warning or critical) else "measured",
        "warning": describe_band(warning, metric) if warning else "",
        "critical": describe_band(critical, metric) if critical else "",
    }
    if causes := _WITHOUT_LIMITS.get(grid.metric):
        joined = {"ok": ", ", "warning": " or ", "critical": " or "}
        limited = {state: text for state, text in meanings.items() if text and (warning or critical)}
        meanings = {s: causes[s] + (joined[s] + limited[s] if s in limited else "") for s in causes}
    waiting = "or without a prediction" if grid.metric == "predicted" else ""
    return {state: text for state, text in meanings.items() if text} | {
        "failed": "",
        "stale": f"no result for {format_seconds(grid.stale_after_s)}",
        "pending": "or still learning its baseline" if "baseline" in grid.references else waiting,
        "maintenance": "",
    }


def method(grid: Grid, catalog: Catalog) -> str:
    """How the grid's values come about, in a line."""
    test = catalog.mesh.tests[grid.test]
    parts = [f"Test {test.name}, every {format_seconds(test.every_s)}"]
    if grid.window_s > test.every_s:
        how = {"loss": "packets pooled", **dict.fromkeys(COUNTED, "counted")}.get(grid.metric, "averaged")
        parts.append(f"{how} over {format_seconds(grid.window_s)}")
    if grid.leak_window_s > grid.window_s:
        parts.append(f"faint leaks over {format_seconds(grid.leak_window_s)}")
    if grid.min_lost > 1:
        parts.append(f"at least {grid.min_lost} lost to count")
    if grid.confirm > 1:
        parts.append(f"{grid.confirm} results to change")
    if grid.overrides:
        parts.append("some pairs have their own limits")
    return " · ".join(parts)
