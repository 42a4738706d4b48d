"""One direction of an ndt7 test (M-Lab's ndt7-protocol.md), measured from the server's socket."""

import asyncio
import os
import socket
import struct
import time
from contextlib import suppress
from pathlib import Path

import msgspec
import psutil
from websockets.exceptions import ConnectionClosed

from probes.addresses import join_port
from probes.selftest import tcpinfo
from probes.selftest.connection import Connection
from probes.selftest.gate import Turn
from probes.selftest.report import Direction, Sample, Transfer

SUBPROTOCOL = "net.measurementlab.ndt.v7"
MAX_MESSAGE_BYTES = 1 << 24  # the least that the specification allows
GAVE_WAY = "A scheduled measurement needed this server, and those go first."

_FIRST_MESSAGE_BYTES, _LARGEST_SENT_BYTES = 1 << 13, 1 << 20
_LARGEST_PADDED_BYTES = 18_000  # two jumbo frames
_TICK_S = 0.125  # how soon a booked run is noticed; every second tick is a sample
_CLOSING_S = 2
_SO_MAX_PACING_RATE = 47
_NOISE = memoryview(os.urandom(_LARGEST_SENT_BYTES))


def _wanted_cpu_s() -> float:
    """Time on a core, and time spent waiting for one."""
    with suppress(OSError, ValueError, IndexError):
        return time.process_time() + int(Path("/proc/self/schedstat").read_text().split()[1]) / 1e9
    return time.process_time()


def _interface(address: str) -> tuple[float | None, int | None]:
    """Its speed and MTU."""
    with suppress(OSError, KeyError):
        for name, held in psutil.net_if_addrs().items():
            if any(one.address.partition("%")[0] == address for one in held):
                stats = psutil.net_if_stats()[name]
                return stats.speed * 1e6 or None, stats.mtu
    return None, None


class Flow:
    def __init__(self, connection: Connection, direction: Direction, turn: Turn, report_id: str) -> None:
        self._connection, self._direction, self._turn, self._report_id = connection, direction, turn, report_id
        self._sends = direction == "download"
        self._samples: list[Sample] = []
        self._info: dict[str, int] = {}
        self._app_bytes = 0
        self._overslept_s = 0.0
        self._unsent: asyncio.Queue[str] = asyncio.Queue(1)

    async def measure(self) -> Transfer:
        """Returns when the time is up, so that delay under load ends there too. `finish` must follow."""
        connection = self._connection
        link_bps, mtu = _interface(connection.local)
        try:
            with connection.own_socket() as own:
                self._hold_to_cap(own)
                congestion, began, cpu_s = tcpinfo.congestion_control(own), time.monotonic(), _wanted_cpu_s()
                jobs = [self._drain(), self._tell(), *([self._fill()] if self._sends else [])]
                tasks = [asyncio.create_task(job) for job in jobs]
                try:
                    problem = await self._watch(own, tasks[0])
                finally:
                    for task in tasks:
                        task.cancel()
                    await asyncio.gather(*tasks, return_exceptions=True)
        except OSError:
            return Transfer(direction=self._direction, problem="The connection broke.")
        return Transfer(
            direction=self._direction,
            problem=problem,
            samples=self._samples,
            tcp_info=self._info,
            ip_version=6 if ":" in connection.client else 4,
            congestion=congestion,
            cap_bps=self._turn.cap_bps,
            server_busy=round((_wanted_cpu_s() - cpu_s) / (time.monotonic() - began), 3),
            server_stalled=round(self._overslept_s / (time.monotonic() - began), 3),
            server_link_bps=link_bps,
            server_mtu=mtu,
        )

    async def finish(self) -> None:
        """Close politely, unless that takes long or a booked run is waiting."""
        closing, deadline = asyncio.create_task(self._close()), time.monotonic() + _CLOSING_S
        try:
            while not closing.done() and time.monotonic() < deadline and not self._turn.lock.is_claimed():
                await asyncio.wait([closing], timeout=_TICK_S)
        finally:
            self._connection.cut()
            closing.cancel()

    async def _close(self) -> None:
        with suppress(ConnectionClosed):
            if self._samples:
                await self._connection.send(self._measurement())
            await asyncio.gather(self._connection.close(), self._drain())

    def _hold_to_cap(self, own: socket.socket) -> None:
        if (cap_bps := self._turn.cap_bps) is None:
            return
        if self._sends:
            own.setsockopt(socket.SOL_SOCKET, _SO_MAX_PACING_RATE, struct.pack("L", max(1, int(cap_bps / 8))))
            return
        # What the kernel takes in ahead of our reading is beyond the cap. A large buffer is left to autotuning.
        wanted = cap_bps / 8 * max(0.05, 2 * tcpinfo.read(own).get("MinRTT", 0) / 1e6)
        if wanted < 200_000:
            own.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, int(max(wanted, 16_000)))

    async def _watch(self, own: socket.socket, draining: asyncio.Task[None]) -> str | None:
        """Sample until the end. Says why, if that leaves no result."""
        began, first, length_s = time.monotonic(), tcpinfo.read(own), self._turn.length_s
        counter = "BytesAcked" if self._sends else "BytesReceived"
        while True:
            due = min(time.monotonic() + _TICK_S, began + length_s)
            await asyncio.wait([draining], timeout=max(0, due - time.monotonic()))
            self._overslept_s += max(0, time.monotonic() - due)
            if self._turn.lock.is_claimed():
                return GAVE_WAY
            info, elapsed_s = tcpinfo.read(own), time.monotonic() - began
            is_over = draining.done() or elapsed_s >= length_s
            if is_over or elapsed_s - (self._samples[-1].elapsed_s if self._samples else 0) >= 1.9 * _TICK_S:
                self._info = info
                self._samples.append(
                    Sample(
                        max(round(elapsed_s, 4), 0.0001),
                        info[counter] - first[counter],
                        rtt_ms=info["RTT"] / 1000,
                        window_bytes=info.get("SndWnd" if self._sends else "RcvWnd"),
                        out_of_order=None if self._sends else info.get("RcvOooPack"),
                        silent_ms=None if self._sends else info["LastDataRecv"],
                    )
                )
                if self._unsent.empty():
                    self._unsent.put_nowait(self._measurement())
            if is_over:
                # ndt7 lets a client stop early; half the time is enough to judge.
                return None if elapsed_s >= length_s / 2 else f"The connection ended after {elapsed_s:.1f} s."

    def _measurement(self) -> str:
        connection, elapsed_us = self._connection, round(self._samples[-1].elapsed_s * 1e6)
        message = {
            "AppInfo": {"ElapsedTime": elapsed_us, "NumBytes": self._app_bytes},
            "ConnectionInfo": {
                "Client": join_port(connection.client, connection.client_port),
                "Server": join_port(connection.local, connection.local_port),
                "UUID": self._report_id,
            },
            "Origin": "server",
            "Test": self._direction,
            "TCPInfo": self._info | {"ElapsedTime": elapsed_us},
        }
        text = msgspec.json.encode(message).decode()
        # The second segment is acknowledged at once (RFC 5681, 4.2), so that an upload's RTT is the network's alone.
        return text if self._sends else text.ljust(min(2 * self._info["SndMSS"], _LARGEST_PADDED_BYTES) - 64)

    async def _tell(self) -> None:
        while True:
            await self._connection.send(await self._unsent.get())

    async def _drain(self) -> None:
        with suppress(ConnectionClosed):
            async for message in self._connection:
                if isinstance(message, bytes):
                    if self._sends:
                        self._connection.cut()  # ndt7 is half duplex
                        return
                    self._app_bytes += len(message)

    async def _fill(self) -> None:
        size, began, cap_bps = _FIRST_MESSAGE_BYTES, time.monotonic(), self._turn.cap_bps
        largest = min(_LARGEST_SENT_BYTES, cap_bps / 8 / 50) if cap_bps else _LARGEST_SENT_BYTES
        while True:
            await self._connection.send(_NOISE[:size])
            self._app_bytes += size
            if size * 2 <= min(largest, self._app_bytes / 32):
                size *= 2
            # Sleep even for no time: on a fast path `send` never waits, and nothing else would run.
            await asyncio.sleep(max(0, began + self._app_bytes * 8 / cap_bps - time.monotonic()) if cap_bps else 0)
