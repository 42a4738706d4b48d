"""A what-if as people write it, read alike for the command and the API."""

import re
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, get_args

from probes import units
from probes.errors import MeshglassError
from probes.predict.models import LARGEST_WINDOW_BYTES, Conditions, Congestion
from probes.text import one_line, suggest
from probes.units import UnitError, plain

USUAL_SIZE = "10TB"
_LEAST_LOSS = 0.999e-12


def parse_size(text: str) -> float:
    """Data is counted as disks are sold: TB is a power of 1,000, and TiB of 1,024."""
    match = re.fullmatch(r"([-+.\deE]+)\s*(?:([kmgtp])(i?))?(b|bytes?)?", text.strip(), re.IGNORECASE)
    if match is None or (match[4] == "b" and match[2] and match[2].isupper()):
        raise UnitError(f"'{text}' is not a size in bytes. Write it like 10TB or 500GiB.")
    return units.parse_number(match[1]) * float(1024 if match[3] else 1000) ** " kmgtp".index((match[2] or " ").lower())


def _loss(text: str) -> float:
    if 0 < (loss := units.parse_percent(text) / 100) < _LEAST_LOSS:
        raise UnitError(f"'{text}' is less than one packet in a trillion. Write 0.")
    return loss


def _congestion(text: str) -> str:
    if text.lower() not in get_args(Congestion):
        raise UnitError(f"there is no model of '{text}'. {suggest(text, get_args(Congestion))}")
    return text.lower()


def _size_text(size: float) -> str:
    unit, scale = next(one for one in (("MiB", 2**20), ("KiB", 2**10), ("B", 1)) if size >= one[1] or one[1] == 1)
    return f"{plain(size / scale)} {unit}"


def _rate_text(bps: float) -> str:
    return f"{plain(bps / 1e9, 6)} Gbit/s" if bps >= 1e9 else f"{plain(bps / 1e6, 6)} Mbit/s"


class Field(NamedTuple):
    attribute: str
    parse: Callable[[str], Any]
    write: Callable[[Any], str]
    bounds: tuple[float, float, str] | None = None


_RATES = (1e3, 1e14, "1kbps to 100Tbps")
FIELDS = {
    "rtt": Field("rtt_ms", units.parse_ms, lambda ms: f"{plain(ms)} ms", (0.001, 60_000, "1us to 60s")),
    "loss": Field("loss", _loss, lambda loss: f"{plain(100 * loss)}%"),
    "mss": Field("mss_bytes", units.parse_bytes, str, (88, 65535, "88 to 65535")),
    "window": Field("window_bytes", units.parse_bytes, _size_text, (1024, 64 * LARGEST_WINDOW_BYTES, "1KiB to 64GiB")),
    "capacity": Field("capacity_bps", units.parse_bps, _rate_text, _RATES),
    "cap": Field("cap_bps", units.parse_bps, _rate_text, _RATES),
    "streams": Field("streams", units.parse_count, str, (1, 1000, "1 to 1000")),
    "congestion": Field("congestion", _congestion, str),
    "size": Field("size_bytes", parse_size, units.format_bytes, (1, 1e18, "1B to 1000PB")),
}


def read_field(name: str, text: str, prefix: str) -> Any:
    field = FIELDS[name]
    try:
        value = field.parse(one_line(text, 60))
    except UnitError as error:
        raise MeshglassError(f"{prefix}{name}: {error}") from error
    if field.bounds and not field.bounds[0] <= value <= field.bounds[1]:
        raise MeshglassError(f"{prefix}{name} must be from {field.bounds[2]}")
    return value


def read_question(texts: Mapping[str, str | None], prefix: str = "") -> tuple[Conditions, float]:
    """The conditions, and the bytes to move. `prefix` goes before a field's name in errors."""
    given = {"size": USUAL_SIZE} | {name: text for name, text in texts.items() if text and text.strip()}
    values = {FIELDS[name].attribute: read_field(name, text, prefix) for name, text in given.items()}
    if "rtt_ms" not in values:
        raise MeshglassError(f"nothing can be predicted without the round trip; give {prefix}rtt, like 50ms")
    size_bytes = values.pop("size_bytes")
    return Conditions(**values), size_bytes
