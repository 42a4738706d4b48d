"""Backup and restore, of a generated centre that has rows in every table."""

import json
import stat
import zipfile
from contextlib import contextmanager, suppress
from pathlib import Path

import psycopg
import pytest
from django.db import DataError, connection, transaction
from psycopg import sql

from benchmarks.running import clean_environment
from meshglass.backup import archive, load
from meshglass.backup.dump import dump
from meshglass.backup.schema import query
from meshglass.stack import postgres
from meshglass.stack.datadir import DataDir
from meshglass.stack.supervisor import Supervisor
from probes.errors import MeshglassError
from tests.formats.versions import versions
from tests.support import meshglass

SAVED = versions()[-1] / "backup.zip"
PLAIN = [one.parent for one in Path("/usr/lib/postgresql").glob("*/bin/initdb")]
PLAIN = [one for one in PLAIN if not (one.parent / "lib/timescaledb.so").exists()]


def quietly(table, size):
    pass


def restore(path, progress=quietly, **options):
    with archive.reading(path) as backup:
        load.refuse_newer(backup)
        backup.verify(quietly)
        return load.restore(backup, progress, **options)


@pytest.fixture(scope="module")
def source(scratch):
    restore(SAVED)
    query("UPDATE latency SET d_mean = 1 / 3.0, jitter = 'NaN', histogram = '\\x000a5c' WHERE lost = 60")
    query(f"ALTER DATABASE {connection.settings_dict['NAME']} SET extra_float_digits = -3")
    return scratch


def contents(url):
    """Every row and sequence, found and read in another way than the backup does."""
    with psycopg.connect(url, options="-c extra_float_digits=3 -c timezone=UTC") as database:
        names = database.execute("SELECT tablename FROM pg_tables WHERE schemaname = 'public'").fetchall()
        rows = sql.SQL("SELECT to_jsonb(t)::text FROM {} t")
        found = {name: sorted(database.execute(rows.format(sql.Identifier(name)))) for (name,) in names}
        sequences = "SELECT sequencename, last_value FROM pg_sequences WHERE schemaname = 'public'"
        return found | dict(database.execute(sequences).fetchall())


def edited(path, change):
    """A copy of the backup, whose members `change` may alter. The manifest is given as a dict."""
    with zipfile.ZipFile(SAVED) as saved, zipfile.ZipFile(path, "w") as copy:
        members = {name: saved.read(name) for name in saved.namelist()}
        manifest = json.loads(members["meshglass.json"])
        change(manifest, members)
        for name, content in (members | {"meshglass.json": json.dumps(manifest)}).items():
            copy.writestr(name, content)
    return path


@contextmanager
def as_if_up(data):
    supervisor = Supervisor(data.path / "logs", print)
    with data.claimed():
        try:
            data.save_environment({"MESHGLASS_DATABASE_URL": postgres.start(data, supervisor, print)})
            yield data.environment()["MESHGLASS_DATABASE_URL"]
        finally:
            supervisor.stop_all()


def test_every_table_and_secret_is_equal_after_a_trip_to_another_server_and_back(source, tmp_path, monkeypatch):
    """Through plain PostgreSQL of the system's version, where there is one."""
    if PLAIN:
        monkeypatch.setenv("MESHGLASS_POSTGRES_BIN", str(PLAIN[0]))
    before, data, there, back = contents(source), DataDir(tmp_path / "data"), tmp_path / "there", tmp_path / "back"
    variables = {"MESHGLASS_DATABASE_URL": source, "MESHGLASS_SECRET_KEY": "key", "MESHGLASS_ADMIN_TOKEN": "token"}

    assert meshglass("backup", there, env=clean_environment() | variables).stdout.startswith("Saved ")
    assert meshglass("restore", there, "--data", data.path).stdout.startswith("Restored ")
    with as_if_up(data) as url:
        assert contents(url) == before
        refused = meshglass("restore", there, "--data", data.path, "--force")
    assert (refused.returncode, "is running" in refused.stderr) == (1, True)
    assert (data.secret("key"), data.admin_token_file.read_text()) == ("key", "token")
    assert meshglass("backup", back, "--data", data.path).returncode == 0
    query("DELETE FROM latency")
    restore(back, force=True)

    assert contents(source) == before
    assert query("SELECT count(*) FROM show_chunks('latency')") != [(0,)]
    assert [stat.S_IMODE(one.stat().st_mode) for one in (there, back, data.admin_token_file)] == [0o600] * 3
    with archive.reading(back) as backup:
        assert backup.manifest.files == {"secrets/key": "key", "admin.token": "token"}


def test_a_backup_is_of_one_moment_and_holds_up_retention_but_not_writers(source, tmp_path):
    (count,) = query("SELECT count(*) FROM latency")[0]
    with psycopg.connect(source, autocommit=True, options="-c lock_timeout=100") as other:

        def meanwhile(table, size):
            assert not (tmp_path / "file").exists()
            if table == "alerts_transition":  # before latency
                other.execute("INSERT INTO latency (ts, series_id) VALUES ('2030-01-01', 1)")
                with pytest.raises(psycopg.errors.LockNotAvailable):
                    other.execute("SELECT drop_chunks('latency', older_than => '2029-01-01'::timestamptz)")

        manifest = dump(tmp_path / "file", {}, meanwhile)

    assert (manifest.tables["latency"].rows, query("SELECT count(*) FROM latency")) == (count, [(count + 1,)])


def test_a_backup_that_is_interrupted_leaves_the_last_one_alone(source, tmp_path):
    (tmp_path / "file").write_text("the last one")

    def interrupt(table, size):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        dump(tmp_path / "file", {}, interrupt)
    for path in (tmp_path, tmp_path / "missing" / "file"):
        with pytest.raises(MeshglassError, match="cannot write"):
            dump(path, {}, quietly)

    assert [one.read_text() for one in tmp_path.iterdir()] == ["the last one"]


def test_a_cut_or_a_flipped_bit_is_refused_or_changes_nothing_in_it(tmp_path):
    whole, path = SAVED.read_bytes(), tmp_path / "file"

    def read(content):
        path.write_bytes(content)
        with archive.reading(path) as backup:
            backup.verify(quietly)
            return backup.manifest, [b"".join(backup.blocks(name)) for name in backup.manifest.tables]

    right = read(whole)
    for at in (*range(0, len(whole), len(whole) // 40), *range(len(whole) - 400, len(whole), 7), len(whole) - 1):
        with pytest.raises(MeshglassError, match="cut short"):
            read(whole[:at])
        with suppress(MeshglassError):
            assert read(whole[:at] + bytes([whole[at] ^ 16]) + whole[at + 1 :]) == right


@pytest.mark.parametrize(
    ("change", "why"),
    [
        (lambda manifest, _: manifest.update(format=archive.FORMAT_VERSION + 1, tables=0), "newer Meshglass"),
        (lambda manifest, _: manifest["migrations"].append(["probes", "9999_later"]), "newer Meshglass"),
        (lambda manifest, _: manifest["files"].update({"secrets/../../elsewhere": ""}), "damaged"),
        (lambda _, members: members.pop("tables/latency"), "damaged"),
        (lambda _, members: members.update({"tables/latency": b""}), "latency has 0 rows"),
        (lambda manifest, _: None, "--force"),
    ],
)
def test_a_refusal_changes_nothing(source, tmp_path, change, why):
    before = contents(source)

    with pytest.raises(MeshglassError, match=why):
        restore(edited(tmp_path / "file", change), force=why != "--force")

    assert contents(source) == before


def test_a_restore_that_fails_at_its_last_table_changes_nothing(source, tmp_path):
    def spoil(manifest, members):
        members["tables/trace_due"] = b"never\t1\n" * manifest["tables"]["trace_due"]["rows"]

    before = contents(source)

    with pytest.raises((DataError, psycopg.DataError)):
        restore(edited(tmp_path / "file", spoil), force=True)

    assert contents(source) == before


def test_a_database_that_is_in_use_or_another_programs_is_refused_even_by_force(source):
    variables = clean_environment() | {"MESHGLASS_DATABASE_URL": source}
    query("SELECT 1")
    refused = meshglass("restore", SAVED, "--force", env=variables)
    assert (refused.returncode, "is in use" in refused.stderr) == (1, True)

    with pytest.raises(MeshglassError, match="another program's"), transaction.atomic():
        query("DELETE FROM django_migrations")
        restore(SAVED, force=True)
