"""Saving a whole centre to one file, and bringing it back."""

import signal
import sys
import time
from pathlib import Path

import click

from meshglass.cli.options import PATH, say
from probes.units import format_bytes

_data_option = click.option(
    "--data", type=PATH, help="The data directory of a `meshglass up`. Default: MESHGLASS_DATABASE_URL, or else up's."
)


def _note(text: str) -> None:
    click.echo(text, err=True)


class _Meter:
    """A line on standard error: each second on a terminal, and seldom in a log."""

    def __init__(self, verb: str, total_bytes: int = 0) -> None:
        self._verb, self._total, self._done = verb, total_bytes, 0
        self._every_s = 1 if sys.stderr.isatty() else 10
        self._next = 0.0

    def __call__(self, table: str, more_bytes: int) -> None:
        self._done += more_bytes
        if time.monotonic() >= self._next:
            share = f" ({self._done / self._total:.0%})" if self._total else ""
            _note(f"{self._verb}: {self._done / 1e6:,.0f} MB{share}, {table}" if self._next else f"{self._verb}...")
            self._next = time.monotonic() + self._every_s


def _tidy_up_when_stopped() -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)


@click.command()
@click.argument("file", type=PATH)
@_data_option
def backup(file: Path, data: Path | None) -> None:
    """Save the whole database and the centre's secrets to FILE, as of one moment. The centre may be running."""
    from meshglass.backup.dump import dump
    from meshglass.backup.site import Site

    _tidy_up_when_stopped()
    site, began = Site(data, _note), time.monotonic()
    with site.connected(to_restore=False):
        manifest = dump(file, site.files(), _Meter("Saving"))
    say(
        f"Saved {manifest.rows:,} rows of {len(manifest.tables)} tables to {file} "
        f"({format_bytes(file.stat().st_size)}) in {time.monotonic() - began:.1f} s. It holds secrets."
    )


@click.command()
@click.argument("file", type=PATH)
@_data_option
@click.option("--force", is_flag=True, help="Replace whatever the database holds.")
def restore(file: Path, data: Path | None, force: bool) -> None:
    """Bring back the backup in FILE, whole or not at all, and migrate it. The centre must be stopped."""
    from meshglass.backup.archive import reading
    from meshglass.backup.site import Site

    _tidy_up_when_stopped()
    site, began = Site(data, _note), time.monotonic()
    from meshglass.backup import load  # its models need Django set up

    with reading(file) as saved:
        load.refuse_newer(saved)
        saved.verify(_Meter("Checking", saved.size))
        with site.connected(to_restore=True):
            load.refuse_if_in_use()
            for table in load.restore(saved, _Meter("Restoring", saved.size), force=force):
                _note(f"warning: the table {table} is not Meshglass's, and was left out")
            site.take_files(saved.manifest.files)
    say(
        f"Restored {saved.manifest.rows:,} rows, as of {saved.manifest.made:%Y-%m-%d %H:%M:%S} UTC, "
        f"in {time.monotonic() - began:.1f} s."
    )


commands = (backup, restore)
