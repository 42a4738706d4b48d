"""A mesh after validation. The centre stores this as JSON, so new fields need defaults."""

from collections.abc import Iterator
from typing import Annotated, ClassVar, Literal, NamedTuple

from msgspec import Meta, Struct

from probes.addresses import canonical, is_loopback
from probes.mesh.limits import Limits as Limits
from probes.mesh.limits import Reference
from probes.mesh.maddash import Maddash
from probes.mesh.routers import Router
from probes.mesh.services import Service
from probes.results import IpVersion, Kind, Protocol

IPV6_SUFFIX = "-v6"
REST_S = 2  # of a slot, for the pings at rest and the wait for their answers
_ADDRESS_FIELDS: dict[IpVersion, str] = {4: "ipv4", 6: "ipv6"}


class Host(Struct, frozen=True, kw_only=True):
    name: str
    label: str
    ipv4: str | None = None  # an address or a DNS name, as written
    ipv6: str | None = None
    site: str | None = None
    local: bool = False
    agent: bool = True
    machine: str | None = None
    owamp_port: int | None = None
    twamp_port: int | None = None
    iperf3_port: int | None = None
    capacity_bps: float | None = None
    region: str | None = None
    perfsonar: bool = False  # it has no agent, but runs tests by itself and sends us the results
    aliases: tuple[str, ...] = ()  # other names and addresses in results from perfSONAR; never probed
    location: tuple[float, float] | None = None  # latitude and longitude, in degrees
    communities: tuple[str, ...] = ()
    services: tuple[Service, ...] = ()  # open to anyone, unlike its agent's
    guest: bool = False  # another site's: only in the tests that name it, and never published

    def address(self, ip_version: IpVersion) -> str:
        address = self.ipv4 if ip_version == 4 else self.ipv6
        if address is None:
            raise LookupError(f"{self.name} has no IPv{ip_version} address")
        return address

    @property
    def addresses(self) -> list[str]:
        return list(dict.fromkeys(address for address in (self.ipv4, self.ipv6) if address))

    @property
    def addresses_by_version(self) -> tuple[tuple[str, IpVersion], ...]:
        return tuple(
            (getattr(self, field), version) for version, field in _ADDRESS_FIELDS.items() if getattr(self, field)
        )

    @property
    def ip_versions(self) -> set[int]:
        return {version for _, version in self.addresses_by_version}

    @property
    def runs_beside_centre(self) -> bool:
        return self.agent and (self.local or any(map(is_loopback, self.addresses)))


Dscp = Annotated[int, Meta(ge=0, le=63)]
Padding = Annotated[int, Meta(ge=0, le=8900)]
Rate = Annotated[float, Meta(ge=1e3, le=1e13)]
Port = Annotated[int, Meta(ge=1, le=65535)]
Word = Annotated[str, Meta(pattern=r"^[A-Za-z0-9_][A-Za-z0-9_.-]{0,252}\Z")]


# An agent checks these bounds on every plan that it is sent.
class LatencySpec(Struct, frozen=True, tag="latency", tag_field="kind"):
    kind: ClassVar[Kind] = "latency"
    needs_peer: ClassVar[bool] = True  # an agent at the other end must take part
    packets_per_s: Annotated[int, Meta(ge=1, le=100)] = 10
    padding_bytes: Padding = 0
    dscp: Dscp = 0
    tool: Literal["owamp", "owping"] = "owamp"


class RttSpec(Struct, frozen=True, tag="rtt", tag_field="kind"):
    kind: ClassVar[Kind] = "rtt"
    count: Annotated[int, Meta(ge=1, le=1000)] = 10
    interval_s: Annotated[float, Meta(ge=0.01, le=10)] = 0.2
    padding_bytes: Padding | None = None  # None: the tool's usual size
    dscp: Dscp = 0
    tool: Literal["ping", "twamp", "twamp-light"] = "ping"

    @property
    def needs_peer(self) -> bool:
        return self.tool != "ping"


class ThroughputSpec(Struct, frozen=True, tag="throughput", tag_field="kind"):
    kind: ClassVar[Kind] = "throughput"
    needs_peer: ClassVar[bool] = True
    duration_s: Annotated[int, Meta(ge=1, le=300)] = 10
    bandwidth_bps: Rate | None = None
    protocol: Protocol = "tcp"
    streams: Annotated[int, Meta(ge=1, le=32)] = 1
    window_bytes: Annotated[int, Meta(ge=1024, le=2**29)] | None = None
    mss_bytes: Annotated[int, Meta(ge=88, le=9216)] | None = None
    congestion: Word | None = None
    pacing_bps: Rate | None = None  # by the kernel, for all streams together
    omit_s: Annotated[int, Meta(ge=0, le=60)] = 0  # run first, and left out of the result
    zero_copy: bool = False
    dscp: Dscp = 0
    tool: Literal["iperf3", "iperf2", "nuttcp"] = "iperf3"
    ecn: bool | None = None  # None: as the hosts are set
    closely: bool = False  # ping before and during the transfer, and check that each setting took effect
    capture: bool = False  # keep the packets' headers

    @property
    def cap_bps(self) -> float | None:
        return min((cap for cap in (self.bandwidth_bps, self.pacing_bps) if cap), default=None)

    def per_stream(self, rate_bps: float | None) -> int:
        """As the tools and pScheduler take a rate. 0 is none."""
        return max(1, round(rate_bps / self.streams)) if rate_bps else 0

    @property
    def sending_s(self) -> int:
        return self.omit_s + self.duration_s

    @property
    def rest_s(self) -> int:
        return REST_S if self.closely else 0

    @property
    def slot_s(self) -> int:
        """How long a run holds both hosts: the transfer, plus set-up and teardown."""
        return self.rest_s + self.sending_s + min(max(self.duration_s, 3 if self.tool == "iperf3" else 6), 10)


class TraceSpec(Struct, frozen=True, tag="trace", tag_field="kind"):
    kind: ClassVar[Kind] = "trace"
    needs_peer: ClassVar[bool] = False
    max_hops: Annotated[int, Meta(ge=1, le=64)] = 30
    wait_s: Annotated[float, Meta(ge=0.05, le=5)] = 1
    tool: Literal["traceroute", "tracepath"] = "traceroute"


class DnsSpec(Struct, frozen=True, tag="dns", tag_field="kind"):
    """The destination is the name server."""

    kind: ClassVar[Kind] = "dns"
    needs_peer: ClassVar[bool] = False
    tool: ClassVar[str] = "dns"
    query: Word
    record: Literal["A", "AAAA", "NS", "SOA", "MX", "TXT", "CNAME", "PTR", "SRV"] = "A"
    port: Port = 53


class HttpSpec(Struct, frozen=True, tag="http", tag_field="kind"):
    """The destination is the web server. Redirects are not followed, so no other host is ever asked."""

    kind: ClassVar[Kind] = "http"
    needs_peer: ClassVar[bool] = False
    tool: ClassVar[str] = "http"
    scheme: Literal["http", "https"] = "http"
    path: Annotated[str, Meta(pattern=r"^/[!-~]{0,2000}\Z")] = "/"
    port: Port | None = None


class PluginSpec(Struct, frozen=True, tag="plugin", tag_field="kind"):
    """Only a name: the command behind it is in the policy of the host that runs it."""

    kind: ClassVar[Kind] = "plugin"
    needs_peer: ClassVar[bool] = False
    tool: ClassVar[str] = "plugin"
    plugin: Word


Spec = LatencySpec | RttSpec | ThroughputSpec | TraceSpec | DnsSpec | HttpSpec | PluginSpec


class Test(Struct, frozen=True, kw_only=True):
    name: str
    spec: Spec
    every_s: float
    sources: tuple[str, ...]
    dests: tuple[str, ...]
    # forward: sources to dests. both: and back. once: of two opposite pairs, only the first.
    direction: Literal["forward", "both", "once"] = "forward"
    exclude: tuple[tuple[str, str], ...] = ()
    ip_version: IpVersion | None = None  # None: IPv4 where both ends have it, else IPv6
    label: str | None = None  # its `display-task-name` in perfSONAR
    listed: tuple[tuple[str, str], ...] = ()  # if any, the only pairs; sources and dests are then their ends

    @property
    def kind(self) -> Kind:
        return self.spec.kind

    def pairs(self) -> Iterator[tuple[str, str]]:
        if self.listed:
            yield from self.listed
            return
        seen = set(self.exclude)
        for source in self.sources:
            for dest in self.dests:
                for pair in [(source, dest), (dest, source)][: 2 if self.direction == "both" else 1]:
                    if source != dest and pair not in seen:
                        seen.update([pair, pair[::-1]] if self.direction == "once" else [pair])
                        yield pair


class Override(Struct, frozen=True):
    sources: tuple[str, ...] | None  # None: any
    dests: tuple[str, ...] | None
    limits: Limits
    hosts: tuple[str, ...] | None = None  # at either end
    capacity_bps: float | None = None
    sets_limits: bool = True

    def matches(self, source: str, dest: str) -> bool:
        return (
            (self.sources is None or source in self.sources)
            and (self.dests is None or dest in self.dests)
            and (self.hosts is None or source in self.hosts or dest in self.hosts)
        )


class Grid(Struct, frozen=True, kw_only=True):
    name: str
    title: str
    test: str
    metric: str
    label: str | None = None  # which item of a plugin's performance data
    limits: Limits
    stale_after_s: float
    window_s: float = 0  # 0: the newest result alone
    confirm: int = 1
    min_lost: int = 1
    clear_after: int = 5
    overrides: tuple[Override, ...] = ()
    default_limits: bool = False
    background_percent: float = 0  # the loss of a healthy path; 0 takes the limits to the letter
    leak_window_s: float = 0
    flap_detection: bool = True
    statistic: str | None = None  # which figure of each result's delays; None: the median, or the nearest to it
    whole_window: bool = False  # loss is that of the window, with no rule that cuts it short or leaves a result out

    def override_for(self, source: str, dest: str) -> Override | None:
        """The last one that matches wins."""
        return next((one for one in reversed(self.overrides) if one.sets_limits and one.matches(source, dest)), None)

    def capacity_for(self, source: str, dest: str) -> float | None:
        declared = (one.capacity_bps for one in reversed(self.overrides) if one.matches(source, dest))
        return next(filter(None, declared), None)

    @property
    def references(self) -> set[Reference]:
        """What any of its limits are relative to."""
        return self.limits.references.union(*(one.limits.references for one in self.overrides))


class Dashboard(Struct, frozen=True):
    name: str
    title: str
    grids: tuple[str, ...]


Cause = Literal[
    "link-loss", "congestion", "mtu", "route-change", "clock", "host-down",
    "firewall", "rate-limited", "small-buffers", "window-limited", "cpu-limited", "unexplained",
]  # fmt: skip


class Confirming(Struct, frozen=True):
    """Tests that confirm findings. The budget is for those that nobody asked for."""

    automatic: bool = False
    causes: tuple[str, ...] = ()  # none: all
    after_s: float = 120
    time_per_day_s: float = 1800
    data_per_day_bytes: int = 20 * 2**30
    bandwidth_bps: float | None = None  # for every confirming test


class Path(NamedTuple):
    source: str
    dest: str
    ip_version: IpVersion


def _leaders(kind: Kind, source: str, dest: str) -> tuple[str, ...]:
    # The receiver of a stream already holds its packets, so nothing needs fetching.
    return {"latency": (dest, source), "throughput": (source, dest)}.get(kind, (source,))


class Mesh(Struct, frozen=True):
    name: str = "Meshglass"
    hosts: dict[str, Host] = {}
    tests: dict[str, Test] = {}
    grids: dict[str, Grid] = {}
    dashboards: dict[str, Dashboard] = {}
    simulated: bool = False  # its results are generated, and whatever shows them says so
    confirming: Confirming = Confirming()
    maddash: Maddash = Maddash()
    routers: dict[str, Router] = {}

    @property
    def check_in_s(self) -> float:
        """How often agents call in: often enough that the quickest test never looks stale."""
        return min([10.0, *(test.every_s / 3 for test in self.tests.values())])

    def pairs(self, test: Test) -> Iterator[tuple[str, str]]:
        """Less those of a guest that nobody could measure, such as the route from it."""
        guests = {name for name, host in self.hosts.items() if host.guest}
        if not guests:
            return test.pairs()
        return (pair for pair in test.pairs() if guests.isdisjoint(pair) or self.is_measured(test.kind, *pair))

    def paths(self, test: Test) -> list[Path]:
        """The test's pairs whose ends share an address family."""
        paths = []
        for source, dest in self.pairs(test):
            one, other = self.hosts[source], self.hosts[dest]
            if test.ip_version != 6 and one.ipv4 and other.ipv4:
                paths.append(Path(source, dest, 4))
            elif test.ip_version != 4 and one.ipv6 and other.ipv6:
                paths.append(Path(source, dest, 6))
        return paths

    def moved_since(self, old: "Mesh") -> set[tuple[str, IpVersion]]:
        """Hosts whose address has changed, so that what was measured before is no news of them."""
        return {
            (name, version)
            for name in self.hosts.keys() & old.hosts.keys()
            for version, field in _ADDRESS_FIELDS.items()
            if getattr(self.hosts[name], field) != getattr(old.hosts[name], field)
        }

    def runner(self, kind: Kind, source: str, dest: str) -> str | None:
        """The host whose agent runs the test and reports it, or None if none can."""
        return next((name for name in _leaders(kind, source, dest) if self.hosts[name].agent), None)

    def is_measured(self, kind: Kind, source: str, dest: str) -> bool:
        """By an agent, or by a perfSONAR host, which can also ask the far end's pScheduler to run it."""
        return self.hosts[source].perfsonar or self.hosts[dest].perfsonar or bool(self.runner(kind, source, dest))

    def machines(self) -> dict[str, str]:
        """Host name to the resource that its throughput tests lock. A shared address is a shared machine."""
        parents: dict[str, str] = {}

        def root(key: str) -> str:
            while key in parents:
                key = parents[key]
            return key

        for host in self.hosts.values():
            for key in [host.machine or host.name, *(f"/{canonical(address)}" for address in host.addresses)]:
                if (theirs := root(key)) != (ours := root(host.name)):
                    named_first = sorted([theirs, ours], key=lambda name: (name.startswith("/"), name))
                    parents[named_first[1]] = named_first[0]
        return {name: root(name) for name in self.hosts}
