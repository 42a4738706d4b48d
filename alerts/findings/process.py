"""The diagnoser's process, which shares a small machine with the web server."""

import ctypes
import os
from contextlib import suppress
from pathlib import Path

_LIBC = ctypes.CDLL(None)
_TRIM_THRESHOLD, _MMAP_THRESHOLD = -1, -3  # from malloc.h
_SET_THP_DISABLE = 41  # from prctl.h
_NICENESS = 10


def give_way() -> None:
    """Walls, checks and ingest come first."""
    os.nice(_NICENESS)


def give_way_as_session() -> None:
    """With autogroups, Linux shares the CPU equally between sessions, and niceness counts only within one."""
    if os.getsid(0) == os.getpid():  # or it would be somebody's shell
        with suppress(OSError):
            Path("/proc/self/autogroup").write_text(str(_NICENESS))


def map_large_arrays() -> None:
    """Left alone, glibc moves arrays of up to 32 MB into its heap, from where freed ones seldom go back."""
    if hasattr(_LIBC, "mallopt"):
        _LIBC.mallopt(_MMAP_THRESHOLD, 2**21)
        _LIBC.mallopt(_TRIM_THRESHOLD, 2**23)
    if hasattr(_LIBC, "prctl"):  # with huge pages, an array that is mostly untouched zeros takes its whole size
        _LIBC.prctl(_SET_THP_DISABLE, *map(ctypes.c_ulong, (1, 0, 0, 0)))


def release_memory() -> None:
    if hasattr(_LIBC, "malloc_trim"):
        _LIBC.malloc_trim(0)
