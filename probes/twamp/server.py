"""The TWAMP server. Each session reflects to the one address and port of the client that asked for it."""

import asyncio
import os
import socket
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from datetime import UTC, datetime
from weakref import WeakValueDictionary

from probes import units
from probes.errors import ProbeError
from probes.owamp import clock, udp, wire
from probes.owamp.admission import (
    IDLE_S,
    LONGEST_S,
    MAX_PACKETS_PER_S,
    MAX_PADDING,
    PUBLIC_LIMITS,
    Door,
    Refused,
    ServerLimits,
    holder_of,
)
from probes.owamp.control import MAX_SESSIONS_PER_CONNECTION, Control
from probes.owamp.ports import open_test_socket
from probes.policy import Policy
from probes.twamp import wire as twamp_wire
from probes.twamp.allowance import Allowance
from probes.twamp.light import LightReflector

_SILENCE_S = 900  # REFWAIT in RFC 5357
_WATCH_S = 0.25
_GRACE_S = 4  # around its packets, a client waits for its start time and then for stragglers
_MAX_READS_AT_ONCE = 64


class _Session:
    def __init__(self, test_socket: socket.socket, allowances: list[Allowance]) -> None:
        self._socket, self._allowances = test_socket, allowances
        self._error, self._number = clock.error_estimate(), 0
        self.last_heard = time.monotonic()
        self.problem: str | None = None

    def start(self, cleanup: ExitStack) -> None:
        loop = asyncio.get_running_loop()
        loop.add_reader(self._socket, self._reflect)
        cleanup.callback(loop.remove_reader, self._socket)
        self.last_heard = time.monotonic()

    def _reflect(self) -> None:
        self.last_heard = now_s = time.monotonic()
        for _ in range(_MAX_READS_AT_ONCE):
            try:
                packet, ancillary, _, _ = self._socket.recvmsg(twamp_wire.LARGEST_PACKET, udp.ANCILLARY_SIZE)
            except BlockingIOError:
                return
            except OSError:
                continue  # a pending ICMP error; reading cleared it
            if len(packet) < wire.PACKET.size or self.problem:
                continue
            if spent := next((one for one in self._allowances if not one.take(len(packet), now_s)), None):
                most = f"{units.format_bps(spent.bits_per_s)} or {spent.packets_per_s:,.0f} packets a second"
                self.problem = f"packets came faster than the limit of {most}"
                return
            arrived, ttl = udp.arrival(ancillary)
            for _ in range(2):  # an ICMP error for an earlier answer fails the first try
                with suppress(OSError):
                    self._socket.send(twamp_wire.reflect(packet, self._number, arrived, ttl, self._error))
                    break
            self._number += 1

    def check(self) -> None:
        if udp.overflowed(self._socket):
            self.problem = "this host dropped packets from its own buffer, which would be taken for loss"
        elif time.monotonic() - self.last_heard > _SILENCE_S:
            self.problem = f"no packet came for {_SILENCE_S} s"


class TwampServer:
    def __init__(
        self,
        allows: Callable[[str], bool] = lambda _: True,
        policy: Policy | None = None,
        limits: ServerLimits | None = None,
    ) -> None:
        self._limits = limits = limits or PUBLIC_LIMITS
        self._door = Door("twamp", allows, policy, limits)
        self._light_door = Door("twamp-light", allows, policy, limits)
        self._total = Allowance(5 * MAX_PACKETS_PER_S, limits.bits_per_s)
        # An entry lasts as long as some session of that client holds it.
        self._clients: WeakValueDictionary[str, Allowance] = WeakValueDictionary()

    async def listen(self, address: str | None, port: int) -> asyncio.Server:
        return await self._door.listen(address, port, self._converse)

    async def listen_light(self, address: str | None, port: int) -> LightReflector:
        return LightReflector(address, port, self._light_door, self._limits)

    async def _converse(self, control: Control) -> None:
        sessions: list[_Session] = []
        # Only running a test buys more time, so chatter cannot keep a place for ever.
        deadline = time.monotonic() + IDLE_S
        with ExitStack() as cleanup:
            while (left_s := deadline - time.monotonic()) > 0:
                block = await control.read(wire.BLOCK, left_s)
                if block[0] == twamp_wire.REQUEST_SESSION:
                    request = twamp_wire.Request.unpack(block + await control.read(wire.REQUEST.size - wire.BLOCK))
                    await control.write(self._answer(request, control, sessions, cleanup))
                elif block[0] == wire.START_SESSIONS:
                    await control.read(wire.START.size - wire.BLOCK)
                    for session in sessions:
                        session.start(cleanup)
                    await control.write(wire.START.pack(wire.OK if sessions else wire.REFUSED))
                    if sessions:
                        await self._watch(control, sessions)
                        cleanup.close()
                        sessions, deadline = [], time.monotonic() + IDLE_S
                else:
                    # Its length is unknown, so nothing after it can be read.
                    await control.write(wire.ACCEPT_SESSION.pack(wire.NOT_SUPPORTED, 0, wire.NO_SID))
                    raise wire.protocol_error(f"command {block[0]}")
                await asyncio.sleep(0)  # commands sent in bulk must not hold up other clients' packets

    def _answer(
        self, request: twamp_wire.Request | None, control: Control, sessions: list[_Session], cleanup: ExitStack
    ) -> bytes:
        client = control.peer
        try:
            request = _checked(request, client)
            if len(sessions) >= MAX_SESSIONS_PER_CONNECTION:
                raise Refused(wire.TEMPORARY_LIMIT, "its connection holds too many tests")
            with ExitStack() as held:
                held.enter_context(self._door.sessions.holding(client))
                test_socket = held.enter_context(open_test_socket(control.local))
                udp.mark_departures(test_socket, request.type_p >> 24)
                udp.stamp_arrivals(test_socket)
                test_socket.connect((client, request.sender_port))
                self._door.admit(client, 0, 0)  # the request gives no length or rate; both are watched instead
                cleanup.enter_context(held.pop_all())
        except (Refused, ProbeError, OSError) as error:
            self._door.note("refused a test for", client, error)
            accept = error.accept if isinstance(error, Refused) else wire.TEMPORARY_LIMIT
            return wire.ACCEPT_SESSION.pack(accept, 0, wire.NO_SID)
        sessions.append(_Session(test_socket, self._allowances(client)))
        return wire.ACCEPT_SESSION.pack(wire.OK, test_socket.getsockname()[1], os.urandom(16))

    def _allowances(self, client: str) -> list[Allowance]:
        share = Allowance(MAX_PACKETS_PER_S, self._limits.bits_per_s * self._limits.client_share)
        allowances = [self._clients.setdefault(holder_of(client), share), self._total]
        if (rule := self._door.policy.rule_for(client)) and rule.max_rate_bps:
            allowances.insert(0, Allowance(MAX_PACKETS_PER_S, rule.max_rate_bps))
        return allowances

    async def _watch(self, control: Control, sessions: list[_Session]) -> None:
        """Until Stop-Sessions. Past a limit, hang up: quietly dropping packets would be measured as loss."""
        longest_s = min(LONGEST_S, self._door.policy.longest_s(control.peer, datetime.now(UTC)))
        stop = asyncio.ensure_future(control.read(wire.STOP.size + len(wire.HMAC), 2 * LONGEST_S))
        deadline = time.monotonic() + longest_s + _GRACE_S
        try:
            while not (await asyncio.wait([stop], timeout=_WATCH_S))[0]:
                if time.monotonic() > deadline:
                    raise ProbeError("refused", f"its test ran past the {units.format_seconds(longest_s)} allowed")
                for session in sessions:
                    session.check()
                    if session.problem:
                        raise ProbeError("refused", session.problem)
            if stop.result()[0] != wire.STOP_SESSIONS:
                raise wire.protocol_error("something other than Stop-Sessions during a test")
        finally:
            if not stop.cancel():
                stop.exception()


def _checked(request: twamp_wire.Request | None, client: str) -> twamp_wire.Request:
    if request is None or request.type_p & ~wire.DSCP_BITS:
        raise Refused(wire.NOT_SUPPORTED, "it must be a round trip over IPv4 or IPv6, and Type-P must be a DSCP")
    # An address of zeros stands for the control connection's.
    if request.sender not in (client.partition("%")[0], "0.0.0.0", "::") or request.sender_port == 0:
        where = f"{request.sender} port {request.sender_port}"
        raise Refused(wire.REFUSED, f"its packets would be exchanged with {where}, not the client")
    if request.padding > MAX_PADDING:
        raise Refused(wire.PERMANENT_LIMIT, f"a test must have at most {MAX_PADDING:,} bytes of padding")
    return request
