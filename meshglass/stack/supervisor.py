"""Start services in order, restart what dies, and stop them in reverse."""

import os
import shutil
import signal
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import quote

from probes.errors import MeshglassError
from probes.tools.runner import tied_to_parent

_STOP_WAIT_S = 10
_MAX_LOG_BYTES = 10_000_000


@dataclass
class Service:
    name: str
    argv: Sequence[str]
    environment: Mapping[str, str] = field(default_factory=dict)
    stop_signal: signal.Signals = signal.SIGTERM
    stage: int = 0  # higher stages stop first; those of one stage stop together
    pass_fds: Sequence[int] = ()
    user: tuple[int, int] | None = None
    process: subprocess.Popen[bytes] | None = None
    started: float = 0
    pause_s: float = 1
    restart_at: float | None = None


class Supervisor:
    def __init__(self, logs: Path, say: Callable[[str], None]) -> None:
        self._logs, self._say = logs, say
        self.services: dict[str, Service] = {}

    def log_of(self, name: str) -> Path:
        return self._logs / f"{quote(name, safe='')[:200]}.log"

    def start(self, service: Service) -> None:
        self.services[service.name] = service
        user, group = service.user or (None, None)
        with self.log_of(service.name).open("ab") as log:
            service.process = subprocess.Popen(
                tied_to_parent(service.argv, service.stop_signal.name.removeprefix("SIG")),
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                cwd="/",
                env={**os.environ, **service.environment},
                pass_fds=service.pass_fds,
                user=user,
                group=group,
                extra_groups=[] if service.user else None,
                start_new_session=True,  # Ctrl-C reaches only us, so that the order of stopping holds
            )
        service.started, service.restart_at = time.monotonic(), None

    def wait_for(self, name: str, ready: Callable[[], bool], timeout_s: float = 120) -> None:
        process, deadline = self.services[name].process, time.monotonic() + timeout_s
        while not ready():
            if process is None or process.poll() is not None or time.monotonic() > deadline:
                last = self.log_of(name).read_text(errors="replace").strip().splitlines()[-3:]
                raise MeshglassError(f"{name} did not start: {' / '.join(last)} (see {self.log_of(name)})")
            time.sleep(0.1)

    def tend(self) -> None:
        now = time.monotonic()
        for service in self.services.values():
            log = self.log_of(service.name)
            if service.restart_at is not None:
                if now >= service.restart_at:
                    self.start(service)
            elif service.process and (status := service.process.poll()) is not None:
                _kill_group(service.process)
                service.pause_s = 1 if now - service.started > 60 else min(30, service.pause_s * 2)
                service.restart_at = now + service.pause_s
                self._say(f"{service.name} ended ({status}); starting it again in {service.pause_s:g} s. See {log}")
            with suppress(OSError):
                if log.stat().st_size > _MAX_LOG_BYTES:
                    shutil.copyfile(log, log.with_suffix(".log.1"))
                    os.truncate(log, 0)

    def stop(self, names: Sequence[str], *, abruptly: bool = False) -> None:
        services = [self.services.pop(name) for name in names]
        running = [(one, one.process) for one in services if one.process and one.restart_at is None]
        for service, process in running:
            process.send_signal(signal.SIGKILL if abruptly else service.stop_signal)
        deadline = time.monotonic() + _STOP_WAIT_S
        for _, process in running:
            with suppress(subprocess.TimeoutExpired):
                process.wait(max(0, deadline - time.monotonic()))
            _kill_group(process)
            process.wait()

    def stop_all(self) -> None:
        for stage in sorted({service.stage for service in self.services.values()}, reverse=True):
            self.stop([name for name, service in self.services.items() if service.stage == stage])


def _kill_group(process: subprocess.Popen[bytes]) -> None:
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(process.pid, signal.SIGKILL)
