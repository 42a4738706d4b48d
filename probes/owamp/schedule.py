"""The send schedule that both ends derive from the session id (RFC 4656, section 5). Integers only."""

import struct
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import accumulate, chain, count, cycle, islice
from typing import NamedTuple

from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes

EXPONENTIAL, FIXED = 0, 1

# Q[k] is the sum of (ln 2)**i / i! for i = 1..k, scaled by 2**32.
_Q = (
    *(0, 0xB17217F8, 0xEEF193F7, 0xFD271862, 0xFF9D6DD0, 0xFFF4CFD0),
    *(0xFFFEE819, 0xFFFFE7FF, 0xFFFFFE2B, 0xFFFFFFE0, 0xFFFFFFFE, 0xFFFFFFFF),
)
_LN2 = _Q[1]
_HALF_LN2 = _LN2 // 2
_DRAWS_AT_ONCE = 256
_DRAWS = struct.Struct(f">{_DRAWS_AT_ONCE}I")


class Slot(NamedTuple):
    type: int
    ticks: int  # the mean gap, or the fixed one


@lru_cache(maxsize=64)
def _counters(first: int) -> bytes:
    # The counter steps by four a block, so a library's CTR mode gives the wrong stream.
    return b"".join([draw.to_bytes(16) for draw in range(first, first + _DRAWS_AT_ONCE, 4)])


def uniforms(sid: bytes) -> Iterator[int]:
    encrypt = Cipher(algorithms.AES(sid), modes.ECB()).encryptor().update
    return chain.from_iterable(_DRAWS.unpack(encrypt(_counters(first))) for first in count(0, _DRAWS_AT_ONCE))


def deviates(sid: bytes) -> Iterator[int]:
    """Exponential with mean 1, by Knuth's algorithm S."""
    draws = uniforms(sid)
    for draw in draws:
        if draw < _HALF_LN2:  # a third of all draws: no leading ones, and accepted at once
            yield draw + draw
            continue
        ones = 32 - (draw ^ 0xFFFFFFFF).bit_length()
        fraction = (draw << ones + 1) & 0xFFFFFFFF
        if fraction < _LN2:
            yield ones * _LN2 + fraction
            continue
        if fraction < _Q[2]:
            one, other = next(draws), next(draws)
            yield ((ones << 32) + (one if one < other else other)) * _LN2 >> 32
            continue
        more = 3
        while fraction >= _Q[more]:
            more += 1
        yield ((ones << 32) + min(islice(draws, more))) * _LN2 >> 32


def offsets(sid: bytes, slots: Sequence[Slot]) -> Iterator[int]:
    """When each packet is due, in ticks after the start time."""
    exponential = deviates(sid)
    if len(slots) == 1 and slots[0].type == EXPONENTIAL:  # the usual case
        mean = slots[0].ticks
        return accumulate(deviate * mean >> 32 for deviate in exponential)
    return accumulate(next(exponential) * ticks >> 32 if kind == EXPONENTIAL else ticks for kind, ticks in cycle(slots))
