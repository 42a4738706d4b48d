"""Randomness as a function of a key and a time, so that a result is the same however and whenever it is asked for."""

import hashlib
import math

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Flags = NDArray[np.bool_]

_BY_TERMS_BELOW = 30  # expected packets; from there on the normal approximation serves


def number(*key: object) -> int:
    return int.from_bytes(hashlib.blake2b(repr(key).encode(), digest_size=8).digest())


def fraction(*key: object) -> float:
    return number(*key) / 2**64


def uniform(times: Floats, *key: object) -> Floats:
    """One draw in (0, 1) for each time, by the SplitMix64 finaliser."""
    bits = (times * 1000).astype(np.int64).view(np.uint64) * np.uint64(0x9E3779B97F4A7C15) + np.uint64(number(*key))
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        bits ^= bits >> np.uint64(shift)
        bits *= np.uint64(factor)
    draws: Floats = ((bits >> np.uint64(12)).view(np.int64) + 0.5) / 2**52
    return draws


def losses(sent: int, share: Floats, draws: Floats) -> Ints:
    """How many of `sent` packets are lost, each independently."""
    lost = np.zeros(len(draws), np.int64)
    for index in np.flatnonzero(draws > 1 - sent * share).tolist():  # all others surely lose none
        lost[index] = _binomial_quantile(sent, float(share[index]), float(draws[index]))
    return lost


def _binomial_quantile(sent: int, share: float, draw: float) -> int:
    if share >= 1:
        return sent
    if share > 0.5:
        return sent - _binomial_quantile(sent, 1 - share, 1 - draw)
    if (mean := sent * share) >= _BY_TERMS_BELOW:
        spread = 4.91 * (draw**0.14 - (1 - draw) ** 0.14) * math.sqrt(mean * (1 - share))
        return int(min(sent, max(0, round(mean + spread))))
    count, term = 0, (1 - share) ** sent
    while draw > term and count < sent and term > 0:
        draw -= term
        term *= (sent - count) / (count + 1) * share / (1 - share)
        count += 1
    return count
