"""Nagios ranges, `[@][start:][end]`: they name the good values, ends included, and `@` inverts that."""

import math
import re
from dataclasses import dataclass

from probes.errors import MeshglassError

_NUMBER = r"[-+]?(?:[0-9]{1,20}(?:\.[0-9]{0,20})?|\.[0-9]{1,20})(?:[eE][-+]?[0-9]{1,2})?"
_RANGE = re.compile(rf"(@)?(?:(~|{_NUMBER})?(:))?({_NUMBER})?")


@dataclass(frozen=True)
class Range:
    text: str
    start: float
    end: float
    inverted: bool

    @classmethod
    def parse(cls, text: str) -> "Range":
        match = _RANGE.fullmatch(text.strip())
        if match is None or (match[2] is None and match[4] is None):
            raise MeshglassError(f"'{text[:60]}' is not a Nagios range such as 10, 10: or 10:20")
        start = -math.inf if match[2] == "~" else float(match[2] or 0)
        end = float(match[4]) if match[4] else math.inf
        if start > end:
            raise MeshglassError(f"the range '{text}' starts after it ends")
        return cls(match[0], start, end, inverted=bool(match[1]))

    def alerts(self, value: float) -> bool:
        return (self.start <= value <= self.end) == self.inverted
