"""The send schedule that both ends derive from the session id (RFC 4656, section 5). Integers only."""

import struct
from collections.abc import Iterator, Sequence
from itertools import count, cycle, islice
from typing import NamedTuple

from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes

EXPONENTIAL, FIXED = 0, 1

# Q[k] is the sum of (ln 2)**i / i! for i = 1..k, scaled by 2**32.
_Q = (
    *(0, 0xB17217F8, 0xEEF193F7, 0xFD271862, 0xFF9D6DD0, 0xFFF4CFD0),
    *(0xFFFEE819, 0xFFFFE7FF, 0xFFFFFE2B, 0xFFFFFFE0, 0xFFFFFFFE, 0xFFFFFFFF),
)
_LN2 = _Q[1]
_DRAWS_AT_ONCE = 256


class Slot(NamedTuple):
    type: int
    ticks: int  # the mean gap, or the fixed one


def uniforms(sid: bytes) -> Iterator[int]:
    # The counter steps by four a block, so a library's CTR mode gives the wrong stream.
    encrypt = Cipher(algorithms.AES(sid), modes.ECB()).encryptor().update
    for first in count(0, _DRAWS_AT_ONCE):
        blocks = b"".join([draw.to_bytes(16) for draw in range(first, first + _DRAWS_AT_ONCE, 4)])
        yield from struct.unpack(f">{_DRAWS_AT_ONCE}I", encrypt(blocks))


def deviates(sid: bytes) -> Iterator[int]:
    """Exponential with mean 1, by Knuth's algorithm S."""
    draws = uniforms(sid)
    for draw in draws:
        ones = 32 - (draw ^ 0xFFFFFFFF).bit_length()
        fraction = (draw << ones + 1) & 0xFFFFFFFF
        if fraction < _LN2:
            yield ones * _LN2 + fraction
            continue
        more = 2
        while fraction >= _Q[more]:
            more += 1
        yield ((ones << 32) + min(islice(draws, more))) * _LN2 >> 32


def offsets(sid: bytes, slots: Sequence[Slot]) -> Iterator[int]:
    """When each packet is due, in ticks after the start time."""
    exponential, offset = deviates(sid), 0
    for slot_type, ticks in cycle(slots):
        offset += next(exponential) * ticks >> 32 if slot_type == EXPONENTIAL else ticks
        yield offset
