"""The one place where a measurement program is started."""

import os
import selectors
import shutil
import signal
import subprocess
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass

from probes.errors import ProbeError

MAX_OUTPUT_BYTES = 20_000_000
_TICK_S = 0.25
_DEBIAN_PACKAGES = {
    "ping": "iputils-ping",
    "tracepath": "iputils-tracepath",
    **{name: name for name in ("iperf", "iperf3", "nuttcp", "traceroute", "tcpdump")},
}
_running: set[subprocess.Popen[bytes]] = set()


@dataclass(frozen=True)
class Finished:
    stdout: str
    stderr: str
    status: int  # negative: ended by that signal
    timed_out: bool

    @property
    def output(self) -> str:
        return f"{self.stdout}\n{self.stderr}"


def find_program(name: str) -> str | None:
    return shutil.which(name, path=os.pathsep.join([os.environ.get("PATH", ""), "/usr/sbin", "/sbin"]))


def tied_to_parent(argv: Sequence[str], signal_name: str) -> list[str]:
    """Have the kernel end the program if the thread that started it dies."""
    setpriv = find_program("setpriv")
    return [setpriv, "--pdeathsig", signal_name, "--", *argv] if setpriv else list(argv)


def run(argv: Sequence[str], deadline_s: float, watch: Callable[[int], None] | None = None) -> Finished:
    """`watch` is given the process id a few times a second. Output beyond MAX_OUTPUT_BYTES is thrown away."""
    program = find_program(argv[0])
    if program is None:
        package = _DEBIAN_PACKAGES.get(argv[0])
        advice = f" (Debian: apt-get install {package})" if package else ""
        raise ProbeError("tool_missing", f"{argv[0]} is not installed{advice}")
    try:
        process = subprocess.Popen(
            tied_to_parent([program, *argv[1:]], "KILL"),
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            env={**os.environ, "LC_ALL": "C"},
            start_new_session=True,
        )
    except (OSError, ValueError) as error:
        raise ProbeError("tool_error", f"could not start {argv[0]}: {error}") from error
    with process:
        _running.add(process)
        try:
            stdout, stderr = _collect(process, time.monotonic() + deadline_s, watch)
            timed_out = not _has_exited(process)
        finally:
            _running.discard(process)
            _end(process)
    return Finished(stdout, stderr, process.returncode, timed_out)


def _collect(process: subprocess.Popen[bytes], deadline: float, watch: Callable[[int], None] | None) -> list[str]:
    kept = {pipe.fileno(): bytearray() for pipe in (process.stdout, process.stderr) if pipe}
    with selectors.PollSelector() as selector:
        for descriptor in kept:
            selector.register(descriptor, selectors.EVENT_READ)
        while (left_s := deadline - time.monotonic()) > 0:
            # A child may hold the pipes open, so the program's exit is the end, not theirs.
            exited = _has_exited(process)
            ready = selector.select(0 if exited else min(left_s, _TICK_S if selector.get_map() else 0.01))
            if exited and not ready:
                break
            for key, _ in ready:
                if chunk := os.read(key.fd, 65536):
                    kept[key.fd] += chunk[: MAX_OUTPUT_BYTES - len(kept[key.fd])]
                else:
                    selector.unregister(key.fd)
            if watch:
                watch(process.pid)
    return [data.decode(errors="replace") for data in kept.values()]


def _has_exited(process: subprocess.Popen[bytes]) -> bool:
    """Leaves it unreaped, so that its id cannot pass to another process before its group is signalled."""
    try:
        return os.waitid(os.P_PID, process.pid, os.WEXITED | os.WNOHANG | os.WNOWAIT) is not None
    except ChildProcessError:
        return True


def _end(process: subprocess.Popen[bytes]) -> None:
    if not _has_exited(process):
        import psutil

        # owping's workers leave its process group.
        with suppress(psutil.Error):
            for child in psutil.Process(process.pid).children(recursive=True):
                with suppress(psutil.Error):
                    child.kill()
    with suppress(OSError):
        os.killpg(process.pid, signal.SIGKILL)


def overdue(program: str, deadline_s: float) -> ProbeError:
    return ProbeError("timed_out", f"{program} did not finish in {deadline_s:.0f} s and was stopped")


def output_of(argv: Sequence[str], deadline_s: float) -> str:
    finished = run(argv, deadline_s)
    if finished.timed_out:
        raise overdue(argv[0], deadline_s)
    return finished.output


def stop_all() -> None:
    for process in list(_running):
        _end(process)
