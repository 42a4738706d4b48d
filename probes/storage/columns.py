"""Stored results as numpy columns, by binary COPY, for readers of millions of rows."""

from collections.abc import Mapping
from typing import Any

import msgspec
import numpy as np
from django.db import connection
from numpy.typing import NDArray

from probes.storage.arrays import array_parameter

Columns = dict[str, NDArray[Any]]
Fields = Mapping[str, tuple[str, str]]  # name -> SQL that is never NULL, and its type

_BINARY = {"int4": ">i4", "int8": ">i8", "float4": ">f4", "float8": ">f8", "bool": "?"}
_HEADER_BYTES = 19
_BATCH_BYTES = 4_000_000
_ROUTES_AT_ONCE = 5000
_KEY: Fields = {"series": ("series_id", "int4"), "time": ("date_part('epoch', ts)", "float8")}

# Table -> what diagnosis screens by. A result that failed has sent nothing, and has no route and no rate.
FIELDS: dict[str, Fields] = {
    "latency": {
        "sent": ("coalesce(sent, 0)", "int4"),
        "lost": ("coalesce(lost, 0)", "int4"),
        "least_ms": ("coalesce(d_min, 'NaN')", "float4"),
        "typical_ms": ("coalesce(d_median, d_mean, d_min, 'NaN')", "float4"),
        "routers": ("coalesce(hops::real, 'NaN')", "float4"),
        "marked": ("own_test_host IS NOT NULL", "bool"),
    },
    "trace": {
        "route": ("coalesce(jsonb_hash_extended(body -> 'hops', 0), 0)", "int8"),
        "reached": ("coalesce(body -> 'reached' = 'true', false)", "bool"),
        "large": ("body ? 'local_mtu'", "bool"),
        "mtu": ("coalesce((body -> 'path_mtu')::int, 0)", "int4"),
    },
    "throughput": {"bps": ("coalesce(bps, 'NaN')", "float8"), "retransmits": ("coalesce(retransmits, 0)", "int4")},
}


def _copy(table: str, rows: str, parameters: list[Any]) -> Columns:
    fields = {**_KEY, **FIELDS[table]}
    sized = [part for name, (_, kind) in fields.items() for part in ((f"{name} size", ">i4"), (name, _BINARY[kind]))]
    record = np.dtype([("fields", ">i2"), *sized])
    pieces: dict[str, list[NDArray[Any]]] = {name: [] for name in fields}
    waiting, skip = bytearray(), _HEADER_BYTES

    def take() -> None:
        nonlocal skip
        got = np.frombuffer(bytes(waiting), record, (len(waiting) - skip) // record.itemsize, skip)
        for name, some in pieces.items():
            some.append(got[name].astype(record[name].newbyteorder("=")))
        del waiting[: skip + got.nbytes]
        skip = 0

    chosen = ", ".join(f"({sql})::{kind}" for sql, kind in fields.values())
    with (
        connection.cursor() as cursor,
        cursor.copy(f"COPY (SELECT {chosen} FROM {rows}) TO STDOUT (FORMAT binary)", parameters) as copy,
    ):
        for data in copy:
            waiting += data
            if len(waiting) > _BATCH_BYTES:
                take()
    take()
    return {name: np.concatenate(pieces.pop(name)) for name in fields}


def since(table: str, start: float) -> Columns:
    """Of every series, in no order."""
    return _copy(table, f"{table} WHERE ts >= to_timestamp(%s)", [start])


def within(table: str, series: NDArray[Any], after: NDArray[Any], before: NDArray[Any]) -> Columns:
    """Each series' rows strictly between its two times, in no order."""
    # OFFSET keeps the planner to one probe of the index for each, and the last bound spares it the older chunks.
    rows = f"""unnest(%s::int[], %s::float8[], %s::float8[]) AS gap(id, after, before),
        LATERAL (SELECT * FROM {table} WHERE series_id = gap.id AND ts > to_timestamp(gap.after)
                 AND ts < to_timestamp(gap.before) AND ts > to_timestamp(%s) OFFSET 0) found"""
    arrays = [array_parameter(column.tolist(), "float8") for column in (series, after, before)]
    return _copy(table, rows, [*arrays, float(after.min()) if len(after) else 0.0])


def routes(series: NDArray[Any], times: NDArray[Any]) -> dict[int, list[list[str]]]:
    """The hops of these traces, by their `route`."""
    decode = msgspec.json.Decoder(list[list[str]]).decode
    known: dict[tuple[str, ...], list[str]] = {}  # many routes share each hop, and one copy of it will do
    found: dict[int, list[list[str]]] = {}
    with connection.cursor() as cursor:
        for first in range(0, len(series), _ROUTES_AT_ONCE):
            some = slice(first, first + _ROUTES_AT_ONCE)
            cursor.execute(
                f"""SELECT {FIELDS["trace"]["route"][0]}, body ->> 'hops'
                    FROM unnest(%s::int[], %s::float8[]) w(id, at), LATERAL (
                      SELECT body FROM trace WHERE series_id = w.id AND ts = to_timestamp(w.at) OFFSET 0) found""",
                [array_parameter(series[some].tolist(), "int"), array_parameter(times[some].tolist(), "float8")],
            )
            found |= {key: [known.setdefault(tuple(x), x) for x in decode(hops)] for key, hops in cursor.fetchall()}
    return found
