"""A power law for the tail of the flow sizes, by the method for binned data of Virkar and Clauset (2014)."""

import math
from collections.abc import Sequence
from itertools import accumulate

from msgspec import Struct

_FEWEST_FLOWS, _FEWEST_BINS = 50, 5
_GOOD_GAP = 0.03


class Fit(Struct, frozen=True):
    """Above `from_bytes`, the density of flows of a size falls as the size to the power of minus `exponent`."""

    exponent: float
    error: float  # its standard error
    from_bytes: int
    flows: int  # in that tail
    gap: float  # the Kolmogorov-Smirnov distance between the tail and the law
    fits: bool


def fit(sizes: Sequence[int]) -> Fit | None:
    """`sizes[k]` counts the flows from 2**k bytes up to twice that. None if there are too few."""
    tails = (_tail(sizes, first) for first in range(len(sizes)) if sizes[first])
    return min(filter(None, tails), key=lambda one: one.gap, default=None)


def _tail(sizes: Sequence[int], first: int) -> Fit | None:
    """In bins that double, a power law is a geometric distribution, whose likeliest ratio follows from its mean."""
    tail = sizes[first:]
    if (flows := sum(tail)) < _FEWEST_FLOWS or sum(map(bool, tail)) < _FEWEST_BINS:
        return None
    mean = sum(step * count for step, count in enumerate(tail)) / flows
    ratio = mean / (1 + mean)
    gap = max(abs(below / flows - (1 - ratio ** (step + 1))) for step, below in enumerate(accumulate(tail)))
    error = (1 - ratio) / math.sqrt(flows * ratio) / math.log(2)
    return Fit(1 - math.log2(ratio), error, 2**first, flows, gap, gap <= max(_GOOD_GAP, 0.8 / math.sqrt(flows)))
