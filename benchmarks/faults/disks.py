"""Small file systems in memory, in a mount namespace that nothing else sees, and filling them."""

import ctypes
import errno
import os
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

_libc = ctypes.CDLL(None, use_errno=True)
_MNT_DETACH = 2


def private_mounts() -> list[str]:
    """The words that run a command in a mount namespace of its own. None, if this machine allows no such thing."""
    words = ["unshare", "--mount", *(["--map-current-user", "--keep-caps"] if os.geteuid() else [])]
    return words if subprocess.run([*words, "true"], capture_output=True, check=False).returncode == 0 else []


@contextmanager
def small_disk(folder: Path, megabytes: int) -> Iterator[None]:
    folder.mkdir(parents=True)
    if _libc.mount(b"faults", bytes(folder), b"tmpfs", 0, f"size={megabytes}m,mode=700".encode()):
        raise OSError(ctypes.get_errno(), f"cannot mount a tmpfs on {folder}")
    try:
        yield
    finally:
        _libc.umount2(bytes(folder), _MNT_DETACH)


def take_all_space(ballast: Path) -> None:
    """Grow the file until not a page is free."""
    if not ballast.parent.is_mount():
        raise RuntimeError(f"{ballast.parent} is not a disk of the harness's own")
    with ballast.open("ab") as file:
        while free := (disk := os.statvfs(ballast)).f_bavail * disk.f_frsize:
            try:
                os.posix_fallocate(file.fileno(), ballast.stat().st_size, free)
            except OSError as error:
                if error.errno != errno.ENOSPC:  # else another writer took some meanwhile
                    raise
