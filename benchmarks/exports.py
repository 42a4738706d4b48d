"""Generated NetFlow v5, v9 and IPFIX packets, for tests and benchmarks."""

import socket
import struct
from collections.abc import Sequence

from probes.routers.tally import Flow

Fields = Sequence[tuple[int, int]]  # each one's type and length

FIELDS = ((8, 4), (12, 4), (4, 1), (7, 2), (11, 2), (10, 2), (14, 2), (1, 4), (2, 4))
FIELDS_V6 = ((27, 16), (28, 16), *FIELDS[2:])
TEMPLATE = 256


def _packed(address: str) -> bytes:
    return socket.inet_pton(socket.AF_INET6 if ":" in address else socket.AF_INET, address)


def v5(flows: Sequence[Flow], sampling: int = 0) -> bytes:
    header = struct.pack("!HHIIIIBBH", 5, len(flows), 5000, 0, 0, 0, 0, 0, sampling and 0x4000 | sampling)
    layout = struct.Struct("!4s4s4xHHIIIIHH2xB9x")
    return header + b"".join(
        layout.pack(*map(_packed, x[:2]), x.entered, x.left, 1, x.bytes, 0, 0, x.source_port, x.dest_port, x.protocol)
        for x in flows
    )


def record(flow: Flow) -> bytes:
    return _packed(flow.source) + _packed(flow.dest) + struct.pack("!BHHHHII", *flow[2:], 1)


def as_set(number: int, body: bytes) -> bytes:
    body += bytes(-len(body) % 4)
    return struct.pack("!HH", number, len(body) + 4) + body


def _fields(fields: Fields) -> bytes:
    return b"".join(struct.pack("!HH", *field) for field in fields)


def template(version: int, fields: Fields = FIELDS, number: int = TEMPLATE) -> bytes:
    return as_set(0 if version == 9 else 2, struct.pack("!HH", number, len(fields)) + _fields(fields))


def options(version: int, values: Sequence[tuple[int, int, int]], number: int = 300) -> bytes:
    """A template of the exporter's own settings, and its one record. Each value is a type, a length and a number."""
    fields = [(1 if version == 9 else 149, 4), *(value[:2] for value in values)]
    counts = (4, 4 * len(values)) if version == 9 else (len(fields), 1)
    described = as_set(1 if version == 9 else 3, struct.pack("!HHH", number, *counts) + _fields(fields))
    return described + as_set(number, bytes(4) + b"".join(value.to_bytes(length) for _, length, value in values))


def packet(version: int, *sets: bytes, domain: int = 0) -> bytes:
    body = b"".join(sets)
    if version == 9:
        return struct.pack("!HHIIII", 9, len(sets), 5000, 0, 0, domain) + body
    return struct.pack("!HHIII", 10, 16 + len(body), 0, 0, domain) + body


def export(version: int, flows: Sequence[Flow]) -> bytes:
    """With its template, where the version has them."""
    if version == 5:
        return v5(flows)
    fields = FIELDS_V6 if ":" in flows[0].source else FIELDS
    return packet(version, template(version, fields), as_set(TEMPLATE, b"".join(map(record, flows))))
