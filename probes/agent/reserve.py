"""Disk space claimed in advance, for the results that a full disk keeps out of the spool."""

import fcntl
import os
import struct
import weakref
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

SIZE_BYTES = 16 * 2**20

# The file is this header and then a ring of lines. Positions only grow, so that one names a result for good.
_HEADER = struct.Struct("!QQ")  # where the oldest line begins, and where the newest ends


class Reserve:
    """Safe to open from several processes. Threads must take turns."""

    def __init__(self, path: Path, size_bytes: int = SIZE_BYTES) -> None:
        self._file, self._size = os.open(path, os.O_RDWR | os.O_CREAT, 0o600), size_bytes
        weakref.finalize(self, os.close, self._file)
        with suppress(OSError):  # already full; the next start tries again
            os.posix_fallocate(self._file, 0, _HEADER.size + size_bytes)

    @contextmanager
    def _locked(self) -> Iterator[tuple[int, int]]:
        fcntl.flock(self._file, fcntl.LOCK_EX)
        try:
            start, end = _HEADER.unpack(os.pread(self._file, _HEADER.size, 0).ljust(_HEADER.size, b"\0"))
            yield (start, end) if 0 <= end - start <= self._size and end < 2**62 else (0, 0)  # or it is damaged
        finally:
            fcntl.flock(self._file, fcntl.LOCK_UN)

    def _write(self, data: bytes, at: int) -> None:
        if os.pwrite(self._file, data, at) < len(data):
            raise OSError("the disk is full")
        os.fdatasync(self._file)

    def add(self, bodies: Sequence[bytes]) -> int:
        """Takes the first so many, as there is room."""
        with self._locked() as (start, end):
            lines, count = bytearray(), 0
            while count < len(bodies) and end - start + len(lines) + len(bodies[count]) < self._size:
                lines += bodies[count] + b"\n"
                count += 1
            before_turn = self._size - end % self._size
            try:
                self._write(bytes(lines[:before_turn]), _HEADER.size + end % self._size)
                self._write(bytes(lines[before_turn:]), _HEADER.size)
                self._write(_HEADER.pack(start, end + len(lines)), 0)  # last, so that a crash leaves no half line
            except OSError:
                return 0
        return count

    def oldest(self, most: int, most_bytes: int) -> dict[int, bytes]:
        """By the position at which each ends."""
        with self._locked() as (start, end):
            length, at = min(end - start, most_bytes), start % self._size
            lines = os.pread(self._file, min(length, self._size - at), _HEADER.size + at)
            lines += os.pread(self._file, length - len(lines), _HEADER.size)
        return {(start := start + len(body) + 1): body for body in lines.split(b"\n")[:-1][:most]}

    def forget(self, until: int) -> None:
        with self._locked() as (start, end):
            self._write(_HEADER.pack(max(start, until), end), 0)
