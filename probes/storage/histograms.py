"""A delay histogram as it is stored: a MessagePack list of the first bucket, and then the counts.

Where a bucket does not follow the one before, a negative number comes first: -2n skips n buckets, and 1 - 2n goes back
n. Older rows hold a list of [bucket, count] pairs, which takes twice the room.
"""

import msgspec

Histogram = list[tuple[int, int]]

_encode = msgspec.msgpack.Encoder().encode
_decode = msgspec.msgpack.Decoder(list[int | tuple[int, int]]).decode


def pack(histogram: Histogram) -> bytes:
    expected = histogram[0][0]
    numbers = [expected]
    for bucket, count in histogram:
        if bucket != expected:
            numbers.append(2 * (expected - bucket) if bucket > expected else 1 - 2 * (expected - bucket))
        numbers.append(count)
        expected = bucket + 1
    return _encode(numbers)


def unpack(stored: bytes) -> Histogram:
    items = _decode(stored)
    numbers = [item for item in items if isinstance(item, int)]
    if not numbers:
        return [item for item in items if isinstance(item, tuple)]
    histogram, bucket = [], numbers[0]
    for number in numbers[1:]:
        if number >= 0:
            histogram.append((bucket, number))
            bucket += 1
        else:
            bucket += number // 2 if number % 2 else -number // 2
    return histogram
