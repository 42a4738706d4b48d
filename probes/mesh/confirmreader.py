"""The mesh file's `confirming:`, which says when findings are tested unasked and how hard."""

from typing import Any, get_args

from probes import units
from probes.mesh.document import Value
from probes.mesh.model import Cause, Confirming
from probes.mesh.specreader import read_rate, read_seconds

_DAY_S = 86400


def _causes(value: Value) -> tuple[str, ...]:
    if value.is_empty or not value.items():
        value.fail("this lists no causes. Name some, or remove it for all.")
    return tuple(dict.fromkeys(item.choice("cause", get_args(Cause)) for item in value.items()))


def _data(value: Value) -> int:
    if not 2**20 <= (size := value.parsed(units.parse_bytes)) <= 2**50:
        value.fail(f"{value.text()} is out of range. Use 1MB or more, like 20GB.")
    return size


_KEYS: dict[str, tuple[str, Any]] = {
    "automatic": ("automatic", Value.flag),
    "causes": ("causes", _causes),
    "after": ("after_s", lambda value: read_seconds(value, 0, _DAY_S)),
    "time_per_day": ("time_per_day_s", lambda value: read_seconds(value, 10, _DAY_S)),
    "data_per_day": ("data_per_day_bytes", _data),
    "bandwidth": ("bandwidth_bps", read_rate),
}


def read_confirming(value: Value) -> Confirming:
    if not value.is_mapping and not value.is_empty:
        value.fail("this takes keys. Write it like `confirming: {automatic: true}`.")
    return Confirming(**{_KEYS[key][0]: _KEYS[key][1](one) for key, one in value.settings(_KEYS).items()})
