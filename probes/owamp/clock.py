"""OWAMP time: ticks of 2**-32 s since 1900, held as integers because a double loses the microseconds."""

import ctypes
import os
import time
from pathlib import Path

SECOND = 1 << 32
WIRE_MASK = (1 << 64) - 1
SYNCHRONISED = 0x8000
UNKNOWN_ERROR = 0x0001  # a multiplier of 0 would void the test
EPOCH_NS = 2_208_988_800 * 10**9

SKEW_FILE_VARIABLE = "MESHGLASS_CLOCK_SKEW_FILE"

_TIME_ERROR = 5
_STA_UNSYNC = 0x40


def from_unix_ns(unix_ns: int) -> int:
    return ((unix_ns + EPOCH_NS) << 32) // 10**9


def to_unix_ns(moment: int) -> int:
    return (moment * 10**9 >> 32) - EPOCH_NS


def now() -> int:
    return ((time.time_ns() + EPOCH_NS) << 32) // 10**9


def skew_ns() -> int:
    """Added to the stamps on test packets. Hosts of the lab share a kernel, so this is how one gets a wrong clock."""
    if not (path := os.environ.get(SKEW_FILE_VARIABLE)):
        return 0
    try:
        return int(Path(path).read_text())
    except (OSError, ValueError):
        return 0


def ticks(seconds: float) -> int:
    return round(seconds * SECOND)


def unwrap(wire_stamp: int) -> int:
    """The seconds on the wire wrap in 2036; a stamp before 1968 is one from after that."""
    return wire_stamp if wire_stamp >> 63 else wire_stamp + (1 << 64)


def encode_error(error_us: int) -> int:
    multiplier, scale = (max(1, error_us) << 32) // 10**6, 0
    while multiplier >= 255:
        multiplier, scale = multiplier >> 1, scale + 1
    return SYNCHRONISED | min(scale, 63) << 8 | multiplier + 1


def error_ms(estimate: int) -> float:
    return ((estimate & 0xFF) << (estimate >> 8 & 0x3F)) * 1000 / SECOND


class _Timex(ctypes.Structure):
    _fields_ = (
        ("modes", ctypes.c_int),
        ("offset", ctypes.c_long),
        ("freq", ctypes.c_long),
        ("maxerror", ctypes.c_long),
        ("esterror", ctypes.c_long),
        ("status", ctypes.c_int),
        ("rest", ctypes.c_byte * 256),
    )


_libc = ctypes.CDLL(None)


def error_estimate() -> int:
    """What the kernel says of its own clock, in wire form."""
    state = _Timex()
    if _libc.adjtimex(ctypes.byref(state)) in (-1, _TIME_ERROR) or state.status & _STA_UNSYNC:
        return UNKNOWN_ERROR
    return encode_error(state.esterror)
