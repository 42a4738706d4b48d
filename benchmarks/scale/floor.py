"""The database's own floor: the same rows into a copy of the hypertable, one committed statement a batch."""

from collections.abc import Sequence
from typing import Any

import psycopg

from probes.results import Result
from probes.storage.arrays import array_parameter
from probes.storage.tables import LATENCY

_COLUMNS = {"ts": "timestamptz", "series_id": "int", **LATENCY.columns}


class BareInsert:
    def __init__(self, database: psycopg.Connection[Any], table: str) -> None:
        self._database, self._table = database, table
        database.execute(f"CREATE TABLE {table} (LIKE latency INCLUDING ALL)")
        chunks = "by_range('ts', interval '6 hours'), create_default_indexes => false"
        database.execute(f"SELECT create_hypertable('{table}', {chunks})")
        series = database.execute("SELECT id, source, dest FROM probes_series WHERE kind = 'latency'")
        self._ids = {(source, dest): key for key, source, dest in series}

    def columns(self, batch: Sequence[Result]) -> list[list[Any]]:
        rows = [(one.time, self._ids[one.source, one.dest], *LATENCY.to_row(one)) for one in batch]
        return [list(column) for column in zip(*rows, strict=True)]

    def plain(self, columns: list[list[Any]]) -> None:
        """Python lists, adapted by psycopg."""
        self._insert(list(_COLUMNS.values()), ", ".join(_COLUMNS), columns)

    def tuned(self, columns: list[list[Any]]) -> None:
        """With the quicker array encoding that Meshglass itself uses."""
        kinds = ["text" if kind == "bytea" else kind for kind in _COLUMNS.values()]
        values = ", ".join(f"decode({name}, 'base64')" if kind == "bytea" else name for name, kind in _COLUMNS.items())
        self._insert(kinds, values, list(map(array_parameter, columns, _COLUMNS.values())))

    def _insert(self, kinds: list[str], values: str, parameters: list[Any]) -> None:
        arrays, names = ", ".join(f"%s::{kind}[]" for kind in kinds), ", ".join(_COLUMNS)
        self._database.execute(
            f"INSERT INTO {self._table} ({names}) SELECT {values} FROM unnest({arrays}) u({names})"
            " ON CONFLICT DO NOTHING",
            parameters,
        )

    def drop(self) -> None:
        self._database.execute(f"DROP TABLE {self._table}")
