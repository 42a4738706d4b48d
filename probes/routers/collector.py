"""Takes export packets from the plan's routers alone, has nfacctd read them, and sums each period's flows."""

import logging
import selectors
import socket
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from datetime import datetime
from functools import partial

from probes.addresses import canonical, family_of
from probes.errors import MeshglassError
from probes.mesh.routers import Export, Router
from probes.routers.framing import Framing
from probes.routers.nfacctd import SOCKET_BYTES, Nfacctd, dropped_by_kernel
from probes.routers.readings import Period, Traffic
from probes.routers.tally import Heaviest, Tally
from probes.text import one_line

log = logging.getLogger(__name__)

_RETRY_S, _AT_A_TIME, _UNLISTED_NAMED = 5, 200, 10
_NO_EXPORT = Export(sources=())


@dataclass
class _Account:
    """One router's period, or with no router, the collector's own."""

    name: str | None
    every_s: float
    export: Export
    began: float = field(default_factory=time.monotonic)
    error: str = ""

    def __post_init__(self) -> None:
        self.tally = Tally(self.export.inside)


class Collector:
    def __init__(self, now: Callable[[], datetime], keep: Callable[[Period], None]) -> None:
        self._now, self._keep = now, keep
        self._selector = selectors.DefaultSelector()
        self._open = ExitStack()
        self._wanted: tuple[object, ...] = ()
        self._addresses: Sequence[str] = ()
        self._accounts: dict[str | None, _Account] = {}
        self._listed: dict[tuple[int, str], tuple[str, Framing]] = {}
        self._owners: dict[object, str] = {}
        self._unlisted = Heaviest(100)
        self._overrun: dict[int, int] = {}
        self._nfacctd: Nfacctd | None = None
        self._error, self._retry_at = "", 0.0

    def follow(self, routers: Iterable[Router], addresses: Sequence[str]) -> None:
        """`addresses` are this host's own. Only a change to what is collected interrupts the collecting."""
        exports = [(router.name, router.every_s, router.flows) for router in routers if router.flows]
        if (wanted := (*exports, *addresses)) == self._wanted:
            return
        self.close()
        self._wanted, self._addresses = wanted, addresses
        self._accounts = {name: _Account(name, every_s, export) for name, every_s, export in exports}
        if exports:
            self._accounts[None] = _Account(None, min(every_s for _, every_s, _ in exports), _NO_EXPORT)
            self._start()

    def _start(self) -> None:
        exports = {name: account.export for name, account in self._accounts.items() if name}
        self._listed = {(x.port, source): (name, Framing()) for name, x in exports.items() for source in x.sources}
        self._owners = {key: name for key, (name, _) in self._listed.items()}
        try:
            nfacctd = Nfacctd({key: exports[name].sampling for key, name in self._owners.items()})
            self._open.callback(nfacctd.close)
            self._watch(nfacctd.flows_pipe.fileno(), partial(self._count_flows, nfacctd))
            self._watch(nfacctd.log_pipe.fileno(), nfacctd.read_log)
            ports = sorted({export.port for export in exports.values()})
            for port in ports:
                self._listen(port, nfacctd)
        except (MeshglassError, OSError) as error:
            self._fail(str(error))
            return
        self._nfacctd, self._error = nfacctd, ""
        self._overrun = {port: dropped_by_kernel(port) for port in (*ports, nfacctd.port)}

    def _listen(self, port: int, nfacctd: Nfacctd) -> None:
        if not self._addresses:
            raise MeshglassError("this host's own name does not resolve")
        for address in self._addresses:
            udp = self._open.enter_context(socket.socket(family_of(address), socket.SOCK_DGRAM))
            udp.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, SOCKET_BYTES)
            udp.setblocking(False)
            try:
                udp.bind((address, port))
            except OSError as error:
                raise MeshglassError(f"cannot listen on UDP port {port} of {address}: {error.strerror}") from error
            self._watch(udp.fileno(), partial(self._receive, udp, port, nfacctd))

    def _watch(self, descriptor: int, on_ready: Callable[[], None]) -> None:
        self._selector.register(descriptor, selectors.EVENT_READ, on_ready)
        self._open.callback(self._selector.unregister, descriptor)

    def _fail(self, error: str) -> None:
        if error != self._error:
            log.error("cannot collect flows: %s", error)
        self._open.close()
        self._nfacctd, self._error, self._retry_at = None, one_line(error), time.monotonic() + _RETRY_S
        for account in self._accounts.values():
            account.error = self._error

    def _receive(self, udp: socket.socket, port: int, nfacctd: Nfacctd) -> None:
        with suppress(BlockingIOError):
            for _ in range(_AT_A_TIME):
                packet, (sender, *_) = udp.recvfrom(65535)
                key = port, canonical(sender.partition("%")[0]) if ":" in sender else sender
                if key not in self._listed:
                    self._accounts[None].tally.dropped["unlisted"] += 1
                    self._unlisted.add(key[1], 1)
                    continue
                name, framing = self._listed[key]
                tally, (usable, reason) = self._accounts[name].tally, framing.check(packet)
                if reason:
                    tally.dropped[reason] += 1
                if usable:
                    tally.accepted += 1
                    nfacctd.send(key, usable)

    def _count_flows(self, nfacctd: Nfacctd) -> None:
        for exporter, flow in nfacctd.flows():
            self._accounts[self._owners[exporter]].tally.add(flow)

    def work(self, for_s: float) -> None:
        deadline = time.monotonic() + for_s
        try:
            while (left_s := deadline - time.monotonic()) > 0:
                for key, _ in self._selector.select(left_s):
                    key.data()
        except EOFError:
            self._fail("nfacctd ended, and is being started again")
        now = time.monotonic()
        if self._accounts and self._nfacctd is None and now >= self._retry_at:
            self._start()
        self._end_periods([one for one in self._accounts.values() if now - one.began >= one.every_s])

    def _end_periods(self, accounts: Sequence[_Account]) -> None:
        if accounts:
            self._note_overruns()
        for old in accounts:
            new = self._accounts[old.name] = _Account(old.name, old.every_s, old.export, error=self._error)
            traffic = old.tally.traffic() if old.name else self._own_drops(old)
            if (seconds := round(new.began - old.began, 3)) >= 1 and (old.name or traffic.dropped):
                seconds = min(seconds, 3600)
                self._keep(Period(router=old.name, time=self._now(), seconds=seconds, traffic=traffic, error=old.error))

    def _own_drops(self, account: _Account) -> Traffic:
        senders, self._unlisted = self._unlisted.top(_UNLISTED_NAMED), Heaviest(100)
        return Traffic(tables={"unlisted": senders}, dropped=dict(account.tally.dropped))

    def _note_overruns(self) -> None:
        if self._nfacctd is None:
            return
        before, self._overrun = self._overrun, {port: dropped_by_kernel(port) for port in self._overrun}
        complaint, self._nfacctd.complaint = self._nfacctd.complaint, ""
        if (lost := sum(self._overrun.values()) - sum(before.values())) > 0:
            self._accounts[None].tally.dropped["overrun"] += lost
            complaint = "export packets came faster than this host could read them, so some were not counted"
        for account in self._accounts.values():
            account.error = account.error or complaint

    def close(self) -> None:
        self._end_periods(list(self._accounts.values()))
        self._open.close()
        self._accounts, self._nfacctd, self._wanted = {}, None, ()
