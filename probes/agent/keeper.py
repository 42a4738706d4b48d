"""Keeps one of the agent's own processes running, and passes plans to it."""

import logging
import os
import subprocess
import sys
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress

import msgspec

from probes.agent.messages import Plan

log = logging.getLogger(__name__)


class Keeper:
    def __init__(
        self,
        name: str,
        command: Sequence[object],
        on_line: Callable[[bytes], None] = lambda line: None,
        is_needed: Callable[[Plan], bool] = lambda plan: True,
    ) -> None:
        """`command` is a module and its arguments."""
        self._argv = [sys.executable, "-P", "-m", *map(str, command)]
        self._name, self._on_line, self._is_needed = name, on_line, is_needed
        self._lock = threading.RLock()
        self._plan = Plan()
        self._process: subprocess.Popen[bytes] | None = None

    def follow(self, plan: Plan) -> None:
        with self._lock, suppress(OSError, ValueError):  # if it has died, `run` sends the plan again
            self._plan = plan
            if self._process and self._process.stdin:
                self._process.stdin.write(msgspec.json.encode(plan) + b"\n")
                self._process.stdin.flush()

    def _start(self) -> "subprocess.Popen[bytes]":
        environment = os.environ | {"OPENBLAS_NUM_THREADS": "1"}  # or numpy starts a thread on every core
        return subprocess.Popen(self._argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=environment)

    def run(self, stopping: threading.Event) -> None:
        while not stopping.is_set():
            if not self._is_needed(self._plan):
                stopping.wait(1)
                continue
            with self._lock:
                process = self._process = self._start()
                self.follow(self._plan)
            for line in process.stdout or ():
                self._on_line(line)
            status = process.wait()
            if not stopping.wait(1):
                log.error("the %s process ended with status %d; starting it again", self._name, status)

    def stop(self) -> None:
        if process := self._process:
            with suppress(OSError):
                if process.stdin:
                    process.stdin.close()
            with suppress(subprocess.TimeoutExpired):
                process.wait(3)
            process.kill()
