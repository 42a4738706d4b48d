"""What an agent tells the centre of its routers. The centre checks these bounds."""

from datetime import datetime
from typing import Annotated, Literal

from msgspec import Meta, Struct

MAX_INTERFACES, MAX_ADDRESSES, MAX_READINGS = 2000, 32, 2000
SIZE_BINS = 56

Count = Annotated[int, Meta(ge=0, le=2**56)]
Name = Annotated[str, Meta(min_length=1, max_length=100, pattern=r"^[^\x00-\x1f]*\Z")]
Line = Annotated[str, Meta(max_length=300, pattern=r"^[^\x00-\x1f]*\Z")]
Seconds = Annotated[float, Meta(ge=0.001, le=3600)]
Time = Annotated[datetime, Meta(tz=True)]
Table = Annotated[dict[Name, Count], Meta(max_length=200)]
Drop = Literal["malformed", "unknown_version", "no_template", "unlisted", "overrun"]


class Counts(Struct, frozen=True, omit_defaults=True):
    """What an interface counted in so many seconds. None: the router has no such counter."""

    seconds: Seconds
    in_bytes: Count
    out_bytes: Count
    in_packets: Count | None = None
    out_packets: Count | None = None
    in_errors: Count | None = None
    out_errors: Count | None = None
    in_discards: Count | None = None
    out_discards: Count | None = None


class Port(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """One interface, in one poll."""

    name: Name
    index: Annotated[int, Meta(ge=0, le=2**31 - 1)]
    alias: Line = ""
    speed_bps: Annotated[float, Meta(gt=0, le=1e16)] | None = None
    up: bool = True
    addresses: Annotated[tuple[Name, ...], Meta(max_length=MAX_ADDRESSES)] = ()  # each with its prefix length
    under: Annotated[tuple[Name, ...], Meta(max_length=64)] = ()  # the interfaces that carry it
    counts: Counts | None = None
    gap: Line = ""  # why there are no counts, unless it is the first poll


class Poll(Struct, frozen=True, kw_only=True, omit_defaults=True, tag="poll", tag_field="kind"):
    router: Name
    time: Time
    error: Line = ""
    interfaces: Annotated[tuple[Port, ...], Meta(max_length=MAX_INTERFACES)] = ()
    switched_off: Annotated[tuple[Name, ...], Meta(max_length=MAX_INTERFACES)] = ()


class Traffic(Struct, omit_defaults=True):
    """Flows, summed. Bytes are scaled up for sampling. docs/flows.md lists the keys."""

    totals: Table = {}  # bytes, by way and by interface
    tables: Annotated[dict[Name, Table], Meta(max_length=200)] = {}  # the largest, in bytes
    sizes: Annotated[list[Count], Meta(max_length=SIZE_BINS)] = []  # flows of 2**index bytes, up to twice that
    accepted: Count = 0  # export packets
    dropped: dict[Drop, Count] = {}


class Period(Struct, frozen=True, kw_only=True, omit_defaults=True, tag="flows", tag_field="kind"):
    """The flows that were exported in the seconds before `time`."""

    router: Name | None  # None: what the collector dropped that is of no router
    time: Time
    seconds: Seconds
    traffic: Traffic
    error: Line = ""


Reading = Poll | Period
