"""What a measurement host is like, as its agent reports it."""

from typing import Annotated

from msgspec import Meta, Struct

Text = Annotated[str, Meta(max_length=200, pattern=r"^[^\x00-\x1f]*\Z")]
Whole = Annotated[int, Meta(ge=0, le=2**62)]
Amount = Annotated[float, Meta(ge=0, le=1e18)]


class Interface(Struct, frozen=True):
    name: Text
    speed_bps: Amount | None = None
    mtu: Whole | None = None


class Facts(Struct, frozen=True, kw_only=True):
    """None is "could not be read". Everything but load and clock_error_ms changes rarely."""

    kernel: Text | None = None
    cpus: Whole | None = None
    load: Amount | None = None  # one-minute load average
    interfaces: Annotated[tuple[Interface, ...], Meta(max_length=64)] = ()  # those with the host's mesh addresses
    tcp_read_max_bytes: Whole | None = None  # the most that autotuning may use
    tcp_write_max_bytes: Whole | None = None
    socket_read_max_bytes: Whole | None = None  # the most that a program may ask for
    socket_write_max_bytes: Whole | None = None
    congestion: Text | None = None
    congestion_allowed: Annotated[tuple[Text, ...], Meta(max_length=64)] = ()
    clock_synchronised: bool | None = None
    clock_error_ms: Amount | None = None
    tools: Annotated[dict[Text, Text], Meta(max_length=64)] = {}  # installed tool -> version
