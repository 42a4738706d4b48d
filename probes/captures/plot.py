"""A stream's time-sequence plot, at the detail that a screen can show."""

from typing import Any

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from probes.captures.stream import NEW, REORDERED, RETRANSMITTED

MOST_POINTS = 1500

Rows = list[list[float]]


class Plot(Struct, frozen=True):
    start_s: float
    end_s: float
    thinned: bool
    data: Rows  # time, first byte, end. When thinned, one row spans several packets
    retransmits: Rows  # the same, but never thinned
    reordered: Rows
    acks: Rows  # time, bytes acknowledged
    window: Rows  # time, the last byte that the receiver allows


def _within(rows: NDArray[Any], start_s: float, end_s: float, margin: int = 0) -> NDArray[Any]:
    first, last = np.searchsorted(rows[:, 0], start_s), np.searchsorted(rows[:, 0], end_s, "right")
    return rows[max(0, int(first) - margin) : int(last) + margin]


def _slices(rows: NDArray[Any], start_s: float, end_s: float) -> tuple[NDArray[Any], NDArray[Any]]:
    """The first and the last row in each slice of time. All the rows, if they are few."""
    if len(rows) <= MOST_POINTS:
        return np.arange(len(rows)), np.arange(len(rows))
    numbers = np.floor((rows[:, 0] - start_s) / max(end_s - start_s, 1e-9) * MOST_POINTS)
    firsts = np.flatnonzero(np.diff(numbers, prepend=-np.inf))
    return firsts, np.append(firsts[1:], len(rows)) - 1


def _listed(rows: NDArray[Any]) -> Rows:
    listed: Rows = np.round(rows, 6).tolist()
    return listed


def plot(trace: tuple[bytes, bytes], start_s: float, end_s: float) -> Plot:
    data = _within(np.frombuffer(trace[0], "<f8").reshape(-1, 4), start_s, end_s)
    # One more each side, so that the lines reach the edges.
    acks = _within(np.frombuffer(trace[1], "<f8").reshape(-1, 3), start_s, end_s, margin=1)
    new, resent, reordered = (data[data[:, 3] == what, :3] for what in (NEW, RETRANSMITTED, REORDERED))
    firsts, lasts = _slices(new, start_s, end_s)
    # A slice keeps its narrowest window too, so that a stall is not thinned away.
    slices = zip(*_slices(acks, start_s, end_s), strict=True)
    room = np.nan_to_num(acks[:, 2] - acks[:, 1])
    shown = acks[sorted({at for first, last in slices for at in (first + room[first : last + 1].argmin(), last)})]
    return Plot(
        start_s,
        end_s,
        thinned=len(firsts) < len(new) or len(shown) < len(acks),
        data=_listed(np.column_stack([new[firsts, :2], new[lasts, 2]])),
        retransmits=_listed(resent),
        reordered=_listed(reordered),
        acks=_listed(shown[:, :2]),
        window=_listed(shown[~np.isnan(shown[:, 2])][:, [0, 2]]),
    )
