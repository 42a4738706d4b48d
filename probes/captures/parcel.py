"""A capture as it travels in `Result.capture`: the gzipped file, and what only its maker knows."""

import zlib
from itertools import islice

import msgspec
from msgspec import Struct

from probes.captures.pcap import DamagedCapture, Pcap
from probes.results import Count

MAX_PACKETS = 250_000
SNAP_BYTES = 128  # a cooked link's header, IPv6 with a jumbo option, and TCP with all its options
MAX_PCAP_BYTES = 24 + MAX_PACKETS * (16 + SNAP_BYTES)
MAX_PACKED_BYTES = 5_000_000
_STEP_PACKETS = 1000


class Parcel(Struct, frozen=True):
    gzipped: bytes
    cut_short: bool = False
    dropped: Count | None = None  # by the kernel, before tcpdump read them. None: it did not say

    def encode(self) -> bytes:
        return msgspec.msgpack.encode(self)

    @classmethod
    def decode(cls, data: bytes) -> "Parcel":
        try:
            return msgspec.msgpack.decode(data, type=cls)
        except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
            raise DamagedCapture("it is not packed as an agent packs it") from error


def pack(pcap: Pcap, dropped: int | None, most_bytes: int = MAX_PACKED_BYTES) -> tuple[Parcel, int]:
    """As many of the first packets as fit, without payload, and how many that is."""
    packer, packed = zlib.compressobj(4, wbits=31), bytearray()
    records, count = pcap.headers_only(), -1  # the first is the file's header
    while step := list(islice(records, _STEP_PACKETS)):
        plain = b"".join(step)
        if count > 0 and len(packed) + len(plain) + 1000 > most_bytes:
            break
        packed += packer.compress(plain) + packer.flush(zlib.Z_SYNC_FLUSH)
        count += len(step)
    cut_short = bool(step) or pcap.torn or count + pcap.unread >= MAX_PACKETS
    return Parcel(bytes(packed + packer.flush()), cut_short, dropped), count


def inflate(gzipped: bytes) -> bytes:
    unpacker = zlib.decompressobj(wbits=31)
    try:
        data = unpacker.decompress(gzipped, MAX_PCAP_BYTES + 1)
    except zlib.error as error:
        raise DamagedCapture("its compression is damaged") from error
    if len(data) > MAX_PCAP_BYTES:
        raise DamagedCapture(f"it inflates to more than the {MAX_PCAP_BYTES // 10**6} MB that a capture may hold")
    if not unpacker.eof or unpacker.unused_data:
        raise DamagedCapture("its compression is damaged")
    return data
