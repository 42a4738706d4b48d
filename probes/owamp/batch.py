"""Reads many OWAMP packets in one system call. Python has no recvmmsg of its own."""

import ctypes
import errno
import socket
import struct
import threading
from collections.abc import Iterator

from probes.owamp import wire

SIZE = 64

# struct mmsghdr, and struct iovec.
_HEADER, _VECTOR = struct.Struct("PIPNPNi0PI0P"), struct.Struct("PN")
_LENGTHS = struct.Struct(f"{struct.calcsize('PIPNP')}xNi0PI0P")  # of the control messages; flags; of the data
# A slot holds the packet, then the two control messages that `stamp_arrivals` asks for: time and TTL.
_PACKET_ROOM, _CONTROL_ROOM = 16, socket.CMSG_SPACE(struct.calcsize("ll")) + socket.CMSG_SPACE(4)
_SLOT = struct.Struct(f"{wire.PACKET.size}s0N{socket.CMSG_LEN(0)}xll{socket.CMSG_LEN(0)}xi0N")

_recvmmsg = ctypes.CDLL(None, use_errno=True).recvmmsg


class _Buffers(threading.local):
    def __init__(self) -> None:
        self.slots = ctypes.create_string_buffer(SIZE * _SLOT.size)
        places = [ctypes.addressof(self.slots) + n * _SLOT.size for n in range(SIZE)]
        self.vectors = ctypes.create_string_buffer(b"".join(_VECTOR.pack(at, wire.PACKET.size) for at in places))
        first = ctypes.addressof(self.vectors)
        self.blank = b"".join(
            _HEADER.pack(0, 0, first + n * _VECTOR.size, 1, at + _PACKET_ROOM, _CONTROL_ROOM, 0, 0)
            for n, at in enumerate(places)
        )
        self.headers = ctypes.create_string_buffer(self.blank)


_buffers = _Buffers()


def read(udp: socket.socket, most: int) -> Iterator[list[tuple[bytes, int, int, int]]]:
    """Batches of (packet without padding, seconds, nanoseconds, TTL), until none is waiting or `most` are read."""
    slots, headers, blank = _buffers.slots, _buffers.headers, _buffers.blank
    for _ in range(0, most, SIZE):
        headers.raw = blank  # the kernel overwrites the lengths
        count = _recvmmsg(udp.fileno(), headers, SIZE, socket.MSG_DONTWAIT.value, None)
        if count < 0:
            if ctypes.get_errno() == errno.EAGAIN:
                return
            continue  # a pending ICMP error; reading cleared it
        arrivals = _SLOT.iter_unpack(memoryview(slots)[: count * _SLOT.size])
        lengths = _LENGTHS.iter_unpack(memoryview(headers)[: count * _HEADER.size])
        yield [
            arrival
            for arrival, (control, _, data) in zip(arrivals, lengths, strict=True)
            if data == wire.PACKET.size and control == _CONTROL_ROOM
        ]
        if count < SIZE:
            return
