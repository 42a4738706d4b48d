"""What a measurement host is like, as its agent reports it."""

from typing import Annotated

from msgspec import Meta, Struct

Text = Annotated[str, Meta(max_length=200, pattern=r"^[^\x00-\x1f]*\Z")]
Whole = Annotated[int, Meta(ge=0, le=2**62)]
Amount = Annotated[float, Meta(ge=0, le=1e18)]
Words = Annotated[tuple[Text, ...], Meta(max_length=64)]
Peer = Annotated[str, Meta(max_length=255, pattern=r"^[^\x00-\x1f]*\Z")]

MAX_PEERS = 4000
# Values of net.ipv4.tcp_ecn at which a host asks for ECN when it connects. At any but 0, it agrees when asked.
ASKS_FOR_ECN = (1, 3, 4)


class Interface(Struct, frozen=True):
    name: Text
    speed_bps: Amount | None = None
    mtu: Whole | None = None


class Allowance(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """What a host's policy lets throughput tests with some hosts of the mesh do. Its ranges stay on the host."""

    peers: Annotated[tuple[Peer, ...], Meta(max_length=MAX_PEERS)] = ()  # as in the mesh; none: all of them
    tools: Words
    max_duration_s: Amount | None = None
    max_rate_bps: Amount | None = None


class Facts(Struct, frozen=True, kw_only=True):
    """None is "could not be read". Everything but load and clock_error_ms changes rarely."""

    kernel: Text | None = None
    cpus: Whole | None = None
    processor: Text | None = None
    memory_bytes: Whole | None = None
    load: Amount | None = None  # one-minute load average
    interfaces: Annotated[tuple[Interface, ...], Meta(max_length=64)] = ()  # those with the host's mesh addresses
    tcp_read_max_bytes: Whole | None = None  # the most that autotuning may use
    tcp_write_max_bytes: Whole | None = None
    socket_read_max_bytes: Whole | None = None  # the most that a program may ask for
    socket_write_max_bytes: Whole | None = None
    congestion: Text | None = None
    congestion_allowed: Words = ()  # to any user
    congestion_available: Words | None = None  # in the kernel now
    congestion_usable: Words | None = None  # by the agent's tools, with whatever privilege they have
    ecn: Whole | None = None  # net.ipv4.tcp_ecn
    clock_synchronised: bool | None = None
    clock_error_ms: Amount | None = None
    tools: Annotated[dict[Text, Text], Meta(max_length=64)] = {}  # installed tool -> version
    permits: Words = ()  # `permit:` in its policy
    permits_unusable: Words = ()  # those of them for which the agent lacks the privilege
    allowances: Annotated[tuple[Allowance, ...], Meta(max_length=64)] = ()  # a peer in none has no known limit
