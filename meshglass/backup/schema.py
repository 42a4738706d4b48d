"""What the database holds, from its own catalogue: a table that a later migration adds needs no mention here."""

from typing import Any

from django.db import connection

_OURS = """{0}namespace = current_schema()::regnamespace AND NOT EXISTS (
    SELECT FROM pg_depend WHERE classid = o.tableoid AND objid = o.oid AND deptype = 'e')"""

# The text of a value must not depend on either server's settings, and no limit meant for the web may end a long copy.
_SETTINGS = {
    "DateStyle": "ISO",
    "IntervalStyle": "postgres",
    "extra_float_digits": "3",
    "bytea_output": "hex",
    "statement_timeout": "0",
    "idle_in_transaction_session_timeout": "0",
}


def query(sql: str, *parameters: object) -> list[tuple[Any, ...]]:
    with connection.cursor() as cursor:
        cursor.execute(sql, parameters or None)  # type: ignore[arg-type]
        return list(cursor.fetchall()) if cursor.description else []


def quoted(*names: str) -> str:
    return ", ".join('"' + name.replace('"', '""') + '"' for name in names)


def pin_settings() -> None:
    """Until the transaction ends. SET takes no snapshot."""
    for name, value in _SETTINGS.items():
        query(f"SET LOCAL {name} = '{value}'")


def tables() -> dict[str, list[str]]:
    """With their stored columns. A hypertable's chunks are in another schema, and are read through it."""
    return dict(
        query(f"""SELECT relname, array_agg(attname::text ORDER BY attnum)
                  FROM pg_class o JOIN pg_attribute ON attrelid = o.oid
                  WHERE relkind IN ('r', 'p') AND NOT relispartition AND {_OURS.format("rel")}
                    AND attnum > 0 AND NOT attisdropped AND attgenerated = '' GROUP BY 1 ORDER BY 1""")
    )


def sequences() -> dict[str, tuple[int, bool]]:
    names = query(f"SELECT relname FROM pg_class o WHERE relkind = 'S' AND {_OURS.format('rel')} ORDER BY 1")
    return {name: query(f"SELECT last_value, is_called FROM {quoted(name)}")[0] for (name,) in names}


def migrations() -> list[tuple[str, str]]:
    return query("SELECT app, name FROM django_migrations ORDER BY id") if "django_migrations" in tables() else []


def is_meshglass() -> bool:
    return ("probes", "0001_initial") in migrations()


def drop_everything() -> None:
    for name in tables():  # TimescaleDB drops one hypertable at a time
        query(f"DROP TABLE IF EXISTS {quoted(name)} CASCADE")
    for name in sequences():
        query(f"DROP SEQUENCE {quoted(name)} CASCADE")
    for (routine,) in query(f"SELECT oid::regprocedure::text FROM pg_proc o WHERE {_OURS.format('pro')}"):
        query(f"DROP ROUTINE IF EXISTS {routine} CASCADE")
