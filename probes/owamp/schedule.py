"""The send schedule that both ends derive from the session id (RFC 4656, section 5). Integers only."""

from collections.abc import Sequence

import numpy as np
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes
from numpy.typing import NDArray

from probes.owamp.wire import EXPONENTIAL, Slot

Offsets = NDArray[np.int64]

# Q[k] is the sum of (ln 2)**i / i! for i = 1..k, scaled by 2**32.
_Q = np.array(
    [
        *(0, 0xB17217F8, 0xEEF193F7, 0xFD271862, 0xFF9D6DD0, 0xFFF4CFD0),
        *(0xFFFEE819, 0xFFFFE7FF, 0xFFFFFE2B, 0xFFFFFFE0, 0xFFFFFFFE, 0xFFFFFFFF),
    ],
    np.uint64,
)
_LN2 = int(_Q[1])
_LOW = 0xFFFFFFFF


def _uniforms(sid: bytes, blocks: int) -> NDArray[np.uint64]:
    # The counter steps by four a block, so a library's CTR mode gives the wrong stream.
    counters = np.zeros((blocks, 2), ">u8")
    counters[:, 1] = np.arange(0, 4 * blocks, 4)
    encrypted = Cipher(algorithms.AES(sid), modes.ECB()).encryptor().update(counters.tobytes())
    return np.frombuffer(encrypted, ">u4").astype(np.uint64)


def deviates(sid: bytes, count: int, blocks: int = 0) -> NDArray[np.uint64]:
    """Exponential with mean 1, by Knuth's algorithm S: worked out for every draw, then kept for those that lead."""
    blocks = blocks or count // 2 + 8  # a deviate takes 1.7 draws on average
    draws = _uniforms(sid, blocks)
    ones = (32 - np.frexp(draws ^ _LOW)[1]).astype(np.uint64)
    fractions = draws << ones + 1 & _LOW
    # A fraction under ln 2 is taken as it is; any other calls for the least of the next k draws.
    used = np.maximum(np.searchsorted(_Q, fractions, "right"), 1)
    used += used > 1
    # Follow the chain of leading draws, in strides that double. Past the last draw it stands still.
    last, ends = len(draws) - 1, np.zeros(1, np.intp)
    following = np.minimum(used + np.arange(len(draws)), last)
    while len(ends) <= count:
        ends, following = np.concatenate((ends, following.take(ends))), following.take(following)
    if (ends := ends[: count + 1])[-1] == last:
        return deviates(sid, count, 2 * blocks)
    draws[ends] = _LOW  # so that no leading draw is the least
    leads, least = ends[:-1], np.minimum.reduceat(draws, ends)[:-1]
    fractions = fractions[leads]
    return np.asarray(ones[leads] * _LN2 + np.where(fractions < _LN2, fractions, least * _LN2 >> 32))


def offsets(sid: bytes, slots: Sequence[Slot], count: int) -> Offsets:
    """When each packet is due, in ticks after the start time."""
    if len(slots) == 1 and slots[0].type == EXPONENTIAL:  # the usual case
        return _scaled(deviates(sid, count), slots[0].ticks).cumsum(dtype=np.int64)
    types, gaps = np.resize(np.array(slots, np.uint64), (count, 2)).T
    random = types == EXPONENTIAL
    gaps[random] = _scaled(deviates(sid, int(random.sum())), gaps[random])
    return np.cumsum(gaps, dtype=np.int64)


def _scaled(deviate: NDArray[np.uint64], mean: int | NDArray[np.uint64]) -> NDArray[np.uint64]:
    """deviate * mean >> 32, in parts that fit in 64 bits."""
    low = mean & _LOW
    return np.asarray(deviate * (mean >> 32) + (deviate >> 32) * low + ((deviate & _LOW) * low >> 32))
