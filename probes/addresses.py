"""Addresses and host names. Only `resolve` touches DNS, and only agents and `probe` call it."""

import ipaddress
import random
import re
import socket
from collections.abc import Iterable, Sequence

from probes.errors import ProbeError
from probes.results import IpVersion

_LABEL = r"(?!-)[A-Za-z0-9_-]{1,63}(?<!-)"
_HOST_NAME = re.compile(rf"{_LABEL}(\.{_LABEL})*\.?")


def literal(address: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        return ipaddress.ip_address(address)
    except ValueError:
        return None


def ip_version_of(address: str) -> IpVersion | None:
    """None for a name, which may have both."""
    parsed = literal(address)
    if parsed is None:
        return None
    return 4 if parsed.version == 4 or parsed.ipv4_mapped else 6


def canonical(address: str) -> str:
    return str(literal(address) or address.lower().rstrip("."))


def is_host_name(text: str) -> bool:
    # A numeric last label is a mistyped address, which the resolver would quietly reinterpret.
    last_label = text.rstrip(".").rpartition(".")[2]
    numeric = re.fullmatch(r"\d+|0[xX][0-9a-fA-F]*", last_label)
    return len(text) <= 253 and bool(_HOST_NAME.fullmatch(text)) and not numeric


def is_loopback(address: str) -> bool:
    parsed = literal(address)
    return parsed.is_loopback if parsed else canonical(address) == "localhost"


def family_of(ip_address: str) -> socket.AddressFamily:
    return socket.AF_INET6 if ":" in ip_address else socket.AF_INET


def resolve(address: str, ip_version: IpVersion | None = None) -> str:
    """A literal address of the wanted family, so that no tool can fall back to the other."""
    family = {4: socket.AF_INET, 6: socket.AF_INET6, None: socket.AF_UNSPEC}[ip_version]
    try:
        return str(socket.getaddrinfo(address, None, family, socket.SOCK_STREAM)[0][4][0])
    except (OSError, UnicodeError) as error:
        wanted = f"IPv{ip_version} address" if ip_version else "address"
        raise ProbeError("resolve_failed", f"found no {wanted} for {address}: {error}") from error


def source_address(peer: str) -> str | None:
    """The address that this host would use to reach the peer. No packet is sent."""
    try:
        with socket.socket(family_of(peer), socket.SOCK_DGRAM) as udp:
            udp.connect((peer, 9))
            return str(udp.getsockname()[0])
    except OSError:
        return None


def split_port(text: str) -> tuple[str, int | None]:
    """HOST, HOST:PORT, a bare IPv6 address or [IPv6]:PORT."""
    if literal(text):
        return text, None
    match = re.fullmatch(r"(?:\[([^\]]+)\]|([^:\[\]]+))(?::([0-9]{1,5}))?", text)
    host = match and (match[1] or match[2])
    if not match or not host or not (literal(host) or is_host_name(host)) or int(match[3] or 0) > 65535:
        raise ValueError(f"'{text}' is not HOST or HOST:PORT (write IPv6 with a port as [::1]:861)")
    return host, int(match[3]) if match[3] else None


def join_port(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def free_port(hosts: Sequence[str], candidates: Iterable[int] = (0,)) -> int:
    """The first candidate that can be bound on every host. 0 means any; raises OSError if none can."""
    refusal = OSError("no port to try")
    for candidate in candidates:
        # Below the ephemeral range, so that no outgoing connection takes it before it is used.
        for port in [candidate] if candidate else random.sample(range(10000, 18000), 50):
            try:
                for host in hosts:
                    with socket.socket(family_of(host)) as probe:
                        probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
                        probe.bind((host, port))
            except OSError as error:
                refusal = error
            else:
                return port
    raise refusal
