"""Makes this host ask for ECN, or not, for the moment that a test takes to connect.

Linux has no switch for one socket, and a route's `features ecn` can only turn it on. So the host's own setting
is changed, and put back as soon as the streams are open: only the handshake reads it.
"""

import logging
import os
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from probes.errors import ProbeError
from probes.facts import ASKS_FOR_ECN

log = logging.getLogger(__name__)

SETTING = Path("/proc/sys/net/ipv4/tcp_ecn")
_BOOT = Path("/proc/sys/kernel/random/boot_id")
_LOCK = "\0meshglass-ecn"  # an abstract socket belongs to the network namespace, as the setting does
_LOCK_WAIT_S = 1.5
# Outlives an agent that is killed, and holds the lock until it has put the setting back.
_GUARD = """
import signal, sys
from pathlib import Path
for name in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
    signal.signal(name, signal.SIG_IGN)
setting, old, new, note = sys.argv[1:]
print(flush=True)
sys.stdin.read()
if Path(setting).read_text().strip() == new:
    Path(setting).write_text(old)
if note:
    Path(note).unlink(missing_ok=True)
"""

_note: Path | None = None
_last_resting: int | None = None


def _read() -> int | None:
    try:
        return int(SETTING.read_text())
    except (OSError, ValueError):
        return None


def can_switch() -> bool:
    try:
        os.close(os.open(SETTING, os.O_WRONLY))
    except OSError:
        return False
    return True


def _lock(wait_s: float) -> socket.socket | None:
    deadline = time.monotonic() + wait_s
    held = socket.socket(socket.AF_UNIX)
    while True:
        with suppress(OSError):
            held.bind(_LOCK)
            return held
        if time.monotonic() >= deadline:
            held.close()
            return None
        time.sleep(0.02)


def resting() -> int | None:
    """The host's own setting, never one that a test has made for the moment."""
    global _last_resting
    if held := _lock(0 if _last_resting is not None else _LOCK_WAIT_S):
        with held:
            _last_resting = _read()
    return _last_resting


def recover(folder: Path) -> None:
    """Puts back what an agent left changed if its guard was killed with it. Later changes are noted in `folder`."""
    global _note
    _note = folder / "ecn-to-restore"
    if not _note.exists():
        return
    try:
        with _lock(_LOCK_WAIT_S) or ExitStack():
            boot, old, new = _note.read_text().split()
            if boot == _BOOT.read_text().strip() and _read() == int(new):
                SETTING.write_text(old)
                log.warning("net.ipv4.tcp_ecn was left at %s by a test, and is %s again", new, old)
            _note.unlink()
    except (OSError, ValueError) as error:
        if not isinstance(error, FileNotFoundError):
            log.error("check net.ipv4.tcp_ecn, which a test may have left changed: %s", error)


@contextmanager
def asking(wanted: bool | None, *, permitted: bool) -> Iterator[Callable[[], None]]:
    """Gives a function that puts the setting back early. Without a permit, it only runs the test as the host is set."""
    with ExitStack() as undo:
        if wanted is not None and permitted:
            held = _lock(_LOCK_WAIT_S)
            if held is None:
                raise ProbeError("tool_error", "another test on this machine is holding its ECN setting")
            undo.enter_context(held)
            if (old := _read()) is not None and (old in ASKS_FOR_ECN) != wanted and can_switch():
                _switch(old, 1 if wanted else 2, held, undo)
        yield undo.close


def _switch(old: int, new: int, held: socket.socket, undo: ExitStack) -> None:
    argv = [sys.executable, "-I", "-S", "-c", _GUARD, str(SETTING), str(old), str(new), str(_note or "")]
    pipe = subprocess.PIPE
    try:
        undo.callback(_put_back, old, new)
        guard = undo.enter_context(
            subprocess.Popen(argv, stdin=pipe, stdout=pipe, pass_fds=[held.fileno()], start_new_session=True)
        )
        if guard.stdout is None or not guard.stdout.readline():
            raise OSError("its guard did not start")
        if _note:
            _note.write_text(f"{_BOOT.read_text().strip()} {old} {new}")
        SETTING.write_text(str(new))
    except OSError as error:
        raise ProbeError("tool_error", f"could not change net.ipv4.tcp_ecn: {error}") from error


def _put_back(old: int, new: int) -> None:
    """In case the guard alone was killed. A value that someone else has set meanwhile stays."""
    if _read() == new:
        SETTING.write_text(str(old))
    if _note:
        _note.unlink(missing_ok=True)
