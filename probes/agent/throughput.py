"""This host's half of a booked iperf3 run. Nothing outlives its slot, so runs cannot overlap."""

import logging
import threading
import time
from dataclasses import dataclass
from datetime import UTC, datetime

from probes.addresses import resolve
from probes.agent.link import Link
from probes.agent.messages import Order, Task
from probes.agent.spool import Spool
from probes.errors import ProbeError
from probes.mesh.model import ThroughputSpec
from probes.results import Result, failure
from probes.tools import iperf3, runner
from probes.tools.measure import run_tool
from probes.units import format_bps

log = logging.getLogger(__name__)

_SERVER_HEAD_START_S = 0.5
_TEARDOWN_S = 1
_LONGEST_WAIT_S = 30


@dataclass(frozen=True)
class LocalLimits:
    """Set by the host's own administrator; the centre cannot raise them."""

    duration_s: float = 300
    bandwidth_bps: float | None = None

    def refusal(self, spec: ThroughputSpec) -> str | None:
        if spec.duration_s > self.duration_s:
            return f"allows tests of up to {self.duration_s:g} s, not {spec.duration_s} s"
        if self.bandwidth_bps and (spec.bandwidth_bps or float("inf")) > self.bandwidth_bps:
            return f"allows only tests with a `bandwidth` of up to {format_bps(self.bandwidth_bps)}"
        return None


class Throughput:
    def __init__(self, link: Link, spool: Spool, limits: LocalLimits, stopping: threading.Event) -> None:
        self._link, self._spool, self._limits, self._stopping = link, spool, limits, stopping
        self._in_use = threading.Lock()

    def carry_out(self, order: Order) -> None:
        series = (order.test, order.source, order.dest)
        task = next((task for task in self._link.plan.tasks if (task.test, task.source, task.dest) == series), None)
        if task is None or not isinstance(task.spec, ThroughputSpec):
            log.warning("run %d is not in this host's plan", order.run)
            return
        if refusal := self._limits.refusal(task.spec):
            log.warning("run %d refused: this host %s", order.run, refusal)
            if task.leads:
                error = ProbeError("refused", f"the agent on {self._link.plan.host} {refusal}")
                self._spool.add([task.label(failure("throughput", error, time=datetime.now(UTC)))])
            return

        wait_s = order.start - time.time() - self._link.clock_offset_s
        end = time.monotonic() + wait_s + min(order.end - order.start, task.spec.slot_s) - 0.1
        latest_start = end - task.spec.duration_s - _TEARDOWN_S
        if wait_s > _LONGEST_WAIT_S or self._stopping.wait(wait_s + task.leads * _SERVER_HEAD_START_S):
            return
        room_s = latest_start - time.monotonic()
        if room_s < 0 or not self._in_use.acquire(timeout=room_s):
            log.warning("run %d could not start in its slot", order.run)
            return
        try:
            if not task.leads:
                self._serve(task, end)
                return
            result = self._lead(task, task.spec, latest_start, end)
            if not self._stopping.is_set():
                self._spool.add([task.label(result)])
        finally:
            self._in_use.release()

    def _lead(self, task: Task, spec: ThroughputSpec, latest_start: float, end: float) -> Result:
        while True:
            result = run_tool(
                spec,
                task.peer,
                ip_version=task.ip_version,
                local=task.local,
                port=task.peer_port,
                reverse=not task.outgoing,
                deadline_s=end - time.monotonic(),
            )
            not_ready = result.error_code in ("connect_failed", "server_busy")
            if not not_ready or self._stopping.wait(0.4) or time.monotonic() > latest_start:
                return result

    def _serve(self, task: Task, end: float) -> None:
        port = self._link.status.listening.iperf3_port or iperf3.DEFAULT_PORT
        try:
            argv = iperf3.server_command(resolve(task.local, task.ip_version), port)
            runner.run(argv, end - time.monotonic())
        except ProbeError as error:
            log.error("cannot answer the test from %s: %s", task.source, error)
