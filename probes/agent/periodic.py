"""ping and traceroute, run from the plan, so that they go on while the centre is away."""

import logging
import random
import threading
import time
from concurrent.futures import Future, ThreadPoolExecutor

from probes.agent.messages import Plan, Task
from probes.agent.spool import Spool
from probes.mesh.model import RttSpec, TraceSpec
from probes.tools.measure import run_tool

log = logging.getLogger(__name__)

_AT_ONCE = 32
_SPREAD_S_PER_TASK = 0.5


class Periodic:
    def __init__(self, spool: Spool) -> None:
        self._spool = spool
        self._tasks: dict[Task, RttSpec | TraceSpec] = {}

    def follow(self, plan: Plan) -> None:
        self._tasks = {task: task.spec for task in plan.tasks if isinstance(task.spec, RttSpec | TraceSpec)}

    def run(self, stopping: threading.Event) -> None:
        pool = ThreadPoolExecutor(_AT_ONCE)
        due: dict[Task, float] = {}
        running: dict[Task, Future[None]] = {}
        tasks: dict[Task, RttSpec | TraceSpec] = {}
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
        if (spec := self._tasks.get(task)) is None or stopping.is_set():
            return
        try:
            result = run_tool(spec, task.peer, ip_version=task.ip_version, local=task.local)
            if not stopping.is_set():  # a tool that we killed has not failed
                self._spool.add([task.label(result)])
        except Exception:
            log.exception("test %s to %s broke", task.test, task.dest)
