"""Made-up TCP connections, as pcap files."""

import struct
from ipaddress import ip_address

from probes.captures.segments import ACK, SYN

MSS = 1000


class Packets:
    def __init__(self, client="192.0.2.1", server="192.0.2.2", origin=1000):
        self._ends = ip_address(client).packed, ip_address(server).packed
        self._origin, self._time_us, self._records = origin, 0, []
        self.port = 40000

    def _add(self, from_sender, seq, ack, flags, *, size=0, window=1000, options=b"", after_ms=1, interface=1):
        (source, dest), ports = self._ends, (self.port, 5201)
        if not from_sender:
            source, dest, ports = dest, source, ports[::-1]
        numbers = (seq % 2**32, ack % 2**32)
        tcp = struct.pack("!HHIIBBH4x", *ports, *numbers, (20 + len(options)) << 2, flags, window) + options
        if len(source) == 4:
            kind, ip = 0x0800, struct.pack("!BxH5xB2x", 0x45, 20 + len(tcp) + size, 6)
        else:
            kind, ip = 0x86DD, struct.pack("!B3xHBx", 0x60, len(tcp) + size, 6)
        whole = struct.pack("!H2xI12x", kind, interface) + ip + source + dest + tcp + (b"PAYLOAD " * size)[:size]
        self._time_us += round(after_ms * 1000)
        header = struct.pack("<IIII", *divmod(self._time_us, 10**6), len(whole[:128]), len(whole))
        self._records.append(header + whole[:128])

    def connect(self, scale=0, by_receiver=False):
        self.port += 1
        options = struct.pack("!BBHBBBBB3x", 2, 4, MSS, 4, 2, 3, 3, scale)
        opening, answering = (0, self._origin - 1) if by_receiver else (self._origin - 1, 0)
        self._add(not by_receiver, opening, 0, SYN, options=options)
        self._add(by_receiver, answering, opening + 1, SYN | ACK, options=options, after_ms=10)
        return self

    def send(self, *numbers, segments=1, **options):
        for number in numbers:
            self._add(True, self._origin + number * MSS, 1, ACK, size=segments * MSS, **options)
        return self

    def ack(self, segments, window=60000, **options):
        self._add(False, 1, self._origin + segments * MSS, ACK, window=window, **options)
        return self

    def file(self):
        return struct.pack("<IHH8xII", 0xA1B2C3D4, 2, 4, 128, 276) + b"".join(self._records)


def one_loss(**options):
    """A control connection, then a stream of five segments, of which the second is sent twice."""
    packets = Packets(**options).connect().send(0, 0).connect()
    return packets.send(0, 1, 2, 3, 4).ack(1).ack(1).ack(1).send(1, after_ms=10).ack(5).file()
