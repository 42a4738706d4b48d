"""Nagios plugin output: `NAME STATUS - text | perfdata`, then further lines."""

import re
from collections.abc import Sequence

from probes.units import plain

_MAX_BYTES = 8000  # Nagios Core reads 8,192


def as_text(text: str) -> str:
    """Users' words, unable to start performance data or another line."""
    return "".join(c if c.isprintable() else " " for c in text).replace("|", "¦")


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
    output = f"MESHGLASS {word} - {as_text(summary)[:1000]}" + (f" | {' '.join(items)}" if items else "")
    for line in map(as_text, details):
        if len(f"{output}\n{line}".encode()) > _MAX_BYTES:
            break
        output += f"\n{line}"
    return output + "\n"
