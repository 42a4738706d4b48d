"""Keeps the stream process running, and passes plans to it."""

import logging
import os
import subprocess
import sys
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress

import msgspec

from probes.agent.messages import Listening, Plan

log = logging.getLogger(__name__)


class StreamKeeper:
    def __init__(self, settings: Sequence[object], on_listening: Callable[[Listening], None]) -> None:
        self._argv = [sys.executable, "-P", "-m", "probes.agent.stream_process", *map(str, settings)]
        self._on_listening = on_listening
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
            with self._lock:
                process = self._process = self._start()
                self.follow(self._plan)
            for line in process.stdout or ():
                self._on_listening(msgspec.json.decode(line, type=Listening))
            status = process.wait()
            if not stopping.wait(1):
                log.error("the stream process ended with status %d; starting it again", status)

    def stop(self) -> None:
        if process := self._process:
            with suppress(OSError):
                if process.stdin:
                    process.stdin.close()
            with suppress(subprocess.TimeoutExpired):
                process.wait(3)
            process.kill()
