"""Whom a server lets in, and how much of it they may hold. OWAMP and TWAMP open a connection alike."""

import asyncio
import ipaddress
import logging
import os
import time
from collections import Counter
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime

from probes.errors import ProbeError
from probes.owamp import clock, ports, wire
from probes.owamp.control import Control
from probes.policy import Policy

log = logging.getLogger(__name__)

IDLE_S = 120
LONGEST_S = 3 * 3600
MAX_PADDING = 9000
MAX_PACKETS_PER_S = 2000
MAX_TIMEOUT_S = 60

_BUSY_ANSWERS = 16  # connections past a limit that are kept just long enough to be told so
_LOG_LINES_PER_MINUTE = 120
_ACCEPT_CODES = {"forbidden": wire.REFUSED, "too_much": wire.PERMANENT_LIMIT, "not_now": wire.TEMPORARY_LIMIT}


@dataclass(frozen=True)
class ServerLimits:
    """Totals over all clients, and the share of each total, and of the test ports, that one client may hold."""

    connections: int = 4096
    packets: int = 5_000_000
    bits_per_s: float = 20e6
    client_share: float = 1


PUBLIC_LIMITS = ServerLimits(client_share=0.25)


class Refused(Exception):
    def __init__(self, accept: int, reason: str) -> None:
        super().__init__(reason)
        self.accept = accept


def holder_of(client: str) -> str:
    """One IPv6 host can use every address of its /64."""
    return str(ipaddress.ip_network((client.partition("%")[0], 64), strict=False)) if ":" in client else client


class Quota:
    def __init__(self, what: str, total: float, each: float) -> None:
        self._what, self._total, self._each = what, total, each
        self._used = 0
        self._held: Counter[str] = Counter()

    @contextmanager
    def holding(self, client: str, amount: int = 1) -> Iterator[None]:
        holder = holder_of(client)
        if amount > self._each:
            reason = f"it needs {amount:,} {self._what}, and a client may have {self._each:,.0f}"
            raise Refused(wire.PERMANENT_LIMIT, reason)
        if self._held[holder] + amount > self._each:
            raise Refused(wire.TEMPORARY_LIMIT, f"it would pass a client's limit of {self._each:,.0f} {self._what}")
        if self._used + amount > self._total:
            raise Refused(wire.TEMPORARY_LIMIT, f"it would pass the server's limit of {self._total:,.0f} {self._what}")
        self._used += amount
        self._held[holder] += amount
        try:
            yield
        finally:
            self._used -= amount
            self._held[holder] -= amount
            if not self._held[holder]:
                del self._held[holder]


class Door:
    def __init__(self, tool: str, allows: Callable[[str], bool], policy: Policy | None, limits: ServerLimits) -> None:
        self._tool, self.allows, self.policy = tool, allows, policy or Policy()
        self._started = clock.now()
        total, share = limits.connections, limits.client_share
        each = max(1, total * share)
        self._connections = Quota("connections", total, each)
        self._sockets = Quota("connections", total + _BUSY_ANSWERS, each + _BUSY_ANSWERS)
        sessions = max(2, len(ports.port_range()) * share) if share < 1 else float("inf")
        self.sessions = Quota("sessions", float("inf"), sessions)
        self._minute = self._lines = 0

    def note(self, what: str, client: str, reason: object) -> None:
        """Log a refusal, but let no stranger fill the disk."""
        if (minute := int(time.monotonic() // 60)) != self._minute:
            self._minute, self._lines = minute, 0
        self._lines += 1
        if self._lines <= _LOG_LINES_PER_MINUTE:
            log.info("%s: %s %s: %s", self._tool, what, client, reason)
        elif self._lines == _LOG_LINES_PER_MINUTE + 1:
            log.warning("%s: too many refusals; the rest of this minute's are not logged", self._tool)

    def admit(self, client: str, duration_s: float, rate_bps: float) -> None:
        if refusal := self.policy.decide(client, self._tool, duration_s, rate_bps, datetime.now(UTC)):
            raise Refused(_ACCEPT_CODES[refusal.cause], refusal.reason)

    async def listen(
        self, address: str | None, port: int, converse: Callable[[Control], Awaitable[None]]
    ) -> asyncio.Server:
        async def serve(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
            control = Control(reader, writer, self._tool.upper())
            try:
                if writer.get_extra_info("peername"):  # or it has gone already
                    await self._receive(control, converse)
            except ProbeError as error:
                if error.code != "control_lost":
                    self.note("hung up on", control.peer, error)
            except asyncio.CancelledError:
                pass  # the process is stopping; asyncio would log a cancelled handler as an error
            finally:
                control.close()

        return await asyncio.start_server(serve, address, port, backlog=1024)

    async def _receive(self, control: Control, converse: Callable[[Control], Awaitable[None]]) -> None:
        try:
            if not self.allows(control.peer):
                raise Refused(wire.REFUSED, "it is not one of this host's peers")
            with self._sockets.holding(control.peer):
                await control.write(wire.GREETING.pack(wire.MODE_OPEN, os.urandom(16), os.urandom(16), 1024))
                await self._set_up(control, converse)
        except Refused as refusal:
            self.note("refused a connection from", control.peer, refusal)
            await control.write(wire.GREETING.pack(0, bytes(16), bytes(16), 1024))

    async def _set_up(self, control: Control, converse: Callable[[Control], Awaitable[None]]) -> None:
        (mode,) = wire.SETUP_RESPONSE.unpack(await control.read(wire.SETUP_RESPONSE.size))
        try:
            if reason := self.policy.forbids(control.peer, self._tool):
                raise Refused(wire.REFUSED, reason)
            if mode != wire.MODE_OPEN:
                raise Refused(wire.NOT_SUPPORTED, f"it asks for mode {mode}, and only open mode is offered")
            with self._connections.holding(control.peer):
                await control.write(wire.SERVER_START.pack(wire.OK, self._started & clock.WIRE_MASK))
                await converse(control)
        except Refused as refusal:
            self.note("refused a connection from", control.peer, refusal)
            await control.write(wire.SERVER_START.pack(refusal.accept, 0))
