"""What a capture of one test shows."""

import numpy as np
from msgspec import Struct

from probes.captures.pcap import Pcap
from probes.captures.segments import Connection, connections
from probes.captures.stream import Stream, follow


class Reading(Struct, frozen=True):
    packets: int
    unread_packets: int
    torn: bool
    at_sender: bool
    streams: list[Stream]
    traces: list[tuple[bytes, bytes]]  # for each stream, the rows of its Trace as doubles


def _sender(connection: Connection, at_sender: bool) -> bytes:
    if (opener := connection.opener) is None:
        return max(connection.ends, key=connection.sent_bytes)
    return opener if at_sender else connection.ends[connection.ends[0] == opener]


def read(data: bytes, *, at_sender: bool, has_control: bool) -> Reading:
    """Of a capture at the end that opened the connections. With `has_control`, the first of them carries no test."""
    pcap = Pcap(data)
    found = connections(pcap)
    packets = sum(len(one.segments) for one in found)
    used = [one for one in found if any(segment.size for segment in one.segments)]
    if any(one.opener for one in used):
        # One that was open already is the tail of an earlier test.
        used = used[next(at for at, one in enumerate(used) if one.opener) + has_control :]
    senders = [(one, _sender(one, at_sender)) for one in used]
    followed = [follow(one, sender, at_sender) for one, sender in senders if one.sent_bytes(sender)]
    traces = [(np.array(one.data, "<f8").tobytes(), np.array(one.acks, "<f8").tobytes()) for _, one in followed]
    return Reading(packets, pcap.unread, pcap.torn, at_sender, [stream for stream, _ in followed], traces)
