"""What is known around a finding when its trials are chosen."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from statistics import median

from alerts.diagnosis.finding import Finding, Link
from alerts.diagnosis.observed import Observed, Pair, floor_ms, hops_of, packets, when
from alerts.diagnosis.runs import bps, run_loss
from alerts.diagnosis.trials.trial import Crossing
from probes.facts import Facts
from probes.mesh.model import Mesh, ThroughputSpec
from probes.results import IpVersion, Kind, Result

_USUAL_MTU = 1500


def family_of(finding: Finding) -> IpVersion | None:
    """Of its suspects; IPv4 if they are of both."""
    addresses = [end for link in finding.suspects for end in (link.start, link.end) if end]
    return None if not addresses else 6 if all(":" in address for address in addresses) else 4


def crossing(trace: Result, suspects: Sequence[Link]) -> Crossing:
    """A router answers from the interface that a packet came in by, so the far end of a link stands for it."""
    hops = hops_of(trace)
    seen, alone = {address for hop in hops for address in hop}, {hop[0] for hop in hops if len(hop) == 1}
    if not trace.reached:
        return Crossing((), tuple(suspects))
    silent = not all(hops)
    surely = [link for link in suspects if link.end in alone]
    # A silent hop has no name, but the router after it has: whoever goes on to that one has come through it.
    after = {hop[0] for before, hop in pairwise(hops) if not before and len(hop) == 1}
    ways_out = {link.end for link in suspects if link.start is None and link.end}
    if len(ways_out) == 1 and ways_out <= after:
        surely += [link for link in suspects if link.end is None and link.start in alone]
    balanced = len(seen) > len(alone)
    perhaps = [
        link
        for link in suspects
        if link.end in seen or (link.end is None and silent) or ((silent or balanced) and link.start in seen)
    ]
    return Crossing(tuple(surely), tuple(dict.fromkeys([*surely, *perhaps])))


@dataclass(frozen=True)
class Scene:
    finding: Finding
    mesh: Mesh
    seen: Observed  # recent results of one address family, on and around the finding's paths, and host facts
    ip_version: IpVersion = 4
    absent: Collection[str] = ()  # hosts whose agents take no commands now
    routes: Mapping[Pair, Collection[str]] = field(default_factory=dict)  # of every path that touches a suspect

    def can_run(self, kind: Kind, pair: Pair) -> bool:
        ends = [self.mesh.hosts.get(name) for name in pair]
        addressed = all(host and (host.ipv4 if self.ip_version == 4 else host.ipv6) for host in ends)
        return addressed and pair[0] != pair[1] and self.mesh.runner(kind, *pair) is not None

    def handicap(self, pair: Pair) -> int:
        """Paths between working agents come first."""
        return sum(2 * (name in self.absent) + (not self.mesh.hosts[name].agent) for name in pair)

    def facts(self, host: str) -> Facts:
        return self.seen.facts.get(host) or Facts()

    def trace(self, pair: Pair) -> Result | None:
        traces = self.seen.of("trace", pair)
        return next((one for one in reversed(traces) if one.reached), None)

    def crossing(self, pair: Pair) -> Crossing | None:
        return crossing(trace, self.finding.suspects) if (trace := self.trace(pair)) else None

    def tcp_runs(self, pair: Pair) -> list[Result]:
        return [run for run in self.seen.of("throughput", pair) if run.protocol != "udp" and run.sent is None]

    def reached_bps(self, pair: Pair) -> float | None:
        """In its latest TCP test."""
        return bps(runs[-1]) if (runs := self.tcp_runs(pair)) else None

    def due_bps(self, pair: Pair) -> float | None:
        """What the slower end has managed with any partner, or failing that, the partner."""
        tested = self.seen.by_pair("throughput")
        best = [max((bps(run) for way in tested if end in way for run in tested[way]), default=0) for end in pair]
        held_back = min(best) < 1.5 * (self.reached_bps(pair) or 0)
        due = (max(best) if held_back else min(best)) or None
        return min(filter(None, (due, self.port_bps(pair)))) if due else None

    def port_bps(self, pair: Pair) -> float | None:
        speeds = [
            self.mesh.hosts[end].capacity_bps or max((x.speed_bps or 0 for x in self.facts(end).interfaces), default=0)
            for end in pair
        ]
        return min(filter(None, speeds), default=None)

    def mtu_bytes(self, pair: Pair) -> int:
        """The largest packet that both ends can take."""
        return min(map(self._host_mtu_bytes, pair))

    def _host_mtu_bytes(self, host: str) -> int:
        stated = min((port.mtu for port in self.facts(host).interfaces if port.mtu), default=None)
        own = [x.local_mtu for x in self.seen.traces if x.source == host]
        arrived = [x.path_mtu for x in self.seen.traces if x.dest == host]
        return stated or max(filter(None, own + arrived), default=_USUAL_MTU)

    def floor_ms(self, pair: Pair) -> float | None:
        return min((ms for one in self.seen.of("latency", pair) if (ms := floor_ms(one)) is not None), default=None)

    def loss(self) -> float | None:
        """The share that the finding's paths lose: of probes, or where those are too few, of TCP's packets."""
        since, pairs = self.finding.since, self.finding.pairs
        lost, sent = packets(one for pair in pairs for one in self.seen.probes(pair, since))
        if lost >= 3:
            return lost / sent
        runs = [run for pair in pairs for run in self.tcp_runs(pair) if not since or when(run) >= since]
        if runs and (resent := median(map(run_loss, runs))):
            return resent
        return max(lost, 1) / sent if sent else None

    def scheduled(self, pair: Pair) -> ThroughputSpec | None:
        """The settings of the TCP test that last ran on this path, or on the way back."""
        names = [run.test for way in (pair[::-1], pair) for run in self.tcp_runs(way)]
        specs = (self.mesh.tests[name].spec for name in reversed(names) if name in self.mesh.tests)
        return next((spec for spec in specs if isinstance(spec, ThroughputSpec)), None)

    def bystanders(self, pair: Pair) -> tuple[str, ...]:
        """One end of every other path that shares the fault. Load on this path would spoil their tests."""
        others = [way for way in {*self.finding.pairs, *self.routes} if not {*way} & {*pair}]
        ends = min(({way[end] for way in others} for end in (0, 1)), key=len)
        return tuple(sorted(ends & self.mesh.hosts.keys()))
