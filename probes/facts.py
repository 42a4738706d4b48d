"""What a measurement host is like, as its agent reports it."""

from typing import Annotated

from msgspec import Meta, Struct

Text = Annotated[str, Meta(max_length=200, pattern=r"^[^\x00-\x1f]*\Z")]


class Interface(Struct, frozen=True):
    name: Text
    speed_bps: float | None = None
    mtu: int | None = None


class Facts(Struct, frozen=True, kw_only=True):
    """None is "could not be read". Everything but load and clock_error_ms changes rarely."""

    kernel: Text | None = None
    cpus: int | None = None
    load: float | None = None  # one-minute load average
    interfaces: Annotated[tuple[Interface, ...], Meta(max_length=64)] = ()  # those with the host's mesh addresses
    tcp_read_max_bytes: int | None = None  # the most that autotuning may use
    tcp_write_max_bytes: int | None = None
    socket_read_max_bytes: int | None = None  # the most that a program may ask for
    socket_write_max_bytes: int | None = None
    congestion: Text | None = None
    congestion_allowed: Annotated[tuple[Text, ...], Meta(max_length=64)] = ()
    clock_synchronised: bool | None = None
    clock_error_ms: float | None = None
    tools: Annotated[dict[Text, Text], Meta(max_length=64)] = {}  # installed tool -> version
