"""Who may test, and when: the host's policy, the built-in limits, a short queue and the host's lock."""

import asyncio
import ipaddress
import time
from collections import deque
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from datetime import UTC, datetime
from http import HTTPStatus
from socket import socket

from probes.policy import Policy
from probes.selftest.lock import HostLock

TOOL = "ndt7"
LENGTH_S = 10
MAX_WAITING, MAX_WAITING_PER_CLIENT = 4, 2
MAX_TURNS, TURNS_WINDOW_S = 10, 600  # for each client


class Refused(Exception):
    def __init__(self, status: HTTPStatus, reason: str) -> None:
        super().__init__(f"{reason[0].upper()}{reason[1:]}.")
        self.status = status


@dataclass(frozen=True)
class Turn:
    length_s: float  # of each direction
    cap_bps: float | None
    lock: HostLock
    holder: socket

    def end(self) -> None:
        self.holder.close()


def client_key(address: str) -> str:
    """An IPv4 address or an IPv6 /64."""
    return str(ipaddress.ip_network((address, 64), strict=False)) if ":" in address else address


class Gate:
    def __init__(self, policy: Policy, length_s: float = LENGTH_S) -> None:
        self._policy, self._length_s = policy, length_s
        self._waiting: dict[object, str] = {}  # in order of arrival
        self._recent: deque[tuple[float, str]] = deque()
        self._turn: Turn | None = None

    async def enter(
        self, client: str, local: str, patience_s: float, tell: Callable[[str], Awaitable[None]] | None = None
    ) -> Turn:
        """Wait for a turn, which the caller must end. Raises Refused. Only a test that starts is counted."""
        key, lock = client_key(client), HostLock(local)
        if reason := self._policy.forbids(client, TOOL):
            raise Refused(HTTPStatus.FORBIDDEN, reason)
        self._check_rate(key)
        if len(self._waiting) >= MAX_WAITING or list(self._waiting.values()).count(key) >= MAX_WAITING_PER_CLIENT:
            raise Refused(HTTPStatus.SERVICE_UNAVAILABLE, "this server is busy with other tests; try again in a minute")
        self._waiting[ticket := object()] = key
        try:
            holder = await self._wait(ticket, lock, patience_s, tell)
        finally:
            del self._waiting[ticket]
        try:
            self._check_rate(key)
            self._turn = self._admit(client, lock, holder)
        except Refused:
            holder.close()
            raise
        self._recent.append((time.monotonic(), key))
        return self._turn

    def has_time_for(self, client: str, turn: Turn) -> bool:
        """The policy's hours may end between the two directions."""
        return self._policy.longest_s(client, datetime.now(UTC)) >= turn.length_s

    def _check_rate(self, key: str) -> None:
        while self._recent and self._recent[0][0] < time.monotonic() - TURNS_WINDOW_S:
            self._recent.popleft()
        if sum(who == key for _, who in self._recent) >= MAX_TURNS:
            reason = f"your address has had {MAX_TURNS} tests in {TURNS_WINDOW_S // 60} minutes; try again later"
            raise Refused(HTTPStatus.TOO_MANY_REQUESTS, reason)

    async def _wait(
        self, ticket: object, lock: HostLock, patience_s: float, tell: Callable[[str], Awaitable[None]] | None
    ) -> socket:
        deadline = time.monotonic() + patience_s
        while True:
            ahead = list(self._waiting).index(ticket) + bool(self._turn and self._turn.holder.fileno() >= 0)
            if not ahead and (holder := lock.take_for_self_test()):
                return holder
            what = "a scheduled measurement" if lock.is_claimed() else "other tests" if ahead > 1 else "another test"
            if time.monotonic() >= deadline:
                raise Refused(HTTPStatus.SERVICE_UNAVAILABLE, f"this server is busy with {what}; try again in a minute")
            if tell:
                await tell(what)
            await asyncio.sleep(0.25)

    def _admit(self, client: str, lock: HostLock, holder: socket) -> Turn:
        rule = self._policy.rule_for(client)
        length_s = min(self._length_s, (rule and rule.max_duration_s) or self._length_s)
        cap_bps = rule.max_rate_bps if rule else None
        if refusal := self._policy.decide(client, TOOL, length_s, cap_bps, datetime.now(UTC)):
            status = HTTPStatus.TOO_MANY_REQUESTS if refusal.cause == "not_now" else HTTPStatus.FORBIDDEN
            raise Refused(status, refusal.reason)
        return Turn(length_s, cap_bps, lock, holder)
