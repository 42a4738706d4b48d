"""The grids that MaDDash's pSConfig agent makes of a template's tasks, by default or as maddash-agent.json says."""

from collections import defaultdict
from dataclasses import dataclass, field, replace
from datetime import timedelta
from typing import Any, NamedTuple

import msgspec

from probes.mesh.foreign.fetch import shown_name
from probes.mesh.foreign.maddash.boards import add_dashboards, their_name
from probes.mesh.foreign.maddash.fields import Field, some
from probes.mesh.foreign.maddash.ranges import Thresholds, UntranslatableError, as_floor, thresholds
from probes.mesh.foreign.maddash.rules import LONGEST_RANGE_S, Rule, add_grid, grid_entry, read_quantile, tests_so_far
from probes.mesh.foreign.translation import Entry, Task, Translation
from probes.mesh.maddashreader import MOST_CHECKS
from probes.mesh.metrics import METRICS, default_limits, metrics_of
from probes.mesh.model import Test, ThroughputSpec
from probes.text import plural, unknown
from probes.units import plain

_MOST_GRIDS = 200


class _Type(NamedTuple):
    check_name: str
    grid_name: str
    kind: str
    metric: str
    warning: str
    critical: str
    range_s: int
    subject: str  # in the legend
    unit: str = ""
    retry_s: int = 300


_TYPES = {
    "throughput": _Type("Throughput", "Throughput", "throughput", "throughput", "1", ".5", 86400, "Throughput", "Gbps"),
    "loss": _Type("Packet Loss", "Loss", "latency", "loss", "0.001", "0.1", 2700, "Loss rate", "%"),
    "ping-loss": _Type("Loss", "Ping Loss", "rtt", "loss", "0.001", "0.1", 2700, "Loss rate", "%"),
    "traceroute": _Type("Traceroute Path Count", "Path Count", "trace", "paths", "1", "2", 3600, "Path count"),
    "dns": _Type("DNS", "DNS Query Time", "dns", "time", "1", "2", 86400, "Query time", "s", 900),
    "http": _Type("HTTP", "HTTP Request Time", "http", "time", "1", "2", 86400, "Request time", "s", 900),
    "owdelay": _Type("One-way Delay", "One-way Delay", "latency", "delay", "25", "50", 2700, "Delay", "ms"),
    "rtt": _Type("RTT", "RTT", "rtt", "rtt", "50", "100", 2700, "RTT", "ms"),
    "retransmits": _Type(
        "TCP retransmits", "TCP retransmits", "throughput", "retransmits", "100", "1000", 86400, "Retransmits"
    ),
    "pathmtu": _Type("Path MTU", "Path MTU", "trace", "mtu", "9000", "1500", 3600, "Path MTU", " bytes"),
}
_PREFIX = "ps-nagios-"
_DEFAULT_GRIDS = {
    name: {"check": {"type": _PREFIX + name}}
    for name in ("throughput", "loss", "ping-loss", "traceroute", "dns", "http")
}
_SELECTORS = ("task-name", "test-type", "tool", "archive-type")
_CHECK_KEYS = ("type", "warning-threshold", "critical-threshold", "retry-interval", "retry-attempts", "params")
_IDLE_KEYS = {
    "check-interval": "each result is judged as it arrives",
    "timeout": "no plugin is run",
    "report-yaml-file": "no file that a file names is read. Give it on the command line to use its rules",
}


@dataclass
class _Setting:
    """An entry of `grids`."""

    place: Field
    name: str
    type: str
    rule: Rule
    limits: Thresholds
    labels: dict[str, str]
    selector: dict[str, list[str]]
    group: str
    level: int
    sets_limits: bool
    tasks: list[str] = field(default_factory=list)  # that it suits, even if another outranks it


def add_task_grids(into: Translation, config: dict[str, Any] | None, file: str) -> None:
    root = Field(config, file, into)
    settings = _read_settings(root)
    file = file or "the template"
    tests, idle = tests_so_far(into, file), []
    by_group, by_template, loose = (defaultdict[str, list[str]](list) for _ in range(3))
    for task in (task for task in into.tasks if task.tests):
        title = their_name(task.template_title or "Dashboard 1")
        made = (_add_task_grid(into, task, title, one, tests) for one in _chosen(settings, task))
        if not (names := [name for name in made if name]):
            idle.append(task.name)
        by_template[title] += names
        for group in task.dashboards:
            by_group[their_name(group)] += names
        if not task.dashboards:
            loose[title] += names
    rest = {their_name(f"{title}: other tests"): names for title, names in loose.items() if names != by_template[title]}
    for dashboards in (dict(sorted(by_group.items())), rest, by_template):
        add_dashboards(into, dashboards, file)
    if idle:
        into.warn(file, "", f"no MaDDash check suits these tasks, so they get our default grids: {some(idle)}")
    if config is not None and not into.tasks:
        held = some([f"{one.place.path.rpartition('/')[2]} ({one.name})" for one in settings])
        root.warn(f"this holds settings for {plural(len(settings), 'grid')}, which need a template's tasks: {held}")
    elif unused := [one.place.path.rpartition("/")[2] for one in settings if root["grids"].data and not one.tasks]:
        root["grids"].warn(f"these suit no task, so they have no effect: {some(unused)}")


def _read_settings(root: Field) -> list[_Setting]:
    root.warn_of_others("grids", "remotes")
    for remote in root["remotes"].items():
        url = shown_name(remote["url"].text())
        remote.warn(f"{url} is not fetched. To use that template, give its URL on the command line")
    grids = root["grids"] if root["grids"].data else Field(_DEFAULT_GRIDS, root.file, root.into, "/grids")
    if len(entries := grids.entries()) > _MOST_GRIDS:
        grids.fail(f"there are {len(entries):,} grids, and the limit is {_MOST_GRIDS}")
    for key, why in _IDLE_KEYS.items():
        if any(entry["check"][key].given for entry in entries.values()):
            grids.warn(f"{key} has no effect: {why}")
    if any(entry["visualization"].given for entry in entries.values()):
        grids.warn("visualization has no effect: a cell opens our own page for its pair")
    settings = []
    for _, entry in sorted(entries.items()):  # so that a tie does not turn on the order of keys
        try:
            settings.append(_read_setting(entry))
        except UntranslatableError as error:
            entry.warn(f"this makes no grid: {error}")
    return settings


def _read_setting(entry: Field) -> _Setting:
    entry.warn_of_others("display-name", "check", "selector", "priority", "visualization")
    check, selector = entry["check"], entry["selector"]
    name = check["type"].text().removeprefix(_PREFIX)
    if name == "pscheduler-raw":
        raise UntranslatableError("results are not counted. A cell that gets none goes stale")
    if name not in _TYPES:
        raise UntranslatableError(unknown("check type", check["type"].text(), [_PREFIX + one for one in _TYPES]))
    if selector["jq"].given:
        raise UntranslatableError("its selector has jq, which is not run. Select by task-name instead")
    usual = _TYPES[name]
    is_delay = usual.metric in ("delay", "rtt")
    selector.warn_of_others(*_SELECTORS)
    check.warn_of_others(*_CHECK_KEYS, *_IDLE_KEYS)
    check["params"].warn_of_others("time-range", *["quantile"] * is_delay)
    statistic = read_quantile(check["params"]["quantile"].text("min")) if is_delay else None
    range_s = min(max(check["params"]["time-range"].count(usual.range_s), 1), LONGEST_RANGE_S)
    retry_s = _seconds(check["retry-interval"], usual.retry_s)
    warning, critical = check["warning-threshold"].text(usual.warning), check["critical-threshold"].text(usual.critical)
    return _Setting(
        place=entry,
        name=entry["display-name"].text(usual.grid_name),
        type=name,
        rule=Rule(usual.metric, range_s, statistic, check["retry-attempts"].count(1), retry_s),
        limits=thresholds(as_floor(warning, usual.metric), as_floor(critical, usual.metric), usual.metric),
        labels=_legend(usual, warning, critical),
        selector={key: selector[key].texts() for key in _SELECTORS if selector[key].items()},
        group=entry["priority"]["group"].text("") or entry.path,
        level=entry["priority"]["level"].count(0),
        sets_limits=check["warning-threshold"].given or check["critical-threshold"].given,
    )


def _seconds(value: Field, default: int) -> int:
    try:
        return max(0, int(msgspec.convert(value.text(f"PT{default}S"), timedelta).total_seconds()))
    except msgspec.ValidationError:
        value.fail("expected an ISO 8601 duration, like PT5M")


def _legend(usual: _Type, warning: str, critical: str) -> dict[str, str]:
    good, bad = (">=", "<") if METRICS[usual.metric].low_is_bad else ("<=", ">")

    def words(sign: str, limit: str) -> str:
        if ":" in limit:
            sign = "in" if (sign == good) != limit.startswith("@") else "outside"
        return f"{usual.subject} {'is ' * (usual.metric == 'loss')}{sign} {limit.lstrip('@')}{usual.unit}"

    states = {"ok": words(good, warning), "warning": words(bad, warning), "critical": words(bad, critical)}
    return states | {"unknown": "Unable to find test data", "notrun": "Check has not run yet"}


def _chosen(settings: list[_Setting], task: Task) -> list[_Setting]:
    """Of each priority group, the first of the highest level that suits the task."""
    facts = {
        "task-name": [task.name],
        "test-type": [task.type],
        "tool": task.written.get("task", {}).get("tools") or [],
        "archive-type": task.archivers,
    }
    best: dict[str, _Setting] = {}
    for one in settings:
        if _TYPES[one.type].kind == task.kind and all(
            any(fact in wanted for fact in facts[key]) for key, wanted in one.selector.items()
        ):
            one.tasks.append(task.name)
            if one.group not in best or one.level > best[one.group].level:
                best[one.group] = one
    return list(best.values())


def _within_reach(setting: _Setting, test: Test) -> _Setting:
    """A test that is capped at MaDDash's usual limit, or below, could never be OK by it."""
    usual = _TYPES[setting.type]
    cap_bps = test.spec.cap_bps if isinstance(test.spec, ThroughputSpec) else None
    if setting.sets_limits or usual.metric != "throughput" or not cap_bps or cap_bps > float(usual.warning) * 1e9:
        return setting
    ours = default_limits(test, usual.metric)
    warning, critical = (plain((mbps or 0) / 1000, 9) for mbps in (ours.warning, ours.critical))
    limits = thresholds(f"{warning}:", f"{critical}:", usual.metric)
    return replace(setting, limits=limits, labels=_legend(usual, warning, critical))


def _add_task_grid(into: Translation, task: Task, title: str, setting: _Setting, tests: dict[str, Test]) -> str | None:
    """Gives MaDDash's name for it."""
    rule, checks = setting.rule, []
    one_band = task.unidirectional or set(task.rows) == set(task.columns) or len(task.pairs[0]) == 1
    for number, test in enumerate((tests[name] for name in task.tests), 1):
        try:
            if rule.metric not in metrics_of(test):
                raise UntranslatableError(f"its test, with {test.spec.tool}, gives no {METRICS[rule.metric].title}")
            entry = grid_entry(test.name, test.every_s, rule, limits := _within_reach(setting, test).limits)
            heading = f"{(task.display_name or task.name)[: max(40, 97 - len(setting.name))]} - {setting.name}"
            # Two tasks may be one test.
            twins = (name for name, other in into.grids.items() if other == entry | {"title": other["title"]})
            grid = next(twins, None) or add_grid(into, f"{test.name}-{rule.metric}", heading, entry)
        except UntranslatableError as error:
            into.warn(setting.place.file or "the template", "", f"task {task.name} gets no {setting.name}: {error}")
        else:
            if limits != setting.limits:
                text = f"task {task.name} is capped too low for MaDDash's limits, so {grid} has limits from its cap"
                into.warn(setting.place.file or "the template", "", text)
            # Where a task took several tests, each has a band of its own.
            band = _TYPES[setting.type].check_name + f" ({number})" * (number > 1)
            checks += _checks(task, test, grid, band, one_band)
    if not checks:
        return None
    theirs = into.maddash.setdefault("grids", {})
    name = wanted = their_name(f"{title} - {task.display_name or f'{title} - {task.name}'} - {setting.name}")
    number = 1
    while name in theirs:
        name = f"{wanted[:290]} ({(number := number + 1)})"
    if name != wanted:
        into.warn("the template", "", f"task {task.name} would share MaDDash's name for a grid, so it is '{name}'")
    first = tests[task.tests[0]]
    sides = {"rows": (task.rows, first.sources), "columns": (task.columns, first.dests)}
    theirs[name] = {
        "checks": checks[:MOST_CHECKS],
        **{
            key: sorted(dict.fromkeys(hosts), key=lambda host: into.hosts[host].get("label", host))
            for key, (hosts, usual) in sides.items()
            if hosts and (set(hosts) != set(usual) or len(task.tests) > 1 or checks[0].get("reverse"))
        },
        "report": f"{_PREFIX}{setting.type}_{1 if set(task.rows) == set(task.columns) else 2}",
        "labels": _within_reach(setting, first).labels,
    }
    return name


def _checks(task: Task, test: Test, grid: str, name: str, one_band: bool) -> list[Entry]:
    if not one_band:
        return [{"name": name, "grid": grid}, {"name": f"{name} - Reverse", "grid": grid, "reverse": True}]
    # A spec may send from its second address to its first.
    rows, columns = set(task.rows), set(task.columns)
    backwards = rows and not any(source in rows and dest in columns for source, dest in test.pairs())
    return [{"name": name, "grid": grid} | ({"reverse": True} if backwards else {})]
