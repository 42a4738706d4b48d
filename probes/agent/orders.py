"""This host's part in a booked run. No throughput run outlives its slot, so they cannot overlap."""

import logging
import threading
import time
from datetime import UTC, datetime, timedelta

from msgspec.structs import replace

from probes.addresses import resolve
from probes.agent.centre_clock import booted, has_stepped
from probes.agent.link import Link
from probes.agent.messages import Order, Task
from probes.agent.spool import Spool
from probes.agent.tasks import admitted, measure
from probes.errors import ProbeError
from probes.mesh.model import ThroughputSpec
from probes.policy import Policy
from probes.results import Result, failure
from probes.selftest.lock import HostLock
from probes.tools.measure import serve

log = logging.getLogger(__name__)

_SERVER_HEAD_START_S = 0.5
_TEARDOWN_S = 1
_LONGEST_WAIT_S = 30
_GIVING_WAY_S = 0.4  # for a self-test to end, when an order comes with no notice


class Orders:
    def __init__(self, link: Link, spool: Spool, policy: Policy, stopping: threading.Event) -> None:
        self._link, self._spool, self._policy, self._stopping = link, spool, policy, stopping
        self._sending = threading.Lock()

    def _task_for(self, order: Order) -> Task | None:
        plan = self._link.plan
        if task := order.task:
            return task if (task.local, task.ip_version) in plan.addresses and task.peer in plan.targets else None
        series = (order.test, order.source, order.dest)
        task = next((task for task in plan.tasks if (task.test, task.source, task.dest) == series), None)
        return task and replace(task, peer_port=order.peer_port or task.peer_port)

    def carry_out(self, order: Order) -> None:
        task = self._task_for(order)
        wait_s = order.start - time.time() - self._link.clock.offset_s()
        if task is None:
            log.warning("run %d is not between hosts of this host's plan", order.run)
            return
        if wait_s > _LONGEST_WAIT_S or wait_s + order.end - order.start < 0:
            log.warning("run %d came outside its slot", order.run)
            return
        result: Result | None
        was_booted = booted()
        try:
            task = admitted(task, self._policy)
            if isinstance(task.spec, ThroughputSpec):
                # From now and not from the slot's start, so that a self-test's queues have drained by then.
                with (lock := HostLock(task.local)).claimed():
                    length_s = min(order.end - order.start, task.spec.slot_s)
                    result = self._in_slot(task, task.spec, lock, wait_s, length_s)
            else:
                result = None if self._stopping.wait(wait_s) else measure(task, self._policy)
        except ProbeError as error:
            if not task.leads and error.code not in ("refused", "tool_missing"):
                log.warning("run %d: %s", order.run, error)  # the client knows better how the run went
                return
            # A server's word is dated after the client's attempts, so that its reason is the one shown.
            later = timedelta(seconds=0 if task.leads else min(20, max(0, wait_s) + order.end - order.start))
            result = task.label(failure(task.spec.kind, error, time=datetime.now(UTC) + later))
        if has_stepped(was_booted):
            log.warning("run %d is void: this host's clock was stepped meanwhile", order.run)
        elif result and not self._stopping.is_set():  # a tool that we killed has not failed
            # On the centre's clock, like its slot, or the centre would not match the two.
            dated = (result.time or datetime.now(UTC)) + timedelta(seconds=self._link.clock.offset_s())
            self._spool.add([replace(result, time=dated, run=order.run if order.task else None)])

    def _in_slot(
        self, task: Task, spec: ThroughputSpec, lock: HostLock, wait_s: float, length_s: float
    ) -> Result | None:
        end = time.monotonic() + wait_s + length_s - 0.1
        latest_start = end - spec.sending_s - _TEARDOWN_S
        if self._stopping.wait(wait_s + task.leads * _SERVER_HEAD_START_S):
            return None
        room_s = latest_start - time.monotonic()
        if room_s < 0 or not self._sending.acquire(timeout=room_s):
            log.warning("the run from %s to %s could not start in its slot", task.source, task.dest)
            return None
        try:
            lock.wait_for_self_test(min(_GIVING_WAY_S, latest_start - time.monotonic()))
            if not task.leads:
                serve(
                    spec,
                    resolve(task.local, task.ip_version),
                    self._link.status.listening.iperf3_port or 0,
                    end - time.monotonic(),
                )
                return None
            while True:
                result = measure(task, self._policy, end - time.monotonic())
                not_ready = result.error_code in ("connect_failed", "server_busy")
                if not not_ready or self._stopping.wait(0.4) or time.monotonic() > latest_start:
                    return result
        finally:
            self._sending.release()
