"""The Linux socket options that test packets need, for OWAMP and TWAMP alike."""

import socket
import struct
from contextlib import suppress

from probes.owamp import clock

_SO_TIMESTAMPNS, _SO_MEMINFO = 35, 55
_IP_RECVERR, _IP_RECVTTL, _IPV6_RECVERR = 11, 12, 25
_MEMINFO = struct.Struct("32xI")  # the ninth field: packets dropped at this socket
_TIMESPEC = struct.Struct("ll")
_INT = struct.Struct("i")
_TTL_MESSAGES = ((socket.IPPROTO_IP, socket.IP_TTL), (socket.IPPROTO_IPV6, socket.IPV6_HOPLIMIT))

ANCILLARY_SIZE = 256
HEADER_BYTES = 48  # IPv6 and UDP
Ancillary = list[tuple[int, int, bytes]]


def mark_departures(udp: socket.socket, dscp: int) -> None:
    """The far end counts hops down from 255."""
    if udp.family == socket.AF_INET6:
        udp.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_UNICAST_HOPS, 255)
        udp.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_TCLASS, dscp << 2)
    else:
        udp.setsockopt(socket.IPPROTO_IP, socket.IP_TTL, 255)
        udp.setsockopt(socket.IPPROTO_IP, socket.IP_TOS, dscp << 2)


def report_errors(udp: socket.socket) -> None:
    """Without this, a packet dropped by this host's own queue counts as sent."""
    if udp.family == socket.AF_INET6:
        udp.setsockopt(socket.IPPROTO_IPV6, _IPV6_RECVERR, 1)
    else:
        udp.setsockopt(socket.IPPROTO_IP, _IP_RECVERR, 1)


def clear_errors(udp: socket.socket) -> None:
    with suppress(OSError):
        while True:
            udp.recv(1, socket.MSG_ERRQUEUE)


def stamp_arrivals(udp: socket.socket) -> None:
    udp.setsockopt(socket.SOL_SOCKET, _SO_TIMESTAMPNS, 1)
    udp.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1 << 20)
    if udp.family == socket.AF_INET6:
        udp.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_RECVHOPLIMIT, 1)
    else:
        udp.setsockopt(socket.IPPROTO_IP, _IP_RECVTTL, 1)


def arrival(ancillary: Ancillary) -> tuple[int, int]:
    """When the kernel took the packet in, and with what TTL."""
    when, ttl = 0, 255
    for level, kind, data in ancillary:
        if level == socket.SOL_SOCKET and kind == _SO_TIMESTAMPNS:
            seconds, nanoseconds = _TIMESPEC.unpack(data)
            when = clock.from_unix_ns(seconds * 10**9 + nanoseconds)
        elif (level, kind) in _TTL_MESSAGES:
            (ttl,) = _INT.unpack(data)
    return when or clock.now(), ttl


def overflowed(udp: socket.socket) -> int:
    """How many packets reached this socket and found its buffer full."""
    return int(_MEMINFO.unpack(udp.getsockopt(socket.SOL_SOCKET, _SO_MEMINFO, _MEMINFO.size))[0])
