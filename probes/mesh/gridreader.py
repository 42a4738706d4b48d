"""The `grids` part of a mesh file."""

from typing import Any

from msgspec.structs import replace

from probes.mesh.document import Value
from probes.mesh.hostreader import named_entries, read_capacity, read_label, read_members
from probes.mesh.limitreader import comparable, describe, parse_limit
from probes.mesh.limits import LEVELS, Band
from probes.mesh.metrics import COUNTED, LABELLED, METRICS, STATISTICS, automatic_metrics, default_limits, metrics_of
from probes.mesh.model import IPV6_SUFFIX, Grid, Host, Limits, Override, Test
from probes.mesh.specreader import read_seconds
from probes.mesh.testreader import WrittenTest
from probes.units import parse_percent

MAX_GRIDS = 1000
MAX_GRIDS_PER_TEST = 16
MAX_OVERRIDES = 1000

_LOSS_KEYS = ["min_lost", "clear_after"]
_KEYS = ["test", "metric", "label", "title", "warning", "critical", "window", "confirm", "stale_after", "overrides"]
_KEYS += ["flap_detection", "background", "leak_window", "statistic", "whole_window", *_LOSS_KEYS]
_TITLE_PREFIXES = {
    "ping": "Ping",
    "twamp": "TWAMP",
    "twamp-light": "TWAMP",
    "dns": "DNS",
    "http": "HTTP",
    "plugin": "Plugin",
}
_YEAR_S = 365 * 86400
_BACKGROUND_PERCENT = 0.0002
_LEAK_RESULTS = 720


def read_grids(section: Value | None, written: dict[str, WrittenTest], hosts: dict[str, Host]) -> dict[str, Grid]:
    entries = named_entries(section, MAX_GRIDS) if section else {}
    choices = {test.name: [test] for entry in written.values() for test in entry.tests}
    choices |= {name: entry.tests for name, entry in written.items()}
    grids: dict[str, Grid] = {}
    for name, value in entries.items():
        settings = value.settings(_KEYS)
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
    streamed = pooled and test.kind == "latency"
    return Grid(
        name=name,
        title=f"{title}, IPv6" if test.ip_version == 6 else title,
        test=test.name,
        metric=metric,
        limits=default_limits(test, metric),
        stale_after_s=3 * test.every_s,
        window_s=test.every_s * (15 if pooled else 6 if metric in COUNTED else 0),
        min_lost=3 if pooled else 1,
        default_limits=True,
        background_percent=_BACKGROUND_PERCENT if streamed else 0,
        leak_window_s=_LEAK_RESULTS * test.every_s if streamed else 0,
    )


def _read_grid(name: str, test: Test, settings: dict[str, Value], hosts: dict[str, Host]) -> Grid:
    metric_name = metrics_of(test)[0]
    if "metric" in settings:
        if test.kind == "rtt" and settings["metric"].text().lower() == "delay":
            metric_name = "rtt"
        elif (spelled := "_".join(settings["metric"].text().lower().replace("-", " ").split())) in metrics_of(test):
            metric_name = spelled
        else:
            metric_name = settings["metric"].choice(f"{test.kind} metric", metrics_of(test))
    grid = _default_grid(name, test, metric_name)

    fields: dict[str, Any] = {}
    if "warning" in settings or "critical" in settings:
        if metric_name == "status":
            settings.get("warning", settings.get("critical", settings["test"])).fail(
                "a status has no limits. Remove them."
            )
        # Limits that someone chose are taken to the letter, but only a limit of 0 heeds a lone packet.
        limits = _read_limits(settings, metric_name, Limits())
        min_lost = 1 if 0 in (limits.warning, limits.critical) else min(2, grid.min_lost)
        fields = {"limits": limits, "default_limits": False, "min_lost": min_lost}
        fields |= {"background_percent": 0, "leak_window_s": 0}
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
    if "flap_detection" in settings:
        fields["flap_detection"] = settings["flap_detection"].flag()
    if value := settings.get("statistic"):
        if metric_name not in ("delay", "rtt"):
            value.fail("this applies only to the metrics delay and rtt. Remove it.")
        fields["statistic"] = value.choice("statistic", STATISTICS)
    if (value := settings.get("whole_window")) and value.flag():
        if metric_name != "loss" or settings.keys() & {"background", "leak_window", "clear_after"}:
            value.fail("this is for `metric: loss`, with no `background`, `leak_window` or `clear_after`. Remove one.")
        fields |= {"whole_window": True, "background_percent": 0, "leak_window_s": 0}
    grid = _read_background(replace(grid, **fields), test, settings)

    if "overrides" not in settings or settings["overrides"].is_empty:
        return grid
    items = settings["overrides"].items()
    if len(items) > MAX_OVERRIDES:
        settings["overrides"].fail(f"the limit is {MAX_OVERRIDES:,} overrides. Use lists in `from` and `to`.")
    return replace(grid, overrides=tuple(_read_override(item, test, grid, hosts) for item in items))


def _read_background(grid: Grid, test: Test, settings: dict[str, Value]) -> Grid:
    for key in settings.keys() & {"background", "leak_window"}:
        if grid.metric != "loss" or test.kind == "throughput":
            settings[key].fail("this applies only to the loss of latency and rtt tests. Remove it.")
    if value := settings.get("background"):
        percent = 0 if value.text().lower() == "none" else value.parsed(parse_percent)
        lowest = grid.limits.warning or grid.limits.critical
        if lowest and percent >= lowest:
            value.fail("the loss of a healthy path must be below the limits. Lower it, or raise them.")
        grid = replace(grid, background_percent=percent, leak_window_s=_LEAK_RESULTS * test.every_s if percent else 0)
    if value := settings.get("leak_window"):
        if not grid.background_percent:
            value.fail("this needs the loss of a healthy path. Add it, like `background: 2ppm`.")
        grid = replace(grid, leak_window_s=0 if value.text().lower() == "none" else read_seconds(value, 1, _YEAR_S))
    return grid


def _read_limits(settings: dict[str, Value], metric_name: str, inherited: Limits) -> Limits:
    metric, given = METRICS[metric_name], [level for level in LEVELS if level in settings]

    def read(value: Value) -> Band | None:
        if value.is_mapping:
            value.fail('a range that ends with a colon needs quotes, like "800Mbps:".')
        return value.parsed(lambda text: parse_limit(text, metric_name))

    warning, critical = (read(settings[x]) if x in given else inherited.band(x, metric.low_is_bad) for x in LEVELS)
    if warning and critical and not warning.inverted and not critical.inverted:
        for word, mild, grave in (("lower", warning.start, critical.start), ("higher", warning.end, critical.end)):
            order = None if mild is None or grave is None else comparable(mild, grave)
            if order and (order[1] > order[0] if word == "lower" else order[1] < order[0]):
                settings[given[0]].fail(
                    f"{word} {metric.title} is worse, but warning is {describe(mild, metric)} and critical is "
                    f"{describe(grave, metric)}. {'Swap them.' if len(given) == 2 else 'Set both here.'}"
                )
    return Limits.of(warning, critical, metric.low_is_bad)


def _read_override(value: Value, test: Test, grid: Grid, hosts: dict[str, Host]) -> Override:
    ends = ("from", "to", "host")
    settings = value.settings([*ends, *LEVELS, "capacity"])
    if not settings.keys() & ends or not settings.keys() - ends:
        value.fail(
            "an override needs `from`, `to` or `host`, and `warning`, `critical` or `capacity`. Add what is missing."
        )
    sources, dests, either = (read_members(settings[key], hosts) if key in settings else None for key in ends)
    sides = [(test.sources, test.dests), (test.dests, test.sources)][: 2 if test.direction == "both" else 1]
    if not any(set(sources or hosts) & set(one) and set(dests or hosts) & set(other) for one, other in sides):
        value.fail(f"test '{test.name}' has no such pair. Check `from` and `to`.")
    if either and not set(either) & {*test.sources, *test.dests}:
        settings["host"].fail(f"test '{test.name}' does not use this host. Check its name.")
    if "capacity" in settings and grid.metric not in ("throughput", "predicted"):
        settings["capacity"].fail("this applies only to `metric: throughput` or `predicted`. Remove it.")
    if grid.metric == "status":
        value.fail("a status has no limits. Remove them.")
    capacity_bps = read_capacity(settings["capacity"]) if "capacity" in settings else None
    limits = _read_limits(settings, grid.metric, grid.limits)
    return Override(sources, dests, limits, either, capacity_bps, sets_limits=bool(settings.keys() & LEVELS))
