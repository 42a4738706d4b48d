"""A private PostgreSQL with TimescaleDB: find or unpack it, create its cluster, run it."""

import fcntl
import os
import pwd
import shutil
import signal
import subprocess
from collections.abc import Callable
from pathlib import Path

import psycopg

from meshglass.stack.datadir import DataDir
from meshglass.stack.supervisor import Service, Supervisor
from probes.errors import MeshglassError

_UNPACKED_VERSION = "17"
_HOW_TO_INSTALL = (
    "Install PostgreSQL 15 or later with TimescaleDB (Debian 13: sudo apt-get install postgresql-17-timescaledb) "
    "and set MESHGLASS_POSTGRES_BIN to the folder that holds `postgres`, or set MESHGLASS_DATABASE_URL to a server."
)
_SETTINGS = {
    "listen_addresses": "127.0.0.1",
    "unix_socket_directories": "",
    "jit": "off",
    "max_parallel_workers_per_gather": "0",  # a scan in the background must leave a core for walls and ingest
    "timezone": "UTC",
    "shared_buffers": "256MB",
    "work_mem": "16MB",
    "random_page_cost": "1.1",
    "max_locks_per_transaction": "1024",  # a batch of old results can touch a chunk each
    "checkpoint_timeout": "30min",
    "max_wal_size": "4GB",
    "wal_compression": "lz4",
    "timescaledb.telemetry_level": "off",
    "timescaledb.max_background_workers": "2",
}


def _has_timescaledb(bin_dir: Path) -> bool:
    prefix = bin_dir.resolve().parent
    return any((prefix / folder / "timescaledb.so").exists() for folder in ("lib", "lib/postgresql", "lib64/pgsql"))


def find_binaries(version: str | None, say: Callable[[str], None]) -> Path:
    """`version` is the major version of an existing cluster, which no other can open."""
    if chosen := os.environ.get("MESHGLASS_POSTGRES_BIN"):
        if not Path(chosen, "initdb").exists():
            raise MeshglassError(f"MESHGLASS_POSTGRES_BIN is {chosen}, which holds no initdb")
        return Path(chosen).absolute()
    cache = _cache_folder() / f"timescaledb-{_UNPACKED_VERSION}"
    can_unpack = version in (None, _UNPACKED_VERSION)
    if can_unpack and (cache / "ready").exists():
        return cache / "bin"
    for pattern in (f"lib/postgresql/{version or '*'}/bin", f"pgsql-{version or '*'}/bin"):
        for bin_dir in sorted(Path("/usr").glob(pattern), reverse=True):
            if (bin_dir / "initdb").exists() and _has_timescaledb(bin_dir):
                return bin_dir
    if not can_unpack or shutil.which("apt-get") is None:
        raise MeshglassError(f"found no PostgreSQL {version or 'server'} with TimescaleDB. {_HOW_TO_INSTALL}")
    say(f"Unpacking TimescaleDB into {cache} (once; about 20 s)")
    _unpack(cache)
    return cache / "bin"


def _cache_folder() -> Path:
    if os.geteuid() == 0:
        return Path("/var/cache/meshglass")  # `nobody` runs it, and cannot enter root's home
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "meshglass"


def _unpack(cache: Path) -> None:
    script = Path(__file__).with_name("get-timescaledb.sh")
    previous_umask = os.umask(0o022)
    try:
        cache.parent.mkdir(parents=True, exist_ok=True)
        with cache.with_suffix(".lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            done = subprocess.run(["sh", script, cache], capture_output=True, text=True, check=False)
    except OSError as error:
        raise MeshglassError(f"cannot unpack TimescaleDB into {cache}: {error.strerror}") from error
    finally:
        os.umask(previous_umask)
    if done.returncode:
        why = (done.stderr.strip().splitlines() or ["no reason given"])[-1]
        raise MeshglassError(f"could not unpack TimescaleDB ({why}). {_HOW_TO_INSTALL}")


def start(data: DataDir, supervisor: Supervisor, say: Callable[[str], None]) -> str:
    """Returns the database's URL."""
    cluster, password = data.path / "private" / "postgres", data.secret("postgres")
    version = (cluster / "PG_VERSION").read_text().strip() if cluster.exists() else None
    bin_dir = find_binaries(version, say)
    # PostgreSQL refuses to run as root.
    user = (pwd.getpwnam("nobody").pw_uid, pwd.getpwnam("nobody").pw_gid) if os.geteuid() == 0 else None
    if version is None:
        _create_cluster(bin_dir, cluster, password, user)

    port = data.port("postgres", ["127.0.0.1"])
    settings = _SETTINGS | {"port": str(port)}
    if _has_timescaledb(bin_dir):
        settings["shared_preload_libraries"] = "timescaledb"
    folder, path = _open_folder(cluster)
    argv = [str(bin_dir / "postgres"), "-D", path, *(f"--{name}={value}" for name, value in settings.items())]
    supervisor.start(Service("postgres", argv, {"LC_ALL": "C"}, signal.SIGINT, pass_fds=[folder], user=user))
    server = f"postgresql://meshglass:{password}@127.0.0.1:{port}"
    supervisor.wait_for("postgres", lambda: _ensure_database(server), timeout_s=600)
    return f"{server}/meshglass"


def _open_folder(folder: Path) -> tuple[int, str]:
    """A path by which `nobody` reaches the folder, though its parents are private."""
    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    return descriptor, f"/proc/self/fd/{descriptor}"


def _create_cluster(bin_dir: Path, cluster: Path, password: str, user: tuple[int, int] | None) -> None:
    # Under another name until whole, so that an interrupted first start leaves nothing half made.
    workshop = cluster.with_name("postgres.new")
    shutil.rmtree(workshop, ignore_errors=True)
    workshop.mkdir(0o700)
    (workshop / "password").write_text(password)
    if user:
        for made in (workshop, workshop / "password"):
            os.chown(made, *user)
    folder, path = _open_folder(workshop)
    options = ["--username=meshglass", "--auth=scram-sha-256", "--encoding=UTF8", "--locale=C"]
    done = subprocess.run(
        [bin_dir / "initdb", f"--pgdata={path}/data", f"--pwfile={path}/password", *options],
        capture_output=True,
        text=True,
        check=False,
        cwd="/",
        env={**os.environ, "LC_ALL": "C"},
        pass_fds=[folder],
        user=user and user[0],
        group=user and user[1],
        extra_groups=[] if user else None,
    )
    os.close(folder)
    if done.returncode:
        raise MeshglassError(f"could not create the database: {' '.join(done.stderr.split())}")
    (workshop / "data").rename(cluster)
    shutil.rmtree(workshop)


def _ensure_database(server: str) -> bool:
    try:
        with psycopg.connect(f"{server}/postgres", autocommit=True, connect_timeout=3) as connection:
            if not connection.execute("SELECT 1 FROM pg_database WHERE datname = 'meshglass'").fetchone():
                connection.execute("CREATE DATABASE meshglass")
    except psycopg.OperationalError:
        return False
    return True
