"""What a check's command asks of perfSONAR's Nagios plugins. It is only ever read, never run."""

import re
from collections.abc import Iterator
from decimal import Decimal
from typing import NamedTuple

from probes.mesh.foreign.maddash.ranges import Thresholds, UntranslatableError, as_floor, thresholds
from probes.mesh.foreign.maddash.rules import LONGEST_RANGE_S, Rule, read_quantile
from probes.mesh.specreader import TOOLS
from probes.results import IpVersion

_PLUGINS = {
    "check_throughput": ("throughput", "throughput"),
    "check_retransmits": ("throughput", "retransmits"),
    "check_loss": ("latency", "loss"),
    "check_owdelay": ("latency", "delay"),
    "check_ping_loss": ("rtt", "loss"),
    "check_rtt": ("rtt", "rtt"),
    "check_traceroute": ("trace", "paths"),
    "check_path_mtu": ("trace", "mtu"),
}
# check_esmond judges values as esmond holds them. These plugins judge the same, after scaling.
_EVENT_TYPES = {
    "throughput": ("check_throughput", Decimal("1e-9")),
    "packet-retransmits": ("check_retransmits", Decimal(1)),
    "packet-loss-rate": ("check_loss", Decimal(100)),
    "packet-loss-rate-bidir": ("check_ping_loss", Decimal(100)),
    "path-mtu": ("check_path_mtu", Decimal(1)),
}
_LETTERS = {
    "u": "url", "r": "range", "w": "warning", "c": "critical", "s": "source", "d": "destination", "a": "agent",
    "b": "bidirectional", "t": "timeout", "m": "memcached", "e": "memcachedexpire", "q": "quantile", "l": "loss",
    "p": "protocol", "v": "verbose", "4": "4", "6": "6",
}  # fmt: skip
_SYNONYMS = {"time-range": "range", "measurement-agent": "agent", "tool-name": "tool", "percentage": "percent"}
_FLAGS = {"bidirectional", "loss", "percent", "total", "compare", "verbose", "4", "6"}
# They say where results are kept and how to print them, which changes no colour.
_HARMLESS = {"url", "timeout", "digits", "memcached", "memcachedexpire", "verbose", "units"}
_PACKETS_PER_S, _PACKETS_PER_RUN = 10, 600  # perfSONAR's defaults
_NOMINAL_UDP_BPS = 10**9

Options = tuple[tuple[str, str], ...]


class Command(NamedTuple):
    """Variables are not yet expanded."""

    plugin: str
    source: str
    dest: str
    options: Options


class Measure(NamedTuple):
    """The test whose results a command asks for."""

    kind: str
    ip_version: IpVersion | None = None
    tool: str | None = None
    udp_bps: int | None = None  # None: not UDP throughput


class Meaning(NamedTuple):
    measure: Measure
    rule: Rule
    limits: Thresholds
    both_ways: bool
    remarks: tuple[str, ...]


def read_command(text: str) -> Command:
    words = text.split()  # as MaDDash does: there is no shell, and quotes mean nothing
    if words and words[0].rpartition("/")[2] == "perl":
        del words[0]
    plugin = words[0].rpartition("/")[2].removesuffix(".pl") if words else ""
    if plugin == "check_pscheduler_raw":
        raise UntranslatableError("check_pscheduler_raw counts results, which we do not. A cell with none goes stale")
    if plugin not in (*_PLUGINS, "check_esmond"):
        raise UntranslatableError(
            f"'{plugin[:100]}' is no perfSONAR plugin that we know, and commands are never run. "
            "An agent can run it as a `plugin` test"
        )
    options = dict(_options(words[1:], _LETTERS | ({"p": "percent"} if plugin == "check_owdelay" else {})))
    source, dest = options.pop("source", ""), options.pop("destination", "")
    if not (source and dest):
        raise UntranslatableError("without both -s and -d it pools many paths, and a cell of ours is one path")
    return Command(plugin, source, dest, tuple(one for one in options.items() if one[0] not in _HARMLESS))


def _options(words: list[str], letters: dict[str, str]) -> Iterator[tuple[str, str]]:
    """As Perl's Getopt::Long reads them, with bundling. An unknown one keeps its dashes."""
    words = words[::-1]
    while words:
        word = words.pop()
        if word.startswith("--"):
            name, _, value = word[2:].partition("=")
            name = _SYNONYMS.get(name, name)
        elif word.startswith("-") and len(word) > 1:
            name, value = letters.get(word[1], word[:2]), word[2:]
            if name in _FLAGS and value:
                words.append(f"-{value}")
        else:
            yield f"'{word[:40]}'", ""
            continue
        if name in _FLAGS:
            value = ""
        elif not value and words and not re.match(r"-[-A-Za-z]|-[46]$", words[-1]):
            value = words.pop()
        yield name, value


def meaning(plugin: str, given: Options) -> Meaning:
    options, scale = dict(given), Decimal(1)
    remarks: list[str] = []
    if plugin == "check_esmond":
        plugin, scale = _generic(options)
    kind, metric = _PLUGINS[plugin]
    if missing := [f"--{name}" for name in ("range", "warning", "critical") if not options.get(name)]:
        raise UntranslatableError(f"it lacks {' and '.join(missing)}")
    if not re.fullmatch("[0-9]{1,12}", seconds := options.pop("range")) or not int(seconds):
        raise UntranslatableError(f"-r {seconds[:40]} is not a number of seconds")
    range_s, statistic = min(int(seconds), LONGEST_RANGE_S), None
    written = options.pop("warning"), options.pop("critical")

    if plugin == "check_owdelay" and options.pop("loss", None) is not None:
        metric, total = "loss", options.pop("total", None) is not None
        if options.pop("percent", None) is None:
            packets = _PACKETS_PER_S * range_s if total else _PACKETS_PER_RUN
            scale = Decimal(100) / packets
            if any(re.search("[1-9]", limit) for limit in written):
                remarks.append(f"its limits count lost packets, and are taken as shares of {packets:,} sent")
    elif metric in ("delay", "rtt"):
        statistic = read_quantile(options.pop("quantile", "min"))
    warning, critical = (as_floor(limit, metric) for limit in written)
    if (warning, critical) != written:
        remarks.append(f"with no colon a limit would pass a dead path, so we take -w {warning} -c {critical}")
    limits = thresholds(warning, critical, metric, scale)

    measure = _measure(kind, metric, options, remarks)
    if both_ways := options.pop("bidirectional", None) is not None:
        remarks.append("-b pools both directions, and we judge each by itself")
    if options.pop("agent", None) is not None:
        remarks.append("-a has no effect: a path's results count whichever end ran the test")
    if options:
        names = (name if name.startswith(("-", "'")) else f"--{name[:40]}" for name in options)
        remarks.append(f"these have no effect: {', '.join(names)}")
    return Meaning(measure, Rule(metric, range_s, statistic), limits, both_ways, tuple(remarks))


def _generic(options: dict[str, str]) -> tuple[str, Decimal]:
    if (event_type := options.pop("event-type", "")) not in _EVENT_TYPES:
        raise UntranslatableError(f"check_esmond is read only for the event types {', '.join(_EVENT_TYPES)}")
    if options.pop("function", "average") != "average" or options.keys() & {"jq", "scale"}:
        raise UntranslatableError("check_esmond is read only with --function average, and with no --jq or --scale")
    return _EVENT_TYPES[event_type]


def _measure(kind: str, metric: str, options: dict[str, str], remarks: list[str]) -> Measure:
    """Takes the options that it uses out of `options`."""
    four, six = (options.pop(flag, None) is not None for flag in "46")
    needed = {"mtu": "tracepath", "retransmits": "iperf3"}.get(metric)
    tool = options.get("tool", "").rpartition("/")[2]
    if tool in TOOLS[kind] and needed in (None, tool) and kind != "latency":
        needed = options.pop("tool").rpartition("/")[2]
    udp_bps = None
    if kind == "throughput" and options.pop("protocol", "tcp").lower() == "udp":
        if metric == "retransmits":
            raise UntranslatableError("UDP has no retransmits")
        if re.fullmatch("[1-9][0-9]{3,12}", options.get("udpbandwidth", "")):
            udp_bps = int(options.pop("udpbandwidth"))
        else:
            udp_bps = _NOMINAL_UDP_BPS
            remarks.append("it names no --udpbandwidth, so its test says 1 Gbit/s, which only our own agents heed")
    return Measure(kind, None if four == six else 4 if four else 6, needed, udp_bps)
