"""Quantities as people write them. Decimal arithmetic keeps 0.1 % exactly 0.1."""

import re
from decimal import Decimal

_NUMBER = r"(?:\d{1,15}(?:\.\d{0,15})?|\.\d{1,15})(?:[eE][-+]?\d{1,2})?"
_QUANTITY = re.compile(rf"({_NUMBER})\s*([^\d\s.,][^\d]*)?")
_DURATION_PART = re.compile(rf"({_NUMBER})\s*([a-zµμ]+)\s*")
_RATE_UNIT = re.compile(r"(k|kilo|m|mega|g|giga|t|tera)?(bps|b/s|bits?(?:/s|/sec|ps)?)?")
_RATE_PREFIXES = {"": 1, "k": 10**3, "m": 10**6, "g": 10**9, "t": 10**12}
_SECONDS = {
    spelling: Decimal(seconds)
    for seconds, spellings in {
        "0.000001": "us µs μs usec microsecond microseconds",
        "0.001": "ms msec millisecond milliseconds",
        "1": "s sec secs second seconds",
        "60": "m min mins minute minutes",
        "3600": "h hr hrs hour hours",
        "86400": "d day days",
        "604800": "w week weeks",
        "31536000": "y year years",
    }.items()
    for spelling in spellings.split()
}
_DSCP_NAMES = {"default": 0, "le": 1, "scavenger": 8, "ef": 46}
_DSCP_NAMES |= {f"cs{n}": 8 * n for n in range(8)}
_DSCP_NAMES |= {f"af{n}{drop}": 8 * n + 2 * drop for n in range(1, 5) for drop in range(1, 4)}


class UnitError(ValueError):
    pass


def _not_understood(text: str, what: str, example: str) -> UnitError:
    if re.search(r"\d,\d", text):
        return UnitError(f"'{text}' has a comma. Write decimals with a point and no separators: {example}.")
    if re.fullmatch(_NUMBER, text.strip()):
        return UnitError(f"'{text}' needs a unit. Write it like {example}.")
    return UnitError(f"'{text}' is not {what}. Write it like {example}.")


def _seconds(text: str, example: str) -> Decimal:
    rest, total = text.strip().lower(), Decimal(0)
    while True:
        part = _DURATION_PART.match(rest)
        if part is None or part[2] not in _SECONDS:
            raise _not_understood(text, "a length of time", example)
        total += Decimal(part[1]) * _SECONDS[part[2]]
        if not (rest := rest[part.end() :]):
            return total


def parse_seconds(text: str) -> float:
    return float(_seconds(text, "30s, 15m or 4h"))


def parse_ms(text: str) -> float:
    return float(_seconds(text, "25ms") * 1000)


def parse_bps(text: str) -> float:
    if (match := _QUANTITY.fullmatch(text.strip())) and match[2]:
        unit = "".join(match[2].split())
        if re.fullmatch(r"[kKMGT]?i?B(ps|/s|/sec|ytes?(/s)?)?", unit):
            raise UnitError(f"'{text}' reads as bytes. Write rates in bits, like 800Mbps or 1 Gbit/s.")
        if known := _RATE_UNIT.fullmatch(unit.lower()):
            return float(Decimal(match[1]) * _RATE_PREFIXES[(known[1] or "")[:1]])
    raise _not_understood(text, "a rate", "800Mbps or 1 Gbit/s")


def parse_percent(text: str) -> float:
    if match := _QUANTITY.fullmatch(text.strip()):
        number, unit = Decimal(match[1]), (match[2] or "").lower()
        scale = {"%": Decimal(1), "percent": Decimal(1), "ppm": Decimal("0.0001")}.get(unit)
        if number == 0 and not unit:
            return 0.0
        if scale is not None:
            if number * scale > 100:
                raise UnitError(f"'{text}' is more than 100%. Write it like 0.1%.")
            return float(number * scale)
    raise _not_understood(text, "a percentage", "0.1%")


def parse_count(text: str) -> int:
    if not re.fullmatch(r"[0-9]{1,12}", text.strip()):
        raise UnitError(f"'{text}' is not a whole number. Write it like 3.")
    return int(text)


def parse_number(text: str) -> float:
    if not re.fullmatch(rf"[-+]?{_NUMBER}", text.strip()):
        raise _not_understood(text, "a number", "12.5")
    return float(text)


def parse_bytes(text: str) -> int:
    """Sizes are powers of 1,024, with or without the i, as iperf3 and the kernel have them."""
    if match := _QUANTITY.fullmatch(text.strip()):
        unit = "".join((match[2] or "").split())
        if not re.fullmatch(r"[kKMG]?b(its?)?", unit) and (
            known := re.fullmatch(r"(?:([kmg])i?)?(b|bytes?)?", unit.lower())
        ):
            return int(Decimal(match[1]) * 1024 ** " kmg".index(known[1] or " "))
    raise _not_understood(text, "a size in bytes", "1460, 256KiB or 4MB")


def parse_dscp(text: str) -> int:
    word = text.strip().lower()
    if word in _DSCP_NAMES:
        return _DSCP_NAMES[word]
    if re.fullmatch(r"[0-9]{1,2}", word) and int(word) < 64:
        return int(word)
    raise UnitError(f"'{text}' is not a DSCP. Write 0 to 63, or a name such as scavenger, cs1, af41 or ef.")


def plain(value: float, digits: int = 4) -> str:
    """A number with no exponent. Small values keep their digits and large ones are not rounded off."""
    if abs(value) >= 10**digits:
        return f"{value:.0f}"
    return format(Decimal(f"{value + 0.0:.{digits}g}"), "f")


def format_seconds(seconds: float) -> str:
    """Up to two units: 45 s, 15 min, 4 h 30 min."""
    if seconds < 60:
        return f"{plain(seconds, 3)} s"
    rest = round(seconds)
    parts: list[str] = []
    for size, name in ((86400, "d"), (3600, "h"), (60, "min"), (1, "s")):
        count, rest = divmod(rest, size)
        if count or parts:
            parts.append(f"{count} {name}" if count else "")
    return " ".join(parts[:2]).strip()


def format_bps(rate_bps: float) -> str:
    return _scaled(rate_bps, "bit/s")


def format_bytes(size: float) -> str:
    return _scaled(size, "B")


def _scaled(value: float, unit: str) -> str:
    for prefix in "TGMk":
        if value >= (size := _RATE_PREFIXES[prefix.lower()]):
            return f"{plain(value / size, 3)} {prefix}{unit}"
    return f"{plain(value, 3)} {unit}"
