"""From two readings of a router's counters to what it counted between them. No network and no clock."""

from dataclasses import dataclass, field

from msgspec.structs import replace

from probes.routers.readings import Counts, Port
from probes.units import format_seconds

_TICKS = 2**32  # sysUpTime is in hundredths of a second, and wraps after 497 days
_SLACK_S, _DRIFT = 5, 0.1
_LONGEST_S = 3600
_FASTEST_BPS = 1e13  # stands in for a speed that is not known
_SMALLEST_PACKET = 64

Counter = tuple[int, int]  # its value, and how many bits it has


@dataclass(frozen=True)
class Counted:
    port: Port
    counters: dict[str, tuple[Counter, ...]]  # by field of Counts. Packets are the sum of several
    cleared_at: int | None = None  # ifCounterDiscontinuityTime


@dataclass(frozen=True)
class Snapshot:
    taken_s: float  # on the host's monotonic clock
    uptime_ticks: int
    interfaces: dict[str, Counted] = field(default_factory=dict)  # by name, since a reboot may change indexes
    switched_off: tuple[str, ...] = ()


class _Gap(Exception):
    pass


def between(before: Snapshot | None, now: Snapshot) -> tuple[Port, ...]:
    """What cannot be known is left out, with the reason. It is never guessed, and never zero."""
    ports = []
    for name, new in now.interfaces.items():
        try:
            old = before and before.interfaces.get(name)
            counts = _counts(old, new, _seconds(before, now)) if before and old else None
            ports.append(replace(new.port, counts=counts))
        except _Gap as gap:
            ports.append(replace(new.port, gap=str(gap)))
    return tuple(ports)


def _seconds(before: Snapshot, now: Snapshot) -> float:
    seconds = now.taken_s - before.taken_s
    if not 0.001 <= seconds <= _LONGEST_S:
        raise _Gap("the poll before was too long ago")
    ran_s = (now.uptime_ticks - before.uptime_ticks) % _TICKS / 100
    if abs(ran_s - seconds) > _SLACK_S + _DRIFT * seconds:
        raise _Gap("the router restarted")
    return seconds


def _counts(old: Counted, new: Counted, seconds: float) -> Counts:
    if old.cleared_at != new.cleared_at or old.port.index != new.port.index:
        raise _Gap("its counters were cleared")
    if not {"in_bytes", "out_bytes"} <= old.counters.keys() & new.counters.keys():
        raise _Gap("the router counts no bytes for it")
    speed_bps = new.port.speed_bps
    if any(bits == 32 for name in ("in_bytes", "out_bytes") for _, bits in new.counters[name]):
        if not speed_bps:
            raise _Gap("its 32-bit counters could wrap unseen; give its `speed`")
        if (wraps_s := 2**32 * 8 / speed_bps) <= seconds:
            raise _Gap(f"its 32-bit counters can wrap in {format_seconds(wraps_s)}, between two polls")
    # Twice, as routers refresh their counters only every few seconds.
    most_bytes = 2 * (speed_bps or _FASTEST_BPS) / 8 * seconds
    counted = {}
    for name, counters in new.counters.items():
        if [bits for _, bits in counters] != [bits for _, bits in old.counters.get(name, counters)]:
            raise _Gap("the router gave other counters than before")
        if name in old.counters:
            most = most_bytes if name.endswith("bytes") else min(most_bytes / _SMALLEST_PACKET, 2**30)
            counted[name] = sum(_rise(*two, most) for two in zip(old.counters[name], counters, strict=True))
    if max(counted.values()) > _FASTEST_BPS * seconds / 8 * 2:
        raise _Gap("a counter jumped by more than any link carries")
    return Counts(round(seconds, 3), **counted)


def _rise(old: Counter, new: Counter, most: float) -> int:
    """A counter that fell has wrapped only if the link could have carried that much."""
    rise: int = (new[0] - old[0]) % 2 ** new[1]
    if new[0] < old[0] and rise > most:
        raise _Gap("its counters were cleared")
    return rise
