"""Writing a backup, from one snapshot, while the centre goes on working."""

from pathlib import Path

from django.db import connection, transaction
from django.utils import timezone

from meshglass.backup import archive, schema
from meshglass.backup.archive import Manifest, Progress, Table
from meshglass.backup.schema import query, quoted
from probes.errors import MeshglassError
from probes.version import __version__


def dump(path: Path, files: dict[str, str], progress: Progress) -> Manifest:
    if not schema.is_meshglass():
        raise MeshglassError("the database holds no Meshglass tables, so there is nothing to back up")
    names = list(schema.tables())
    with archive.writing(path) as writer, transaction.atomic():
        query("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY")
        schema.pin_settings()
        # Before the snapshot, which would not keep a chunk that retention drops. Writers are not held up.
        query(f"LOCK TABLE {quoted(*names)} IN ACCESS SHARE MODE")
        made = timezone.now()
        tables = {name: _copy(name, columns, writer, progress) for name, columns in schema.tables().items()}
        # Sequences are outside the snapshot. Read after it, they are past every id in it.
        manifest = Manifest(
            archive.FORMAT_VERSION, __version__, made, schema.migrations(), tables, schema.sequences(), files
        )
        writer.finish(manifest)
    return manifest


def _copy(name: str, columns: list[str], writer: archive.Writer, progress: Progress) -> Table:
    rows = untold = 0
    statement = f"COPY (SELECT {quoted(*columns)} FROM {quoted(name)}) TO STDOUT"
    with writer.table(name) as member, connection.cursor() as cursor, cursor.copy(statement) as copy:
        for row in copy:
            rows += 1
            untold += member.write(row)
            if untold > archive.BLOCK_BYTES:
                progress(name, untold)
                untold = 0
    progress(name, untold)
    return Table(columns, rows)
