"""The pcap format, as far as TCP's headers."""

import struct
from collections.abc import Iterator
from typing import NamedTuple

from probes.errors import MeshglassError

FILE_HEADER_BYTES = 24
RECORD_HEADER_BYTES = 16

_MAGICS = {
    b"\xd4\xc3\xb2\xa1": ("<", 1e-6),
    b"\xa1\xb2\xc3\xd4": (">", 1e-6),
    b"\x4d\x3c\xb2\xa1": ("<", 1e-9),
    b"\xa1\xb2\x3c\x4d": (">", 1e-9),
}
_ETHERNET, _RAW, _COOKED, _COOKED_2 = 1, 101, 113, 276
_LINKS = {_ETHERNET: (12, 14), _RAW: (None, 0), _COOKED: (14, 16), _COOKED_2: (0, 20)}  # EtherType at, length
_VLAN_TAGS = (b"\x81\x00", b"\x88\xa8")
_IP_TYPES = (b"\x08\x00", b"\x86\xdd")
_IPV6_OPTIONS = (0, 43, 60)
_TCP = 6
_LONGEST_RECORD = 262_144


class DamagedCapture(MeshglassError):
    pass


class Frame(NamedTuple):
    """Where one TCP packet lies in the file."""

    time_s: float
    record: int
    addresses: bytes  # the source, then the destination
    tcp: int
    payload: int
    payload_bytes: int  # on the wire; they need not be in the file
    interface: bytes  # empty unless the link type names it


class Pcap:
    def __init__(self, data: bytes) -> None:
        if len(data) < FILE_HEADER_BYTES or data[:4] not in _MAGICS:
            raise DamagedCapture("it is not a pcap file")
        self.data = data
        self._order, self._tick_s = _MAGICS[data[:4]]
        self._link = struct.unpack_from(f"{self._order}I", data, 20)[0] & 0xFFFF
        if self._link not in _LINKS:
            raise DamagedCapture(f"its link type, {self._link}, is not Ethernet, raw IP or Linux cooked")
        self.unread = 0  # packets that were not TCP, or whose headers were not whole
        self.torn = False  # the file ends inside a packet

    def frames(self) -> Iterator[Frame]:
        data, at, size = self.data, FILE_HEADER_BYTES, len(self.data)
        unpack = struct.Struct(f"{self._order}IIII").unpack_from
        self.unread = 0
        while at + RECORD_HEADER_BYTES <= size:
            seconds, ticks, kept, on_wire = unpack(data, at)
            if kept > _LONGEST_RECORD:
                raise DamagedCapture(f"the packet at byte {at:,} claims to be {kept:,} bytes long")
            end = at + RECORD_HEADER_BYTES + kept
            if end > size:
                break
            if frame := self._frame(seconds + ticks * self._tick_s, at, end, on_wire):
                yield frame
            else:
                self.unread += 1
            at = end
        self.torn = at != size

    def _frame(self, time_s: float, record: int, end: int, on_wire: int) -> Frame | None:
        data, link = self.data, record + RECORD_HEADER_BYTES
        type_at, link_bytes = _LINKS[self._link]
        ip = link + link_bytes
        if type_at is not None:
            ether_type = data[link + type_at : link + type_at + 2]
            while ether_type in _VLAN_TAGS and ip < end:
                ether_type, ip = data[ip + 2 : ip + 4], ip + 4
            if ether_type not in _IP_TYPES:
                return None
        if ip + 40 > end:
            return None
        version = data[ip] >> 4
        if version == 4:
            protocol, tcp, addresses = data[ip + 9], ip + (data[ip] & 15) * 4, data[ip + 12 : ip + 20]
            ip_bytes = data[ip + 2] << 8 | data[ip + 3]
            if data[ip + 6] & 0x1F or data[ip + 7] or tcp < ip + 20:  # a later fragment has no TCP header
                return None
        elif version == 6:
            protocol, tcp, addresses = data[ip + 6], ip + 40, data[ip + 8 : ip + 40]
            ip_bytes = (after := data[ip + 4] << 8 | data[ip + 5]) and after + 40
            while protocol in _IPV6_OPTIONS and tcp + 2 <= end:
                protocol, tcp = data[tcp], tcp + 8 + data[tcp + 1] * 8
        else:
            return None
        if protocol != _TCP or tcp + 20 > end:
            return None
        payload = tcp + (data[tcp + 12] >> 4) * 4
        # Segmentation offload leaves the length 0 when it does not fit in 16 bits.
        payload_bytes = (ip + ip_bytes if ip_bytes else link + on_wire) - payload
        if not tcp + 20 <= payload <= end or payload_bytes < 0:
            return None
        interface = data[link + 4 : link + 8] if self._link == _COOKED_2 else b""
        return Frame(time_s, record, addresses, tcp, payload, payload_bytes, interface)

    def headers_only(self) -> Iterator[bytes]:
        """The file's header, then each TCP packet without whatever payload the snap length let in."""
        data, pack = self.data, struct.Struct(f"{self._order}I").pack
        yield data[:FILE_HEADER_BYTES]
        for frame in self.frames():
            at = frame.record
            yield data[at : at + 8] + pack(frame.payload - at - RECORD_HEADER_BYTES) + data[at + 12 : frame.payload]
