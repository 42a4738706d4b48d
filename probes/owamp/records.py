"""A session's packet records as one array, laid out as on the wire."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from probes.owamp import wire

LAYOUT = np.dtype(
    [
        *(("number", ">u4"), ("send_error", ">u2"), ("receive_error", ">u2")),
        *(("sent_at", ">u8"), ("received_at", ">u8"), ("ttl", "u1")),
    ]
)
Records = NDArray[np.void]


def of(rows: Iterable[wire.Record]) -> Records:
    return np.array(list(rows), LAYOUT)


def unpack(data: bytes) -> Records:
    return np.frombuffer(data, LAYOUT)


def ticks_between(earlier: NDArray[np.uint64] | np.uint64, later: NDArray[np.uint64]) -> NDArray[np.int64]:
    """Right across the wrap of the seconds in 2036."""
    return (later - earlier).view(np.int64)
