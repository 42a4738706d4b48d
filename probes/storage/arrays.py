"""Moving many rows to and from the database cheaply."""

from collections.abc import Sequence
from typing import Any

import msgspec
from django.db import connection
from django.db.backends.utils import CursorWrapper
from psycopg.pq import Format


def binary_cursor() -> CursorWrapper:
    """Spares bytea columns the trip through hexadecimal."""
    cursor = connection.cursor()
    cursor.cursor.format = Format.BINARY
    return cursor


def _quoted(text: str) -> str:
    """psycopg would use a regular expression, which is slow on JSON's many quotation marks."""
    return '"' + text.replace("\\", "\\\\").replace('"', '\\"') + '"'


def array_parameter(values: Sequence[Any], sql_type: str) -> str:
    """A column for `unnest`, which pads a short array with NULL. Bytes go as base64 text."""
    if values.count(None) == len(values):
        return "{}"
    if sql_type in ("text", "jsonb"):
        return "{" + ",".join(["NULL" if text is None else _quoted(text) for text in values]) + "}"
    # JSON numbers, booleans, null and base64 are also PostgreSQL array syntax, and far quicker to write.
    return "{" + msgspec.json.encode(values).decode()[1:-1] + "}"
