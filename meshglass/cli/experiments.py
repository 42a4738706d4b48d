"""`meshglass experiment`: compare settings on a path."""

import sys
from collections.abc import Callable
from pathlib import Path
from time import monotonic, sleep
from typing import TYPE_CHECKING, Any
from urllib.parse import urlencode

import click
import msgspec

from meshglass.cli import experiment_words as words
from meshglass.cli.centre import centre_options, find_centre, json_and_centre_options
from meshglass.cli.experiment_flags import experiment_options, written
from meshglass.cli.options import print_json, print_table
from probes.errors import MeshglassError
from probes.experiments.shapes import EXPORTS, UNDER_WAY, Plan, Summary

if TYPE_CHECKING:
    from probes.client import Centre

_POLL_S = 1
_PATIENCE_S = 600  # with a centre that does not answer

_number: Callable[..., Any] = click.argument("number", type=click.IntRange(1, 2**62), metavar="ID")


def _centre(options: dict[str, Any]) -> "Centre":
    return find_centre(*(options.pop(name) for name in ("server", "token_file", "data")))


def _plan(centre: "Centre", options: dict[str, Any]) -> tuple[Plan, dict[str, Any]]:
    text, file = written(**options)
    query = urlencode({"dry_run": "true", "file": file}, errors="replace")
    answer = centre.call("POST", f"experiments?{query}", text.encode(errors="replace"))
    return msgspec.convert(answer, Plan), answer


def _follow(centre: "Centre", number: int) -> None:
    """Until it has ended, and its last results are in. The centre may be restarted meanwhile."""
    from probes.client import CentreError

    on_terminal, shown, heard = sys.stderr.isatty(), "", monotonic()
    try:
        while True:
            try:
                summary = msgspec.convert(centre.call("GET", f"experiments/{number}?brief=true"), Summary)
            except CentreError as error:
                if (error.status or 500) < 500 or monotonic() - heard > _PATIENCE_S:
                    raise
                line = "waiting for the centre"
            else:
                if summary.status not in UNDER_WAY and summary.progress.ended == summary.progress.total:
                    return
                line, heard = words.progress(summary), monotonic()
            if line != shown:
                click.echo(f"\r\x1b[K{line}" if on_terminal else line, err=True, nl=not on_terminal)
            shown = line
            sleep(_POLL_S)
    except KeyboardInterrupt:
        click.echo(f"\nIt goes on. To stop it: meshglass experiment stop {number}", err=True)
        raise
    finally:
        if on_terminal:
            click.echo("\r\x1b[K", err=True, nl=False)


def _show(centre: "Centre", number: int, as_json: bool, *, every_run: bool = False) -> dict[str, Any]:
    answer: dict[str, Any] = centre.call("GET", f"experiments/{number}")
    if as_json:
        print_json(answer)
    else:
        words.print_report(answer, f"{centre.url}/experiments/{number}", every_run=every_run)
    return answer


@click.group()
def experiment() -> None:
    """Compare settings on a path, by runs that are repeated in random order.

    \b
    meshglass experiment run --path ams lon --vary congestion=cubic,bbr
    meshglass experiment run sweep.yaml
    """


@experiment.command()
@experiment_options
@json_and_centre_options
def plan(as_json: bool, **options: Any) -> None:
    """Show what an experiment would run and cost, and start nothing. Exits 1 if it would be refused.

    Flags are laid over FILE, or stand alone.
    """
    planned, answer = _plan(_centre(options), options)
    if as_json:
        print_json(answer)
    else:
        click.echo("\n".join(words.plan(planned)))
    sys.exit(1 if planned.refusals else 0)


@experiment.command()
@experiment_options
@click.option("--detach", is_flag=True, help="Start it, and do not wait for the verdict.")
@json_and_centre_options
def run(as_json: bool, detach: bool, **options: Any) -> None:
    """Start an experiment, and wait for its verdict. Exits 1 if it is refused, fails or is stopped.

    Flags are laid over FILE, or stand alone. Ctrl-C ends only the waiting.
    """
    centre = _centre(options)
    planned, _ = _plan(centre, options)
    click.echo("\n".join(words.plan(planned)), err=True)
    if planned.refusals:
        raise MeshglassError("the experiment was not started")
    started = centre.call("POST", "experiments", planned.file.encode())
    number = started["id"]
    click.echo(f"Started experiment {number}: {centre.url}/experiments/{number}", err=as_json or not detach)
    if detach:
        if as_json:
            print_json(started)
        return
    _follow(centre, number)
    sys.exit(0 if _show(centre, number, as_json)["status"] == "done" else 1)


@experiment.command("list")
@click.option("--source", default="", metavar="HOST", help="Only those with a path from it.")
@click.option("--dest", default="", metavar="HOST", help="Only those with a path to it.")
@click.option("--limit", type=int, default=20, show_default=True)
@click.option("--before", type=click.IntRange(1, 2**62), metavar="ID", help="Only those older than this one.")
@json_and_centre_options
def list_(as_json: bool, **options: Any) -> None:
    """List experiments, the newest first."""
    centre = _centre(options)
    query = urlencode({key: value for key, value in options.items() if value not in ("", None)}, errors="replace")
    answer = centre.call("GET", f"experiments?{query}")
    if as_json:
        print_json(answer)
    elif found := msgspec.convert(answer["experiments"], list[Summary]):
        print_table(words.listing(found))
        if answer["next"]:
            click.echo(f"For older ones, add --before {found[-1].id}")
    else:
        click.echo("No experiments.")


@experiment.command()
@_number
@click.option("--runs", "every_run", is_flag=True, help="Every run too.")
@click.option("--wait", is_flag=True, help="First wait for it to end.")
@json_and_centre_options
def show(number: int, every_run: bool, wait: bool, as_json: bool, **where: Any) -> None:
    """Show an experiment's verdict and medians, so far or in the end."""
    centre = _centre(where)
    if wait:
        _follow(centre, number)
    _show(centre, number, as_json, every_run=every_run)


@experiment.command()
@_number
@json_and_centre_options
def stop(number: int, as_json: bool, **where: Any) -> None:
    """Stop an experiment. Runs that have been sent to the agents finish, and what was measured is kept."""
    answer = _centre(where).call("POST", f"experiments/{number}/stop")
    if as_json:
        print_json(answer)
    else:
        click.echo(f"Experiment {number}: {words.progress(msgspec.convert(answer, Summary))}")


@experiment.command()
@_number
@click.option(
    "--format",
    "form",
    type=click.Choice(list(EXPORTS), case_sensitive=False),
    default="runs",
    show_default=True,
    help="CSV with a row for each run, second or variant; the whole report; or the file that gives it again.",
)
@click.option("-o", "--output", type=click.Path(dir_okay=False, path_type=Path), help="Default: standard output.")
@centre_options
def export(number: int, form: str, output: Path | None, **where: Any) -> None:
    """Write an experiment's data."""
    content = _centre(where).download(f"experiments/{number}/export?format={form}", EXPORTS[form].content_type)
    if output is None:
        click.echo(content, nl=False)
        return
    try:
        output.write_bytes(content)
    except OSError as error:
        raise MeshglassError(f"cannot write {output}: {error.strerror}") from error


commands: list[click.Command] = [experiment]
