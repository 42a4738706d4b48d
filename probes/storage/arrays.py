"""Columns as parameters for `unnest`, which pads a short array with NULL."""

from collections.abc import Sequence
from typing import Any

import msgspec


def array_parameter(values: Sequence[Any], sql_type: str) -> str | list[Any]:
    """A parameter to cast to `sql_type[]`; bytes go as base64 text."""
    if values.count(None) == len(values):
        return "{}"
    if sql_type in ("text", "jsonb"):
        return list(values)
    # JSON numbers, booleans, null and base64 are also PostgreSQL array syntax, and far quicker to write.
    return "{" + msgspec.json.encode(values).decode()[1:-1] + "}"
