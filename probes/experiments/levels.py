"""The names of a factor's levels, and of the variants that they make."""

from typing import Any

from probes import units
from probes.text import plural

DEFAULT = "default"

_LABELS = {
    "mss": "MSS {}",
    "pacing": "paced at {}",
    "bandwidth": "capped at {}",
    "dscp": "DSCP {}",
    "ecn": "ECN {}",
    "zero_copy": "zero copy {}",
    "omit": "{} omitted",
}
_UNSET = {"pacing": "unpaced", "bandwidth": "uncapped"}


def _size(size: int) -> str:
    for unit, name in ((2**20, "MiB"), (2**10, "KiB")):
        if size % unit == 0:
            return f"{size // unit} {name}"
    return f"{size} B"


def level_of(key: str, setting: Any) -> str:
    """One spelling for a setting, however it was written."""
    if setting is None:
        return "none" if key in _UNSET else DEFAULT
    if isinstance(setting, bool):
        return "on" if setting else "off"
    match key:
        case "window":
            return _size(setting)
        case "pacing" | "bandwidth":
            return units.format_bps(setting)
        case "duration" | "omit":
            return f"{setting} s"
        case "ip_version":
            return f"IPv{setting}"
        case "protocol":
            return str(setting).upper()
    return str(setting)


def label_of(key: str, level: str) -> str:
    """The level, so that it can be understood without its factor."""
    if key == "streams":
        return plural(int(level), "stream")
    if level == "none" and key in _UNSET:
        return _UNSET[key]
    if key in _LABELS:
        return _LABELS[key].format(level)
    return f"default {key.replace('ip_', 'IP ')}" if level == DEFAULT else level
