"""esmond's event types, and the shape of a value of each."""

from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Struct

from probes.errors import MeshglassError
from probes.text import one_line

BASE_PATH = "/esmond/perfsonar/archive"

Shape = Literal["integer", "rate", "float", "histogram", "subintervals", "json"]
Values = dict[str, Any]  # of one run, by event type

_TCP = ("throughput", "packet-retransmits", "packet-rtt", "tcp-windowsize")
_COUNTS = ("packet-count-lost", "packet-duplicates", "packet-reorders")
_NTP = ("offset", "jitter", "wander", "delay", "dispersion", "polling-interval")
_BY_SHAPE: dict[Shape, list[str]] = {
    "integer": [
        *(*_TCP, *_COUNTS, *(f"{name}-bidir" for name in _COUNTS)),
        *("packet-count-sent", "path-mtu", "ntp-stratum", "ntp-reach"),
    ],
    "rate": ["packet-loss-rate", "packet-loss-rate-bidir"],
    "float": ["time-error-estimates", *(f"ntp-{name}" for name in _NTP)],
    "histogram": ["histogram-owdelay", "histogram-rtt", "histogram-ttl", "histogram-ttl-reverse"],
    "subintervals": [f"{name}-subintervals" for name in _TCP],
    "json": [
        *("failures", "packet-trace", "packet-trace-multi", "pscheduler-run-href", "pscheduler-raw"),
        *(f"streams-{name}{tail}" for name in _TCP for tail in ("", "-subintervals")),
        *("tcpinfo", "streams-tcpinfo", "iostat", "mpstat", "rusage"),
    ],
}
SHAPES: dict[str, Shape] = {name: shape for shape, names in _BY_SHAPE.items() for name in names}
NUMERIC: tuple[Shape, ...] = ("integer", "rate", "float")
SUMMARIES: dict[Shape, tuple[str, ...]] = {
    "integer": ("aggregation", "average"),
    "float": ("aggregation", "average"),
    "rate": ("aggregation",),
    "histogram": ("aggregation", "statistics"),
    "subintervals": (),
    "json": (),
}
PLURALS = {"aggregation": "aggregations", "average": "averages", "statistics": "statistics"}
LAST_TIME = 253402300799  # the end of the year 9999

Time = Annotated[int, Meta(ge=0, le=LAST_TIME)]
_Number = Annotated[float, Meta(ge=-1e15, le=1e15)]
_Count = Annotated[int, Meta(ge=0, le=2**31 - 1)]


class _Rate(Struct):
    numerator: Annotated[int, Meta(ge=-(2**31), le=2**31 - 1)]  # iperf3 counts below 0 when packets are duplicated
    denominator: Annotated[int, Meta(gt=0, le=2**31 - 1)]


class _Subinterval(Struct):
    start: _Number
    duration: _Number
    val: _Number | None


_TYPES: dict[Shape, Any] = {
    "integer": _Number,
    "float": _Number,
    "rate": _Rate | Annotated[float, Meta(ge=0, le=1)],  # written as the first, and read as the second
    "histogram": Annotated[dict[str, _Count], Meta(max_length=100_000)],
    "subintervals": list[_Subinterval],
    "json": Any,
}


def shape_of(event_type: str) -> Shape:
    if event_type not in SHAPES:
        raise MeshglassError(f"unknown event type '{one_line(event_type, 60)}'")
    return SHAPES[event_type]


def checked(event_type: str, value: object) -> Any:
    """The value in its plain form. Old clients write numbers as strings."""
    shape = shape_of(event_type)
    try:
        plain = msgspec.to_builtins(msgspec.convert(value, _TYPES[shape], strict=False))
        for bucket in plain if shape == "histogram" else ():
            msgspec.convert(float(bucket), _Number)
    except (ValueError, RecursionError) as error:
        raise MeshglassError(f"not a value of {event_type}: {one_line(str(error))}") from error
    return int(plain) if shape == "integer" else plain


def as_read(event_type: str, value: Any) -> Any:
    """Of a checked value."""
    is_pair = SHAPES[event_type] == "rate" and isinstance(value, dict)
    return value["numerator"] / value["denominator"] if is_pair else value
