"""The one place where a measurement program is started."""

import os
import shutil
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass

from probes.errors import ProbeError

_DEBIAN_PACKAGES = {"ping": "iputils-ping"}
_running: set[subprocess.Popen[bytes]] = set()


@dataclass(frozen=True)
class Finished:
    output: str  # standard output, then standard error
    timed_out: bool


def find_program(name: str) -> str | None:
    return shutil.which(name, path=os.pathsep.join([os.environ.get("PATH", ""), "/usr/sbin", "/sbin"]))


def tied_to_parent(argv: Sequence[str], signal_name: str) -> list[str]:
    """Have the kernel end the program if the thread that started it dies."""
    setpriv = find_program("setpriv")
    return [setpriv, "--pdeathsig", signal_name, "--", *argv] if setpriv else list(argv)


def run(argv: Sequence[str], deadline_s: float) -> Finished:
    program = find_program(argv[0])
    if program is None:
        package = _DEBIAN_PACKAGES.get(argv[0], argv[0])
        raise ProbeError("tool_missing", f"{argv[0]} is not installed (Debian: apt-get install {package})")
    try:
        process = subprocess.Popen(
            tied_to_parent([program, *argv[1:]], "KILL"),
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            env={**os.environ, "LC_ALL": "C"},
        )
    except OSError as error:
        raise ProbeError("tool_error", f"could not start {argv[0]}: {error.strerror}") from error
    _running.add(process)
    timed_out = False
    try:
        stdout, stderr = process.communicate(timeout=deadline_s)
    except subprocess.TimeoutExpired:
        process.kill()
        stdout, stderr = process.communicate()
        timed_out = True
    finally:
        process.kill()
        _running.discard(process)
    return Finished((stdout + b"\n" + stderr).decode(errors="replace"), timed_out)


def output_of(argv: Sequence[str], deadline_s: float) -> str:
    finished = run(argv, deadline_s)
    if finished.timed_out:
        raise ProbeError("timed_out", f"{argv[0]} did not finish in {deadline_s:.0f} s and was stopped")
    return finished.output


def stop_all() -> None:
    for process in list(_running):
        process.kill()
