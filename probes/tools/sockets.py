"""The kernel's view of a running tool's sockets, through sock_diag(7), which needs no privilege."""

import math
import socket
import struct
import sys
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace

import psutil

from probes.addresses import ip_version_of
from probes.mesh.model import ThroughputSpec
from probes.results import IpVersion, Protocol

_NETLINK_SOCK_DIAG, _BY_FAMILY, _DUMP_REQUEST = 4, 20, 0x301
_INFO, _CONGESTION, _TOS, _TCLASS, _MEMORY = 2, 4, 5, 6, 7
_ESTABLISHED = 1
_TIMESTAMPS, _WINDOW_SCALE, _ECN = 1, 4, 8  # bits of tcpi_options
_TIMESTAMP_BYTES = 12
_HEADER, _MESSAGE_BYTES = struct.Struct("=IHHII"), 72
_LOOK_S = 0.2


@dataclass(frozen=True, kw_only=True)
class Socket:
    """None is "the kernel did not say"."""

    protocol: Protocol
    ip_version: IpVersion | None = None
    dscp: int | None = None
    send_buffer_bytes: int | None = None  # twice what was granted, as Linux keeps it
    receive_buffer_bytes: int | None = None
    congestion: str | None = None
    ecn: bool | None = None
    send_mss_bytes: int | None = None  # with the options, as an MSS is set
    receive_mss_bytes: int | None = None
    pacing_bps: float | None = None  # infinite if it is not limited
    peer_window_bytes: int | None = None  # the widest that the peer has offered
    peer_window_limit_bytes: int | None = None  # the widest that its window scale can express


class SocketLog:
    """Follows the sockets that carry a tool's data."""

    def __init__(self, spec: ThroughputSpec) -> None:
        self._spec = spec
        self._looked = self._not_open_at = time.monotonic()
        self._sockets: dict[tuple[int, int, int], Socket] = {}  # by family, protocol and local port
        self._peer_ports: dict[tuple[int, int, int], int] = {}
        self.opened_after: float | None = None  # the last moment at which some stream was not yet open

    @property
    def sockets(self) -> list[Socket]:
        return list(self._sockets.values())

    def sample(self, pid: int) -> None:
        if (now := time.monotonic()) - self._looked < _LOOK_S:
            return
        self._looked = now
        if self.opened_after is None:
            with suppress(psutil.Error, OSError):
                self._find(pid)
            if len(self._sockets) >= self._spec.streams:
                self.opened_after = self._not_open_at
            self._not_open_at = now
        for family, protocol in {key[:2] for key in self._sockets}:
            with suppress(OSError, struct.error):
                for port, peer_port, attributes in _dump(family, protocol):
                    key = (family, protocol, port)
                    if key in self._sockets and peer_port == self._peer_ports[key]:
                        self._sockets[key] = _updated(self._sockets[key], attributes)

    def _find(self, pid: int) -> None:
        held = sorted(psutil.Process(pid).net_connections("inet"), key=lambda one: one.fd)
        connected = [one for one in held if one.raddr and one.status in (psutil.CONN_ESTABLISHED, psutil.CONN_NONE)]
        if self._spec.tool != "iperf2":  # the others open a control connection first
            control = next((one for one in held if one.type == socket.SOCK_STREAM), None)
            connected = [one for one in connected if one is not control]
        for one in connected:
            tcp = one.type == socket.SOCK_STREAM
            key = (int(one.family), socket.IPPROTO_TCP if tcp else socket.IPPROTO_UDP, one.laddr[1])
            self._peer_ports[key] = one.raddr[1]
            self._sockets.setdefault(
                key, Socket(protocol="tcp" if tcp else "udp", ip_version=ip_version_of(one.raddr[0]))
            )


def _dump(family: int, protocol: int) -> Iterator[tuple[int, int, dict[int, bytes]]]:
    """The two ports and the attributes of each connected socket."""
    wanted = sum(1 << (kind - 1) for kind in (_INFO, _CONGESTION, _TOS, _TCLASS, _MEMORY))
    request = struct.pack("=BBBxI48x", family, protocol, wanted, 1 << _ESTABLISHED)
    with socket.socket(socket.AF_NETLINK, socket.SOCK_DGRAM, _NETLINK_SOCK_DIAG) as kernel:
        kernel.settimeout(0.5)
        kernel.send(_HEADER.pack(_HEADER.size + len(request), _BY_FAMILY, _DUMP_REQUEST, 1, 0) + request)
        while data := kernel.recv(1 << 16):
            for kind, message in _records(data, _HEADER):
                if kind != _BY_FAMILY:  # the end, or an error
                    return
                port, peer_port = struct.unpack_from("!HH", message, 4)
                yield port, peer_port, dict(_records(message[_MESSAGE_BYTES:], struct.Struct("=HH")))


def _records(data: bytes, header: struct.Struct) -> Iterator[tuple[int, bytes]]:
    """Messages and attributes both start with a length and a type, and are padded to four bytes."""
    at = 0
    while at + header.size <= len(data):
        length, kind, *_ = header.unpack_from(data, at)
        yield kind, data[at + header.size : at + length]
        at += max(header.size, (length + 3) & ~3)


def _updated(old: Socket, attributes: dict[int, bytes]) -> Socket:
    new = old
    if marks := attributes.get(_TCLASS if old.ip_version == 6 else _TOS):
        new = replace(new, dscp=marks[0] >> 2)
    if memory := attributes.get(_MEMORY):
        _, receive_bytes, _, send_bytes = struct.unpack_from("=4I", memory)
        new = replace(new, receive_buffer_bytes=receive_bytes, send_buffer_bytes=send_bytes)
    if name := attributes.get(_CONGESTION):
        new = replace(new, congestion=name.rstrip(b"\0").decode(errors="replace"))
    return _with_tcp_info(new, attributes[_INFO]) if old.protocol == "tcp" and _INFO in attributes else new


def _with_tcp_info(old: Socket, info: bytes) -> Socket:
    def field(form: str, offset: int) -> int | None:  # struct tcp_info grows at its end with each kernel
        return struct.unpack_from(form, info, offset)[0] if offset + struct.calcsize(form) <= len(info) else None

    options, scales, send_mss, receive_mss = struct.unpack_from("=5xBB9xII", info)
    option_bytes = _TIMESTAMP_BYTES if options & _TIMESTAMPS else 0
    peer_scale = (scales & 15 if sys.byteorder == "little" else scales >> 4) if options & _WINDOW_SCALE else 0
    pacing, received_bytes, peer_window = field("=Q", 112), field("=Q", 128), field("=I", 228)
    return replace(
        old,
        ecn=bool(options & _ECN),
        send_mss_bytes=send_mss + option_bytes,
        # Until full segments have arrived, this is only the kernel's guess.
        receive_mss_bytes=receive_mss + option_bytes if (received_bytes or 0) > 4 * send_mss else None,
        pacing_bps=None if pacing is None else math.inf if pacing in (2**32 - 1, 2**64 - 1) else pacing * 8,
        peer_window_bytes=max(peer_window or 0, old.peer_window_bytes or 0) or None,
        peer_window_limit_bytes=65535 << peer_scale,
    )
