"""The `grids` part of a mesh file."""

from typing import Any

from msgspec.structs import replace

from probes.mesh.document import Value
from probes.mesh.hostreader import named_entries, read_label, read_members
from probes.mesh.metrics import LABELLED, METRICS, Metric, automatic_metrics, default_limits, metrics_of
from probes.mesh.model import IPV6_SUFFIX, Grid, Host, Limits, Override, Test
from probes.mesh.specreader import read_seconds
from probes.mesh.testreader import WrittenTest

MAX_GRIDS = 1000
MAX_GRIDS_PER_TEST = 16
MAX_OVERRIDES = 1000

_LOSS_KEYS = ["min_lost", "clear_after"]
_KEYS = ["test", "metric", "label", "title", "warning", "critical", "window", "confirm", "stale_after", "overrides"]
_TITLE_PREFIXES = {
    "ping": "Ping",
    "twamp": "TWAMP",
    "twamp-light": "TWAMP",
    "dns": "DNS",
    "http": "HTTP",
    "plugin": "Plugin",
}
_YEAR_S = 365 * 86400


def read_grids(section: Value | None, written: dict[str, WrittenTest], hosts: dict[str, Host]) -> dict[str, Grid]:
    entries = named_entries(section, MAX_GRIDS) if section else {}
    choices = {test.name: [test] for entry in written.values() for test in entry.tests}
    choices |= {name: entry.tests for name, entry in written.items()}
    grids: dict[str, Grid] = {}
    for name, value in entries.items():
        settings = value.settings(_KEYS + _LOSS_KEYS)
        if "test" not in settings:
            value.fail("the key 'test' is missing. Name the test whose results this grid shows.")
        first, *ipv6_half = choices[settings["test"].choice("test", choices)]
        grid = grids[name] = _read_grid(name, first, settings, hosts)
        for test in ipv6_half:
            twin = replace(grid, name=name + IPV6_SUFFIX, test=test.name, title=f"{grid.title}, IPv6")
            if twin.name in entries:
                value.fail(f"its IPv6 half is named '{twin.name}', and so is another grid. Rename one.")
            grids[twin.name] = twin
        if sum(other.test == first.name for other in grids.values()) > MAX_GRIDS_PER_TEST:
            value.fail(f"a test may have {MAX_GRIDS_PER_TEST} grids at most. Remove one.")

    shown = {grid.test for grid in grids.values()}
    for test in (test for entry in written.values() for test in entry.tests if test.name not in shown):
        for metric in automatic_metrics(test):
            name = f"{test.name}-{metric}"
            if name in entries:
                entries[name].fail(f"test '{test.name}' needs this name for its own grid. Choose another.")
            grids[name] = _default_grid(name, test, metric)
    return grids


def _default_grid(name: str, test: Test, metric: str) -> Grid:
    title, prefix = METRICS[metric].title, _TITLE_PREFIXES.get(test.spec.tool)
    title = f"{prefix} {title}" if prefix and metric != "rtt" else title[0].upper() + title[1:]
    pooled = metric == "loss" and test.kind != "throughput"
    return Grid(
        name=name,
        title=f"{title}, IPv6" if test.ip_version == 6 else title,
        test=test.name,
        metric=metric,
        limits=default_limits(test, metric),
        stale_after_s=3 * test.every_s,
        window_s=15 * test.every_s if pooled else 0,
        min_lost=3 if pooled else 1,
    )


def _read_grid(name: str, test: Test, settings: dict[str, Value], hosts: dict[str, Host]) -> Grid:
    metric_name = metrics_of(test)[0]
    if "metric" in settings:
        if test.kind == "rtt" and settings["metric"].text().lower() == "delay":
            metric_name = "rtt"
        else:
            metric_name = settings["metric"].choice(f"{test.kind} metric", metrics_of(test))
    metric, grid = METRICS[metric_name], _default_grid(name, test, metric_name)

    fields: dict[str, Any] = {}
    if "warning" in settings or "critical" in settings:
        if metric_name == "status":
            settings.get("warning", settings.get("critical", settings["test"])).fail(
                "a status has no limits. Remove them."
            )
        # Limits that someone chose are taken to the letter.
        fields = {"limits": _read_limits(settings, metric, Limits()), "min_lost": 1}
    if metric_name in LABELLED:
        if "label" not in settings or not fields:
            settings["metric"].fail("this needs a `label` from the plugin's performance data, and limits. Add them.")
        fields["label"] = fields["title"] = read_label(settings["label"])
    elif "label" in settings:
        settings["label"].fail(f"this applies only to the metrics {' and '.join(LABELLED)}. Remove it.")
    if "title" in settings:
        fields["title"] = read_label(settings["title"])
    if "window" in settings:
        fields["window_s"] = read_seconds(settings["window"], 1, _YEAR_S)
    if "stale_after" in settings:
        fields["stale_after_s"] = read_seconds(settings["stale_after"], 1, _YEAR_S)
    if "confirm" in settings:
        fields["confirm"] = settings["confirm"].count(1, 20)
    for key in _LOSS_KEYS:
        if key in settings:
            if metric_name != "loss":
                settings[key].fail("this applies only to `metric: loss`. Remove it.")
            fields[key] = settings[key].count(1, 1_000_000)
    grid = replace(grid, **fields)

    if "overrides" not in settings or settings["overrides"].is_empty:
        return grid
    items = settings["overrides"].items()
    if len(items) > MAX_OVERRIDES:
        settings["overrides"].fail(f"the limit is {MAX_OVERRIDES:,} overrides. Use lists in `from` and `to`.")
    return replace(grid, overrides=tuple(_read_override(item, test, grid, hosts) for item in items))


def _read_limits(settings: dict[str, Value], metric: Metric, inherited: Limits) -> Limits:
    given = {
        key: None if settings[key].text().lower() == "none" else settings[key].parsed(metric.parse)
        for key in ("warning", "critical")
        if key in settings
    }
    limits = replace(inherited, **given)
    warning, critical = limits.warning, limits.critical
    if warning is None or critical is None:
        return limits
    if critical > warning if metric.low_is_bad else critical < warning:
        settings[next(iter(given))].fail(
            f"{'lower' if metric.low_is_bad else 'higher'} {metric.title} is worse, but warning is "
            f"{metric.show(warning)} and critical is {metric.show(critical)}. "
            + ("Swap them." if len(given) == 2 else "Set both here.")
        )
    return limits


def _read_override(value: Value, test: Test, grid: Grid, hosts: dict[str, Host]) -> Override:
    settings = value.settings(["from", "to", "warning", "critical"])
    if not settings.keys() & {"from", "to"} or not settings.keys() & {"warning", "critical"}:
        value.fail("an override needs `from` or `to`, and `warning` or `critical`. Add what is missing.")
    sources, dests = (read_members(settings[key], hosts) if key in settings else None for key in ("from", "to"))
    sides = [(test.sources, test.dests), (test.dests, test.sources)][: 2 if test.direction == "both" else 1]
    if not any(set(sources or hosts) & set(one) and set(dests or hosts) & set(other) for one, other in sides):
        value.fail(f"test '{test.name}' has no such pair. Check `from` and `to`.")
    return Override(sources, dests, _read_limits(settings, METRICS[grid.metric], grid.limits))
