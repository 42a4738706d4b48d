"""History going in and out, and results from perfSONAR that match no test."""

import gzip
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from datetime import datetime
from pathlib import Path
from typing import Any, BinaryIO, cast
from urllib.parse import quote

import click
import msgspec

from meshglass.cli.centre import centre_options, find_centre, json_and_centre_options
from meshglass.cli.options import MOMENT, PATH, print_json, print_table
from probes.errors import MeshglassError
from probes.text import plural

_PROGRESS_EVERY_S = 2


class _Progress:
    def __init__(self) -> None:
        self.began = self._shown = time.monotonic()

    def show(self, text: str) -> None:
        if time.monotonic() > self._shown + _PROGRESS_EVERY_S:
            self._shown = time.monotonic()
            click.echo(text, err=True)

    def took(self) -> str:
        return f"in {time.monotonic() - self.began:,.1f} s"


@click.command("import")
@click.argument("sources", nargs=-1, required=True, metavar="SOURCE...")
@click.option("--start", type=MOMENT, help="Leave out earlier results. UTC unless it has an offset.")
@click.option("--end", type=MOMENT, help="Leave out results from this time on.")
@click.option(
    "--mesh/--no-mesh", default=None, help="Apply an export's mesh file. Default: only if the centre has no tests."
)
@centre_options
def import_(sources: list[str], start: datetime | None, end: datetime | None, mesh: bool | None, **where: Any) -> None:
    """Bring in history from an esmond archive's URL, or from files (`-` is standard input).

    A file holds JSON lines, gzipped or not: results, pScheduler archiver bodies, or what `export` wrote. History fills
    graphs; it colours no cell and sends no notice. After an interruption, the same command goes on where it stopped.
    """
    from probes.history.importer import Importer

    if start and end and start >= end:
        raise click.UsageError("--start must be before --end")
    centre, progress = find_centre(**where), _Progress()

    def offer_mesh(text: str) -> None:
        if mesh is False or centre.call("GET", "mesh")["text"] == text:
            return
        if mesh or not centre.call("GET", "grids")["grids"]:
            centre.call("PUT", "mesh?file=export&force=true", text.encode(), timeout_s=600)
            click.echo("Applied the export's mesh file.")
        else:
            click.echo("The centre keeps its own mesh. To apply the export's, run this again with --mesh.")

    def report(place: str) -> None:
        progress.show(f"{place}: {importer.tally.stored:,} stored, {importer.tally.unmatched:,} unmatched")

    importer = Importer(centre, sources, (start, end), report, offer_mesh)
    if importer.resumed_from:
        click.echo("Going on from where this import stopped.")
    try:
        importer.run()
    except (MeshglassError, KeyboardInterrupt):
        if importer.tally.stored:
            click.echo(f"Stopped with {importer.tally.stored:,} stored. The same command goes on from there.", err=True)
        raise
    tally = importer.tally
    others = {
        "already there": tally.duplicates,
        "rollups": tally.rollups,
        "unmatched": tally.unmatched,
        "outside the times given": importer.out_of_range,
        "rejected": tally.rejected,
    } | {f"of type {name}, which is not read": count for name, count in importer.other_types.items()}
    counts = "".join(f"; {count:,} {what}" for what, count in others.items() if count)
    click.echo(f"Stored {plural(tally.stored, 'result')} {progress.took()}{counts}.")
    for problem in tally.problems:
        click.echo(f"rejected: {problem}", err=True)
    if tally.unmatched:
        click.echo("`meshglass unmatched` says why. Only so many are kept: once they match, import again for the rest.")
    if importer.cut_short:
        raise MeshglassError(f"the export in {importer.cut_short[0]} is cut short; what it holds was imported")
    if tally.rejected and not (tally.stored or tally.duplicates or tally.unmatched or tally.rollups):
        raise MeshglassError("nothing could be imported")


@contextmanager
def _output(file: Path) -> Iterator[BinaryIO]:
    """A file appears whole or not at all, so a failure never costs an earlier export."""
    if str(file) == "-":
        yield sys.stdout.buffer
        return
    partial = file if file.exists() and not file.is_file() else file.with_name(f"{file.name}.partial")
    try:
        with ExitStack() as stack:
            stream = stack.enter_context(partial.open("wb"))
            packed = file.suffix == ".gz" and stack.enter_context(gzip.GzipFile("", "wb", 3, stream))
            yield cast(BinaryIO, packed or stream)
        if partial != file:
            partial.replace(file)
    except OSError as error:
        raise MeshglassError(f"cannot write {file}: {error.strerror}") from error
    finally:
        if partial != file and partial.is_file():
            partial.unlink()


@click.command()
@click.argument("file", type=PATH, default="-")
@centre_options
def export(file: Path, **where: Any) -> None:
    """Write the mesh file and every result and rollup as JSON lines, which `import` takes back.

    FILE is gzipped if it ends in .gz. With none, standard output.
    """
    centre, progress, count = find_centre(**where), _Progress(), 0
    after: str | None = ""
    with _output(file) as stream:
        while after is not None:
            page = centre.call("GET", f"history?after={after}", timeout_s=300)
            stream.write(msgspec.json.Encoder().encode_lines(page["records"]))
            after, count = page["next"], count + len(page["records"])
            progress.show(f"{count:,} records")
        stream.write(msgspec.json.encode({"end_of_export": count}) + b"\n")
    click.echo(f"Wrote {plural(count, 'record')} {progress.took()}.", err=True)


@click.group(invoke_without_command=True)
@json_and_centre_options
def unmatched(as_json: bool, **where: Any) -> None:
    """Show results from perfSONAR that match no test, and when each sender was last heard."""
    if click.get_current_context().invoked_subcommand:
        return
    answer = find_centre(**where).call("GET", "unmatched")
    if as_json:
        print_json(answer)
        return
    for group in answer["groups"]:
        about = [group["task"], group["kind"], *(f"{key} {value}" for key, value in group["settings"].items())]
        about += [group["every"] and f"every {group['every']}", plural(group["paths_in_all"], "path")]
        click.echo(f"{group['id']}: {', '.join(filter(None, about))}")
        print_table([(" ", x["source"], x["dest"], plural(x["results"], "result"), x["why"]) for x in group["paths"]])
    if answer["senders"]:
        rows = [(x["name"], x["last_heard"][:19].replace("T", " "), _fates(x)) for x in answer["senders"]]
        print_table([("Sender", "Last heard (UTC)", "Results"), *rows])
    hint = " `meshglass unmatched grid ID` makes a grid of a group." if answer["results"] else ""
    click.echo(f"{plural(answer['results'], 'unmatched result')}.{hint}")


def _fates(sender: dict[str, Any]) -> str:
    counts = [f"{count:,} {outcome}" for outcome, count in sender["counts"].items() if outcome != "ignored"]
    counts += [f"{count:,} of type {name} ignored" for name, count in sender["ignored_types"].items()]
    return ", ".join(counts) + (f"; last rejected {sender['last_rejection']}" if sender["last_rejection"] else "")


@unmatched.command()
@click.argument("group", metavar="ID")
@click.option("--name", help="The new test's name. Default: the task's.")
@click.option("--every", metavar="TIME", help="Default: inferred from the results.")
@click.option("--same-as", multiple=True, metavar="ADDRESS=HOST", help="Make an address an alias of a host.")
@click.option("--probe", is_flag=True, help="Include paths that our own agents would then measure too.")
@click.option("--dry-run", is_flag=True, help="Only show the edit.")
@centre_options
def grid(group: str, same_as: list[str], server: str, token_file: Path, data: Path, **wish: Any) -> None:
    """Add the hosts and the test that a group needs to the mesh file, and take its results in."""
    if not all("=" in one for one in same_as):
        raise click.UsageError("write --same-as like 192.0.2.7=ams")
    body = wish | {"same_as": dict(one.split("=", 1) for one in same_as)}
    answer = find_centre(server, token_file, data).call("POST", f"unmatched/{quote(group, safe='')}/grid", body, 600)
    for line in (*answer["diff"], *(f"warning: {warning}" for warning in answer["warnings"])):
        click.echo(line)
    click.echo(
        f"Applied; took in {plural(answer['taken'], 'result')}." if answer["applied"] else "Nothing was applied."
    )


commands = (import_, export, unmatched)
