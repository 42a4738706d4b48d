"""Polls each router of the plan at its interval."""

import logging
import time
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from datetime import datetime

from probes.mesh.routers import Router
from probes.routers import counters, mibs
from probes.routers.counters import Snapshot
from probes.routers.credentials import Credentials, PollError, credentials_for
from probes.routers.readings import Poll

log = logging.getLogger(__name__)

_AT_ONCE = 32


class Poller:
    def __init__(
        self, secrets: Sequence[Credentials], now: Callable[[], datetime], keep: Callable[[Poll], None]
    ) -> None:
        self._secrets, self._now, self._keep = secrets, now, keep
        self._pool = ThreadPoolExecutor(_AT_ONCE)
        self._due: dict[Router, float] = {}
        self._running: dict[str, Future[None]] = {}
        self._last: dict[tuple[str, str, int], Snapshot] = {}

    def follow(self, routers: Iterable[Router]) -> None:
        self._due = {router: self._due.get(router, 0) for router in routers if router.snmp}
        for gone in self._last.keys() - {(one.name, one.address, one.snmp_port) for one in self._due}:
            self._last.pop(gone, None)

    def tick(self) -> None:
        now = time.monotonic()
        self._running = {name: future for name, future in self._running.items() if not future.done()}
        for router, when in self._due.items():
            if when <= now and router.name not in self._running:
                self._due[router] = (when if now - when < router.every_s / 2 else now) + router.every_s
                self._running[router.name] = self._pool.submit(self._poll_and_keep, router)

    def _poll_and_keep(self, router: Router) -> None:
        try:
            self._keep(self.poll(router))
        except Exception:
            log.exception("polling %s broke", router.name)

    def poll(self, router: Router) -> Poll:
        """A failed poll loses nothing: the next one counts from the last that succeeded."""
        began, key = self._now(), (router.name, router.address, router.snmp_port)
        try:
            taken = mibs.snapshot(router, credentials_for(router.address, self._secrets))
        except PollError as error:
            return Poll(router=router.name, time=began, error=str(error))
        interfaces, self._last[key] = counters.between(self._last.get(key), taken), taken
        return Poll(router=router.name, time=began, interfaces=interfaces, switched_off=taken.switched_off)
