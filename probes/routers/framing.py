"""Whether an export packet is whole, and can be understood: NetFlow v5, v9 (RFC 3954) or IPFIX (RFC 7011).

nfacctd reads the flows. It counts none of what it passes over, and its memory grows with each new template.
"""

import struct
from collections.abc import Iterator

from probes.routers.readings import Drop

MOST_TEMPLATES = 1000  # for each exporter

_V5_HEADER, _V5_RECORD = 24, 48
_HEADER = {9: 20, 10: 16}  # each ends with the number of its source or observation domain
_TEMPLATE_SET, _OPTIONS_SET = {9: 0, 10: 2}, {9: 1, 10: 3}
_FIRST_DATA_SET, _VARIABLE, _ENTERPRISE = 256, 65535, 0x8000
_TWO = struct.Struct("!HH")


class Framing:
    """Of one exporter, whose templates it remembers."""

    def __init__(self) -> None:
        self._shortest: dict[tuple[int, bytes, int], int] = {}  # a record's bytes, by version, domain and template

    def check(self, packet: bytes) -> tuple[bytes | None, Drop | None]:
        """What to pass on, and why something was dropped. Flows with no template are cut from the rest."""
        version = int.from_bytes(packet[:2])
        if version != 5 and version not in _HEADER:
            return None, "unknown_version" if len(packet) >= 2 else "malformed"
        try:
            if version != 5:
                return self._check_sets(version, packet)
            count = _TWO.unpack_from(packet)[1]
            _require(count > 0 and len(packet) == _V5_HEADER + count * _V5_RECORD)
        except (ValueError, struct.error):
            return None, "malformed"
        return packet, None

    def _check_sets(self, version: int, packet: bytes) -> tuple[bytes | None, Drop | None]:
        header = packet[: _HEADER[version]]
        _require(len(header) == _HEADER[version] and (version == 9 or _TWO.unpack_from(packet)[1] == len(packet)))
        domain, kept, unknown = header[-4:], [], False
        learnt: dict[tuple[int, bytes, int], int] = {}
        for number, whole in _sets(packet, len(header)):
            if number >= _FIRST_DATA_SET:
                key = version, domain, number
                if not (shortest := learnt.get(key) or self._shortest.get(key)):
                    unknown = True
                    continue
                _require(len(whole) - 4 >= shortest)
            else:
                _require(number in (_TEMPLATE_SET[version], _OPTIONS_SET[version]))
                described = dict(_templates(version, whole, number == _OPTIONS_SET[version]))
                learnt |= {(version, domain, template): size for template, size in described.items() if size}
                if not described or not all(described.values()):  # a withdrawal, which RFC 7011 8.4 ignores over UDP
                    continue
            kept.append(whole)
        if learnt and len(self._shortest.keys() | learnt) > MOST_TEMPLATES:
            return None, "overrun"
        self._shortest |= learnt
        body = b"".join(kept)
        # Version 9 gives a count of records, which some exporters understate. nfacctd would stop after so many sets.
        size = len(header) + len(body) if version == 10 else max(_TWO.unpack_from(header)[1], len(kept))
        header = _TWO.pack(version, size) + header[4:]
        return header + body if body else None, "no_template" if unknown else None


def _require(holds: bool) -> None:
    if not holds:
        raise ValueError


def _sets(packet: bytes, at: int) -> Iterator[tuple[int, bytes]]:
    while any(packet[at : at + 4]) or packet[at:].strip(b"\0"):  # some exporters pad the packet
        number, length = _TWO.unpack_from(packet, at)
        _require(4 <= length <= len(packet) - at)
        yield number, packet[at : at + length]
        at += length


def _templates(version: int, whole: bytes, options: bool) -> Iterator[tuple[int, int]]:
    """Each one's number, and the least bytes in one of its records: 0 for a withdrawal."""
    at = 4
    while len(whole) - at >= 4 and any(whole[at : at + 4]):
        number, fields = _TWO.unpack_from(whole, at)
        at += 4
        if version == 10 and not fields:
            yield number, 0
            continue
        if options:
            (second,) = struct.unpack_from("!H", whole, at)
            at += 2
            _require(0 < second <= fields if version == 10 else (fields + second) % 4 == 0)
            fields = fields if version == 10 else (fields + second) // 4  # version 9 gives two lengths in bytes
        size = 0
        for _ in range(fields):
            kind, length = _TWO.unpack_from(whole, at)
            at += 8 if version == 10 and kind & _ENTERPRISE else 4
            size += 1 if length == _VARIABLE else length
        _require(number >= _FIRST_DATA_SET and size > 0 and at <= len(whole))
        yield number, size
