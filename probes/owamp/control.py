"""One end of a control connection. Every read has a deadline, and every count a bound."""

import asyncio
import os
from contextlib import suppress

from probes.addresses import join_port
from probes.errors import ProbeError
from probes.owamp import wire

MAX_PACKETS = 100_000
MAX_SESSIONS_PER_CONNECTION = 8
REPLY_TIMEOUT_S = 15.0
# The connection outlives a short cut in the path, and only its Stop-Sessions lets that loss be counted.
OUTAGE_TIMEOUT_S = 120.0
_CONNECT_TIMEOUT_S = 8


def reason_of(error: OSError) -> str:
    # asyncio replaces the system's words with its own, which do not name the cause.
    return os.strerror(error.errno) if error.errno and error.errno > 0 else str(error) or "timed out"


class Control:
    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter, protocol: str = "OWAMP") -> None:
        self._reader, self._writer, self._protocol = reader, writer, protocol
        self._unread = bytearray()  # so that only a read that must wait sets a timer
        self.local: str = writer.get_extra_info("sockname")[0]
        self.peer: str = (writer.get_extra_info("peername") or ("the peer",))[0]

    def _lost(self, error: Exception) -> ProbeError:
        if isinstance(error, TimeoutError):
            return ProbeError("control_lost", f"{self.peer} stopped answering {self._protocol} control messages")
        return ProbeError("control_lost", f"{self.peer} closed the {self._protocol} control connection")

    async def read(self, size: int, timeout_s: float = REPLY_TIMEOUT_S) -> bytes:
        try:
            if len(self._unread) < size:
                async with asyncio.timeout(timeout_s):
                    while len(self._unread) < size:
                        if not (data := await self._reader.read(1 << 16)):
                            raise ConnectionResetError
                        self._unread += data
        except OSError as error:
            raise self._lost(error) from error
        message = bytes(self._unread[:size])
        del self._unread[:size]
        return message

    async def write(self, message: bytes) -> None:
        try:
            if self._writer.is_closing():
                raise ConnectionResetError
            self._writer.write(message)
            if self._writer.transport.get_write_buffer_size():
                async with asyncio.timeout(REPLY_TIMEOUT_S):
                    await self._writer.drain()
        except OSError as error:
            raise self._lost(error) from error

    async def closed(self) -> None:
        """Returns when the peer hangs up, or speaks when it should be silent."""
        with suppress(OSError):
            if not self._unread:
                await self._reader.read(1)

    def require_ok(self, accept: int, what: str) -> None:
        if accept != wire.OK:
            meaning = wire.ACCEPT_MEANINGS.get(accept, f"with code {accept}")
            raise ProbeError("refused", f"{self.peer} refused {what} {meaning}")

    async def greet(self) -> None:
        """The client's half of the opening."""
        modes = wire.GREETING.unpack(await self.read(wire.GREETING.size))[0]
        if not modes & wire.MODE_OPEN:
            raise ProbeError("refused", f"{self.peer} does not offer {self._protocol}'s open mode to this host")
        await self.write(wire.SETUP_RESPONSE.pack(wire.MODE_OPEN))
        self.require_ok((await self.read(wire.SERVER_START.size))[15], "the connection")

    async def start(self) -> None:
        await self.write(wire.START.pack(wire.START_SESSIONS))
        self.require_ok((await self.read(wire.START.size))[0], "to start")

    async def read_request(self, first_block: bytes = b"") -> wire.Request:
        head = first_block + await self.read(wire.REQUEST.size - len(first_block))
        return wire.Request.unpack(head, await self.read(wire.Request.tail_size(head)))

    async def read_skips(self, count: int, already_read: int = 0) -> tuple[wire.SkipRange, ...]:
        if count > MAX_PACKETS:
            raise wire.protocol_error(f"{count} skip ranges")
        size = count * wire.SKIP_RANGE.size
        data = await self.read(wire.padded_size(already_read + size) - already_read)
        return tuple(wire.SKIP_RANGE.iter_unpack(data[:size]))

    async def read_stop(self, timeout_s: float = REPLY_TIMEOUT_S) -> tuple[int, dict[bytes, wire.SendReport]]:
        command, accept, count = wire.STOP.unpack(await self.read(wire.STOP.size, timeout_s))
        if command != wire.STOP_SESSIONS or count > MAX_SESSIONS_PER_CONNECTION:
            raise wire.protocol_error("something other than Stop-Sessions during a test")
        reports = {}
        for _ in range(count):
            sid, next_seqno, skips = wire.STOP_DESCRIPTION.unpack(await self.read(wire.STOP_DESCRIPTION.size))
            reports[sid] = wire.SendReport(next_seqno, await self.read_skips(skips, wire.STOP_DESCRIPTION.size))
        await self.read(len(wire.HMAC))
        return accept, reports

    def close(self) -> None:
        if self._writer.transport.get_write_buffer_size():
            self._writer.transport.abort()  # or a peer that never reads would hold the socket open
        self._writer.close()


async def connect(peer: str, port: int, local: str | None, protocol: str) -> Control:
    try:
        async with asyncio.timeout(_CONNECT_TIMEOUT_S):
            reader, writer = await asyncio.open_connection(peer, port, local_addr=(local, 0) if local else None)
    except OSError as error:
        where = join_port(peer, port) + (f" from {local}" if local else "")
        raise ProbeError("connect_failed", f"cannot reach {protocol} at {where}: {reason_of(error)}") from error
    if not writer.get_extra_info("peername"):
        writer.close()
        raise ProbeError("control_lost", f"{peer} closed the {protocol} control connection")
    return Control(reader, writer, protocol)
