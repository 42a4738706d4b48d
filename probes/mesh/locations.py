"""A place on Earth, as people write one."""

import re

from probes.units import UnitError, plain

Location = tuple[float, float]  # latitude and longitude, in degrees

_DEGREES = r"([-+]?\d{1,3}(?:\.\d{0,20})?) ?°? ?"
_PAIR = re.compile(rf"{_DEGREES}([NS]?)(?: ?[,;] ?| ){_DEGREES}([EW]?)", re.IGNORECASE | re.ASCII)


def parse_location(text: str) -> Location:
    """`52.37, -4.9` or `52.37 N 4.9 W`."""
    match = _PAIR.fullmatch(" ".join(text.replace("\N{MINUS SIGN}", "-").split()))
    if not match or any(match[n].startswith("-") and match[n + 1] for n in (1, 3)):
        raise UnitError(f"'{text[:60]}' is not a location. Write latitude and longitude in degrees, like 52.37, 4.90.")
    latitude, longitude = (float(match[n]) * (-1 if match[n + 1].upper() in ("S", "W") else 1) for n in (1, 3))
    if abs(latitude) > 90:
        raise UnitError(f"latitude {latitude:g} is out of range. It comes first, and is -90 to 90.")
    if abs(longitude) > 180:
        raise UnitError(f"longitude {longitude:g} is out of range. Use -180 to 180.")
    return latitude, longitude


def format_location(location: Location) -> str:
    return ", ".join(plain(round(degrees, 6), 9) for degrees in location)


def stated_location(latitude: object, longitude: object) -> Location | None:
    """From another tool's two fields, if they make sense. Those left at 0, 0 were never filled in."""
    parts = [f"{one:.6f}" if isinstance(one, float) else str(one)[:40] for one in (latitude, longitude)]
    try:
        location = parse_location(", ".join(parts))
    except UnitError:
        return None
    return location if any(location) else None
