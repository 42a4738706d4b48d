"""Judges a machine against the paths that it measures. Every finding carries the line that mends it."""

import math
import shlex
from collections.abc import Iterator, Sequence
from typing import Annotated, Literal

from msgspec import Meta, Struct

from probes.facts import Facts
from probes.predict.models import LARGEST_SETTING, LARGEST_WINDOW_BYTES, buffer_setting, in_flight_bytes, window_bps
from probes.units import format_bps, format_bytes, plain

ASSUMED_RTT_MS = 100.0
ASSUMED_CAPACITY_BPS = 1e9

Level = Literal["ok", "note", "warning"]

# Tool -> what needs it, its Debian package, and whether an ordinary mesh does.
_TOOLS: dict[str, tuple[str, str, bool]] = {
    "iperf3": ("throughput tests", "iperf3", True),
    "ping": ("rtt tests", "iputils-ping", True),
    "traceroute": ("trace tests", "traceroute", True),
    "tracepath": ("tests that choose it", "iputils-tracepath", False),
    "iperf2": ("tests that choose it", "iperf", False),
    "nuttcp": ("tests that choose it", "nuttcp", False),
}
_SLOW_TO_RECOVER = ("reno", "vegas", "westwood", "veno", "lp", "nv")
_CLOCK_ERROR_MS = 1.0
_FILES_PER_PATH, _LEAST_FILES = 8, 4096  # two sockets each way, doubled while sessions turn over


class NetworkPath(Struct, frozen=True):
    peer: str
    rtt_ms: Annotated[float, Meta(ge=-1e12, le=1e12)] | None = None
    capacity_bps: Annotated[float, Meta(ge=0, le=1e15)] | None = None


class Setup(Struct, frozen=True, kw_only=True):
    """What this user may do here, and what a centre would need. None is "not examined"."""

    open_files: int | None = None  # the hard limit, to which an agent raises itself
    may_ping: bool | None = None
    may_bind_861: bool | None = None
    has_redis: bool | None = None
    has_timescaledb: bool | None = None


class Finding(Struct, frozen=True):
    level: Level
    topic: str
    message: str
    fix: str | None = None


class Demand(Struct, frozen=True):
    """The path with the most data in flight."""

    peer: str | None
    rtt_ms: float
    capacity_bps: float
    assumed: tuple[str, ...]

    @property
    def in_flight_bytes(self) -> float:
        return in_flight_bytes(self.capacity_bps, self.rtt_ms)


def greatest_demand(
    facts: Facts, paths: Sequence[NetworkPath], rtt_ms: float | None = None, capacity_bps: float | None = None
) -> Demand:
    """`rtt_ms` and `capacity_bps` stand in for what a path does not say."""
    speed_bps = max((each.speed_bps for each in facts.interfaces if each.speed_bps), default=None)

    def demand(path: NetworkPath | None) -> Demand:
        rtt = path.rtt_ms if path and path.rtt_ms and path.rtt_ms > 0 else rtt_ms
        capacity = capacity_bps or speed_bps
        if path and path.capacity_bps:
            capacity = min(path.capacity_bps, speed_bps or math.inf)
        assumed = tuple(name for name, value in (("rtt", rtt), ("capacity", capacity)) if not value)
        return Demand(path.peer if path else None, rtt or ASSUMED_RTT_MS, capacity or ASSUMED_CAPACITY_BPS, assumed)

    # A guess must not outweigh a measurement.
    known = [each for each in map(demand, paths) if "rtt" not in each.assumed]
    return max(known, key=lambda each: each.in_flight_bytes) if known else demand(None)


def judge(
    facts: Facts,
    paths: Sequence[NetworkPath] = (),
    setup: Setup | None = None,
    *,
    rtt_ms: float | None = None,
    capacity_bps: float | None = None,
) -> list[Finding]:
    demand, setup = greatest_demand(facts, paths, rtt_ms, capacity_bps), setup or Setup()
    return [
        *_tools(facts),
        *_path(demand, paths),
        *_buffers(facts, demand),
        _congestion(facts),
        _clock(facts),
        _load(facts),
        *_mtu(facts),
        *_permissions(setup, len(paths)),
        *_centre(setup),
    ]


def _sysctl(name: str, value: object) -> str:
    """Sets it now and at every boot. With a file for each setting, running it twice does no harm."""
    file = f"/etc/sysctl.d/90-meshglass-{name.rpartition('.')[2]}.conf"
    return f"echo '{name} = {value}' | sudo tee {file} | sudo sysctl -p -"


def _tools(facts: Facts) -> Iterator[Finding]:
    if facts.tools:
        yield Finding("ok", "tools", ", ".join(f"{tool} {version}" for tool, version in facts.tools.items()))
    for tool, (use, package, usual) in _TOOLS.items():
        if tool not in facts.tools:
            message = f"{tool} is not installed; {use} need it"
            yield Finding("warning" if usual else "note", "tools", message, f"sudo apt-get install {package}")


def _path(demand: Demand, paths: Sequence[NetworkPath]) -> Iterator[Finding]:
    rtt, capacity = f"{plain(demand.rtt_ms)} ms", format_bps(demand.capacity_bps)
    if "rtt" in demand.assumed:
        why = "no path has a measured one" if paths else "give --rtt, or --server and --host for the real paths"
        yield Finding("note", "path", f"a round trip of {rtt} is assumed; {why}")
    elif unmeasured := sum(not path.rtt_ms for path in paths):
        yield Finding("note", "path", f"{unmeasured} of {len(paths)} paths have no measured round trip")
    if "capacity" in demand.assumed:
        yield Finding("note", "path", f"no interface tells its speed, so {capacity} is assumed; give --capacity")
    which = f"to {demand.peer}, the most demanding path: " if demand.peer else ""
    yield Finding("ok", "path", f"{which}{capacity} x {rtt} / 8 = {format_bytes(demand.in_flight_bytes)} in flight")
    if demand.in_flight_bytes > LARGEST_WINDOW_BYTES:
        streams = math.ceil(demand.in_flight_bytes / LARGEST_WINDOW_BYTES)
        yield Finding("note", "path", f"that is more than TCP's largest window; it takes at least {streams} streams")


def _buffers(facts: Facts, demand: Demand) -> Iterator[Finding]:
    # Linux counts its own overhead, up to half, against a TCP buffer. What a program asks for, it doubles itself.
    for name, size, factor, lower_values in (
        ("net.ipv4.tcp_rmem", facts.tcp_read_max_bytes, 2, "4096 131072 "),
        ("net.ipv4.tcp_wmem", facts.tcp_write_max_bytes, 2, "4096 16384 "),
        ("net.core.rmem_max", facts.socket_read_max_bytes, 1, ""),
        ("net.core.wmem_max", facts.socket_write_max_bytes, 1, ""),
    ):
        if size is None:
            yield Finding("note", "buffers", f"{name} cannot be read here")
            continue
        needed = min(math.ceil(factor * min(demand.in_flight_bytes, LARGEST_WINDOW_BYTES)), LARGEST_SETTING)
        has = f"{name} allows {format_bytes(size)}"
        if size >= needed:
            yield Finding("ok", "buffers", f"{has}; {format_bytes(needed)} is enough")
            continue
        who, share = ("a stream", " / 2") if factor == 2 else ("a stream with a set window", "")
        ceiling = format_bps(window_bps(size / factor, demand.rtt_ms))
        sum_shown = f"{format_bytes(size)}{share} x 8 / {plain(demand.rtt_ms)} ms = {ceiling}"
        value = buffer_setting(needed)
        message = f"{has} of the {format_bytes(needed)} needed, so {who} may stop at {sum_shown}"
        yield Finding("warning", "buffers", message, _sysctl(name, f"{lower_values}{value}"))


def _congestion(facts: Facts) -> Finding:
    if facts.congestion is None:
        return Finding("note", "congestion", "the congestion control cannot be read here")
    if facts.congestion in _SLOW_TO_RECOVER:
        message = f"{facts.congestion} regains speed slowly after a loss on a long, fast path"
        return Finding("warning", "congestion", message, _sysctl("net.ipv4.tcp_congestion_control", "cubic"))
    allowed = f"; an unprivileged test may choose {', '.join(facts.congestion_allowed)}"
    return Finding("ok", "congestion", facts.congestion + (allowed if facts.congestion_allowed else ""))


def _clock(facts: Facts) -> Finding:
    if facts.clock_synchronised is None:
        return Finding("note", "clock", "the clock's state cannot be read here")
    if not facts.clock_synchronised:
        message = "the clock is not synchronised, so one-way delays cannot be trusted"
        return Finding("warning", "clock", message, "sudo apt-get install chrony && sudo systemctl enable --now chrony")
    if facts.clock_error_ms is None:
        return Finding("ok", "clock", "synchronised")
    message = f"synchronised, with an estimated error of {plain(facts.clock_error_ms)} ms"
    if facts.clock_error_ms <= _CLOCK_ERROR_MS:
        return Finding("ok", "clock", message)
    fix = "echo 'server NEARBY_NTP_SERVER iburst' | sudo tee /etc/chrony/sources.d/near.sources"
    return Finding(
        "warning", "clock", f"{message}, which one-way delays share", f"{fix} && sudo chronyc reload sources"
    )


def _load(facts: Facts) -> Finding:
    if facts.load is None or not facts.cpus:
        return Finding("note", "load", "the load cannot be read here")
    message = f"load {plain(facts.load)} on {facts.cpus} CPUs"
    if facts.load <= facts.cpus:
        return Finding("ok", "load", message)
    message += ": tests will measure this host, not the network. Move what is busiest"
    return Finding("warning", "load", message, "ps -eo pcpu,pid,comm --sort=-pcpu | head")


def _mtu(facts: Facts) -> Iterator[Finding]:
    if not facts.interfaces:
        yield Finding("note", "mtu", "found no interface that is up, other than loopback")
    for interface in facts.interfaces:
        name, mtu, speed_bps = interface.name, interface.mtu, interface.speed_bps
        message = f"{name} has MTU {mtu}" + (f" at {format_bps(speed_bps)}" if speed_bps else "")
        fix = f"sudo ip link set dev {shlex.quote(name)} mtu "
        if mtu is None:
            yield Finding("note", "mtu", f"the MTU of {name} cannot be read")
        elif mtu < 1500:  # only a note: raising it on a tunnel would make a black hole
            yield Finding("note", "mtu", f"{message}. Raise it unless it is a tunnel or overlay", f"{fix}1500")
        elif mtu < 8900 and speed_bps and speed_bps >= 10e9:
            yield Finding("note", "mtu", f"{message}. Use jumbo frames if its whole subnet does", f"{fix}9000")
        else:
            yield Finding("ok", "mtu", message)


def _permissions(setup: Setup, paths: int) -> Iterator[Finding]:
    if setup.open_files is not None:
        needed = max(_LEAST_FILES, _FILES_PER_PATH * paths)
        message = f"up to {setup.open_files:,} open files"
        if setup.open_files >= needed:
            yield Finding("ok", "files", message)
        else:
            fix = f"sudo prlimit --pid $$ --nofile={max(65536, needed)}"
            yield Finding(
                "warning", "files", f"{message}; streams may need {needed:,}. The systemd units raise it", fix
            )
    if setup.may_ping:
        yield Finding("ok", "ping", "this user may ping")
    elif setup.may_ping is False:
        yield Finding("warning", "ping", "this user may not ping", _sysctl("net.ipv4.ping_group_range", "0 2147483647"))
    if setup.may_bind_861:
        yield Finding("ok", "ports", "this user may listen on ports 861 and 862")
    elif setup.may_bind_861 is False:
        message = "this user may not listen on port 861, where others expect OWAMP. The systemd units may"
        yield Finding("note", "ports", message, _sysctl("net.ipv4.ip_unprivileged_port_start", 861))


def _centre(setup: Setup) -> Iterator[Finding]:
    if setup.has_redis is False:
        message = "Redis is not installed; only the centre needs it"
        yield Finding("note", "centre", message, "sudo apt-get install redis-server")
    if setup.has_timescaledb is False:
        message = "found no TimescaleDB; only the centre needs it, and `meshglass up` unpacks one where there is apt"
        yield Finding("note", "centre", message, "sudo apt-get install postgresql-17-timescaledb  # Debian 13")
