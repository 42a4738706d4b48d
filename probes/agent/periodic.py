"""Tests that need neither a slot nor a stream, run from the plan, so that they go on while the centre is away."""

import logging
import random
import threading
import time
from concurrent.futures import Future, ThreadPoolExecutor
from datetime import UTC, datetime

from probes.agent.centre_clock import CentreClock, booted, has_stepped
from probes.agent.messages import Plan, Task
from probes.agent.spool import Spool
from probes.agent.tasks import admitted, measure
from probes.errors import ProbeError
from probes.policy import Policy
from probes.results import failure

log = logging.getLogger(__name__)

_AT_ONCE = 256  # each owping takes one for good
_SPREAD_S_PER_TASK = 0.5


class Periodic:
    def __init__(self, spool: Spool, policy: Policy, clock: CentreClock) -> None:
        self._spool, self._policy, self._clock = spool, policy, clock
        self._tasks: frozenset[Task] = frozenset()

    def follow(self, plan: Plan) -> None:
        self._tasks = frozenset(
            task for task in plan.tasks if task.spec.kind != "throughput" and task.spec.tool != "owamp"
        )

    def run(self, stopping: threading.Event) -> None:
        pool = ThreadPoolExecutor(_AT_ONCE)
        due: dict[Task, float] = {}
        running: dict[Task, Future[None]] = {}
        tasks: frozenset[Task] = frozenset()
        while not stopping.wait(0.25):
            now = time.monotonic()
            if tasks is not self._tasks:
                tasks = self._tasks
                spread_s = len(tasks) * _SPREAD_S_PER_TASK
                due = {task: due.get(task, now + random.uniform(0, min(task.every_s, spread_s))) for task in tasks}
            running = {task: future for task, future in running.items() if not future.done()}
            for task, when in due.items():
                if when <= now and task not in running:
                    due[task] = when + task.every_s if now - when < task.every_s else now + task.every_s
                    running[task] = pool.submit(self._measure, task, stopping)
        pool.shutdown(wait=False, cancel_futures=True)

    def _measure(self, task: Task, stopping: threading.Event) -> None:
        if task not in self._tasks or stopping.is_set():
            return
        was_booted = booted()
        try:
            result = measure(admitted(task, self._policy), self._policy)
        except ProbeError as error:
            result = task.label(failure(task.spec.kind, error, time=datetime.now(UTC)))
        except Exception:
            log.exception("test %s to %s broke", task.test, task.dest)
            return
        if not stopping.is_set() and not has_stepped(was_booted):  # a tool that we killed has not failed
            self._spool.add([self._clock.redate(result)])
