"""The backup file: a ZIP of a manifest and each table in COPY's text form, which every PostgreSQL reads."""

import io
import os
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path
from typing import IO, Annotated

import msgspec
from msgspec import Meta, Struct

from probes.errors import MeshglassError

FORMAT_VERSION = 1
BLOCK_BYTES = 1 << 20

_MANIFEST = "meshglass.json"
_LONGEST_MANIFEST = 10_000_000
_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, KeyError, ValueError, OSError, RuntimeError, msgspec.DecodeError)

# No other path, so that a restore writes nothing outside the data directory.
KeptFile = Annotated[str, Meta(pattern=r"^(admin\.token|secrets/\w[\w.-]*|private/(web|redis)\.port)\Z")]
Progress = Callable[[str, int], None]  # a table, and how many more of its bytes are done


class Table(Struct, frozen=True):
    columns: list[str]
    rows: int


class Manifest(Struct, frozen=True):
    format: int
    meshglass: str
    made: datetime
    migrations: list[tuple[str, str]]
    tables: dict[str, Table]
    sequences: dict[str, tuple[int, bool]]  # as setval takes them
    files: dict[KeptFile, str]

    @property
    def rows(self) -> int:
        return sum(table.rows for table in self.tables.values())


class _Stamp(Struct):
    format: int


class Writer:
    def __init__(self, file: zipfile.ZipFile) -> None:
        self._file = file

    def table(self, name: str) -> IO[bytes]:
        # Rows come one at a time, and zlib is slow on small pieces.
        member = self._file.open(f"tables/{name}", "w", force_zip64=True)
        return io.BufferedWriter(member, BLOCK_BYTES)

    def finish(self, manifest: Manifest) -> None:
        self._file.writestr(_MANIFEST, msgspec.json.format(msgspec.json.encode(manifest)))


@contextmanager
def writing(path: Path) -> Iterator[Writer]:
    """Only its owner can read the file, and it takes its name once it is whole and on the disk."""
    if path.exists() and not path.is_file():
        raise MeshglassError(f"cannot write {path}: it is not an ordinary file")
    try:
        descriptor, draft = tempfile.mkstemp(".partial", f".{path.name[:100]}.", path.parent)
        try:
            with os.fdopen(descriptor, "wb") as raw:
                with zipfile.ZipFile(raw, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as file:
                    yield Writer(file)
                raw.flush()
                os.fsync(raw)
            Path(draft).replace(path)
        finally:
            Path(draft).unlink(missing_ok=True)
        folder = os.open(path.parent, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)
    except OSError as error:
        raise MeshglassError(f"cannot write {path}: {error.strerror}") from error


class Reader:
    def __init__(self, path: Path, raw: IO[bytes]) -> None:
        self.path = path
        with self._wary():
            self._file = zipfile.ZipFile(raw)
            with self._file.open(_MANIFEST) as member:
                text = member.read(_LONGEST_MANIFEST)
            if msgspec.json.decode(text, type=_Stamp).format > FORMAT_VERSION:
                raise MeshglassError(f"{path} was written by a newer Meshglass; upgrade this one")
            self.manifest = msgspec.json.decode(text, type=Manifest)
            self.size = sum(self._file.getinfo(f"tables/{name}").file_size for name in self.manifest.tables)

    @contextmanager
    def _wary(self) -> Iterator[None]:
        try:
            yield
        except _DAMAGE as error:
            raise MeshglassError(f"{self.path} is cut short, damaged or not a Meshglass backup ({error})") from error

    def blocks(self, table: str) -> Iterator[bytes]:
        with self._wary(), self._file.open(f"tables/{table}") as member:
            while block := member.read(BLOCK_BYTES):
                yield block

    def verify(self, progress: Progress) -> None:
        """Reading a member to its end checks its CRC."""
        for name, table in self.manifest.tables.items():
            rows = 0
            for block in self.blocks(name):
                rows += block.count(b"\n")
                progress(name, len(block))
            if rows != table.rows:
                raise MeshglassError(f"{self.path} is damaged: {name} has {rows:,} rows of {table.rows:,}")


@contextmanager
def reading(path: Path) -> Iterator[Reader]:
    try:
        raw = path.open("rb")
    except OSError as error:
        raise MeshglassError(f"cannot read {path}: {error.strerror}") from error
    with raw:
        yield Reader(path, raw)
