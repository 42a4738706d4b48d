"""A plugin's -w and -c, as limits of ours that give every value the same state."""

import re
from decimal import Decimal
from typing import NamedTuple

from probes.mesh.limitreader import parse_limit
from probes.mesh.metrics import METRICS
from probes.units import UnitError

_NUMBER = r"[-+]?(?:[0-9]{1,12}(?:\.[0-9]{0,12})?|\.[0-9]{1,12})(?:[eE][-+]?[0-9])?"
_RANGE = re.compile(rf"(@)?(?:(~|{_NUMBER})?:)?({_NUMBER})?")
# The plugins' units, as the mesh file spells them.
_UNITS = {"throughput": "Gbps", "loss": "%", "delay": "ms", "rtt": "ms", "time": "s"}


class UntranslatableError(Exception):
    """Why a check is left out."""


class Thresholds(NamedTuple):
    warning: str
    critical: str


class _Range(NamedTuple):
    start: Decimal | None
    end: Decimal | None
    inverted: bool = False


def thresholds(warning: str, critical: str, metric: str, scale: Decimal = Decimal(1)) -> Thresholds:
    """`scale` takes the ranges into the plugin's usual unit for that metric."""
    mild, grave = _read(warning, metric, scale), _read(critical, metric, scale)
    if not mild.inverted and not grave.inverted:
        # Critical is tested first, so a warning limit that lies beyond it is never reached.
        start = mild.start if mild.start is None or grave.start is None else max(mild.start, grave.start)
        end = mild.end if mild.end is None or grave.end is None else min(mild.end, grave.end)
        mild = _Range(start, end)
    written = Thresholds(_write(mild, metric), _write(grave, metric))
    try:
        for limit in written:
            parse_limit(limit, metric)
    except UnitError as error:
        raise UntranslatableError(f"-w {warning} -c {critical}: {str(error).rstrip('.')}") from error
    return written


def as_floor(text: str, metric: str) -> str:
    """Where low is bad, a bare number is meant as the least that is good, though Nagios reads it as the most."""
    return f"{text}:" if METRICS[metric].low_is_bad and re.fullmatch(_NUMBER, text) else text


def _read(text: str, metric: str, scale: Decimal) -> _Range:
    match = _RANGE.fullmatch(text)
    if not match or not (match[2] or match[3]):
        raise UntranslatableError(f"'{text[:40]}' is not a Nagios range")
    start = None if match[2] == "~" else Decimal(match[2] or 0) * scale
    end = Decimal(match[3]) * scale if match[3] else None
    if end is not None and (end < 0 or (start is not None and start > end)):
        raise UntranslatableError(f"the range '{text}' holds no value that a test can give")
    if metric == "loss":
        start, end = (one and min(one, Decimal(100)) for one in (start, end))
    # None of these values is below zero, so such a start says nothing.
    return _Range(start if start and start > 0 else None, end, bool(match[1]))


def _write(band: _Range, metric: str) -> str:
    def amount(number: Decimal | None) -> str:
        return "" if number is None else f"{round(float(number), 15):.15g}{_UNITS.get(metric, '')}"

    start, end = amount(band.start), amount(band.end)
    if band.inverted:
        return f"@{start or amount(Decimal(0))}:{end}"
    if not (start or end):
        return "none"
    good_side, bad_side = (end, start) if METRICS[metric].low_is_bad else (start, end)
    return f"{start}:{end}" if good_side else bad_side
