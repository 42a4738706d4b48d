"""Reads many OWAMP packets in one system call. Python has no recvmmsg of its own."""

import ctypes
import errno
import socket
import struct
import threading

import numpy as np

from probes.owamp import wire

_SIZE = 128

# struct mmsghdr, and struct iovec.
_HEADER, _VECTOR = struct.Struct("PIPNPNi0PI0P"), struct.Struct("PN")
_LENGTHS = struct.Struct(f"{struct.calcsize('PIPNP')}xNi0PI0P")  # of the control messages; flags; of the data
_PACKET_ROOM, _TIME_ROOM = 16, socket.CMSG_SPACE(struct.calcsize("ll"))
_CONTROL_ROOM = _TIME_ROOM + socket.CMSG_SPACE(4)
_TIME_AT = _PACKET_ROOM + socket.CMSG_LEN(0)
# A packet without its padding, then the two control messages that `stamp_arrivals` asks for: time and TTL.
ARRIVAL = np.dtype(
    {
        "names": ["number", "sent_at", "send_error", "seconds", "nanoseconds", "ttl"],
        "formats": [">u4", ">u8", ">u2", "l", "l", "i"],
        "offsets": [0, 4, 12, _TIME_AT, _TIME_AT + struct.calcsize("l"), _TIME_AT + _TIME_ROOM],
        "itemsize": _PACKET_ROOM + _CONTROL_ROOM,
    }
)
_SLOT_SIZE = ARRIVAL.itemsize
_DONTWAIT = socket.MSG_DONTWAIT.value

_recvmmsg = ctypes.CDLL(None, use_errno=True).recvmmsg


class _Buffers(threading.local):
    def __init__(self) -> None:
        self.slots = ctypes.create_string_buffer(_SIZE * _SLOT_SIZE)
        places = [ctypes.addressof(self.slots) + n * _SLOT_SIZE for n in range(_SIZE)]
        self.vectors = ctypes.create_string_buffer(b"".join(_VECTOR.pack(at, wire.PACKET.size) for at in places))
        first = ctypes.addressof(self.vectors)
        heads = [(0, 0, first + n * _VECTOR.size, 1, at + _PACKET_ROOM, _CONTROL_ROOM) for n, at in enumerate(places)]
        # The headers as the kernel leaves them for whole packets, without padding and with.
        self.whole = [
            b"".join(_HEADER.pack(*head, flags, wire.PACKET.size) for head in heads) for flags in (0, socket.MSG_TRUNC)
        ]
        self.headers = ctypes.create_string_buffer(self.whole[0])


_buffers = _Buffers()


def read(udp: socket.socket, most: int) -> bytes:
    """Packed ARRIVALs, until none is waiting or `most` are read."""
    slots, headers, (plain, padded) = _buffers.slots, _buffers.headers, _buffers.whole
    arrivals = b""
    for _ in range(0, most, _SIZE):
        count = _recvmmsg(udp.fileno(), headers, _SIZE, _DONTWAIT, None)
        if count < 0:
            if ctypes.get_errno() == errno.EAGAIN:
                break
            continue  # a pending ICMP error; reading cleared it
        written = memoryview(headers)[: count * _HEADER.size]
        if plain.startswith(written) or padded.startswith(written):
            arrivals += memoryview(slots)[: count * _SLOT_SIZE]
        else:
            for n, (control, _, data) in enumerate(_LENGTHS.iter_unpack(written)):
                if data == wire.PACKET.size and control == _CONTROL_ROOM:
                    arrivals += memoryview(slots)[n * _SLOT_SIZE : (n + 1) * _SLOT_SIZE]
            headers.raw = plain  # the kernel shortened some lengths
        if count < _SIZE:
            break
    return arrivals
