"""How fast backup and restore are, beside pg_dump and pg_restore: `python -m benchmarks.backup [ROWS]`.

The rows are generated latency results. CPU is the client's and the server's together.
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil
import psycopg

from benchmarks.running import MESHGLASS, clean_environment
from meshglass.stack import postgres
from meshglass.stack.datadir import DataDir
from meshglass.stack.supervisor import Supervisor

_FILL = """INSERT INTO latency (ts, series_id, sent, lost, duplicates, reordered, d_min, d_p25, d_median, d_mean,
                                d_p75, d_p95, d_max, jitter, hops, clock_trusted, histogram)
    SELECT now() - n / 870 * interval '1 min', n %% 870, 600, (random() < 0.02)::int, 0, 0, d, d + 0.1, d + 0.2,
           d + 0.21, d + 0.3, d + 0.7, d + 2, 0.5, 8, true, decode(md5(n::text), 'hex')
    FROM (SELECT n, round((5 + 90 * random())::numeric, 4) AS d FROM generate_series(%s::int - 1, 0, -1) n) generated"""


def _cpu_s() -> float:
    """Of this process and all below it, living or ended."""
    return sum(sum(one.cpu_times()[:4]) for one in (psutil.Process(), *psutil.Process().children(recursive=True)))


def _measure(name: str, rows: int, file: Path, url: str, *argv: str | Path) -> None:
    variables = clean_environment() | {"MESHGLASS_DATABASE_URL": url, "MESHGLASS_SECRET_KEY": "a benchmark"}
    began, cpu_s, peak = time.monotonic(), _cpu_s(), 0
    with psutil.Popen(argv, env=variables, stdout=subprocess.DEVNULL) as process:
        while process.poll() is None:
            peak = max(peak, process.memory_info().rss)
            time.sleep(0.05)
    if process.returncode:
        sys.exit(f"{name} failed")
    took_s = time.monotonic() - began
    time.sleep(0.5)  # until the server has reaped the session
    cpu_s = _cpu_s() - cpu_s
    print(
        f"{name:18} {took_s:6.1f} s {cpu_s:6.1f} CPU s {rows / cpu_s:9,.0f} rows per CPU s, "
        f"client {peak / 1e6:.0f} MB, file {file.stat().st_size / rows:.0f} bytes a row",
        flush=True,
    )


def _execute(url: str, statement: str, *parameters: int) -> None:
    with psycopg.connect(url, autocommit=True) as database:
        database.execute(statement, parameters or None)


def _compare(url: str, folder: Path, rows: int) -> None:
    variables = {"MESHGLASS_DATABASE_URL": url, "MESHGLASS_SECRET_KEY": "a benchmark"}
    migrate = [sys.executable, "-m", "django", "migrate", "--settings=meshglass.settings", "--verbosity=0"]
    subprocess.run(migrate, env=clean_environment() | variables, check=True)
    _execute(url, _FILL, rows)
    _execute(url, "VACUUM latency")
    for suffix in ("_ours", "_theirs"):
        _execute(url, f"CREATE DATABASE meshglass{suffix}")
    ours, theirs, programs = folder / "ours", folder / "theirs", postgres.find_binaries(None, print)
    _measure("meshglass backup", rows, ours, url, MESHGLASS, "backup", ours)
    _measure("pg_dump", rows, theirs, url, programs / "pg_dump", "-Fc", "-Z1", "-f", theirs, url)
    _measure("meshglass restore", rows, ours, url + "_ours", MESHGLASS, "restore", ours)
    _execute(url + "_theirs", "CREATE EXTENSION timescaledb; SELECT timescaledb_pre_restore()")
    _measure("pg_restore", rows, theirs, url, programs / "pg_restore", "-d", url + "_theirs", theirs)


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch, (data := DataDir(Path(scratch))).claimed():
        supervisor = Supervisor(data.path / "logs", print)
        try:
            _compare(
                postgres.start(data, supervisor, print), data.path, int(sys.argv[1]) if sys.argv[1:] else 2_000_000
            )
        finally:
            supervisor.stop_all()


if __name__ == "__main__":
    main()
