"""Restoring a backup. It is one transaction, so any failure leaves the database as it was."""

import time
from typing import Any

from django.db import connection, transaction
from django.db.migrations.executor import MigrationExecutor
from django.db.migrations.loader import MigrationLoader
from django.utils import timezone

from meshglass.backup import aftermath, schema
from meshglass.backup.archive import Progress, Reader
from meshglass.backup.schema import query, quoted
from probes.errors import MeshglassError

_FILLED_BY_MIGRATE = {"django_migrations", "django_content_type", "auth_permission"}
_CLOSING_S = 1  # a session is listed for a moment after its client has gone


def refuse_newer(backup: Reader) -> None:
    if unknown := set(backup.manifest.migrations) - MigrationLoader(None).graph.nodes.keys():
        raise MeshglassError(
            f"{backup.path} was written by a newer Meshglass ({backup.manifest.meshglass}, with the migration "
            f"{'.'.join(min(unknown))}); upgrade this one"
        )


def refuse_if_in_use() -> None:
    deadline = time.monotonic() + _CLOSING_S
    while others := query(
        """SELECT pid FROM pg_stat_activity
           WHERE datname = current_database() AND backend_type = 'client backend' AND pid <> pg_backend_pid()"""
    ):
        if time.monotonic() > deadline:
            raise MeshglassError(
                f"the database is in use (other sessions: {len(others)}); "
                "stop the web servers, workers and diagnosers first"
            )
        time.sleep(0.1)


@transaction.atomic
def restore(backup: Reader, progress: Progress, *, force: bool = False) -> list[str]:
    """Gives the backup's tables that no migration makes, which are left out."""
    _refuse_to_overwrite(force)
    strangers = load(backup, progress)
    migrate_forward()
    aftermath.settle(timezone.now())
    query(f"ANALYZE {quoted(*schema.tables())}")
    return strangers


def _refuse_to_overwrite(force: bool) -> None:
    tables = schema.tables().keys() - _FILLED_BY_MIGRATE
    if tables and not schema.is_meshglass():
        raise MeshglassError(f"the database holds another program's tables, such as {min(tables)}; use an empty one")
    if not force and any(query(f"SELECT 1 FROM {quoted(name)} LIMIT 1") for name in tables):
        raise MeshglassError("the database already holds data; --force replaces all of it")


def load(backup: Reader, progress: Progress) -> list[str]:
    """Make the database exactly what was backed up, at the migrations that it had then. Call it in a transaction."""
    manifest = backup.manifest
    schema.pin_settings()
    schema.drop_everything()
    # The migrations make the tables, so they are hypertables or plain ones as this server allows.
    _migrate(manifest.migrations)
    present = schema.tables()
    if missing := present.keys() - manifest.tables.keys():
        raise MeshglassError(f"{backup.path} is damaged: it lacks the table {min(missing)}")
    for name in present:
        query(f"DELETE FROM {quoted(name)}")  # what a migration put there
        statement = f"COPY {quoted(name)} ({quoted(*manifest.tables[name].columns)}) FROM STDIN"
        with connection.cursor() as cursor, cursor.copy(statement) as copy:
            for block in backup.blocks(name):
                copy.write(block)
                progress(name, len(block))
    for name in schema.sequences().keys() & manifest.sequences.keys():
        query("SELECT setval(%s::regclass, %s, %s)", quoted(name), *manifest.sequences[name])
    connection.check_constraints()
    return sorted(manifest.tables.keys() - present.keys())


def migrate_forward() -> None:
    _migrate(MigrationLoader(None).graph.leaf_nodes())


def _migrate(targets: list[tuple[str, str]]) -> None:
    def as_if_committed(action: str, *_: Any) -> None:
        # A table with deferred checks outstanding cannot be altered.
        if action == "apply_success":
            connection.check_constraints()

    MigrationExecutor(connection, as_if_committed).migrate(targets)
