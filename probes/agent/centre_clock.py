"""The centre's time, carried between check-ins by the time since boot, which no step of this host's clock moves."""

import os
import struct
import time
from contextlib import suppress
from datetime import timedelta
from pathlib import Path

from msgspec.structs import replace

from probes.results import Result

WORST_CLOCK_S = 5

_LEAST_STEP_S = 2
_SAVED = struct.Struct("!36sd")  # which boot, and the centre's time at it


def boot_id() -> str:
    """The same for all containers and namespaces on one kernel, which share its clock."""
    with suppress(OSError):
        return Path("/proc/sys/kernel/random/boot_id").read_text().strip()
    return ""


def _uptime_s() -> float:
    return time.clock_gettime(time.CLOCK_BOOTTIME)


def booted() -> float:
    """By this host's clock. It moves only when that is stepped."""
    return time.time() - _uptime_s()


def has_stepped(was_booted: float) -> bool:
    """What was being measured meanwhile has no sure date or duration."""
    return abs(booted() - was_booted) > _LEAST_STEP_S


class CentreClock:
    """The file passes what was learnt to the stream process, and to an agent that restarts while cut off."""

    def __init__(self, folder: Path) -> None:
        self._file, self._boot = folder / "clock", boot_id().encode()
        self._booted: float | None = None

    def learn(self, centre_time: float) -> None:
        self._booted = centre_time - _uptime_s()
        # In place, which a full disk allows.
        with suppress(OSError), os.fdopen(os.open(self._file, os.O_WRONLY | os.O_CREAT, 0o600), "wb") as file:
            file.write(_SAVED.pack(self._boot, self._booted))

    def offset_s(self) -> float:
        """The centre's clock minus ours."""
        if self._booted is not None:
            return self._booted - booted()
        with suppress(OSError, struct.error):
            boot, centre_booted = _SAVED.unpack(self._file.read_bytes())
            if boot == self._boot:
                return float(centre_booted) - booted()
        return 0

    def redate(self, result: Result) -> Result:
        """Dated by a wrong clock, a result would be refused, stay green too long, or pass for a duplicate."""
        offset_s = self.offset_s()
        if result.time is None or abs(offset_s) <= WORST_CLOCK_S:
            return result
        return replace(result, time=result.time + timedelta(seconds=offset_s))
