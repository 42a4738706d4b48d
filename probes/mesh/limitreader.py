"""A limit as it is written: `25ms`, `5ms:40ms`, `@10:20`, `70% of capacity` or `baseline + 5ms`."""

import re
from decimal import Decimal

from probes.mesh.limits import Band, Reference, Relative
from probes.mesh.metrics import LABELLED, METRICS, Metric
from probes.units import UnitError, parse_number, plain

_NUMBER = r"(?:[0-9]{1,15}(?:\.[0-9]{0,15})?|\.[0-9]{1,15})(?:e[-+]?[0-9]{1,2})?"
_RELATIVE = re.compile(
    rf"(?:({_NUMBER}) ?(% ?of|%|x|×|\*) ?)?(?:the )?(baseline|capacity)(?: ?([-+]) ?(.+))?", re.IGNORECASE
)
_AMBIGUOUS_MBPS = 10  # MaDDash's ranges are in Gbit/s


def parse_limit(text: str, metric_name: str) -> Band | None:
    metric, text = METRICS[metric_name], " ".join(text.replace("\N{MINUS SIGN}", "-").split())
    if text.lower() == "none":
        return None
    if ":" in text or text.startswith("@"):
        band = _range(text, metric_name)
    else:
        limit = _end(text, metric_name)
        band = Band(start=limit) if metric.low_is_bad else Band(end=limit)
    if metric_name not in LABELLED:
        _refuse_backwards(text, band, metric_name)
    return band


def _range(text: str, metric_name: str) -> Band:
    metric = METRICS[metric_name]
    first, _, last = (part.strip() for part in text.removeprefix("@").rpartition(":"))
    if ":" in first or (first in ("", "~") and not last):
        raise UnitError(f"'{text}' is not a Nagios range. Write it like LOW:, ~:HIGH, LOW:HIGH or @LOW:HIGH.")
    shared = re.fullmatch(rf"{_NUMBER} ?([^0-9 .][^0-9]*)", last, re.IGNORECASE)

    def read(part: str) -> float | Relative:
        if not re.fullmatch(_NUMBER, part, re.IGNORECASE) or metric.unit not in ("%", "ms", "Mbit/s"):
            return _end(part, metric_name)
        if shared and not _RELATIVE.fullmatch(last):
            return metric.parse(part + shared[1])
        if metric.unit == "Mbit/s" and 0 < float(part) <= _AMBIGUOUS_MBPS:
            raise UnitError(f"'{text}' needs a unit. Write {part}Mbps or {part}Gbps.")
        return metric.parse(part + metric.unit)

    start, end = None if first == "~" else read(first or "0"), read(last) if last else None
    if start is not None and end is not None and (ends := comparable(start, end)) and ends[0] > ends[1]:
        raise UnitError(f"the range '{text}' starts after it ends. Swap its ends.")
    inverted = text.startswith("@")
    # Only a plugin's value can be below zero: a negative delay is a wrong clock.
    if start == 0 and end is not None and not inverted and metric_name not in LABELLED:
        start = None
    return Band(start, end, inverted)


def _end(text: str, metric_name: str) -> float | Relative:
    metric = METRICS[metric_name]
    if not (match := _RELATIVE.fullmatch(text)):
        if re.search("baseline|capacity", text, re.IGNORECASE):
            raise UnitError(f"'{text}' is not a relative limit. Write it like 70% of baseline, or baseline + 5ms.")
        return float(metric.parse(text))
    times, how, name, sign, amount = match.groups()
    to: Reference = "baseline" if name.lower() == "baseline" else "capacity"
    if to == "capacity" and metric_name != "throughput":
        raise UnitError(f"only throughput can be relative to capacity. For {metric.title}, use `baseline`.")
    factor, offset = Decimal(times or 1) / (100 if how and "%" in how else 1), 0.0
    if amount and amount.endswith("%") and metric.unit != "%":
        factor += Decimal(str(parse_number(sign + amount[:-1].strip()))) / 100
    elif amount:
        offset = metric.parse(amount) * (-1 if sign == "-" else 1)
    if not 0 < factor <= 1000:
        raise UnitError(f"'{text}' is out of range. Use more than 0% of the {to}, and up to 1000 times it.")
    return Relative(to, float(factor), offset)


def comparable(one: float | Relative, other: float | Relative) -> tuple[float, float] | None:
    """Numbers in the same order as the two limits, if that order is the same on every path."""
    if not isinstance(one, Relative) and not isinstance(other, Relative):
        return one, other
    if not isinstance(one, Relative) or not isinstance(other, Relative) or one.to != other.to:
        return None
    agree = (one.factor - other.factor) * (one.offset - other.offset) >= 0
    return (one.factor + one.offset, other.factor + other.offset) if agree else None


def _refuse_backwards(text: str, band: Band, metric_name: str) -> None:
    metric = METRICS[metric_name]
    sample = band.resolved(1, 1)
    if metric.low_is_bad and not sample.alerts(0) and sample.alerts(1e18):
        limit = describe(band.start if band.inverted else band.end, metric)
        raise UnitError(
            f"'{text}' points the wrong way: it would pass a dead path and alert on a good one. "
            f'To alert below {limit}, write "{limit}:".'
        )
    if metric_name == "loss" and sample.alerts(0) and not sample.alerts(100):
        raise UnitError(f"'{text}' points the wrong way: it would alert on no loss and pass a dead path.")
    for end, side in ((band.start, 1), (band.end, -1)):
        if isinstance(end, Relative) and not band.inverted:
            order = comparable(end, Relative(end.to))
            if order and (order[0] - order[1]) * side > 0:
                raise UnitError(
                    f"'{text}' points the wrong way: a path at its {end.to} would alert. "
                    f"Put this limit {'below' if side > 0 else 'above'} the {end.to}."
                )


def describe(end: float | Relative | None, metric: Metric) -> str:
    if not isinstance(end, Relative):
        return "" if end is None else metric.show(end)
    share = "" if end.factor == 1 else f"{plain(100 * end.factor, 6)}% of "
    offset = f" {'+' if end.offset > 0 else '-'} {metric.show(abs(end.offset))}" if end.offset else ""
    return f"{share}{end.to}{offset}"


def describe_band(band: Band, metric: Metric, *, good: bool = False) -> str:
    """The values that alert, or those that do not."""
    start, end = describe(band.start, metric), describe(band.end, metric)
    inside = good != band.inverted
    if start and end:
        return f"{start} to {end}" if inside else f"outside {start} to {end}"
    return f"{'≥' if inside else '<'} {start}" if start else f"{'≤' if inside else '>'} {end}"
