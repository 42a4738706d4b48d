"""A client's connection, bounded in what it may send and how fast."""

import asyncio
import ipaddress
import socket
import struct
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress

from websockets.asyncio.server import ServerConnection

_MAX_TALK_BYTES = 256_000  # all that a connection may send unless it is an upload
_SMALL_READ_BYTES = 16_000


class Connection(ServerConnection):
    job: Callable[[], Awaitable[None]]  # what to do once it is a WebSocket
    on_open: Callable[["Connection"], bool]
    client = local = ""
    client_port = local_port = 0
    received_bytes = 0
    _is_upload = False
    _cap_bps: float | None = None
    _due = 0.0

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        super().connection_made(transport)
        if self.remote_address and self.local_address:
            self.client, self.client_port = _plain(self.remote_address[0]), self.remote_address[1]
            self.local, self.local_port = _plain(self.local_address[0]), self.local_address[1]
        if not self.client or not self.on_open(self):
            self.transport.abort()

    def own_socket(self) -> socket.socket:
        """A duplicate, which still answers for the connection after the transport has closed."""
        theirs = self.transport.get_extra_info("socket")
        if theirs is None or self.transport.is_closing():
            raise ConnectionResetError
        return socket.fromfd(theirs.fileno(), theirs.family, socket.SOCK_STREAM)

    def expect_upload(self, cap_bps: float | None) -> None:
        self._is_upload, self._cap_bps, self._due = True, cap_bps, time.monotonic()

    def data_received(self, data: bytes) -> None:
        self.received_bytes += len(data)
        if not self._is_upload and self.received_bytes > _MAX_TALK_BYTES:
            self.cut()
            return
        super().data_received(data)
        if self._cap_bps:  # by reads and not by messages, since one message may hold 16 MB
            now = time.monotonic()
            self._due = max(self._due, now - 0.1) + len(data) * 8 / self._cap_bps
            self._rest(self._due - now)
        elif self._is_upload and len(data) < _SMALL_READ_BYTES:
            self._rest(0.001)  # or we would wake for every packet, at the cost of the host's other work

    def _rest(self, seconds: float) -> None:
        if seconds > 0 and not self.transport.is_closing():
            self.transport.pause_reading()
            self.loop.call_later(max(seconds, 0.001), self._read_on)

    def _read_on(self) -> None:
        if not self.transport.is_closing():
            self.transport.resume_reading()

    def cut(self) -> None:
        """With a reset, or the kernel would go on sending what it has buffered."""
        with suppress(OSError), self.own_socket() as own:
            own.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        self.transport.abort()

    def when_lost(self, action: Callable[[], object]) -> None:
        self.connection_lost_waiter.add_done_callback(lambda _: action())


def _plain(address: str) -> str:
    parsed = ipaddress.ip_address(address.partition("%")[0])
    return str(getattr(parsed, "ipv4_mapped", None) or parsed)
