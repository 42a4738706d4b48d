"""The test behind a MaDDash grid's checks. maddash.yaml only judges results, so it says nothing of schedules."""

from collections.abc import Collection

from probes.addresses import is_loopback
from probes.mesh.foreign.maddash.commands import Measure
from probes.mesh.foreign.maddash.fields import some
from probes.mesh.foreign.maddash.members import own_addresses
from probes.mesh.foreign.maddash.ranges import UntranslatableError
from probes.mesh.foreign.maddash.rules import duration, grids_on, tests_so_far
from probes.mesh.foreign.names import as_name
from probes.mesh.foreign.psconfig.shapes import as_keys
from probes.mesh.foreign.translation import Entry, Translation
from probes.mesh.gridreader import MAX_GRIDS_PER_TEST
from probes.mesh.model import Test, ThroughputSpec
from probes.mesh.testreader import MAX_TESTS

Pair = tuple[str, str]

_USUAL_EVERY_S = {"latency": 60, "rtt": 300, "trace": 600, "throughput": 4 * 3600}
_ROUND_S = 40  # a throughput run each way


def _measure_of(test: Test) -> Measure:
    udp_bps = test.spec.bandwidth_bps if isinstance(test.spec, ThroughputSpec) and test.spec.protocol == "udp" else None
    return Measure(test.kind, test.ip_version, test.spec.tool, int(udp_bps) if udp_bps else None)


def _suits(have: Measure, wanted: Measure) -> bool:
    return (
        have.kind == wanted.kind
        and (have.ip_version == 6) == (wanted.ip_version == 6)
        and wanted.tool in (None, have.tool)
        and bool(have.udp_bps) == bool(wanted.udp_bps)
    )


class Tests:
    def __init__(self, into: Translation, file: str) -> None:
        self._into, self._file = into, file
        earlier = tests_so_far(into, file)
        self._earlier = set(earlier)
        self._measures = {name: _measure_of(test) for name, test in earlier.items()}
        self.pairs = {name: set(test.pairs()) for name, test in earlier.items()}
        self.every_s = {name: test.every_s for name, test in earlier.items()}

    def of(self, name: str, measure: Measure, pairs: Collection[Pair], layout: Entry, shortest_range_s: int) -> str:
        """A template's test may have more pairs, since it runs anyway. The file's own grids keep to theirs."""
        wanted = set(pairs)
        fitting = [
            test
            for test, have in self._measures.items()
            if _suits(have, measure)
            and (wanted <= self.pairs[test] if test in self._earlier else wanted == self.pairs[test])
            and grids_on(self._into, test) < MAX_GRIDS_PER_TEST
        ]
        if fitting:
            return min(fitting, key=lambda test: len(self.pairs[test]))
        if len(self._into.tests) >= MAX_TESTS:
            raise UntranslatableError(f"a mesh may have {MAX_TESTS} tests at most")
        hosts = {host for pair in pairs for host in pair}
        self._keep_on_loopback(hosts, pairs)
        # Three results to a range keep a cell fresh, where our own agents have time for so many.
        agents = any("agent" not in self._into.hosts[host] for host in hosts)
        shortest_s = _ROUND_S * (len(hosts) + 1) if agents and measure.kind == "throughput" else 5
        every_s = max(shortest_s, min(_USUAL_EVERY_S[measure.kind], shortest_range_s // 3))
        name = as_name(name, self._into.tests)
        entry: Entry = {
            "kind": measure.kind,
            **as_keys(pairs, layout["rows"], layout["columns"]),
            "every": duration(every_s),
        }
        entry |= {key: value for key in ("ip_version", "tool") if (value := getattr(measure, key))}
        if measure.udp_bps:
            entry |= {"protocol": "udp", "bandwidth": f"{measure.udp_bps}bps"}
        self._into.tests[name] = entry
        self._measures[name], self.pairs[name], self.every_s[name] = measure, wanted, every_s
        return name

    def _keep_on_loopback(self, names: set[str], pairs: Collection[Pair]) -> None:
        """A file must not be able to make the centre's own machine probe anything beyond itself."""
        hosts = self._into.hosts
        local = {name for name in names if all(map(is_loopback, own_addresses(hosts[name])))}
        reaching = {name for pair in pairs if not local.issuperset(pair) for name in pair if "agent" not in hosts[name]}
        for name in reaching:
            hosts[name]["agent"] = "perfsonar"
        if reaching:
            text = "these are on loopback but test beyond it, so they get an agent only with `--agents`"
            self._into.warn(self._file, "", f"{text}: {some(sorted(reaching))}")
