"""Linux's `struct tcp_info`, under the names that ndt7 gives its fields. Times are in microseconds."""

import socket
import struct

TIMESTAMPS, SACK, WINDOW_SCALING = 1, 2, 4  # bits of Options

_LAYOUT = (
    ("B", "State CAState Retransmits Probes Backoff Options WScale AppLimited"),
    ("I", "RTO ATO SndMSS RcvMSS Unacked Sacked Lost Retrans Fackets LastDataSent LastAckSent LastDataRecv"),
    ("I", "LastAckRecv PMTU RcvSsThresh RTT RTTVar SndSsThresh SndCwnd AdvMSS Reordering RcvRTT RcvSpace TotalRetrans"),
    ("q", "PacingRate MaxPacingRate BytesAcked BytesReceived"),
    ("I", "SegsOut SegsIn NotsentBytes MinRTT DataSegsIn DataSegsOut"),
    ("q", "DeliveryRate BusyTime RWndLimited SndBufLimited"),
    ("I", "Delivered DeliveredCE"),
    ("q", "BytesSent BytesRetrans"),
    ("I", "DSackDups ReordSeen RcvOooPack SndWnd RcvWnd"),
)
_FIELDS = [(name, struct.Struct(f"={code}")) for code, names in _LAYOUT for name in names.split()]
_SIZE = sum(field.size for _, field in _FIELDS)


def parse(raw: bytes) -> dict[str, int]:
    """An older kernel gives fewer fields, and the rest are left out."""
    info, offset = {}, 0
    for name, field in _FIELDS:
        if offset + field.size > len(raw):
            break
        info[name] = field.unpack_from(raw, offset)[0]
        offset += field.size
    return info


def read(connection: socket.socket) -> dict[str, int]:
    return parse(connection.getsockopt(socket.IPPROTO_TCP, socket.TCP_INFO, _SIZE))


def congestion_control(connection: socket.socket) -> str:
    return connection.getsockopt(socket.IPPROTO_TCP, socket.TCP_CONGESTION, 16).partition(b"\0")[0].decode()
