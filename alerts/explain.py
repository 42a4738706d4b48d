"""One sentence on why a cell has its colour. Pages, the API and Nagios all show the same one."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import UTC, datetime

from alerts.cells import Cell
from alerts.judge import crossed
from alerts.maintenance.active import Active
from probes.catalog import Catalog
from probes.mesh.metrics import METRICS
from probes.mesh.model import Grid, Limits
from probes.models import Host
from probes.text import plural
from probes.units import format_seconds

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
    if cell.state in ("stale", "pending"):
        cause = _why_quiet(cell, catalog, agents, now)
        if cell.state == "pending":
            return f"Never measured: {cause or 'waiting for the first result'}."
        age = format_seconds(round(now - memory.time))
        return f"No result for {age}, since {_moment(memory.time, now)}{f': {cause}' if cause else ''}."
    since = f"since {_moment(memory.since, now)}"
    if cell.state == "failed":
        return f"The test has failed {since}: {(memory.note or '').rstrip('.')}."

    sentence = measurement(cell, catalog) + _against_limits(cell)
    if memory.votes:
        waiting = f"{len(memory.votes)} of the {cell.grid.confirm} results needed to change"
        return f"{sentence}; still {STATE_WORDS[cell.state]}, with {waiting}."
    return f"{sentence}." if cell.state == "ok" else f"{sentence}, {since}."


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
    if grid.metric == "loss":
        lost = f"Lost {sum(memory.amounts):,.0f} of {plural(sum(memory.weights), 'packet')} ({shown})"
        return f"{lost} in {span}" if span else lost
    sentence = f"{grid.label} is {shown}" if grid.label else _MEASURED[grid.metric].format(shown)
    return f"{sentence} on average over {span}" if span else sentence


def _against_limits(cell: Cell) -> str:
    value, limits, metric = cell.memory.value, cell.limits, cell.metric
    if value is None or limits == Limits():
        return ""
    level = crossed(value, limits, metric.low_is_bad)
    if level != "ok" and cell.grid.metric == "loss" and cell.state == "ok" and not cell.memory.votes:
        return f", too few to judge (this grid needs {cell.grid.min_lost} lost)"
    side = "below" if metric.low_is_bad else "above"
    if level == "ok":
        side = "clear of" if metric.low_is_bad else "within"
        level = "warning" if limits.warning is not None else "critical"
    limit = metric.show(getattr(limits, level))
    own = "" if limits is cell.grid.limits else " set for this pair"
    return f", {side} the {level} limit of {limit}{own}"


def _why_quiet(cell: Cell, catalog: Catalog, agents: Mapping[str, Host], now: float) -> str | None:
    series = cell.series
    if catalog.runner(series) is None:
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
    warning, critical = (None if x is None else metric.show(x) for x in (grid.limits.warning, grid.limits.critical))
    good, bad = ("≥", "<") if metric.low_is_bad else ("≤", ">")
    meanings = {
        "ok": f"{good} {warning or critical}" if warning or critical else "measured",
        "warning": f"{bad} {warning}" if warning else "",
        "critical": f"{bad} {critical}" if critical else "",
    }
    if causes := _WITHOUT_LIMITS.get(grid.metric):
        joined = {"ok": ", ", "warning": " or ", "critical": " or "}
        limited = {state: text for state, text in meanings.items() if text and (warning or critical)}
        meanings = {s: causes[s] + (joined[s] + limited[s] if s in limited else "") for s in causes}
    return {state: text for state, text in meanings.items() if text} | {
        "failed": "",
        "stale": f"no result for {format_seconds(grid.stale_after_s)}",
        "pending": "",
    }


def method(grid: Grid, catalog: Catalog) -> str:
    """How the grid's values come about, in a line."""
    test = catalog.mesh.tests[grid.test]
    parts = [f"Test {test.name}, every {format_seconds(test.every_s)}"]
    if grid.window_s > test.every_s:
        how = "packets pooled" if grid.metric == "loss" else "averaged"
        parts.append(f"{how} over {format_seconds(grid.window_s)}")
    if grid.min_lost > 1:
        parts.append(f"at least {grid.min_lost} lost to count")
    if grid.confirm > 1:
        parts.append(f"{grid.confirm} results to change")
    if grid.overrides:
        parts.append("some pairs have their own limits")
    return " · ".join(parts)
