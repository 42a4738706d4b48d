"""Pings before and during a transfer: what it does to the delay and loss of other traffic."""

import os
import re
import signal
import threading
import time
from contextlib import suppress

from probes.errors import MeshglassError
from probes.mesh.model import REST_S, RttSpec, ThroughputSpec
from probes.results import Delay, Pings
from probes.tools import ping, runner

_GAP_S = 0.05
_SLOW_GAP_S = 0.2  # all that iputils before 20210722 allows an ordinary user
_AT_REST_S = 1
_STAMPED = re.compile(r"^\[(\d+\.\d+)\] \d+ bytes from .*icmp_seq=(\d+) .*time[=<]([\d.]+) ms$", re.MULTILINE)


class Bystander:
    def __init__(self, peer: str, bind: str | None) -> None:
        self._peer, self._bind, self._gap_s = peer, bind, _GAP_S
        self._abandoned = threading.Event()
        self._thread: threading.Thread | None = None
        self._useless = False
        self.at_rest: Pings | None = None
        self.under_load: Pings | None = None
        self.warnings: list[str] = []

    def rest(self) -> None:
        try:
            self.at_rest = self._answered(self._ping(_AT_REST_S, REST_S + 0.5))
        except MeshglassError as error:
            self._useless = True
            self.warnings.append(f"no delay at rest or under load: {error}")

    def join_in(self, spec: ThroughputSpec, began: float) -> None:
        """Once the streams are open. `began` is on the monotonic clock, and no later than the first data."""
        if self._thread is None and not self._useless:
            self._thread = threading.Thread(target=self._load, args=(spec, began), daemon=True)
            self._thread.start()

    def finish(self, wait_s: float) -> None:
        if self._thread is None:
            if not self._useless:
                self.warnings.append("no delay under load: the tool's streams were not seen to open")
            return
        self._thread.join(max(0, wait_s))
        self._abandoned.set()
        self._thread.join(1)

    def _load(self, spec: ThroughputSpec, began: float) -> None:
        if self._abandoned.wait(spec.omit_s):
            return
        left_s = began + spec.sending_s - time.monotonic()
        try:
            pings = self._ping(left_s, left_s * 1.5 + 5, until=time.time() + left_s)
            self.under_load = pings if self.at_rest else self._answered(pings)
        except MeshglassError as error:
            self.warnings.append(f"no delay under load: {error}")

    def _answered(self, pings: Pings) -> Pings:
        if pings.lost == pings.sent:
            raise MeshglassError(f"{self._peer} does not answer ping")
        return pings

    def _ping(self, for_s: float, deadline_s: float, until: float | None = None) -> Pings:
        # ping's gaps run a little long.
        spec = RttSpec(count=max(1, round(for_s / self._gap_s * (0.9 if until else 1))), interval_s=self._gap_s)
        program, *options = ping.command(spec, self._peer, bind=self._bind, wait_s=1)
        finished = runner.run([program, "-D", *options], deadline_s, self._end_if_abandoned)
        if "minimal interval" in finished.output and self._gap_s != _SLOW_GAP_S:
            self._gap_s = _SLOW_GAP_S
            return self._ping(for_s, deadline_s, until)
        if finished.timed_out or self._abandoned.is_set():
            raise MeshglassError("ping did not finish within the slot")
        return pings_in(finished.output, until)

    def _end_if_abandoned(self, pid: int) -> None:
        if self._abandoned.is_set():
            with suppress(OSError):
                os.kill(pid, signal.SIGKILL)


def pings_in(output: str, until: float | None = None) -> Pings:
    """From `ping -D`. Those that it reports as unsent, or sent after `until`, are not counted at all."""
    result = ping.parse(output)[0]
    if result.sent is None or result.lost is None:
        raise MeshglassError(result.error or "ping gave no totals")
    replies = [(int(number), float(at) - float(ms) / 1000, float(ms)) for at, number, ms in _STAMPED.findall(output)]
    first_late = min((number for number, sent, _ in replies if until and sent > until), default=None)
    if first_late is None:
        return Pings(result.sent, result.lost, result.delay_ms)
    delays_ms = [ms for number, _, ms in replies if number < first_late]
    sent = max(len(delays_ms), first_late - 1 - (result.host_dropped or 0))
    if not sent:
        raise MeshglassError("the transfer was over before ping began")
    return Pings(sent, sent - len(delays_ms), Delay.of(delays_ms))
