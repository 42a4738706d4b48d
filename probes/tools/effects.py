"""Whether each setting of a throughput test took effect, judged from what the tool and the kernel showed."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from msgspec.structs import replace

from probes.mesh.model import ThroughputSpec
from probes.results import Effect, IpVersion, Result
from probes.tools.sockets import Socket
from probes.units import format_bps, format_bytes

_RATE_TOLERANCE = 0.1
_Seen = tuple[str | None, bool | None]
_UNKNOWN: _Seen = (None, None)


@dataclass(frozen=True)
class Evidence:
    result: Result
    sending: bool  # the data left this host, so its sockets are the sender's
    sockets: Sequence[Socket] = ()
    reported_streams: int | None = None
    # What each end's kernel granted for the buffer that carries the data, by the tool's report.
    own_window_bytes: int | None = None
    peer_window_bytes: int | None = None


def wanted(spec: ThroughputSpec, ip_version: IpVersion | None) -> dict[str, str]:
    """The settings that are checked, by their keys in the mesh file."""
    settings = {
        "congestion": spec.congestion,
        "window": spec.window_bytes and format_bytes(spec.window_bytes),
        "streams": str(spec.streams),
        "mss": spec.mss_bytes and str(spec.mss_bytes),
        "pacing": spec.pacing_bps and format_bps(spec.pacing_bps),
        "bandwidth": spec.bandwidth_bps and format_bps(spec.bandwidth_bps),
        "dscp": spec.dscp and str(spec.dscp),
        "ecn": spec.protocol == "tcp" and spec.ecn is not None and _on_off(spec.ecn),
        "protocol": spec.protocol,
        "ip_version": ip_version and str(ip_version),
    }
    return {key: str(value) for key, value in settings.items() if value and (spec.closely or key == "ecn")}


def effects_of(result: Result, spec: ThroughputSpec) -> list[Effect]:
    """An agent from before these checks ignores the request for them: then nothing was checked."""
    if result.effects is not None or result.outcome == "failed":
        return result.effects or []
    return [Effect(key, value) for key, value in wanted(spec, result.ip_version).items()]


def with_effects(result: Result, spec: ThroughputSpec) -> Result:
    """So that silence about a setting is never read as its having taken effect."""
    return replace(result, effects=effects_of(result, spec) or None)


def check(spec: ThroughputSpec, ip_version: IpVersion | None, evidence: Evidence) -> list[Effect]:
    result, sockets = evidence.result, evidence.sockets
    sent_from = sockets if evidence.sending else ()
    streams = len(sockets) if evidence.reported_streams is None else evidence.reported_streams
    reported = result.congestion if spec.tool == "iperf3" else None  # iperf2 only repeats what it was asked
    checks: dict[str, Callable[[], _Seen]] = {
        "congestion": lambda: _all(spec.congestion, (one.congestion for one in sent_from), reported),
        "window": lambda: _window(spec.window_bytes or 0, evidence),
        "streams": lambda: _all(spec.streams, [streams or None]),
        "mss": lambda: _all(
            spec.mss_bytes, (one.send_mss_bytes if evidence.sending else one.receive_mss_bytes for one in sockets)
        ),
        "pacing": lambda: _pacing(spec, result, sent_from),
        "bandwidth": lambda: _bandwidth(spec, result),
        "dscp": lambda: _all(spec.dscp, (one.dscp for one in sent_from)),
        "ecn": lambda: _all(_on_off(spec.ecn), (_on_off(one.ecn) for one in sockets)),
        "protocol": lambda: _all(spec.protocol, (one.protocol for one in sockets), result.protocol),
        "ip_version": lambda: _all(ip_version, (one.ip_version for one in sockets), result.ip_version),
    }
    return [Effect(key, value, *checks[key]()) for key, value in wanted(spec, ip_version).items()]


def _on_off(flag: bool | None) -> str | None:
    return None if flag is None else "on" if flag else "off"


def _all(asked: object, found: Iterable[object], otherwise: object = None) -> _Seen:
    """One stream without the setting is enough to fail."""
    seen = {one for one in found if one is not None} or {otherwise} - {None}
    return (", ".join(sorted(map(str, seen)))[:200], seen == {asked}) if seen else _UNKNOWN


def _window(asked: int, evidence: Evidence) -> _Seen:
    sockets, sending = evidence.sockets, evidence.sending
    buffers = [one.send_buffer_bytes if sending else one.receive_buffer_bytes for one in sockets]
    own = min((size // 2 for size in buffers if size), default=evidence.own_window_bytes)
    ends = ("sender", "receiver") if sending else ("receiver", "sender")
    granted = dict(zip(ends, (own, evidence.peer_window_bytes), strict=True))
    for end, size in granted.items():
        # nuttcp rounds down to whole KiB, and Linux grants no less than about 2 KiB.
        if size is not None and not asked - 1024 < size <= max(asked, 4096):
            return f"{format_bytes(size)} at the {end}", False
    limit = min((one.peer_window_limit_bytes or math.inf for one in sockets), default=math.inf)
    if sending and limit + limit // 65535 < asked:
        return f"at most {format_bytes(limit)}, by the receiver's window scale", False
    if None not in granted.values():
        return format_bytes(asked), True
    told = [end for end, size in granted.items() if size is not None]
    return (f"{format_bytes(asked)} at the {told[0]}; the other end does not say" if told else None), None


def _rate_bps(result: Result) -> float | None:
    return result.offered_bps if result.protocol == "udp" else result.throughput_bps


def _pacing(spec: ThroughputSpec, result: Result, sent_from: Sequence[Socket]) -> _Seen:
    asked, rate_bps = spec.pacing_bps or 0, _rate_bps(result)
    if rate_bps is not None and rate_bps > asked * (1 + _RATE_TOLERANCE):
        return f"{format_bps(rate_bps)} was sent", False
    limits = [one.pacing_bps for one in sent_from if one.pacing_bps is not None]
    if not limits:  # a rate that is low enough may be so for another reason
        return (None if rate_bps is None else f"{format_bps(rate_bps)} was sent"), None
    total_bps = sum(limits) / len(limits) * spec.streams
    return "none" if math.isinf(total_bps) else format_bps(total_bps), math.isclose(total_bps, asked, rel_tol=0.02)


def _bandwidth(spec: ThroughputSpec, result: Result) -> _Seen:
    """For TCP it is a cap. UDP must also keep up with it."""
    if (rate_bps := _rate_bps(result)) is None:
        return _UNKNOWN
    least_bps = (spec.cap_bps or 0) * (1 - _RATE_TOLERANCE) if spec.protocol == "udp" else 0
    return format_bps(rate_bps), least_bps <= rate_bps <= (spec.bandwidth_bps or 0) * (1 + _RATE_TOLERANCE)
