"""Nagios plugin output: `NAME STATUS - text | perfdata`, then further lines."""

import re
from collections.abc import Sequence
from itertools import accumulate

from probes.units import plain

_MAX_BYTES = 8000  # Nagios Core reads 8,192
_MAX_SUMMARY_BYTES = 1500


def as_text(text: str) -> str:
    """Users' words, unable to start performance data, another line or a tag, which Icinga Web would render."""
    if not text.isprintable():
        text = "".join(c if c.isprintable() else " " for c in text)
    return re.sub(r"<(?=[^\s\d=])", "‹", text.replace("|", "¦"))


def perfdata(
    label: str,
    value: float | None,
    unit: str = "",
    warning: str | None = None,
    critical: str | None = None,
    minimum: float | None = None,
    maximum: float | None = None,
) -> str:
    name = re.sub(r"[='|]", "_", as_text(label))
    bounds = ("" if bound is None else plain(bound) for bound in (minimum, maximum))
    fields = ["U" if value is None else plain(value, 7) + unit, warning or "", critical or "", *bounds]
    return (f"'{name}'=" if " " in name else f"{name}=") + ";".join(fields).rstrip(";")


def plugin_output(word: str, summary: str, items: Sequence[str] = (), details: Sequence[str] = ()) -> str:
    summary = as_text(summary).encode()[:_MAX_SUMMARY_BYTES].decode(errors="ignore")
    first = f"MESHGLASS {word} - {summary}" + (f" | {' '.join(items)}" if items else "")
    return "\n".join(lines_within([first, *map(as_text, details)], _MAX_BYTES)) + "\n"


def lines_within(lines: Sequence[str], max_bytes: int) -> list[str]:
    """The first line, and as many more as fit. A line break counts as two bytes, as it does once escaped."""
    sizes = accumulate(len(line.encode()) + 2 for line in lines)
    return [line for line, size in zip(lines, sizes, strict=True) if size <= max_bytes] or [lines[0]]


def split_items(items: str) -> list[str]:
    return re.findall(r"'[^']*'=\S*|\S+", items)
