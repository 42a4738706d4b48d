"""A pScheduler test's spec and schedule, as the settings of one of our tests."""

import re
from collections.abc import Callable
from urllib.parse import quote, urlsplit

from probes.addresses import is_host_name
from probes.mesh.foreign.node import Node
from probes.mesh.foreign.psconfig.classes import read_ip_version
from probes.mesh.foreign.psconfig.template import ONLY_PERFSONAR
from probes.mesh.foreign.translation import Entry
from probes.mesh.model import ThroughputSpec
from probes.mesh.specreader import KEYS, LONGEST_RUN_S, RECORDS, TOOLS
from probes.mesh.testreader import MAX_PACKETS_PER_RESULT, default_every_s
from probes.tools.measure import unsupported
from probes.units import format_seconds, plain

KINDS = {
    "throughput": "throughput", "latency": "latency", "latencybg": "latency",
    "rtt": "rtt", "trace": "trace", "dns": "dns", "http": "http",
}  # fmt: skip
END_KEYS = {"dns": ("host", "nameserver"), "http": ("host", "url")}  # for the rest, source and dest
# The keys that make our settings, and then those that only pScheduler has.
_LATENCY = "ip-version ip-tos packet-count packet-interval packet-padding"
_LATENCY_ONLY_THEIRS = "source-node dest-node protocol packet-timeout ctrl-port data-ports bucket-width output-raw flip"
_KEYS = {
    "throughput": (
        "ip-version ip-tos duration omit parallel udp bandwidth fq-rate window-size mss congestion zero-copy reverse",
        "source-node dest-node interval link-rtt bandwidth-strict burst-size buffer-length local-address no-delay "
        "flow-label client-cpu-affinity server-cpu-affinity single-ended single-ended-port reverse-connections "
        "loopback",
    ),
    "latency": (f"{_LATENCY} reverse", f"{_LATENCY_ONLY_THEIRS} traverse-nat"),
    "latencybg": (_LATENCY, f"{_LATENCY_ONLY_THEIRS} duration"),
    "rtt": (
        "ip-version ip-tos count interval length protocol",
        "source-node timeout deadline ttl flow-label fragment hostnames suppress-loopback port",
    ),
    "trace": (
        "ip-version hops",
        "source-node algorithm as dest-port first-ttl queries probe-type length fragment hostnames ip-tos flow-label "
        "sendwait wait",
    ),
    "dns": ("query record", "host-node timeout"),
    "http": ("ip-version", "host-node headers parse timeout always-succeed keep-content"),
}
_TOOL_NAMES = {"iperf": "iperf2", "owping": "owamp", "powstream": "owamp", "twping": "twamp"}
_BUILT_IN = {"dns": ("dnspy",), "http": ("curl", "psurl")}
_AMOUNT = r"(?:(\d{1,12}(?:\.\d{1,12})?)%s)?"
_DURATION = re.compile(f"P(?=.*\\d){_AMOUNT % 'W'}{_AMOUNT % 'D'}(?:T{_AMOUNT % 'H'}{_AMOUNT % 'M'}{_AMOUNT % 'S'})?")


class CannotRunError(Exception):
    """Why a spec that pScheduler would take is no test of ours."""


def end_keys(test_type: str) -> tuple[str, str]:
    return END_KEYS.get(test_type, ("source", "dest"))


def setting_keys(test_type: str, spec: Node) -> list[str]:
    """Those that make our settings. The others get a warning."""
    ours, theirs = (keys.split() for keys in _KEYS[test_type])
    spec.expect_keys([*ours, *theirs, *end_keys(test_type), "schema"])
    spec.note_keys(theirs, ONLY_PERFSONAR)
    return [key for key in ours if spec[key]]


def read_duration(node: Node) -> float:
    if not (match := _DURATION.fullmatch(node.text())):
        node.fail(f"{node.shown} is not an ISO 8601 duration. Write it like PT30S, PT4H or P1D")
    return sum(float(part or 0) * size for part, size in zip(match.groups(), (604800, 86400, 3600, 60, 1), strict=True))


def read_repeat(task: Node, schedule: Node, test_type: str) -> float | None:
    schedule.expect_keys(("repeat", "slip", "sliprand", "start", "until", "max-runs"))
    schedule.note_keys(("slip", "sliprand"), "Meshglass agents pick their own times; only perfSONAR hosts slip")
    schedule.note_keys(
        ("start", "until", "max-runs"),
        "Meshglass agents test for as long as the mesh is in force. Where perfSONAR hosts stop, cells go stale",
    )
    if test_type == "latencybg":
        task.note_keys(["schedule"], "a latencybg task runs all the time, so its schedule has no effect")
        return None
    if not schedule["repeat"]:
        every = format_seconds(default_every_s(KINDS[test_type]))
        task.note(f"this has no schedule with a `repeat`, so a result is expected every {every}")
        return None
    longest_s = 3600 if test_type == "latency" else 30 * 86400
    return _within(schedule["repeat"], read_duration(schedule["repeat"]), 5, longest_s, " s")


def read_tool(tools: Node, kind: str) -> str | None:
    """The first that we have. None is our usual one."""
    ours = TOOLS.get(kind) or _BUILT_IN[kind]
    names = [tool.text().removeprefix("bwctl") for tool in tools.items()]
    found = next((name for name in (_TOOL_NAMES.get(name, name) for name in names) if name in ours), None)
    if names and not found:
        tools.note(f"Meshglass agents have none of these tools ({', '.join(names)[:100]}), and use their usual one")
    return found if kind in TOOLS and found != ours[0] else None


def split_url(node: Node) -> tuple[str, Entry]:
    """The web server, and the rest as settings."""
    try:
        url = urlsplit(node.text() if "://" in node.text() else f"http://{node.text()}")
        port, path = url.port, quote(url.path or "/", safe="/%:@!$&'()*+,;=")
        path += "?" + quote(url.query, safe="/%:@!$&'()*+,;=?") if url.query else ""
    except ValueError:
        node.fail("this is not a URL", "invalid_address")
    if url.scheme not in ("http", "https") or not url.hostname or len(path) > 2000:
        raise CannotRunError("its URL is not http or https, or has a path of over 2,000 characters")
    if url.username is not None:
        node.note("the user and password are left out, since Meshglass agents send none")
    return url.hostname, {"scheme": url.scheme, "path": path, "port": port or None}


def read_settings(test_type: str, spec: Node, every_s: float | None, tool: str | None) -> Entry:
    """`spec` has its variables expanded."""
    kind = KINDS[test_type]
    if test_type == "latencybg":
        count, interval_s = (
            _number(spec[key], usual) for key, usual in (("packet-count", 600), ("packet-interval", 0.1))
        )
        every_s = _within(spec["packet-count"], count * interval_s, 5, 3600, " s to a result")
    every_s = every_s or default_every_s(kind)
    settings = {"kind": kind, "every": _seconds(every_s), "tool": tool}
    settings |= _READERS[kind](spec, every_s, tool) if kind in _READERS else {}
    if spec["ip-version"]:
        settings["ip_version"] = str(read_ip_version(spec["ip-version"]))
    if spec["ip-tos"]:
        settings["dscp"] = str(int(_within(spec["ip-tos"], spec["ip-tos"].number(), 0, 255)) >> 2)
    if kind == "throughput":
        _drop_unsupported(settings, spec)
    return {key: value for key, value in settings.items() if value}


def _seconds(seconds: float) -> str:
    whole = next(((size, unit) for size, unit in ((3600, "h"), (60, "m")) if seconds and not seconds % size), (1, "s"))
    return f"{plain(seconds / whole[0], 9)}{whole[1]}"


def _within(node: Node, value: float, low: float, high: float, unit: str = "") -> float:
    if (nearest := min(max(value, low), high)) != value:
        node.note(f"{plain(value)}{unit} is outside Meshglass's range, so it is taken as {plain(nearest)}")
    return nearest


def _number(node: Node, usual: float) -> float:
    return node.number() if node else usual


def _count(node: Node, low: int, high: int) -> int | None:
    """Zero means unset, as it does to the tools."""
    return round(_within(node, node.number(), low, high)) if node and node.number() else None


def _latency(spec: Node, every_s: float, tool: str | None) -> Entry:
    wanted = 1 / max(_number(spec["packet-interval"], 0.1), 1e-6)
    rate = min(max(round(wanted), 1), 100, int(MAX_PACKETS_PER_RESULT / every_s))
    if abs(rate - wanted) > 0.01 * wanted:
        spec["packet-interval"].note(f"Meshglass agents send {rate} a second, not {plain(wanted)}")
    return {"packets_per_second": None if rate == 10 else rate, "padding": _count(spec["packet-padding"], 0, 8900)}


def _rtt(spec: Node, every_s: float, tool: str | None) -> Entry:
    longest_s = min(every_s, LONGEST_RUN_S)
    interval = spec["interval"]
    interval_s = round(_within(interval, read_duration(interval) if interval else 1, 0.01, min(10, longest_s), " s"), 3)
    most = max(1, min(1000, int(longest_s / interval_s)))
    count = _count(spec["count"], 1, most) or min(5, most)
    protocol = spec["protocol"].text("icmp")
    if protocol not in ("icmp", "twamp"):
        spec["protocol"].note(f"Meshglass agents use ping in place of {spec['protocol'].shown}")
    return {
        "count": count - (count * interval_s > longest_s),
        "interval": _seconds(interval_s),
        "padding": _count(spec["length"], 0, 8900),
        "tool": "twamp" if protocol == "twamp" else tool,
    }


def _throughput(spec: Node, every_s: float, tool: str | None) -> Entry:
    def whole_seconds(node: Node, low: int, high: int) -> str | None:
        return f"{round(_within(node, read_duration(node), low, high, ' s'))}s" if node else None

    def rate(node: Node, usual_bps: int = 0) -> str | None:
        """pScheduler's is for each stream, and ours for all together."""
        if not (rate_bps := min((_count(node, 10**3, 10**13) or usual_bps) * (streams or 1), 10**13)):
            return None
        return f"{rate_bps // 10**6}Mbps" if not rate_bps % 10**6 else f"{rate_bps}bps"

    udp, congestion, streams = spec["udp"].flag(), spec["congestion"], _count(spec["parallel"], 1, 32)
    if congestion and not re.fullmatch(r"\w[\w.-]{0,30}", congestion.text(), re.ASCII):
        congestion.fail(f"{congestion.shown} is not the name of an algorithm")
    return {
        "duration": whole_seconds(spec["duration"], 1, 300),
        "omit": whole_seconds(spec["omit"], 0, 60),
        "protocol": "udp" if udp else None,
        "bandwidth": rate(spec["bandwidth"], 10**6 if udp else 0),  # the tools' own default
        "pacing": rate(spec["fq-rate"]),
        "streams": streams,
        "window": _count(spec["window-size"], 1024, 2**29),
        "mss": _count(spec["mss"], 88, 9216),
        "congestion": congestion.value,
        "zero_copy": spec["zero-copy"].flag(),
    }


THROUGHPUT_KEYS = {
    "omit": "omit", "pacing": "fq-rate", "streams": "parallel", "window": "window-size", "mss": "mss",
    "congestion": "congestion", "zero_copy": "zero-copy", "dscp": "ip-tos",
}  # fmt: skip


def _drop_unsupported(settings: Entry, spec: Node) -> None:
    tool, udp = settings["tool"] or "iperf3", settings["protocol"] == "udp"
    for ours, theirs in THROUGHPUT_KEYS.items():
        if settings.get(ours):
            # Any value but the default shows whether the tool has the setting at all.
            trial: Entry = {"tool": tool, "protocol": "udp" if udp else "tcp", KEYS["throughput"][ours][0]: 2}
            tcp_only = udp and ours in ("mss", "congestion")
            if tcp_only or unsupported(ThroughputSpec(**trial)):
                spec[theirs].note(f"Meshglass agents cannot set this with {'UDP' if tcp_only else tool}")
                del settings[ours]


def _dns(spec: Node, every_s: float, tool: str | None) -> Entry:
    query, record = spec["query"].text(), spec["record"].text().upper()
    if not is_host_name(query) or record not in RECORDS:
        raise CannotRunError(f"Meshglass cannot ask for the {spec['record'].shown} record of {spec['query'].shown}")
    return {"query": query, "record": record}


_READERS: dict[str, Callable[[Node, float, str | None], Entry]] = {
    "latency": _latency,
    "rtt": _rtt,
    "throughput": _throughput,
    "trace": lambda spec, every_s, tool: {"max_hops": _count(spec["hops"], 1, 64)},
    "dns": _dns,
}
