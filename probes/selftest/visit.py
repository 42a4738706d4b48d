"""The page's whole test in one turn: delay at rest, then each ndt7 direction with delay under load.

The page keeps a WebSocket of its own open meanwhile. It carries what ndt7 has no words for (the queue, refusals, the
report) and the pings, which must not wait in the test's own send buffer.
"""

import asyncio
import secrets
import time
from contextlib import suppress

import msgspec
from msgspec.structs import replace
from websockets.exceptions import ConnectionClosed

from probes.results import Delay, Pings
from probes.selftest.connection import Connection
from probes.selftest.gate import Turn
from probes.selftest.ndt7 import GAVE_WAY, Flow
from probes.selftest.report import Direction, Transfer

_REST_S, _PING_GAP_S = 1.5, 0.1
_CONNECTING_S = 8


async def say(connection: Connection, **message: object) -> None:
    await connection.send(msgspec.json.encode(message), text=True)


class Visit:
    def __init__(self, control: Connection, turn: Turn, report_id: str) -> None:
        self.control, self.turn, self._report_id = control, turn, report_id
        self.key = secrets.token_hex(16)
        self._wanted: Direction | None = None
        self._arrived: Connection | None = None

    def expects(self, direction: Direction, key: str) -> bool:
        """True once for each direction."""
        if self._wanted != direction or not secrets.compare_digest(key.encode(), self.key.encode()):
            return False
        self._wanted = None
        return True

    async def carry(self, connection: Connection) -> None:
        """Hand over the ndt7 connection, and keep it open while `transfer` uses it."""
        self._arrived = connection
        connection.loop.call_later(self.turn.length_s + 5, connection.cut)
        self.control.when_lost(connection.cut)
        await connection.wait_closed()

    async def at_rest(self) -> Pings:
        await say(self.control, step="rest", seconds=self.turn.length_s)
        delays_ms: list[float] = []
        pinging = asyncio.create_task(self._ping(delays_ms))
        deadline = time.monotonic() + min(_REST_S, self.turn.length_s)
        while time.monotonic() < deadline and not self.turn.lock.is_claimed():
            await asyncio.sleep(_PING_GAP_S)
        return await _ended(pinging, delays_ms)

    async def transfer(self, direction: Direction) -> Transfer:
        if (connection := await self._invite(direction)) is None:
            problem = GAVE_WAY if self.turn.lock.is_claimed() else "The browser did not open the test's connection."
            return Transfer(direction=direction, problem=problem)
        delays_ms: list[float] = []
        flow = Flow(connection, direction, self.turn, self._report_id)
        pinging = asyncio.create_task(self._ping(delays_ms))
        try:
            measured = await flow.measure()
        finally:
            under_load = await _ended(pinging, delays_ms)
            await flow.finish()
        return replace(measured, under_load=under_load)

    async def _invite(self, direction: Direction) -> Connection | None:
        self._wanted, self._arrived, deadline = direction, None, time.monotonic() + _CONNECTING_S
        await say(self.control, step=direction, key=self.key)
        while self._arrived is None and time.monotonic() < deadline and not self.turn.lock.is_claimed():
            if self.control.connection_lost_waiter.done():
                break
            await asyncio.sleep(0.01)
        self._wanted = None
        return self._arrived

    async def _ping(self, delays_ms: list[float]) -> None:
        with suppress(ConnectionClosed):
            while True:
                sent = time.perf_counter()  # the event loop's clock counts whole milliseconds
                try:
                    await (await self.control.ping())
                except asyncio.CancelledError:
                    if (waited_s := time.perf_counter() - sent) > 1:
                        delays_ms.append(waited_s * 1000)  # at least; leaving it out would hide the worst
                    raise
                delays_ms.append((time.perf_counter() - sent) * 1000)
                await say(self.control, delay_ms=round(delays_ms[-1], 2))
                await asyncio.sleep(_PING_GAP_S)


async def _ended(pinging: asyncio.Task[None], delays_ms: list[float]) -> Pings:
    pinging.cancel()
    await asyncio.wait([pinging])
    return Pings(len(delays_ms), 0, Delay.of(delays_ms))  # over TCP a ping is late, never lost
