"""What every reader of a tool's output needs."""

import math
from collections.abc import Iterable

import msgspec

from probes.errors import ProbeError
from probes.results import Kind, Result, contradiction, failure

NUMBER = r"[-+]?(?:\d{1,20}(?:\.\d{0,20})?(?:[eE][-+]?\d{1,3})?|nan|inf)"
_LONGEST_LINE = 500


def clipped(output: str) -> str:
    """No line of a report is long, and a short line bounds what any pattern can cost."""
    return "\n".join(line[:_LONGEST_LINE] for line in output.splitlines())


def number(text: str | None, scale: float = 1) -> float | None:
    """None for what is absent, nan or infinite."""
    try:
        value = float(text or "") * scale
    except ValueError:
        return None
    return round(value, 6) if math.isfinite(value) else None


def failed(kind: Kind, code: str, message: str, source: str | None = None, dest: str | None = None) -> Result:
    return failure(kind, ProbeError(code, message), source=source, dest=dest)


def checked(kind: Kind, results: Iterable[Result]) -> list[Result]:
    """Structs do not check what they are built from, and these came from outside."""
    return [_checked(kind, result) for result in results]


def _checked(kind: Kind, result: Result) -> Result:
    try:
        result = msgspec.json.decode(msgspec.json.encode(result), type=Result)
        problem = contradiction(result, kind)
    except (ValueError, OverflowError) as error:
        problem = str(error)
    if problem:
        return failed(kind, "incomplete_output", f"the report's figures are not possible: {problem}")
    return result
