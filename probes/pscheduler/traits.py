"""What kind of test an arrival came from, in the terms of our own tests."""

from typing import Any, NamedTuple
from urllib.parse import urlsplit

from probes.addresses import canonical, ip_version_of, literal
from probes.mesh.model import DnsSpec, HttpSpec, Spec, ThroughputSpec
from probes.pscheduler.arrival import Arrival, seconds
from probes.results import IpVersion

PORTS = {"http": 80, "https": 443}
_TOOLS = {
    "twping": "twamp",
    "iperf": "iperf2",
    "powstream": "owamp",
    "owping": "owamp",
    "paris-traceroute": "traceroute",
}
_MOST_STREAMS = 32


class Traits(NamedTuple):
    """Two tests that differ in these measure different things."""

    protocol: str | None = None
    query: str | None = None
    record: str | None = None
    url: str | None = None  # without its host
    streams: int | None = None
    dscp: int = 0


# A task's name outweighs the others: an import may have had to change them.
DECISIVE = ("protocol", "query", "record", "url")


def number(value: Any) -> float | None:
    """esmond keeps every setting as text."""
    try:
        return found if abs(found := float(value)) < 1e18 else None
    except (TypeError, ValueError, OverflowError):
        return None


def web_address(url: str) -> tuple[str, str, int, str]:
    """Scheme, host, port and path. The host is empty if this is no URL."""
    try:
        parts = urlsplit(url)
        path = (parts.path or "/") + (f"?{parts.query}" if parts.query else "")
        return parts.scheme, parts.hostname or "", parts.port or PORTS.get(parts.scheme, 0), path
    except ValueError:
        return "", "", 0, ""


def _url(scheme: str, port: int | None, path: str) -> str:
    return f"{scheme}://HOST{'' if port in (None, PORTS.get(scheme)) else f':{port}'}{path}"


def url_of(arrival: Arrival) -> str:
    return str(arrival.settings.get("url") or arrival.result.dest or "")


def traits_of(arrival: Arrival) -> Traits:
    kind, settings = arrival.result.kind, arrival.settings
    if kind == "dns":
        return Traits(query=canonical(str(settings.get("query", ""))), record=str(settings.get("record", "a")).upper())
    if kind == "http":
        scheme, _, port, path = web_address(url_of(arrival))
        return Traits(url=_url(scheme, port, path))
    dscp = 0 if kind == "trace" else int(number(settings.get("ip-tos")) or 0) >> 2 & 63
    if kind != "throughput":
        return Traits(dscp=dscp)
    said_udp = str(settings.get("udp")).lower() in ("true", "1") or str(settings.get("protocol")).lower() == "udp"
    streams = min(max(int(number(settings.get("parallel")) or 1), 1), _MOST_STREAMS)
    return Traits("udp" if said_udp or arrival.result.protocol == "udp" else "tcp", streams=streams, dscp=dscp)


def traits_wanted(spec: Spec) -> Traits:
    if isinstance(spec, DnsSpec):
        return Traits(query=canonical(spec.query), record=spec.record)
    if isinstance(spec, HttpSpec):
        return Traits(url=_url(spec.scheme, spec.port, spec.path))
    if isinstance(spec, ThroughputSpec):
        return Traits(spec.protocol, streams=spec.streams, dscp=spec.dscp)
    return Traits(dscp=getattr(spec, "dscp", 0))


def tool_of(arrival: Arrival) -> str | None:
    """By our name for it."""
    tool = (arrival.tool or "").rpartition("/")[2]  # esmond has `pscheduler/iperf3`
    if not tool and arrival.settings.get("protocol") == "twamp":
        return "twamp"
    return _TOOLS.get(tool, tool) or None


def likeness(arrival: Arrival, spec: Spec) -> int:
    """How many lesser settings agree. It only chooses between tests that could all take the result."""
    settings = arrival.settings
    interval_s = number(settings.get("packet-interval")) or 0.1
    theirs = {
        "bandwidth_bps": (number(settings.get("bandwidth")) or 0) * (number(settings.get("parallel")) or 1) or None,
        "duration_s": seconds(settings.get("duration")) or 10,
        "congestion": settings.get("congestion"),
        "padding_bytes": number(settings.get("packet-padding", settings.get("length"))) or None,
        "packets_per_s": round(1 / max(interval_s, 1e-6)),
    }
    same = sum((getattr(spec, field) or None) == value for field, value in theirs.items() if hasattr(spec, field))
    return same + len(theirs) * (_TOOLS.get(spec.tool, spec.tool) == tool_of(arrival))


def spelling(address: str) -> str:
    """One form for every way to write an address or a name."""
    parsed = literal(bare := address.strip().removeprefix("[").removesuffix("]").partition("%")[0])
    return str(getattr(parsed, "ipv4_mapped", None) or parsed or canonical(bare))


def ends_of(arrival: Arrival) -> tuple[list[str], list[str]]:
    """Each end's spellings, the one in the result first."""
    result = arrival.result
    dest = result.dest or ""
    dest = web_address(dest)[1] or dest if result.kind == "http" and "://" in dest else dest
    return (
        list(dict.fromkeys(map(spelling, (result.source or "", *arrival.source_names)))),
        list(dict.fromkeys(map(spelling, (dest, *arrival.dest_names)))),
    )


def family_asked(arrival: Arrival) -> IpVersion | None:
    """None where the test named both ends, and left the family to the resolver."""
    if (version := number(arrival.settings.get("ip-version"))) in (4, 6):
        return 4 if version == 4 else 6
    # An end with no name at all was written as an address.
    return next((ip_version_of(end[0]) for end in ends_of(arrival)[::-1] if all(map(literal, end))), None)


def family_used(arrival: Arrival) -> IpVersion | None:
    source, dest = ends_of(arrival)
    return arrival.result.ip_version or family_asked(arrival) or ip_version_of(dest[0]) or ip_version_of(source[0])
