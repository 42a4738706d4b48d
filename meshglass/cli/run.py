"""`meshglass run`: a test between any two hosts, asked for from a third place."""

import os
import sys
import time
from pathlib import Path
from typing import Any

import click
import msgspec

from meshglass.cli.centre import centre_options, find_centre
from meshglass.cli.describe import describe
from meshglass.cli.options import print_json
from probes.client import Centre
from probes.errors import MeshglassError
from probes.results import Result


def run_progress(run: dict[str, Any]) -> str:
    if run["status"] == "booked":
        return f"waiting for its slot, in {run['starts_in_s']} s"
    return f"running, {run['progress']:.0%}" if run["status"] == "running" else "waiting for the result"


def _check_writable(file: Path) -> None:
    """Before the test, which would otherwise be run for nothing."""
    if not file.exists() and not (file.parent.is_dir() and os.access(file.parent, os.W_OK)):
        raise MeshglassError(f"cannot write {file}: {file.parent} is not a folder that you may write in")


def _await_capture(centre: Centre, booked: dict[str, Any]) -> dict[str, Any]:
    """The file follows the result. The centre says when it has given up on it."""
    if booked["capture"]["state"] == "awaited":
        click.echo(f"Run {booked['id']}: waiting for the capture", err=True)
    while booked["capture"]["state"] == "awaited":
        time.sleep(0.5)
        booked = centre.call("GET", f"runs/{booked['id']}")
    if booked["capture"]["state"] == "kept":
        booked["capture"] |= centre.call("GET", f"runs/{booked['id']}/capture")
    return booked


def _describe_capture(centre: Centre, booked: dict[str, Any]) -> str:
    capture = booked["capture"]
    if capture["state"] != "kept":
        return f"No capture: {capture['reason']}"
    lines = [*capture["doubts"], *capture["summary"], f"Plot: {centre.url}/runs/{booked['id']}/capture"]
    return "\n  ".join([f"Capture at {capture['host']}, the {capture['taken_at']}:", *lines])


def _save_capture(centre: Centre, number: int, file: Path) -> None:
    data = centre.download(f"runs/{number}/capture.pcap", "application/vnd.tcpdump.pcap")
    try:
        file.write_bytes(data)
    except OSError as error:
        raise MeshglassError(f"cannot write {file}: {error.strerror}") from error
    click.echo(f"Wrote {file}", err=True)


@click.command()
@click.argument("test")
@click.argument("source")
@click.argument("dest")
@click.argument("settings", nargs=-1, metavar="[KEY=VALUE]...")
@click.option("-4", "ip_version", flag_value=4, type=int, default=None, help="Over IPv4.")
@click.option("-6", "ip_version", flag_value=6, type=int, default=None, help="Over IPv6.")
@click.option("--json", "as_json", is_flag=True, help="The run and its result, raw output included.")
@click.option(
    "--capture-file",
    type=click.Path(dir_okay=False, writable=True, readable=False, path_type=Path),
    help="Keep a TCP test's packet headers, as capture=true does, and save them here as pcap.",
)
@centre_options
def run(
    test: str,
    source: str,
    dest: str,
    settings: tuple[str, ...],
    ip_version: int | None,
    as_json: bool,
    capture_file: Path | None,
    **where: Any,
) -> None:
    """Run a test now between two hosts of the mesh, through the calendar. Exits 1 if the test itself failed.

    TEST is a test of the mesh, a kind or a tool. Settings are those of the mesh file, such as streams=4.
    A result joins the history only if it is of a test of the mesh with nothing changed.
    """
    if odd := [setting for setting in settings if "=" not in setting]:
        raise MeshglassError(f"'{odd[0]}' is not KEY=VALUE, such as streams=4")
    wish = {"test": test, "source": source, "dest": dest, "ip_version": ip_version}
    written = dict(setting.split("=", 1) for setting in settings)
    if capture_file:
        _check_writable(capture_file)
        written = {key: value for key, value in written.items() if key.lower() != "capture"} | {"capture": "true"}
    centre = find_centre(**where)
    booked = centre.call("POST", "runs", wish | {"settings": written})
    on_terminal, shown = sys.stderr.isatty(), None
    while booked["status"] not in ("done", "missed"):
        if on_terminal:
            click.echo(f"\r\x1b[KRun {booked['id']}: {run_progress(booked)}", err=True, nl=False)
        elif booked["status"] != shown:
            click.echo(f"Run {booked['id']}: {run_progress(booked)}", err=True)
        shown = booked["status"]
        time.sleep(0.5)
        booked = centre.call("GET", f"runs/{booked['id']}")
    if on_terminal:
        click.echo("\r\x1b[K", err=True, nl=False)
    if booked["result"] is None:
        raise MeshglassError(f"run {booked['id']} was missed: an agent did not carry it out, or the mesh changed")
    result = msgspec.convert(booked["result"], Result)
    if "capture" in booked:
        booked = _await_capture(centre, booked)
    if as_json:
        print_json(booked)
    else:
        click.echo(describe(result))
        if "capture" in booked:
            click.echo(_describe_capture(centre, booked))
    if capture_file:
        _save_capture(centre, booked["id"], capture_file)
    sys.exit(1 if result.outcome == "failed" else 0)
