"""The fields of the set-up forms. They only name the file's keys: its readers do all the checking."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

from probes.mesh.document import our_key
from probes.mesh.edits import NESTED_KEYS, MeshFile, Section, listed, resolve
from probes.mesh.locations import format_location
from probes.mesh.metrics import STATISTICS, metrics_of
from probes.mesh.rewrite import flow
from probes.mesh.specreader import KEYS, RECORDS, TOOLS

_YES_NO = {"true": "Yes", "false": "No"}
_KINDS = {
    "latency": "Latency: one-way loss and delay",
    "rtt": "Round trip: ping or TWAMP",
    "throughput": "Throughput",
    "trace": "Trace: the route",
    "dns": "DNS",
    "http": "HTTP",
    "plugin": "Nagios plugin",
}


@dataclass(frozen=True)
class Field:
    name: str
    label: str
    hint: str = ""
    choices: Iterable[str] | None = None  # a dictionary gives their labels
    many: bool = False
    when: str = ""  # FIELD=VALUE, if it applies only then
    more: bool = False  # folded away until it is wanted
    required: bool = False
    value: Any = ""

    @property
    def options(self) -> list[tuple[str, str, bool]]:
        """Value, label and whether it is chosen. Of many, the chosen come first, in their order."""
        labels = self.choices if isinstance(self.choices, dict) else {one: one for one in self.choices or ()}
        chosen = [] if self.is_all else [resolve(one, labels) for one in listed(self.value)]
        order = dict.fromkeys([*chosen, *labels] if self.many else [*labels, *chosen])
        return [(one, labels.get(one, one), one in chosen) for one in order]

    @property
    def is_all(self) -> bool:
        words = listed(self.value)
        return self.many and len(words) == 1 and words[0].lower() == "all" and words[0] not in (self.choices or ())


_HOST = [
    Field("address", "Address", "An IP address or a DNS name", required=True),
    Field("address6", "IPv6 address", "If it has one as well"),
    Field("label", "Label", "Shown on grids, in place of the name"),
    Field("site", "Site", "Joins the hosts of one place"),
    Field("region", "Region", "Groups sites on large grids"),
    Field("location", "Location", "Latitude and longitude, like 52.37, 4.90"),
    Field("communities", "Communities", "With commas, like LHCONE, SKA"),
    Field("services", "Open services", "That anyone may test to, like owamp:8861, iperf3"),
    Field("agent", "Runs an agent", "No: its peers measure it", _YES_NO | {"perfsonar": "No, it runs perfSONAR"}),
    Field("guest", "Another site's host", "Yes: no agent, and only in tests that name it", _YES_NO, more=True),
    Field("local", "On the centre's machine", "Then meshglass up runs its agent", _YES_NO, more=True),
    Field("capacity", "Capacity", "Like 10Gbps", more=True),
    Field("machine", "Machine", "Hosts of one machine take turns", more=True),
    Field("owamp_port", "OWAMP port", "Default 861", more=True),
    Field("twamp_port", "TWAMP port", "Default 862", more=True),
    Field("iperf3_port", "Throughput port", "Default 5201", more=True),
]
_SPEC = [
    Field("packets_per_second", "Packets a second", "Default 10"),
    Field("count", "Packets", "Default 10"),
    Field("interval", "Between packets", "Default 200ms"),
    Field("duration", "Duration", "Default 10s"),
    Field("bandwidth", "Bandwidth", "Like 1Gbps. Empty fills the path"),
    Field("protocol", "Protocol", "Default tcp", ("tcp", "udp")),
    Field("max_hops", "Most hops", "Default 30"),
    Field("query", "Name to look up", "The destination is the name server", required=True),
    Field("record", "Record", "Default A", RECORDS),
    Field("scheme", "Scheme", "Default http", ("http", "https")),
    Field("path", "Path", "Default /"),
    Field("port", "Port", "Empty for the usual one"),
    Field("plugin", "Plugin", "A name from the source host's policy", required=True),
    Field("padding", "Padding", "Bytes in each packet", more=True),
    Field("dscp", "DSCP", "A number, or a name like scavenger", more=True),
    Field("streams", "Streams", "Default 1", more=True),
    Field("window", "Window", "Like 32MiB", more=True),
    Field("mss", "MSS", "Bytes", more=True),
    Field("congestion", "Congestion control", "Like cubic or bbr", more=True),
    Field("pacing", "Pacing", "Like 2Gbps", more=True),
    Field("omit", "Leave out the first", "Like 2s", more=True),
    Field("zero_copy", "Zero copy", "", _YES_NO, more=True),
    Field("ecn", "ECN", "Default: as the hosts are set", _YES_NO, more=True),
    Field("closely", "Watch closely", "Ping beside it, and check each setting", _YES_NO, more=True),
]
_GRID = [
    Field("title", "Title", "Default: the metric's name"),
    Field("warning", "Warning", "Like 0.1%, 25ms or 800Mbps"),
    Field("critical", "Critical", "Leave both empty for the defaults"),
    Field("window", "Window", "Like 15m"),
    Field("confirm", "Results to confirm", "In a row, before the state changes"),
    Field("stale_after", "Stale after", "Default: three intervals", more=True),
    Field("min_lost", "Least packets lost", "For loss: fewer are OK", more=True),
    Field("background", "Background loss", "Of a healthy path, like 2ppm", more=True),
    Field("leak_window", "Leak window", "How far back to look for faint loss", more=True),
    Field("clear_after", "Clean results to clear", "For loss. Default 5", more=True),
    Field("whole_window", "Judge the whole window", "For loss: its mean, as MaDDash does", _YES_NO, more=True),
    Field("statistic", "Statistic", "For delay and round trips", STATISTICS, more=True),
    Field("flap_detection", "Mark flapping", "Default yes", _YES_NO, more=True),
    Field("label", "Performance data label", "For a plugin's value", more=True),
    Field("overrides", "Limits for some paths", "One a line, like - {from: ams, to: lon, warning: 1%}", more=True),
]


def _test_fields(file: MeshFile) -> list[Field]:
    hosts = list(file.mesh.hosts)
    shapes = {"mesh": "Every pair of some hosts", "ends": "From some hosts to others", "pairs": "Listed pairs"}
    return [
        Field("kind", "Kind", "", _KINDS, required=True),
        Field("every", "Every", "Like 60s or 4h. Empty for the kind's own"),
        *(Field("tool", "Tool", f"Default {tools[0]}", tools, when=f"kind={kind}") for kind, tools in TOOLS.items()),
        *(replace(one, when=f"kind={kind}") for kind, keys in KEYS.items() for one in _SPEC if one.name in keys),
        Field("ip_version", "IP version", "Default: IPv4 where both ends have it", ("4", "6", "both")),
        Field("shape", "Pairs", "", shapes, required=True),
        Field("direction", "Direction", "Default: both in a mesh, else one-way", ("both", "one-way")),
        Field("mesh", "Hosts", "", hosts, many=True, when="shape=mesh"),
        *(Field(end, end.title(), "", hosts, many=True, when="shape=ends") for end in ("from", "to")),
        Field("pairs", "Pairs to test", "One a line, like - [ams, lon]", when="shape=pairs"),
        Field("exclude", "Pairs to leave out", "One a line, like - [ams, lon]", more=True),
    ]


def _grid_fields(file: MeshFile) -> list[Field]:
    tests = file.mesh.tests
    metrics = [Field("metric", "Metric", "", metrics_of(test), when=f"test={name}") for name, test in tests.items()]
    return [Field("test", "Test", "", list(tests), required=True), *metrics, *_GRID]


def fields_for(file: MeshFile, section: Section, name: str | None) -> list[Field]:
    """Filled in from the entry of that name, if there is one."""
    values = {"mesh": "all"} if name is None else file.settings(section, name)
    values["shape"] = next((key for key in ("mesh", "pairs") if key in values), "ends")
    for key in values.keys() & NESTED_KEYS:
        values[key] = "\n".join(f"- {flow(item)}" for item in listed(values[key]))
    if section == "hosts" and name is not None:
        host = file.mesh.hosts[name]
        for key in values.keys() & {"communities", "services"}:
            values[key] = ", ".join(map(str, getattr(host, key)))
        values["location"] = format_location(host.location) if host.location else ""
    if section == "grids" and name is not None:
        values |= {"test": file.mesh.grids[name].test, "metric": file.mesh.grids[name].metric}
    fields = {
        "hosts": _HOST,
        "tests": _test_fields(file),
        "grids": _grid_fields(file),
        "dashboards": [Field("title", "Title"), Field("grids", "Grids", "", list(file.mesh.grids), many=True)],
    }[section]

    def value(field: Field) -> Any:
        key, _, wanted = field.when.partition("=")
        applies = not key or our_key(values.get(key, wanted)) == our_key(wanted)
        return (values.get(field.name) or "") if applies else ""

    return [replace(field, value=value(field)) for field in fields]
